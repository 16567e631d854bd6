package deploy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

// An Outcome tells what became of a host. It comes beside an error too, which then says what went wrong.
type Outcome struct {
	Ending Ending
	// Status is the last that the host gave outside a trial; nil if it gave none.
	Status *Status
	// Previous is the system that ran before the trial; empty if there was none.
	Previous string
	// Target is what /run/current-system leads to if the request's system runs; empty while the host lacks that.
	Target string
	// Digests has, by path, the content that the request's files were meant to have. Status has what they do have.
	Digests  map[string]Digest
	Warnings []string
}

// An Ending is where a deployment left the host.
type Ending int

// The endings. Without an error there are only the first two.
const (
	// Untouched means that there was nothing to do, or that the deployment failed before it changed anything.
	Untouched Ending = iota
	// Applied means that the host keeps changes that were made for the request, even if something then failed.
	Applied
	// RolledBack means that the host has its previous system, files and boot entry again.
	RolledBack
	// PartlyRolledBack means that some of those did not come back, or that there was no previous system.
	PartlyRolledBack
	// Restarting means that the host could not switch back, and is booting its old system instead.
	Restarting
	// Restarted means that the host restarted during the trial, which undid it.
	Restarted
	// Superseded means that someone else gave the host another system during the trial, which it keeps.
	Superseded
	// Abandoned means that the job was killed on the host, and nobody confirmed or undid what it had changed.
	Abandoned
	// Unconfirmed means that the end was not seen. No confirmation was sent, so the host rolls back by itself.
	Unconfirmed
	// Unknown means that the end was not seen, and that the host may keep the changes.
	Unknown
)

// followedBy returns the outcome of two jobs in a row. What the first has applied stays, however the second ends.
func (o Outcome) followedBy(next Outcome) Outcome {
	if o.Ending == Applied {
		next.Ending = Applied
	}
	next.Target = cmp.Or(next.Target, o.Target)
	next.Warnings = slices.Concat(o.Warnings, next.Warnings)
	return next
}

var (
	// ErrBusy means that another deployment held the host until the deadline.
	ErrBusy = errors.New("another deployment is still under way on the host")
	// ErrStale means that nothing was done, because the changes were planned from a status that no longer holds.
	ErrStale = errors.New("the host changed before the job began")
)

// The causes of a Failure that the deployer finds. The package hostjob has those that the host finds.
const (
	CauseLogin     hostjob.Cause = "login"
	CauseHealth    hostjob.Cause = "health"
	CauseSoak      hostjob.Cause = "soak"
	CauseRestarted hostjob.Cause = "restarted"
	// CauseBootHung means that a trial boot ended only with Request.Reset, and CauseBootLost that it has not ended.
	CauseBootHung hostjob.Cause = "boot-hung"
	CauseBootLost hostjob.Cause = "boot-lost"
)

// A Failure is why a job did not succeed.
type Failure struct {
	Cause hostjob.Cause
	// Err adds what the deployer knows, if anything.
	Err error
	// ExitCode is that of switch-to-configuration.
	ExitCode    int
	FailedUnits []string
	Journals    []UnitJournal
	// Output and RollbackOutput are the ends of what the two directions printed, without secrets.
	Output, RollbackOutput string
	Disks                  []hostjob.Disk
}

func (e *Failure) Error() string {
	text := cmp.Or(causes[e.Cause].text, string(e.Cause))
	if e.Cause == hostjob.CauseActivation {
		text += fmt.Sprintf(" with exit status %d", e.ExitCode)
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	if len(e.FailedUnits) == 0 {
		return text
	}
	if e.Cause != hostjob.CauseUnits {
		text += ", and these units failed"
	}
	return text + ": " + strings.Join(e.FailedUnits, ", ")
}

func (e *Failure) Unwrap() error { return e.Err }

// An UnknownOutcomeError means that the deployer stopped, or lost the host, while a job ran there.
type UnknownOutcomeError struct {
	// Objection is why the deployer had withheld its confirmation, if it had.
	Objection *Failure
	Err       error
}

func (e *UnknownOutcomeError) Error() string {
	text := "the end of the deployment was not seen: " + e.Err.Error()
	if e.Objection != nil {
		text = e.Objection.Error() + "; then " + text
	}
	return text
}

func (e *UnknownOutcomeError) Unwrap() error { return e.Err }
