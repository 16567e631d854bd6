package nixos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	systemAdvice = "Give the path of data.cloudless_nixos_system, or what `nix build .#nixosConfigurations.NAME.config.system.build.toplevel` made."
	pruneAdvice  = "Set keep_generations to drop old generations and their kernels; `nix-collect-garbage` on the host then frees the store."
)

var failureWords = map[deploy.Cause]struct{ summary, advice string }{
	deploy.CauseFiles:      {"Cannot place secrets or values", "Check the paths, and that their disk is writable and has room."},
	deploy.CauseOwner:      {"The owner of a secret does not exist", "Declare the user and group in the system, or correct the secret's owner and group."},
	deploy.CauseActivation: {"Activation failed", "Correct the system and apply again."},
	deploy.CauseTimeout:    {"Activation timed out", "If it needs longer, raise activation_timeout and timeouts."},
	deploy.CauseNotRunning: {"Activation did not take effect", "Check the system's activation script."},
	deploy.CauseUnits: {"Units failed", "`journalctl -u UNIT` on the host has their logs. " +
		"To deploy in spite of a unit, list it in ignore_failed_units."},
	deploy.CauseUnconfirmed: {"The deployment was not confirmed", "No new SSH login reached the host while it waited. Check that the system runs sshd, " +
		"opens its port, keeps its network and lets the user in with your key. If the link is slow or unsteady, raise confirm_timeout."},
	deploy.CauseProfile:    {"Cannot set the system profile", "If a disk is full, free some of it. " + pruneAdvice},
	deploy.CauseBootLoader: {"Cannot install the boot loader", "Old kernels may have filled /boot. " + pruneAdvice},
	deploy.CauseInhibited: {"The system needs a reboot", `Set reboot = "if_needed" to have the host boot into it, ` +
		`or action = "boot" to install it for a reboot of your own.`},
	deploy.CauseLogin: {"The new system locked SSH out", "Check that the system runs sshd, opens its port, and lets the user in with your key and sudo. " +
		"If it changes the port or the user on purpose, change ssh in the same apply. For a new host key, list the old and the new one in ssh.host_key."},
	deploy.CauseHealth:    {"Health check failed", "If the service needs longer, raise the check's timeout and confirm_timeout."},
	deploy.CauseRestarted: {"The host restarted during the deployment", "It also does that by itself when a system leaves no other way back. If nobody restarted it, check the system before you apply again."},
	deploy.CauseDied:      {"The deployment was killed on the host", "The host may have run out of memory. Apply again, or restart it to return to its boot system."},
}

// describeDeployError words any error of planning, refreshing or deploying: what failed, then what to do.
func describeDeployError(err error) (summary, detail string) {
	if failure, ok := errors.AsType[*deploy.Failure](err); ok && !hasType[*deploy.UnknownOutcomeError](err) {
		return describeFailure(failure)
	}
	summary, advice := deployAdvice(err)
	if summary != "" {
		return summary, strings.TrimSpace(sentence(err) + "\n\n" + advice)
	}
	if summary, detail, ok := remote.Explain(err); ok {
		return summary, detail
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "Timed out", sentence(err) + "\n\nIf the host or the link needs longer, raise timeouts."
	case errors.Is(err, context.Canceled):
		return "Deployment interrupted", "Apply again to finish it. Paths that reached the host are not sent again."
	}
	return "Deployment failed", sentence(err)
}

func deployAdvice(err error) (summary, advice string) {
	if unknown, ok := errors.AsType[*deploy.UnknownOutcomeError](err); ok {
		advice = "The host finishes the deployment, or undoes it, by itself."
		if unknown.GoesBack {
			advice = "The deployment was not confirmed, so the host goes back to its previous system by itself. Restarting it has the same effect."
		}
		return "Deployment interrupted", advice + " The next plan shows what it runs."
	}
	switch {
	case hasType[*nixstore.MissingError](err):
		return "System not found", "Build it, copy it here or put it in a binary cache. " + systemAdvice +
			" With substitute_on_target, the host may fetch it from its own caches."
	case hasType[*deploy.NotASystemError](err):
		return "Not a NixOS system", systemAdvice + " It needs system.switch.enable, which is on by default."
	case hasType[*deploy.SpecialisationError](err):
		return "Unknown specialisation", "Use a name that the configuration defines under `specialisation`."
	case hasType[*deploy.PlatformError](err):
		return "Wrong architecture", "Nothing was changed. Check that this is the right host, and the system's nixpkgs.hostPlatform."
	case hasType[*push.DiskError](err):
		return "Too little disk space on the host", "Nothing was activated. Grow the disk, or free some of it. " + pruneAdvice
	case hasType[*push.DamagedError](err):
		return "Damaged store path", "Nothing was activated. Build the path again, or run `nix-store --repair-path` on it."
	case hasType[*push.HostError](err):
		return "Nix failed on the host", "Nothing was activated."
	case hasType[*deploy.HealthError](err):
		return "Health check failed", "The health check came after a reboot, without rollback or without any change, so the host stays as it is."
	case hasType[*deploy.RebootError](err):
		return "Reboot failed", "The new system is the boot default, and a reboot cannot be rolled back. " +
			"If the host stays away, choose the previous generation in the boot menu on its console."
	case hasType[*rebuild.ExitError](err):
		return "nixos-rebuild failed", "nixos-rebuild rolls nothing back."
	case errors.Is(err, nixstore.ErrNoNix):
		return "Nix is not installed", "Only a deployment with substitute_on_target can do without it."
	case errors.Is(err, deploy.ErrBusy):
		return "The host is busy", "Wait for that deployment to end, or raise timeouts, and apply again."
	}
	return "", ""
}

func describeFailure(failure *deploy.Failure) (summary, detail string) {
	words := failureWords[failure.Cause]
	parts := []string{sentence(failure)}
	for _, disk := range failure.Disks {
		parts[0] += fmt.Sprintf(" %s has %d MiB free.", disk.Mount, disk.Free>>20)
	}
	if failure.Output != "" {
		parts = append(parts, "The output on the host ended with:\n"+indented(failure.Output))
	}
	if failure.Undone && !failure.Restored && failure.RollbackOutput != "" {
		parts = append(parts, "Going back ended with:\n"+indented(failure.RollbackOutput))
	}
	return cmp.Or(words.summary, "Deployment failed"), strings.Join(append(parts, words.advice), "\n\n")
}

// describeHost says where a failed deployment left the host, if that is known.
func describeHost(name string, result deploy.Result, err error) string {
	host := result.Host
	if host == nil || hasType[*deploy.UnknownOutcomeError](err) || hasType[*deploy.RebootError](err) {
		return ""
	}
	runs := "runs " + cmp.Or(host.Running, "no system")
	if host.Boot != host.Running {
		runs += " and boots " + cmp.Or(host.Boot, "no system")
	}
	failure, failed := errors.AsType[*deploy.Failure](err)
	switch {
	case !failed:
		return fmt.Sprintf("%s %s.", name, runs)
	case failure.Restarting:
		return fmt.Sprintf("%s could not switch back, and is restarting into %s.", name, host.Boot)
	case failure.Cause == deploy.CauseRestarted:
		return fmt.Sprintf("%s now %s.", name, runs)
	case failure.Restored:
		return fmt.Sprintf("%s was rolled back, and %s.", name, runs)
	case failure.Undone && failure.Previous == "":
		return fmt.Sprintf("%s had no previous system to return to. It %s.", name, runs)
	case failure.Undone:
		return fmt.Sprintf("%s could not wholly return to %s. It %s. Check it before you rely on it.", name, failure.Previous, runs)
	}
	return fmt.Sprintf("%s was left as it is, and %s.", name, runs)
}

func hasType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// indented lines are the ones that Terraform does not wrap.
func indented(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// sentence words an error as a sentence. A first word that is a path or a name with a dot, dash or colon stays as it is.
func sentence(err error) string {
	text := strings.TrimRight(strings.ReplaceAll(err.Error(), "\ncontext ", "; context "), ". \n")
	if first, _, _ := strings.Cut(text, " "); first != "" && !strings.ContainsAny(first, "/.-_:\"") && first[0] < utf8.RuneSelf {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if strings.Contains(text, "\n") {
		return text
	}
	return text + "."
}
