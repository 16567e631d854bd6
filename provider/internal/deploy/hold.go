package deploy

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// Hold notes on the host that an operator has left a system on purpose, in place of any earlier hold. A request with
// ObeyHold then does not bring that system back. The note outlasts restarts, and Status.Held reports it.
//
// A request without ObeyHold neither heeds nor ends a hold. So a rollback may set its hold first, which leaves no
// moment in which a waiting apply could undo it.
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

// ErrSystemMoved means that nothing was done, because a request from StayingOn found another system running.
var ErrSystemMoved = errors.New("the host no longer runs the system that it was to stay on")

// HeldBy reports whether the hold of a host with that status names the request's system or its specialisation.
func (r Request) HeldBy(status *Status) bool {
	return status.Held != "" && (status.Held == string(r.System) || status.Held == status.Target)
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
