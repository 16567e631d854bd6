package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	rebootTimeout = 15 * time.Minute
	// rebootStepTimeout bounds each step of the wait: a host that is going down may accept a connection and then
	// never answer.
	rebootStepTimeout = 10 * time.Second
	rebootPause       = 500 * time.Millisecond
	// firstSignalStatus and above mean that a command was killed, as by the shutdown that it began.
	firstSignalStatus = 128
)

// A RebootError means that the host did not come back with the system.
type RebootError struct{ Err error }

func (e *RebootError) Error() string { return e.Err.Error() }
func (e *RebootError) Unwrap() error { return e.Err }

// reboot restarts the host into the installed system, and finishes what had to wait for that.
func (d *deployment) reboot(ctx context.Context, request Request) error {
	d.outcome.Ending = Applied
	d.healthy = false
	if d.obstacle != "" {
		d.outcome.Warnings = append(d.outcome.Warnings, "The reboot had no rollback, because "+d.obstacle+".")
	}
	before := d.outcome.Status
	status, err := d.host.Reboot(ctx, before, request.Query())
	if err != nil {
		return err
	}
	d.outcome.Status = status
	d.outcome.Target = status.Target
	if !runsTarget(status) && status.Running != string(request.System) {
		return &RebootError{fmt.Errorf("the host restarted, but runs %s instead of %s", status.Running, request.System)}
	}
	if request.restart {
		if err := d.host.CheckBoot(ctx, request, before.FailedUnits); err != nil {
			return err
		}
	}
	// Secrets may still await their owners, and a boot loader may have started the base of a specialisation.
	return d.converge(ctx, request.fulfilled(), Plan)
}

// CheckBoot waits until a host that has restarted has started its services, or for the request's BootTimeout.
// It gives a *Failure for units that have failed, unless they are ignored or are among those that failed before.
func (h *Host) CheckBoot(ctx context.Context, request Request, failedBefore []string) error {
	limit := cmp.Or(request.BootTimeout, DefaultBootTimeout)
	var status *Status
	err := h.retryIfLost(ctx, func() error {
		// The command fails for a boot with failed units too, and the status says which those are.
		err := hostjob.RunCommand(ctx, h.conn, "systemctl is-system-running --wait", limit)
		if err == nil || errors.As(err, new(*remote.ExitError)) {
			status, err = hostjob.Inspect(ctx, h.conn, Query{})
		}
		return err
	})
	if err != nil {
		return err
	}
	failed := slices.DeleteFunc(status.FailedUnits, func(unit string) bool {
		return slices.Contains(failedBefore, unit) || request.ignores(unit)
	})
	if len(failed) > 0 {
		return &Failure{Cause: hostjob.CauseUnits, FailedUnits: failed}
	}
	return nil
}

// Reboot restarts a host whose status was before, waits for it, and returns its answer to the query.
// Its error is a *RebootError.
func (h *Host) Reboot(ctx context.Context, before *Status, query Query) (*Status, error) {
	h.emit(Event{Kind: Rebooting})
	ctx, cancel := context.WithTimeout(ctx, rebootTimeout)
	defer cancel()

	id := hostjob.NewID()
	stillUp := true
	delivered := false
	lastErr := errors.New("it still has its old boot ID")
	var sudo sudoRefusal
	for {
		// The link may have lost an earlier request. The host acts on only one with this ID.
		if stillUp && !delivered {
			var err error
			if delivered, err = h.requestReboot(ctx, id); err != nil {
				return nil, &RebootError{fmt.Errorf("the reboot command failed: %w", err)}
			}
		}
		if !sleep(ctx, rebootPause) {
			const text = "the host did not come back from its reboot: %w (stopped waiting: %w)"
			return nil, &RebootError{fmt.Errorf(text, lastErr, ctx.Err())}
		}
		status, err := h.inspectAnew(ctx, query)
		stillUp = err == nil && status.BootID == before.BootID
		switch {
		case sudo.lasts(err):
			return nil, &RebootError{fmt.Errorf("after the reboot: %w", err)}
		case err == nil && !stillUp && status.Running != "":
			h.emit(Event{Kind: Rebooted})
			return status, nil
		case err != nil && ctx.Err() == nil:
			lastErr = err
		}
	}
}

// AwaitOtherBoot waits for a host that is restarted from outside, until it has a system in a boot without that ID.
func (h *Host) AwaitOtherBoot(ctx context.Context, bootID string) error {
	for {
		status, err := h.inspectAnew(ctx, Query{})
		if err == nil && status.BootID != bootID && status.Running != "" {
			h.emit(Event{Kind: Rebooted})
			return nil
		}
		if !sleep(ctx, rebootPause) {
			return errors.Join(cmp.Or(err, errors.New("the host has not restarted")), ctx.Err())
		}
	}
}

// requestReboot reports whether the host surely got the request. A broken or silent link is no error, since that
// is also how a host goes down.
func (h *Host) requestReboot(ctx context.Context, id hostjob.ID) (delivered bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, rebootStepTimeout)
	defer cancel()
	err := hostjob.Reboot(ctx, h.conn, id)
	if exit, ok := errors.AsType[*remote.ExitError](err); ok && exit.Code < firstSignalStatus {
		return true, err
	}
	return err == nil, nil
}

// inspectAnew is Inspect over a new connection.
func (h *Host) inspectAnew(ctx context.Context, query Query) (*Status, error) {
	limit := rebootStepTimeout + 20*h.conn.RoundTrip()
	dialing, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := h.reconnect(dialing); err != nil {
		return nil, err
	}
	// A host that is still starting its services is slow to run a command.
	ctx, cancel = context.WithTimeout(ctx, 2*limit)
	defer cancel()
	return h.Inspect(ctx, query)
}
