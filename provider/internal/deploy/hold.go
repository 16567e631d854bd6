package deploy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// settleHoldTimeout bounds putting the hold right after a rollback, which also happens after an interruption.
const settleHoldTimeout = 15 * time.Second

// Hold notes on the host that an operator has left a system on purpose, in place of any earlier hold. A request with
// ObeyHold then does not bring that system back. The note outlasts restarts, and Status.Held reports it.
//
// A request without ObeyHold neither heeds nor ends a hold, unless it is a Rollback's.
func (h *Host) Hold(ctx context.Context, system string) error {
	path, err := nixstore.ParsePath(system)
	if err != nil {
		return err
	}
	return h.retryIfLost(ctx, func() error { return hostjob.SetHold(ctx, h.conn, path) })
}

// Release ends the host's hold, if it has one. It changes no system.
func (h *Host) Release(ctx context.Context) error {
	return h.retryIfLost(ctx, func() error { return hostjob.SetHold(ctx, h.conn, "") })
}

// A HeldError means that nothing was done, because the host's hold names the request's system.
type HeldError struct{ System string }

func (e *HeldError) Error() string {
	return fmt.Sprintf("the host was rolled back from %s, and is held", e.System)
}

// ErrSystemMoved means that nothing was done, because an Intervention or a request from StayingOn found other systems
// than those that it was made for.
var ErrSystemMoved = errors.New("the host has got another system meanwhile")

// HoldInForce returns the system that the hold of a host with that status keeps out, or "". A rollback that was
// killed leaves a hold on the system which the host has returned to, and that keeps nothing out.
func HoldInForce(status *Status) string {
	settled := status.Running == status.Boot
	if settled && status.Held == status.Running {
		return ""
	}
	return status.Held
}

// HeldBy reports whether the hold of a host with that status names the request's system or its specialisation.
func (r Request) HeldBy(status *Status) bool {
	held := HoldInForce(status)
	return held != "" && (held == string(r.System) || held == status.Target)
}

// StayingOn returns the request for a host that is to keep the system which it runs, and its hold. The files still
// change under the usual trial, but the profile and the boot loader do not, and the host does not reboot.
func (r Request) StayingOn(running nixstore.Path) Request {
	r.System = running
	r.Previous = running
	r.Specialisation = ""
	r.Action = Test
	r.Reboot = RebootNever
	r.Rebuild = nil
	r.Repeat = false
	r.Reinstall = false
	r.ObeyHold = false
	r.staying = true
	return r
}

// checkHold refuses a request that would undo an operator's rollback of a host with that status.
func (r Request) checkHold(status *Status) error {
	if r.ObeyHold && r.HeldBy(status) {
		return &HeldError{System: status.Held}
	}
	if r.staying && status.Running != string(r.System) {
		return ErrSystemMoved
	}
	return nil
}

// endHold releases a host that has taken another system than the one which its hold names.
func (d *deployment) endHold(ctx context.Context, request Request) {
	status := d.outcome.Status
	if !request.ObeyHold || status.Held == "" || request.HeldBy(status) {
		return
	}
	if err := d.host.Release(ctx); err != nil {
		d.outcome.Warnings = append(d.outcome.Warnings, fmt.Sprintf(
			"The hold on %s could not be ended, so `cloudless release` must end it: %v", status.Held, err))
		return
	}
	status.Held = ""
}

// holdAhead sets a rollback's hold before its job, which leaves no moment in which a waiting apply could undo it.
func (d *deployment) holdAhead(ctx context.Context, request Request, status *Status) error {
	if request.hold == nil || *request.hold == "" || string(*request.hold) == status.Held {
		return nil
	}
	if !d.holdMoved {
		d.holdMoved = true
		d.formerHold = status.Held
	}
	err := d.host.Hold(ctx, string(*request.hold))
	if errors.As(err, new(*remote.ExitError)) {
		// A full disk may be the very fault that the rollback is to mend. settleHold tries again, and warns.
		return nil
	}
	return err
}

// settleHold gives the host the hold that goes with the end of a rollback: the new one if it may have kept the
// change, and otherwise the one from before.
func (d *deployment) settleHold(ctx context.Context, request Request, failure error) {
	if request.hold == nil || d.outcome.Status == nil {
		return
	}
	wanted := string(*request.hold)
	switch {
	case d.outcome.Ending == Unknown || errors.As(failure, new(*RebootError)):
		// The host is out of reach, and keeps what holdAhead has set.
		return
	case d.outcome.Ending == Applied && d.outcome.Status.Held == wanted:
		return
	case d.outcome.Ending != Applied && !d.holdMoved:
		return
	case d.outcome.Ending != Applied:
		wanted = d.formerHold
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleHoldTimeout)
	defer cancel()
	err := d.host.retryIfLost(ctx, func() error { return hostjob.SetHold(ctx, d.host.conn, nixstore.Path(wanted)) })
	switch {
	case err == nil:
		d.outcome.Status.Held = wanted
	case wanted == "":
		d.outcome.Warnings = append(d.outcome.Warnings, fmt.Sprintf(
			"The hold could not be ended, so `cloudless release` must end it: %v", err))
	default:
		d.outcome.Warnings = append(d.outcome.Warnings, fmt.Sprintf(
			"The hold could not be set, so the next apply may bring back %s: %v", wanted, err))
	}
}
