// Package deploy brings a host to a NixOS system, with its secrets and values.
//
// A deployment is a few steps, which a caller may compose as it likes:
//
//	host, err := deploy.Open(ctx, routes, events)     // logs in, and pins the host's key
//	status, err := host.Inspect(ctx, request.Query()) // changes nothing
//	status, err = host.Stage(ctx, request)            // inspects too, and copies the system meanwhile
//	changes := deploy.Plan(request, status)           // pure
//	trial, err := host.Activate(ctx, changes)         // the host now runs the system, but does not boot it
//	err = trial.Check(ctx)                            // a new login, and the health checks
//	outcome, err := trial.Confirm(ctx)                // or Reject
//
// Host.Deploy is the usual composition, and the place to start reading. The host's side of a trial is a job of the
// package hostjob: it runs detached from the connection, and undoes everything unless it is confirmed in time.
// An Intervention is a request for a reactivation, a reboot or a rollback, made from what the host has.
// Explain and Outcome.Explain word the errors of every step for a user.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// busyPause is the time between two looks at a host that another deployment holds.
	busyPause = time.Second
	// maxReconnects bounds how often a lost link makes a deployment start over.
	maxReconnects = 5
)

// Deploy carries out a request: it brings the system and the files, reboots if that is due, and makes sure that
// the host can be reached and is healthy. The outcome says what became of the host, also beside an error.
func (h *Host) Deploy(ctx context.Context, request Request) (Outcome, error) {
	if err := request.Validate(); err != nil {
		return Outcome{}, err
	}
	d := &deployment{host: h}
	err := d.run(ctx, request)
	d.settleHold(ctx, request, err)
	d.outcome.Warnings = slices.Concat(h.CopyWarnings(), d.outcome.Warnings)
	return d.outcome, err
}

// A deployment collects the results of the jobs that one request takes. Most take one.
type deployment struct {
	host    *Host
	outcome Outcome
	// systemChanged says that a job gave the host a system, and not only files.
	systemChanged bool
	// obstacle is why the latest plan could not have been a trial boot, if the request wants one.
	obstacle string
	// booted says that a trial boot has brought the system up.
	booted bool
	// healthy says that the health checks have passed since the host last changed.
	healthy bool
	// holdMoved says that a rollback has set its hold, and formerHold is what the hold named until then.
	holdMoved  bool
	formerHold string
}

func (d *deployment) run(ctx context.Context, request Request) error {
	var err error
	if request.Rebuild != nil {
		err = d.rebuild(ctx, request)
	} else {
		err = d.converge(ctx, request, Plan)
	}

	failure, failed := errors.AsType[*Failure](err)
	mustBoot := failed && failure.Cause == hostjob.CauseInhibited && request.mayReboot()
	if mustBoot {
		d.host.emit(Event{Kind: SwitchInhibited})
		err = d.converge(ctx, request, planForNextBoot)
	}
	if err != nil {
		return err
	}

	rebootForChange := request.Reboot == RebootAlways && d.systemChanged
	if !d.booted && (mustBoot || rebootForChange || request.rebootDue(d.outcome.Status)) {
		if err := d.reboot(ctx, request); err != nil {
			return err
		}
	}
	if err := d.verify(ctx, request); err != nil {
		return err
	}
	d.endHold(ctx, request)
	d.markLeft(ctx, request)
	d.host.releaseBuild(ctx, request)
	return nil
}

// A planFunc is Plan, or a variation of it.
type planFunc func(Request, *Status) Changes

// converge has the host carry out what plan finds necessary. It waits for other deployments, and starts over if
// one of them comes between or the link is lost before the job begins.
func (d *deployment) converge(ctx context.Context, request Request, plan planFunc) error {
	reconnects := 0
	waited := false
	for {
		err := d.attempt(ctx, request, plan)
		switch {
		case err == nil || errors.As(err, new(*Failure)) || errors.As(err, new(*UnknownOutcomeError)):
			return err
		case waited && ctx.Err() != nil:
			return errors.Join(ErrBusy, ctx.Err())
		case errors.Is(err, ErrBusy):
			if !waited {
				d.host.emit(Event{Kind: WaitingForHost})
			}
			waited = true
			sleep(ctx, busyPause)
		case errors.Is(err, ErrStale):
			// The next attempt plans from a new status.
		case errors.As(err, new(*remote.LostError)) && reconnects < maxReconnects:
			reconnects++
			d.host.emit(Event{Kind: Reconnecting, Err: err})
			if err := d.host.reconnect(ctx); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

// attempt runs the steps once.
func (d *deployment) attempt(ctx context.Context, request Request, plan planFunc) error {
	changes, err := d.prepare(ctx, request, plan)
	if err != nil {
		return err
	}
	if err := request.pause(changes.Before); err != nil {
		return err
	}
	if !changes.NeedsJob() {
		return nil
	}
	if err := d.holdAhead(ctx, request, changes.Before); err != nil {
		return err
	}
	trial, err := d.host.Activate(ctx, changes)
	if err != nil {
		return err
	}
	var outcome Outcome
	if err = trial.Check(ctx); err == nil {
		outcome, err = trial.Confirm(ctx)
	} else {
		outcome, err = trial.Reject(ctx, err)
	}
	d.outcome = d.outcome.followedBy(outcome)
	if err == nil {
		d.systemChanged = d.systemChanged || changes.ChangesSystem()
		d.booted = d.booted || changes.TrialBoot
		d.healthy = trial.healthy
		d.outcome.Warnings = append(d.outcome.Warnings, d.host.hostKeyWarnings(changes)...)
	}
	return err
}

// prepare finds out what the host needs, and copies the system if that is part of it.
func (d *deployment) prepare(ctx context.Context, request Request, plan planFunc) (Changes, error) {
	planFrom := func(status *Status, err error) (Changes, error) {
		if err != nil {
			return Changes{}, err
		}
		if status.Busy {
			return Changes{}, ErrBusy
		}
		changes := plan(request, status)
		d.obstacle = obstacleIn(status)
		d.outcome.Status = status
		d.outcome.Target = cmp.Or(status.Target, d.outcome.Target)
		d.outcome.Digests = changes.Digests()
		return changes, cmp.Or(request.checkHold(status), request.checkBasis(status))
	}

	// These name a system that the host has, so the deployer needs neither that system nor Nix.
	if request.intervening || request.staying {
		return planFrom(d.host.Inspect(ctx, request.Query()))
	}
	// A host that has had this system probably needs no copy, so it is asked first.
	if request.Previous == request.System {
		changes, err := planFrom(d.host.Inspect(ctx, request.Query()))
		if err != nil || !changes.NeedsSystem() {
			return changes, err
		}
	}
	return planFrom(d.host.Stage(ctx, request))
}

// verify makes the checks that no trial has made: there was none, or the host has rebooted since.
func (d *deployment) verify(ctx context.Context, request Request) error {
	status := d.outcome.Status
	runs := status.Running != "" && status.Running == d.outcome.Target
	boots := status.Boot == string(request.System)
	if (request.Action.Activates() && !runs) || (request.Action.Installs() && !boots) {
		return errors.New("the deployment succeeded, but something else has changed the host's system since")
	}
	if !runs {
		d.host.emit(Event{Kind: Installed, Subject: string(request.System)})
		return nil
	}
	// Otherwise settings that have never worked would be stored as good ones.
	if !d.host.MainRouteWorks() {
		ctx, cancel := context.WithTimeout(ctx, request.confirmTimeout())
		defer cancel()
		if err := d.host.logInAgain(ctx); err != nil {
			return err
		}
	}
	if !d.healthy {
		if err := d.host.CheckHealth(ctx, request); err != nil {
			return err
		}
		if err := d.host.soak(ctx, request); err != nil {
			return err
		}
	}
	d.host.emit(Event{Kind: Running, Subject: status.Running})
	return nil
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
