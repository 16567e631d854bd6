package deploy

import (
	"context"
	"errors"
	"fmt"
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
	status, err := d.host.Reboot(ctx, d.outcome.Status, request.Query())
	if err != nil {
		return err
	}
	d.outcome.Status = status
	d.outcome.Target = status.Target
	if !runsTarget(status) && status.Running != string(request.System) {
		return &RebootError{fmt.Errorf("the host restarted, but runs %s instead of %s", status.Running, request.System)}
	}
	// Secrets may still await their owners, and a boot loader may have started the base of a specialisation.
	return d.converge(ctx, request.fulfilled(), Plan)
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
