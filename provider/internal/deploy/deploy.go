package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	busyPause = time.Second
	// maxSetbacks bounds how often a lost link makes a deployment start over.
	maxSetbacks = 5
)

// errStale means that a job did nothing, and must be drawn up again.
var errStale = errors.New("the host changed before the job began")

// A deployment is a Request being carried out.
type deployment struct {
	Request
	result Result
	hide   func(string) string

	// conn is the connection in use; cleanups close it and all others.
	conn     *remote.Conn
	cleanups []func()

	// local says that the deployer's store holds the system, which is built for platform.
	local    bool
	platform string
	copied   bool

	// inhibited says that the system can only be booted into.
	inhibited     bool
	systemChanged bool
	healthy       bool
}

// Run carries out a request. The result says what became of the host even when there is an error.
func Run(ctx context.Context, request Request) (Result, error) {
	d := &deployment{Request: request, hide: hider(request.Files)}
	d.Action = cmp.Or(d.Action, Switch)
	d.Reboot = cmp.Or(d.Reboot, RebootNever)
	d.ConnectTimeout = cmp.Or(d.ConnectTimeout, DefaultConnectTimeout)
	d.ActivationTimeout = cmp.Or(d.ActivationTimeout, DefaultActivationTimeout)
	d.ConfirmTimeout = cmp.Or(d.ConfirmTimeout, DefaultConfirmTimeout)
	defer func() {
		for i := len(d.cleanups) - 1; i >= 0; i-- {
			d.cleanups[i]()
		}
	}()
	err := d.run(ctx)
	return d.result, err
}

func (d *deployment) run(ctx context.Context) error {
	if err := d.findSystem(ctx); err != nil {
		return err
	}
	if d.Describe {
		defer d.describe(ctx)()
	}
	if err := d.connect(ctx); err != nil {
		return err
	}
	bring := d.bringSystem
	if d.Rebuild != nil {
		bring = d.rebuildSystem
	}
	if err := bring(ctx); err != nil {
		return err
	}
	if d.rebootDue() {
		if err := d.reboot(ctx); err != nil {
			return err
		}
	}
	if host := d.result.Host; d.Action.Activates() && !d.runsTarget(host) || d.Action.Installs() && host.Boot != string(d.System) {
		return errors.New("the deployment succeeded, but something else has changed the host's system since")
	} else if !d.runsTarget(host) {
		d.say("%s starts at the next boot", d.System)
		return nil
	}
	if err := d.prove(ctx); err != nil {
		return err
	}
	if !d.healthy {
		if err := d.checkHealth(ctx); err != nil {
			return err
		}
	}
	d.say("running %s", d.result.Host.Running)
	return nil
}

func (d *deployment) bringSystem(ctx context.Context) error {
	err := d.converge(ctx, d.draw)
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Cause == CauseInhibited && d.Reboot != RebootNever {
		d.say("the system cannot be switched to, so it will be booted")
		d.inhibited = true
		return d.converge(ctx, d.draw)
	}
	return err
}

func (d *deployment) runsTarget(host *Status) bool {
	return host.Running != "" && host.Running == d.result.Target
}

// draw decides what a host in that state needs.
func (d *deployment) draw(host *Status) *job {
	j := &job{before: host, rollback: !d.NoRollback}
	outdated := d.Reactivate || d.Action.Installs() && host.Boot != string(d.System)
	// A system may run because its job failed with no way back. nixos-rebuild would never clear that mark.
	proven := d.runsTarget(host) && (host.Unconfirmed != host.Running || d.Rebuild != nil)
	j.activate = d.Action.Activates() && !d.inhibited && (outdated || !proven)
	tooMany := d.KeepGenerations > 0 && host.Generations > d.KeepGenerations
	j.install = d.Action.Installs() && (outdated || j.activate || d.inhibited || tooMany)
	j.staged = !j.activate && !d.runsTarget(host)
	j.files, d.result.Digests = fileChanges(d.Files, d.Remove, host.Files, j.activate)
	j.restartForFiles()
	return j
}

// converge inspects the host and has the job that draw returns carried out. It
// waits for other deployments, and starts over if one of them comes between.
func (d *deployment) converge(ctx context.Context, draw func(*Status) *job) error {
	for setbacks, waited := 0, false; ; {
		err := d.attempt(ctx, draw)
		_, failed := errors.AsType[*Failure](err)
		_, unknown := errors.AsType[*UnknownOutcomeError](err)
		_, lost := errors.AsType[*remote.LostError](err)
		switch {
		case failed || unknown:
			return err
		case err != nil && waited && ctx.Err() != nil:
			return errors.Join(ErrBusy, ctx.Err())
		case errors.Is(err, ErrBusy):
			if !waited {
				d.say("waiting for another deployment to end")
			}
			waited = true
			pause(ctx, busyPause)
		case errors.Is(err, errStale):
		case lost && setbacks < maxSetbacks:
			setbacks++
			d.say("%v; connecting again", err)
			if err := d.reconnect(ctx); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (d *deployment) attempt(ctx context.Context, draw func(*Status) *job) error {
	s, err := hostjob.Open(ctx, d.conn, d.question().query())
	if err != nil {
		return err
	}
	defer s.Close()

	// Where a copy is likely, it asks its first question while the host is being inspected.
	if d.Previous != d.System {
		if err := d.copySystem(ctx, s); err != nil {
			return err
		}
	}
	host, err := newStatus(s.Status(ctx))
	if err != nil {
		return err
	}
	if host.Busy {
		return ErrBusy
	}
	d.result.Host, d.result.Target = host, host.Target
	if err := CheckPlatform(d.platform, host.Machine); err != nil {
		return err
	}

	j := draw(host)
	if j.empty() {
		return nil
	}
	if j.activate || j.install {
		if err := d.copySystem(ctx, s); err != nil {
			return err
		}
	}
	if s.Conn() != d.conn {
		return errStale
	}
	return d.supervise(ctx, s, j)
}

func (d *deployment) say(format string, args ...any) {
	if d.Progress != nil {
		d.Progress(fmt.Sprintf(format, args...))
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// share shortens a stage's limit so that a third of the time before ctx's deadline is left for a rollback.
func share(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(deadline)*2/3)
	}
	return limit
}
