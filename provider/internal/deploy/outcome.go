package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	outputLines = 40
	// outputBytes is how much of the log scripts/report.sh sends.
	outputBytes = 16384
	// exitNeedsReboot is switch-to-configuration's status for an init that cannot be switched to.
	exitNeedsReboot = 100
)

// conclude turns the last report on a job into the deployment's result.
func (v *supervision) conclude(ctx context.Context, found report) error {
	host, before := found.status(), v.job.before
	v.result.Host, v.result.Target = host, cmp.Or(host.Target, v.result.Target)
	v.result.Warnings = append(v.result.Warnings, found["note"]...)

	switch result := found.text("result"); {
	case result == "kept":
		v.result.Applied = true
		v.systemChanged = v.systemChanged || v.job.activate || v.job.install && (v.Reactivate || host.Boot != before.Boot)
		if units := found["still-failed"]; len(units) > 0 {
			v.result.Warnings = append(v.result.Warnings,
				"These units had failed before the deployment and still do: "+strings.Join(units, ", "))
		}
		return nil
	case result == "stale":
		return errStale
	case result == "refused":
		return v.refusal(found)
	case host.bootID != before.bootID:
		failure := &Failure{Cause: CauseRestarted, Previous: before.Running}
		if v.objection != nil {
			failure.Err = v.objection
		}
		return failure
	case result == "unstarted":
		return cmp.Or[error](ctx.Err(), &remote.LostError{Address: v.conn.Address(), Err: errors.New("the job did not start on the host")})
	case result == "left":
		v.result.Applied = true
	}
	failure := v.failure(found)
	if failure.Cause == CauseUnconfirmed && failure.Err == nil {
		failure.Err = ctx.Err()
	}
	return failure
}

func (v *supervision) refusal(found report) error {
	switch found.text("cause") {
	case "missing":
		return fmt.Errorf("the host lacks the system too: %w", &nixstore.MissingError{Path: v.System})
	case "not-a-system":
		return &NotASystemError{System: v.System, Lacks: "nixos-version or bin/switch-to-configuration"}
	case "specialisation":
		return &SpecialisationError{System: v.System, Name: v.Specialisation}
	case "platform":
		return &PlatformError{Platform: found.text("platform"), Machine: v.job.before.machine}
	}
	return v.failure(found)
}

func (v *supervision) failure(found report) *Failure {
	failure := &Failure{
		Cause:          Cause(cmp.Or(found.text("cause"), string(CauseDied))),
		ExitCode:       found.number("exit-code"),
		FailedUnits:    found["failed-unit"],
		Output:         v.tail(found["output"]),
		RollbackOutput: v.tail(found["rollback-output"]),
		Disks:          disks(found["disk"]),
		Undone:         found.text("result") == "rolled-back",
		Restarting:     found.has("restarting"),
		Previous:       found.text("previous"),
	}
	failure.Restored = failure.Undone && !found.has("files-uncertain") && !found.has("boot-entry-uncertain") &&
		slices.Contains([]int{0, 4}, found.number("rollback-exit-code")) &&
		slices.Contains([]string{failure.Previous, v.job.before.Running}, found.text("running"))

	switch {
	case failure.Cause == causeRejected || failure.Cause == CauseUnconfirmed:
		objection := cmp.Or(v.objection, &Failure{Cause: CauseUnconfirmed})
		failure.Cause, failure.Err = objection.Cause, objection.Err
	case failure.Cause == CauseTimeout:
		failure.Err = fmt.Errorf("it was stopped after %s s", seconds(v.job.activationLimit))
	case failure.Cause == CauseActivation && inhibited(failure.ExitCode, found["output"]):
		failure.Cause = CauseInhibited
	}
	return failure
}

// inhibited recognises a system that only a reboot can bring up. NixOS also names the check when it passes.
func inhibited(exitCode int, output []string) bool {
	return exitCode == exitNeedsReboot || exitCode == 1 && slices.ContainsFunc(output, func(line string) bool {
		line = strings.ToLower(line)
		return strings.Contains(line, "changes to critical components") ||
			strings.Contains(line, "switch") && strings.Contains(line, "inhibit") && !strings.HasSuffix(line, "done")
	})
}

func (d *deployment) tail(lines []string) string {
	// The host may have cut the first line in the middle of a secret, which would then go unrecognised.
	if len(lines) > 1 && len(strings.Join(lines, "\n")) >= outputBytes-1 {
		lines = lines[1:]
	}
	text := strings.Join(lines[max(0, len(lines)-outputLines):], "\n")
	return strings.ToValidUTF8(d.hide(strings.TrimSpace(text)), "?")
}

// disks reads lines of "KIBIBYTES MOUNT".
func disks(lines []string) []Disk {
	var found []Disk
	for _, line := range lines {
		free, mount, _ := strings.Cut(line, " ")
		kibibytes, err := strconv.ParseInt(free, 10, 64)
		if err == nil && !slices.ContainsFunc(found, func(disk Disk) bool { return disk.Mount == mount }) {
			found = append(found, Disk{Mount: mount, Free: kibibytes << 10})
		}
	}
	return found
}
