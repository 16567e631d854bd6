package deploy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// ErrBusy means that another deployment held the host until the deadline.
var ErrBusy = errors.New("another deployment is still under way on the host")

// A NotASystemError names a store path that is not a NixOS system.
type NotASystemError struct {
	System nixstore.Path
	Lacks  string
}

func (e *NotASystemError) Error() string {
	return fmt.Sprintf("%s is not a NixOS system: it has no %s", e.System, e.Lacks)
}

// A SpecialisationError names a specialisation that a system lacks.
type SpecialisationError struct {
	System nixstore.Path
	Name   string
}

func (e *SpecialisationError) Error() string {
	return fmt.Sprintf("%s has no specialisation %q", e.System, e.Name)
}

// A PlatformError means that a system's programs cannot run on the host.
type PlatformError struct{ Platform, Machine string }

func (e *PlatformError) Error() string {
	return fmt.Sprintf("the system is built for %s, but the host's architecture is %s", e.Platform, e.Machine)
}

// A Cause is the reason why a job failed, as the supervisor spells it.
type Cause string

// The supervisor finds the first group of causes, the deployer the second.
const (
	CauseFiles       Cause = "files"
	CauseOwner       Cause = "owner"
	CauseActivation  Cause = "activation"
	CauseTimeout     Cause = "timeout"
	CauseNotRunning  Cause = "not-running"
	CauseUnits       Cause = "units"
	CauseUnconfirmed Cause = "unconfirmed"
	CauseProfile     Cause = "profile"
	CauseBootLoader  Cause = "boot-loader"

	CauseInhibited Cause = "inhibited"
	CauseLogin     Cause = "login"
	CauseHealth    Cause = "health"
	CauseRestarted Cause = "restarted"
	CauseDied      Cause = "died"

	// causeRejected is replaced by the reason that the deployer had.
	causeRejected Cause = "rejected"
)

var causeTexts = map[Cause]string{
	CauseFiles:       "secrets or runtime values could not be put in place",
	CauseOwner:       "a secret could not be given to its owner",
	CauseActivation:  "activation failed",
	CauseTimeout:     "activation timed out",
	CauseNotRunning:  "activation succeeded but did not point /run/current-system at the system",
	CauseUnits:       "units failed",
	CauseUnconfirmed: "the confirmation did not reach the host in time",
	CauseProfile:     "the system profile could not be set",
	CauseBootLoader:  "the boot loader could not be installed",
	CauseInhibited:   "a switch inhibitor forbids switching to this system while the host runs",
	CauseLogin:       "a new SSH login did not work after activation",
	CauseHealth:      "a health check failed",
	CauseRestarted:   "the host restarted during the deployment",
	CauseDied:        "the supervisor on the host was killed",
}

// A Disk is a file system of the host.
type Disk = hostjob.Disk

// A Failure is a job that did not succeed, and whose outcome is known.
type Failure struct {
	Cause Cause
	// Err is the deployer's own finding, if it has one.
	Err error
	// ExitCode is that of switch-to-configuration.
	ExitCode    int
	FailedUnits []string
	// Output and RollbackOutput are the ends of what the two directions printed, without secrets.
	Output, RollbackOutput string
	Disks                  []Disk

	// Undone says that the host set about restoring what it had, and Restored that all of it came back.
	Undone, Restored bool
	// Restarting says that the host could not switch back, and boots its old system instead.
	Restarting bool
	// Previous is the system that ran before; empty if there was none.
	Previous string
}

func (e *Failure) Error() string {
	text := causeTexts[e.Cause]
	if e.Cause == CauseActivation {
		text += fmt.Sprintf(" with exit status %d", e.ExitCode)
		if len(e.FailedUnits) > 0 {
			text += ", and these units failed"
		}
	}
	if len(e.FailedUnits) > 0 {
		text += ": " + strings.Join(e.FailedUnits, ", ")
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

func (e *Failure) Unwrap() error { return e.Err }

// An UnknownOutcomeError means that the deployer stopped, or lost the host, while a job ran there.
type UnknownOutcomeError struct {
	// GoesBack says that the job cannot have been confirmed, so that the host undoes it.
	GoesBack bool
	// Reason is why the deployer withheld its confirmation, if it did.
	Reason error
	Err    error
}

func (e *UnknownOutcomeError) Error() string {
	text := "the end of the deployment was not seen: " + e.Err.Error()
	if e.Reason != nil {
		text = e.Reason.Error() + "; then " + text
	}
	return text
}

func (e *UnknownOutcomeError) Unwrap() error { return e.Err }

// A HealthError is a health check that did not pass in time.
type HealthError struct {
	// Check is the command or URL.
	Check string
	// Last is what its last try gave.
	Last string
}

func (e *HealthError) Error() string { return fmt.Sprintf("%q: %s", e.Check, e.Last) }

// A RebootError means that the host did not come back with the system.
type RebootError struct{ Err error }

func (e *RebootError) Error() string { return e.Err.Error() }
func (e *RebootError) Unwrap() error { return e.Err }
