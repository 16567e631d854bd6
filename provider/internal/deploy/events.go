package deploy

import (
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
)

// An Event is a step of progress. It holds no secret.
type Event struct {
	Kind EventKind
	// The kind says which of these are set.
	Subject  string
	Count    int
	Duration time.Duration
	Err      error
	Copy     push.Progress
}

// An EventKind says what a host is at.
type EventKind int

// The kinds of event, in their usual order, each with the fields that it sets.
const (
	Connecting      EventKind = iota
	WaitingForSSH             // Err of the last try, Duration until the next
	Reconnecting              // Err that broke the link before a job began
	WaitingForHost            // another deployment holds it
	Copying                   // Copy
	Building                  // Subject: the path that the host builds
	JoiningBuild              // Subject: the path, which the host is building for an earlier run
	BuildOutput               // Subject: a line of the log of Nix on the host
	LostBuild                 // Err that broke the link while the host builds
	WaitingForTurn            // Subject: the rollout group, which has no place free; Count of members ahead
	TakingTurn                // Subject: the rollout group; Count of turns taken, with this one
	TakingFirstTurn           // Subject: the rollout group, whose other members wait for this one
	RunningHook               // Subject: the hook's name
	PlacingFile               // Subject: the path
	RemovingFile              // Subject: the path
	Activating                // Subject: the system
	Installing                // Subject: the system, which gets the profile and the boot entry without activation
	Arming                    // Subject: the system that a trial boot would return to
	Output                    // Subject: a line that the activation, its rollback or the boot loader printed
	Working                   // Duration since the job began
	LostTrial                 // Err that broke the link while a job runs
	LoggingIn                 // Duration that the host waits for a confirmation
	CheckingHealth            // Subject: the command or URL; Count of checks before it
	Soaking                   // Duration for which the health checks must go on passing
	Confirming
	RollingBack     // Err: the reason
	SwitchInhibited // the system will be booted instead
	Rebuilding      // Subject: the action of nixos-rebuild
	RebuildOutput   // Subject: a line that nixos-rebuild printed
	Rebooting
	BootingOnTrial // Subject: the system, Duration that the host waits for a confirmation
	Rebooted
	AwaitingOldSystem // a trial boot has failed
	Resetting         // the host hangs in a trial boot
	Installed         // Subject: the system that starts at the next boot
	Running           // Subject: the system
	InstallStep       // Subject: what the install of NixOS is at, in words
)

// String words the event as a line for a log.
func (e Event) String() string {
	switch e.Kind {
	case Connecting:
		return "connecting"
	case WaitingForSSH:
		return fmt.Sprintf("waiting for SSH: %v; next try in %s", e.Err, e.Duration.Round(100*time.Millisecond))
	case Reconnecting:
		return fmt.Sprintf("%v; connecting again", e.Err)
	case WaitingForHost:
		return "waiting for another deployment to end"
	case Copying:
		return e.Copy.String()
	case Building:
		return "building " + e.Subject + " on the host"
	case JoiningBuild:
		return "the host is building " + e.Subject + " already; following that build"
	case BuildOutput:
		return "| " + e.Subject
	case WaitingForTurn:
		return fmt.Sprintf("waiting for its turn in the group %q, with %d ahead", e.Subject, e.Count)
	case TakingTurn:
		return fmt.Sprintf("taking its turn in the group %q, as number %d", e.Subject, e.Count)
	case TakingFirstTurn:
		return fmt.Sprintf("going first, and alone, in the group %q", e.Subject)
	case RunningHook:
		return "running " + e.Subject
	case PlacingFile:
		return "placing " + e.Subject
	case RemovingFile:
		return "removing " + e.Subject
	case Activating:
		return "activating " + e.Subject
	case Installing:
		return "setting the profile and the boot loader"
	case Arming:
		return "preparing a trial boot; the default is " + e.Subject
	case Output:
		return "| " + e.Subject
	case Working:
		return fmt.Sprintf("the host is still at work (%s)", e.Duration.Round(time.Second))
	case LostTrial, LostBuild:
		return fmt.Sprintf("%v; the host goes on by itself, connecting again", e.Err)
	case LoggingIn:
		return fmt.Sprintf("logging in again; the host waits %s for a confirmation", e.Duration.Round(time.Second))
	case CheckingHealth:
		return "health check: " + e.Subject
	case Soaking:
		return fmt.Sprintf("soaking for %s", e.Duration)
	case Confirming:
		return "confirming"
	case RollingBack:
		return fmt.Sprintf("%v; rolling back", e.Err)
	case SwitchInhibited:
		return "the system cannot be switched to, so it will be booted"
	case Rebuilding:
		return "running nixos-rebuild " + e.Subject
	case RebuildOutput:
		return "nixos-rebuild: " + e.Subject
	case Rebooting:
		return "rebooting"
	case BootingOnTrial:
		return fmt.Sprintf("booting %s once; the host waits %s for a confirmation", e.Subject, e.Duration.Round(time.Second))
	case AwaitingOldSystem:
		return "waiting for the host to boot its old system"
	case Resetting:
		return "the host has not come back by itself; restarting its VM"
	case Rebooted:
		return "the host is back"
	case Installed:
		return e.Subject + " starts at the next boot"
	case Running:
		return "running " + e.Subject
	case InstallStep:
		return e.Subject
	}
	return fmt.Sprintf("event %d", e.Kind)
}

func (h *Host) emit(event Event) {
	if h.events != nil {
		h.events(event)
	}
}
