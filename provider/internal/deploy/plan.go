package deploy

import (
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

// Changes are what a host needs to match a request.
type Changes struct {
	// Request and Before are what the changes were planned from.
	Request Request
	Before  *Status

	// Activate runs the system now. Install sets the profile, prunes generations and runs the boot loader.
	Activate, Install bool
	// TrialBoot restarts the host into the system, and leaves Install until that boot is confirmed.
	TrialBoot bool
	// SameSystem says that Activate is set only so that the system which runs reads a file anew.
	SameSystem bool
	// Dormant says that the system does not run once the changes are made, so its users and units may be missing.
	Dormant bool
	// Files has each of the request's files, changed or not, and those that are to be removed.
	Files []hostjob.File
	// RestartUnits are those of the files that change.
	RestartUnits []string
}

// Plan works out what a host with that status needs. It reads and changes nothing.
func Plan(request Request, status *Status) Changes {
	action := request.Action
	bootsAnother := action.Installs() && status.Boot != string(request.System)
	// A system may run only because its job failed with no way back. nixos-rebuild never clears that mark.
	unconfirmed := status.Unconfirmed == status.Running && request.Rebuild == nil
	tooManyGenerations := request.KeepGenerations > 0 && status.Generations > request.KeepGenerations

	activate := action.Activates() && (request.Repeat || bootsAnother || !runsTarget(status) || unconfirmed)
	installAgain := request.Repeat || request.Reinstall || tooManyGenerations
	install := action.Installs() && (activate || bootsAnother || installAgain)

	forFiles := action.Activates() && !activate && activationLacksAFile(request, status)
	changes := planJob(request, status, activate || forFiles, install)
	changes.SameSystem = forFiles

	rebootForChange := request.Reboot == RebootAlways && changes.ChangesSystem()
	reboots := status.TargetNeedsReboot || rebootForChange || request.restart
	if reboots && canBootOnTrial(request, status) {
		return planForNextBoot(request, status)
	}
	return changes
}

func canBootOnTrial(request Request, status *Status) bool {
	return request.WantsTrialBoot() && status.Fallback != ""
}

// activationLacksAFile reports whether a file that activation reads is to change, or has never been read by it.
func activationLacksAFile(request Request, status *Status) bool {
	return request.ReactivateForFiles || slices.ContainsFunc(request.Files, func(file File) bool {
		return file.Reactivate && planFile(file, status, false).Change != hostjob.Keep
	})
}

// planForNextBoot is Plan for a system that is not switched to, but booted.
func planForNextBoot(request Request, status *Status) Changes {
	changes := planJob(request, status, false, true)
	changes.TrialBoot = canBootOnTrial(request, status)
	return changes
}

// planInTrialBoot returns what is left of the armed changes for a host that has booted on trial. It has their files,
// except those that lay in memory or that the boot has changed, and its units have started with them.
func planInTrialBoot(armed Changes, status *Status) Changes {
	request := armed.Request.fulfilled()
	activate := !runsTarget(status) || activationLacksAFile(request, status)
	changes := planJob(request, status, activate, true)
	// Both plans list the request's files first, and in its order.
	for i, file := range request.placedFiles() {
		planned := &changes.Files[i]
		if planned.Change == hostjob.Keep && !status.Files[file.Path].OwnerPending {
			continue
		}
		// To stage a file again, the host first takes back the one that was armed.
		if armed.Files[i].Change == hostjob.Write {
			*planned = armed.Files[i]
		} else if planned.Change == hostjob.Keep {
			planned.Change = hostjob.Adjust
		}
	}
	return changes
}

// planJob adds the files to what has been decided about the system.
func planJob(request Request, status *Status, activate, install bool) Changes {
	changes := Changes{
		Request:  request,
		Before:   status,
		Activate: activate,
		Install:  install,
		Dormant:  !activate && !runsTarget(status),
	}
	for _, file := range request.placedFiles() {
		planned := planFile(file, status, activate)
		changes.Files = append(changes.Files, planned)
		if planned.Change != hostjob.Keep {
			changes.restart(file.RestartUnits...)
		}
	}
	for _, path := range request.unwantedPaths() {
		if _, exists := status.Files[path]; exists {
			changes.Files = append(changes.Files, hostjob.File{Change: hostjob.Remove, Path: path})
		}
	}
	return changes
}

// restart adds units to RestartUnits, each once.
func (c *Changes) restart(units ...string) {
	c.RestartUnits = append(c.RestartUnits, units...)
	slices.Sort(c.RestartUnits)
	c.RestartUnits = slices.Compact(c.RestartUnits)
}

func planFile(file File, status *Status, activating bool) hostjob.File {
	planned := hostjob.File{Path: file.Path, Owner: file.Owner, Group: file.Group, Mode: file.Mode}
	planned.RestartUnits = file.RestartUnits
	found, exists := status.Files[file.Path]
	if !exists || !file.accepts(found.Digest) {
		planned.Change = hostjob.Write
		planned.Digest = file.Content.Digest()
		planned.Size = file.Content.Size()
		planned.Open = file.Content.Open
		return planned
	}
	planned.Change = hostjob.Keep
	planned.Digest = found.Digest
	// An activation may create the owner that the file still waits for.
	if !file.HasPermissions(found) || (activating && found.OwnerPending) {
		planned.Change = hostjob.Adjust
	}
	return planned
}

// runsTarget reports whether the host runs the system, or the specialisation, that it was asked about.
func runsTarget(status *Status) bool { return status.Running != "" && status.Running == status.Target }

// Empty reports whether the host is as the request wants it, with no reboot due and no other job in the way.
func (c Changes) Empty() bool {
	return !c.NeedsJob() && !c.Before.Busy && !c.Request.rebootDue(c.Before)
}

// NeedsJob reports whether Activate has anything to do. That includes tidying up after a job that died.
func (c Changes) NeedsJob() bool {
	return c.NeedsSystem() || c.changesFiles() || len(c.RestartUnits) > 0 || c.Before.Interrupted
}

// NeedsSystem reports whether the host must hold the system, which Stage sees to.
func (c Changes) NeedsSystem() bool { return c.Activate || c.Install }

// ChangesSystem reports whether the host gets a system to run or to boot. Pruning generations does not count.
func (c Changes) ChangesSystem() bool {
	newBootSystem := c.Install && (c.Request.Repeat || c.Before.Boot != string(c.Request.System))
	return (c.Activate && !c.SameSystem) || newBootSystem || c.TrialBoot
}

func (c Changes) changesFiles() bool {
	return slices.ContainsFunc(c.Files, func(file hostjob.File) bool { return file.Change != hostjob.Keep })
}

// changesLogins reports whether a file that admits logins gets other content.
func (c Changes) changesLogins() bool {
	return slices.ContainsFunc(c.Request.Files, func(wanted File) bool {
		isWritten := func(file hostjob.File) bool { return file.Path == wanted.Path && file.Change == hostjob.Write }
		return wanted.AdmitsLogins && slices.ContainsFunc(c.Files, isWritten)
	})
}

// Digests returns, by path, the content that each of the request's files is to have on the host.
func (c Changes) Digests() map[string]Digest {
	digests := make(map[string]Digest, len(c.Files))
	for _, file := range c.Files {
		if file.Change != hostjob.Remove {
			digests[file.Path] = file.Digest
		}
	}
	return digests
}
