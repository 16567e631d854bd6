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
	// rebootTry bounds each step of the wait: a host that is going down may accept a connection and never answer.
	rebootTry   = 10 * time.Second
	rebootPause = 500 * time.Millisecond
	// firstSignalStatus and above mean that a command was killed, as by the shutdown that it began.
	firstSignalStatus = 128
)

func (d *deployment) rebootDue() bool {
	return d.Reboot != RebootNever && d.Action.Installs() &&
		(d.inhibited || d.result.Host.RebootRequired(d.Action) || d.Reboot == RebootAlways && d.systemChanged)
}

// reboot restarts the host into the installed system, and finishes what had to wait for that.
func (d *deployment) reboot(ctx context.Context) error {
	d.say("rebooting")
	d.healthy, d.result.Applied = false, true
	host, err := d.restart(ctx)
	if err != nil {
		return &RebootError{err}
	}
	d.result.Host, d.result.Target = host, host.Target
	if !d.runsTarget(host) && host.Running != string(d.System) {
		return &RebootError{fmt.Errorf("the host restarted, but runs %s instead of %s", host.Running, d.System)}
	}
	// Secrets may still await their owners, and a boot loader may have started the base of a specialisation.
	d.inhibited, d.Reactivate, d.Previous = false, false, d.System
	return d.converge(ctx, d.draw)
}

func (d *deployment) restart(ctx context.Context) (*Status, error) {
	ctx, cancel := context.WithTimeout(ctx, rebootTimeout)
	defer cancel()
	bootID, requestID := d.result.Host.BootID, hostjob.NewID()
	last := errors.New("it still has its old boot ID")
	for stillUp, heard := true, false; ; {
		// The link may have lost an earlier request. The host acts on only one.
		if stillUp && !heard {
			var err error
			if heard, err = d.askForReboot(ctx, requestID); err != nil {
				return nil, fmt.Errorf("the reboot command failed: %w", err)
			}
		}
		if !pause(ctx, rebootPause) {
			return nil, fmt.Errorf("the host did not come back from its reboot: %w (stopped waiting: %w)", last, ctx.Err())
		}
		host, err := d.lookAgain(ctx)
		stillUp = err == nil && host.BootID == bootID
		switch {
		case err == nil && host.BootID != bootID && host.Running != "":
			d.say("the host is back")
			return host, nil
		case err != nil && ctx.Err() == nil:
			last = err
		}
	}
}

// askForReboot reports whether the host surely got the request. A broken or silent link
// is no error, since that is also how a host goes down.
func (d *deployment) askForReboot(ctx context.Context, id hostjob.ID) (heard bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, rebootTry)
	defer cancel()
	err := hostjob.Reboot(ctx, d.conn, id)
	if exit, ok := errors.AsType[*remote.ExitError](err); ok && exit.Code < firstSignalStatus {
		return true, err
	}
	return err == nil, nil
}

func (d *deployment) lookAgain(ctx context.Context) (*Status, error) {
	ctx, cancel := context.WithTimeout(ctx, rebootTry+20*d.conn.RoundTrip())
	defer cancel()
	if err := d.reconnect(ctx); err != nil {
		return nil, err
	}
	return Inspect(ctx, d.conn, Question{System: d.System, Specialisation: d.Specialisation})
}
