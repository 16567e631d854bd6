package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// SystemAdvice tells a user where the path of a system comes from.
const SystemAdvice = "Give the path of data.cloudless_nixos_system, " +
	"or what `nix build .#nixosConfigurations.NAME.config.system.build.toplevel` made."

const (
	pruneAdvice = "Set keep_generations to drop old generations and their kernels; " +
		"`nix-collect-garbage` on the host then frees the store."
	bootLogAdvice = "`journalctl --boot -1` on the host has the log of that boot."
	sudoAdvice    = "Every activation rewrites /etc/sudoers, so a right that cloud-init or an administrator gave " +
		"does not last. Declare the user in the system, in the group wheel and with " +
		"security.sudo.wheelNeedsPassword = false, or log in as root."
)

// causes words each cause of a Failure: text is for its error, and summary and advice are for Explain.
var causes = map[hostjob.Cause]struct{ text, summary, advice string }{
	hostjob.CauseFiles: {
		"secrets or runtime values could not be put in place",
		"Cannot place secrets or values",
		"Check the paths, and that their disk is writable and has room.",
	},
	hostjob.CauseNoRoom: {
		"/run on the host has no room for the deployment",
		"The host's /run is full",
		"Delete what fills it, or restart the host. Secrets pass through it, so it must hold those that change.",
	},
	hostjob.CauseOwner: {
		"a secret could not be given to its owner",
		"The owner of a secret does not exist",
		"Declare the user and group in the system, or correct the secret's owner and group.",
	},
	hostjob.CauseActivation: {
		"activation failed",
		"Activation failed",
		"Correct the system and try again.",
	},
	hostjob.CauseTimeout: {
		"activation timed out",
		"Activation timed out",
		"If it needs longer, raise activation_timeout and timeouts.",
	},
	hostjob.CauseNotRunning: {
		"activation succeeded but did not point /run/current-system at the system",
		"Activation did not take effect",
		"Check the system's activation script.",
	},
	hostjob.CauseUnits: {
		"units failed",
		"Units failed",
		"`journalctl -u UNIT` on the host has their whole logs; for a user's unit, that user runs " +
			"`journalctl --user-unit UNIT`. " +
			"To deploy in spite of a unit, list it in ignore_failed_units.",
	},
	hostjob.CauseInhibited: {
		"a switch inhibitor forbids switching to this system while the host runs",
		"The system needs a reboot",
		`Set reboot = "if_needed" to have the host boot into it, ` +
			`or action = "boot" to install it for a reboot of your own.`,
	},
	hostjob.CauseUnconfirmed: {
		"the confirmation did not reach the host in time",
		"The deployment was not confirmed",
		"No new SSH login reached the host while it waited. Check that the system runs sshd, opens its port, " +
			"keeps its network and lets the user in with your key. " +
			"If the link is slow or unsteady, raise confirm_timeout.",
	},
	hostjob.CauseRejected: {
		"the deployment was rejected",
		"Deployment rejected",
		"",
	},
	hostjob.CauseSuperseded: {
		"someone else switched the host to another system during the deployment",
		"The host was switched meanwhile",
		"Find out who did that, and why: the next apply replaces their system.",
	},
	hostjob.CauseProfile: {
		"the system profile could not be set",
		"Cannot set the system profile",
		"If a disk is full, free some of it. " + pruneAdvice,
	},
	hostjob.CauseBootLoader: {
		"the boot loader could not be installed",
		"Cannot install the boot loader",
		"Old kernels may have filled /boot. " + pruneAdvice,
	},
	hostjob.CauseLoaderChanged: {
		"the system changes the boot loader",
		"The system has another boot loader",
		"Without being installed it would not start, and the host would go on booting its old system. " +
			"Set install_bootloader = true for this apply. A wrong boot loader shows only at the next boot, " +
			"so have the host's console at hand then.",
	},
	hostjob.CauseLoaderUnused: {
		"the host's firmware would not start the system's boot loader",
		"The host would not boot this system",
		"Keep the boot loader that the host has. One for EFI needs a host that boots by EFI, " +
			"and must come first in its boot order: see boot.loader.efi.canTouchEfiVariables.",
	},
	hostjob.CauseTrialEntry: {
		"the boot entry for a trial boot could not be written",
		"Cannot prepare the trial boot",
		"The host was not restarted. /boot must hold the new kernel beside the old ones. " + pruneAdvice +
			` If the old system's boot loader is at fault, apply once with reboot = "never".`,
	},
	hostjob.CauseNoRestart: {
		"the host refused to restart",
		"Reboot failed",
		"`systemd-inhibit --list` on the host shows what may hold it up.",
	},
	hostjob.CauseBootFailed: {
		"the new system's kernel panicked or its initrd failed, before systemd started",
		"The new system did not boot",
		"The host's console shows the cause. Check the kernel, its parameters, the initrd's modules and the " +
			"file systems. If the console shows no try at the new system, the boot loader has passed over its entry.",
	},
	hostjob.CauseBootCrashed: {
		"the new system started, but crashed or was restarted before it was confirmed",
		"The new system crashed",
		bootLogAdvice + " A panic shows only on its console.",
	},
	hostjob.CauseBootOffline: {
		"the new system booted without a network",
		"The new system has no network",
		"Check its network settings, and that its kernel has the driver and the same name for the interface. " +
			bootLogAdvice,
	},
	hostjob.CauseBootTimeout: {
		"the new system booted, but was not confirmed in time",
		"The trial boot was not confirmed",
		"Check that the system runs sshd, opens its port and keeps its address. " + bootLogAdvice +
			" If it needs longer, raise boot_timeout.",
	},
	CauseBootHung: {
		"the new system hung while it booted, and its VM had to be restarted",
		"The new system hung",
		"The host's console shows where. If the system only needs longer, raise boot_timeout.",
	},
	CauseBootLost: {
		"the host has not come back from its trial boot",
		"The host did not come back",
		"Its kernel or initrd may hang. Restart the machine from outside.",
	},
	hostjob.CauseDied: {
		"the supervisor on the host was killed",
		"The deployment was killed on the host",
		"The host may have run out of memory. Try again, or restart it to return to its boot system.",
	},
	CauseLogin: {
		"a new SSH login did not work after activation",
		"The new system locked SSH out",
		"Check that the system runs sshd, opens its port, and lets the user in with your key and sudo. " +
			"If it changes the port or the user on purpose, change ssh in the same apply. " +
			"For a new host key, list the old and the new one in ssh.host_key.",
	},
	CauseHealth: {
		"a health check failed",
		"Health check failed",
		"If the service needs longer, raise the check's timeout and confirm_timeout, or boot_timeout for a reboot.",
	},
	CauseSoak: {
		"a health check stopped passing",
		"Health check failed in the soak",
		"In a soak one failed try counts. If the check may fail now and then, have its command try again.",
	},
	CauseRestarted: {
		"the host restarted during the deployment",
		"The host restarted during the deployment",
		"It also does that by itself when a system leaves no other way back. " +
			"If nobody restarted it, check the system before you try again.",
	},
}

// buildCauses words each cause of a failed build on the host.
var buildCauses = map[hostbuild.Cause]struct{ summary, advice string }{
	hostbuild.CauseBuilder: {
		"The build failed on the host",
		"Correct the system and try again. What the host has built so far is not built again.",
	},
	hostbuild.CauseStopped: {
		"The build was stopped on the host",
		"Someone stopped it, or the host restarted or ran out of memory. Try again to go on with it.",
	},
	hostbuild.CauseDiskFull: {
		"The host's disk filled up in the build",
		"A build needs room for its tools and sources, beside the system. Grow the disk, or run " +
			"`nix-collect-garbage` on the host after " + stopBuildsCommand + ", which releases systems that were " +
			"built and not deployed. If /tmp is in memory there, it may be what filled up.",
	},
	hostbuild.CauseMemory: {
		"The host ran out of memory in the build",
		"The build was killed or was refused memory; `journalctl -k` on the host shows which. Choose a larger size, " +
			"add swap, lower max-jobs and cores in the host's nix.conf, or put the package in a binary cache.",
	},
	hostbuild.CausePlatform: {
		"The host cannot build for that platform",
		"Part of the system needs another platform, or a feature such as kvm. Check nixpkgs.hostPlatform, leave " +
			"nixpkgs.buildPlatform unset, and take no package from another platform's packages.",
	},
	hostbuild.CauseDownload: {
		"The host cannot download what the build needs",
		"It must reach its binary caches, and the sources of whatever they lack. Check its DNS, its routes and the " +
			"substituters in its nix.conf. A host without a way out needs a system that is built elsewhere.",
	},
}

const stopBuildsCommand = "`systemctl stop 'cloudless-build-*'`"

// ExplainBuild is Explain for a build on the host that has failed or still runs. ok is false for any other error.
func ExplainBuild(err error) (summary, detail string, ok bool) {
	if failed, ok := errors.AsType[*hostbuild.FailedError](err); ok {
		words := buildCauses[failed.Cause]
		var more string
		if failed.LogFile != "" {
			more = "For a day, the host has more of the log in " + failed.LogFile + "."
		}
		log := quoteOutput("Nix on the host said:", failed.Log)
		return words.summary, paragraphs(Sentence(failed), log, words.advice, more), true
	}
	unfinished, ok := errors.AsType[*hostbuild.UnfinishedError](err)
	if !ok {
		return "", "", false
	}
	advice := "The build goes on there. Try again within a day to follow it, or to use its result. " +
		"To stop it, run " + stopBuildsCommand + " on the host."
	if errors.Is(err, context.DeadlineExceeded) {
		advice += " To wait for longer, raise timeouts."
	}
	return "The host is still building", paragraphs(Sentence(unfinished), advice), true
}

// Explain words the error of any step for a user: a summary, then what failed and what to do.
func Explain(err error) (summary, detail string) { return Outcome{}.Explain("", err) }

// Explain is the function Explain, and adds where the deployment left the host of that name.
func (o Outcome) Explain(host string, err error) (summary, detail string) {
	failure, failed := errors.AsType[*Failure](err)
	if failed {
		summary, detail = o.explainFailure(failure)
	} else {
		summary, detail = explainOther(err)
	}
	return summary, paragraphs(detail, o.describeHost(host, err))
}

func (o Outcome) explainFailure(failure *Failure) (summary, detail string) {
	words := causes[failure.Cause]
	if errors.As(failure.Err, new(*remote.SudoError)) {
		words.summary = "The new system refuses sudo"
		words.advice = sudoAdvice
	}
	what := Sentence(failure)
	for _, disk := range failure.Disks {
		if disk.NoInodes {
			what += fmt.Sprintf(" %s has no free inodes.", disk.Mount)
		} else {
			what += fmt.Sprintf(" %s has %d MiB free.", disk.Mount, disk.Free>>20)
		}
	}
	output := quoteOutput("The output on the host ended with:", failure.Output)
	for _, journal := range failure.Journals {
		output = paragraphs(output, quoteOutput("The journal of "+journal.Unit+" ended with:", journal.Text))
	}
	if o.Ending != RolledBack {
		output = paragraphs(output, quoteOutput("Going back ended with:", failure.RollbackOutput))
	}
	return cmp.Or(words.summary, "Deployment failed"), paragraphs(what, output, words.advice)
}

func explainOther(err error) (summary, detail string) {
	if summary, detail, ok := ExplainBuild(err); ok {
		return summary, paragraphs(detail, "Nothing was activated.")
	}
	if summary, advice := adviceFor(err); summary != "" {
		return summary, paragraphs(Sentence(err), advice)
	}
	if summary, detail, ok := remote.Explain(err); ok {
		return summary, detail
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "Timed out", paragraphs(Sentence(err), "If the host or the link needs longer, raise timeouts.")
	case errors.Is(err, context.Canceled):
		return "Deployment interrupted", "Try again to finish it. Paths that reached the host are not sent again."
	}
	return "Deployment failed", Sentence(err)
}

// Advice returns only the next step after an error, or "" if it knows none.
func Advice(err error) string {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return causes[failure.Cause].advice
	}
	summary, advice := adviceFor(err)
	if summary == "" {
		_, advice = remote.Advice(err)
	}
	return advice
}

// adviceFor gives an empty summary for an error that is not the engine's own.
func adviceFor(err error) (summary, advice string) {
	afterActivation := errors.As(err, new(*UnknownOutcomeError)) || errors.As(err, new(*RebootError))
	switch {
	case afterActivation && errors.As(err, new(*remote.SudoError)):
		return "The new system refuses sudo", sudoAdvice
	case errors.As(err, new(*UnknownOutcomeError)):
		return "Deployment interrupted", ""
	case errors.As(err, new(*RequestError)):
		return "Invalid deployment", ""
	case errors.As(err, new(*hostjob.ContentError)):
		return "Cannot read a secret", "Nothing was changed. Try again once nothing writes to its source_file."
	case errors.As(err, new(*nixstore.MissingError)):
		return "System not found", "Build it, copy it here or put it in a binary cache. " + SystemAdvice +
			" With substitute_on_target, the host may fetch it from its own caches." +
			" If it was built with --store, run Terraform with NIX_REMOTE set to that store."
	case errors.As(err, new(*hostbuild.DerivationError)):
		return "Cannot use the derivation", "Take system and derivation from the same data.cloudless_nixos_system. " +
			"A saved plan must be applied with the Nix store that it was made with, which has the derivation."
	case errors.As(err, new(*NotASystemError)):
		return "Not a NixOS system", SystemAdvice + " It needs system.switch.enable, which is on by default."
	case errors.As(err, new(*SpecialisationError)):
		return "Unknown specialisation", "Use a name that the configuration defines under `specialisation`."
	case errors.As(err, new(*PlatformError)):
		return "Wrong architecture",
			"Nothing was changed. Check that this is the right host, and the system's nixpkgs.hostPlatform."
	case errors.As(err, new(*push.DiskError)):
		return "Too little disk space on the host",
			"Nothing was activated. Grow the disk, or free some of it. " + pruneAdvice
	case errors.As(err, new(*push.DamagedError)):
		return "Damaged store path",
			"Nothing was activated. Build the path again, or run `nix-store --repair-path` on it."
	case errors.As(err, new(*push.HostError)):
		return "Nix failed on the host", "Nothing was activated."
	case errors.As(err, new(*SoakError)):
		return "Health check failed in the soak", "The soak came without rollback, so the host stays as it is."
	case errors.As(err, new(*HealthError)):
		return "Health check failed",
			"The health check came without rollback or without any change, so the host stays as it is."
	case errors.As(err, new(*RebootError)):
		return "Reboot failed", "This was no trial boot, so the new system is the boot default. " +
			"If the host stays away, choose the previous generation in the boot menu on its console."
	case errors.As(err, new(*rebuild.ExitError)):
		return "nixos-rebuild failed", "nixos-rebuild rolls nothing back."
	case errors.Is(err, nixstore.ErrNoNix):
		return "Nix is not installed", "Only a deployment with substitute_on_target can do without it."
	case errors.Is(err, ErrBusy):
		return "The host is busy", "Wait for that deployment to end, or raise timeouts, and try again."
	}
	return "", ""
}

// describeHost says where a failed deployment left the host, if that is known.
func (o Outcome) describeHost(name string, err error) string {
	switch failure, _ := errors.AsType[*Failure](err); {
	case failure != nil && failure.Cause == CauseBootLost:
		return fmt.Sprintf("The default of %s is still %s.", name, o.Previous)
	case o.Ending == Unconfirmed:
		return "The deployment was not confirmed, so the host goes back to its previous system by itself. " +
			"Restarting it has the same effect. The next plan shows what it runs."
	case errors.As(err, new(*UnknownOutcomeError)):
		return "The host finishes the deployment, or undoes it, by itself. The next plan shows what it runs."
	case o.Status == nil || errors.As(err, new(*RebootError)):
		return ""
	}

	runs := "runs " + cmp.Or(o.Status.Running, "no system")
	if o.Status.Boot != o.Status.Running {
		runs += " and boots " + cmp.Or(o.Status.Boot, "no system")
	}
	switch {
	case !errors.As(err, new(*Failure)):
		return fmt.Sprintf("%s %s.", name, runs)
	case o.Ending == Restarting:
		return fmt.Sprintf("%s could not switch back, and is restarting into %s.", name, o.Status.Boot)
	case o.Ending == Restarted:
		return fmt.Sprintf("%s now %s.", name, runs)
	case o.Ending == RolledBack:
		return fmt.Sprintf("%s was rolled back, and %s.", name, runs)
	case o.Ending == Superseded:
		return fmt.Sprintf("%s keeps the system that someone else gave it meanwhile. It %s.", name, runs)
	case o.Ending == PartlyRolledBack && o.Previous == "":
		return fmt.Sprintf("%s had no previous system to return to. It %s.", name, runs)
	case o.Ending == PartlyRolledBack:
		return fmt.Sprintf("%s could not wholly return to %s. It %s. Check it before you rely on it.",
			name, o.Previous, runs)
	}
	return fmt.Sprintf("%s was left as it is, and %s.", name, runs)
}

// Sentence words an error as a sentence. A first word that is a path, or has a dot, dash or colon, stays as it is.
func Sentence(err error) string {
	text := strings.TrimRight(strings.ReplaceAll(err.Error(), "\ncontext ", "; context "), ". \n")
	first, _, _ := strings.Cut(text, " ")
	if first != "" && first[0] < utf8.RuneSelf && !strings.ContainsAny(first, "/.-_:\"") {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if strings.Contains(text, "\n") {
		return text
	}
	return text + "."
}

// quoteOutput indents output below a heading, which keeps Terraform from wrapping it. No output gives no text.
func quoteOutput(heading, output string) string {
	if output == "" {
		return ""
	}
	return heading + strings.ReplaceAll("\n"+output, "\n", "\n  ")
}

// paragraphs joins the texts that are not empty.
func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
