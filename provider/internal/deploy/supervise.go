package deploy

import (
	"context"
	"errors"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// farewell is how long an interrupted deployer tries to tell the host, and to hear the outcome.
	farewell      = 2 * time.Second
	reminderEvery = 10 * time.Second
)

// A supervision follows one job to its end.
type supervision struct {
	*deployment
	job      *job
	decision hostjob.Decision
	// objection is why the job is not confirmed.
	objection *Failure
	// seen says that the supervisor has been heard of.
	seen            bool
	began, reminded time.Time
}

func (d *deployment) supervise(ctx context.Context, s *hostjob.Session, j *job) error {
	j.id, j.activationLimit = hostjob.NewID(), share(ctx, d.ActivationTimeout)
	v := &supervision{deployment: d, job: j, began: time.Now(), reminded: time.Now()}
	v.announce()

	found, err := s.Start(ctx, j.forHost(&d.Request), v.watch())
	if err != nil && !v.seen && !remote.Disconnected(err) && ctx.Err() == nil {
		return err
	}
	if err != nil {
		found, err = v.follow(ctx, err)
	}
	if err == nil && found.Result == "" {
		found, err = v.decide(ctx, s, found)
	}
	if err != nil && ctx.Err() != nil {
		if last, lastErr := v.takeLeave(ctx); lastErr == nil {
			found, err = last, nil
		}
	}
	if err != nil {
		unknown := &UnknownOutcomeError{GoesBack: j.awaits() && v.decision != hostjob.Confirm, Err: err}
		if v.objection != nil {
			unknown.Reason = v.objection
		}
		return unknown
	}
	return v.conclude(ctx, found)
}

func (v *supervision) announce() {
	for _, change := range v.job.files {
		verb := "placing"
		if change.kind == hostjob.Remove {
			verb = "removing"
		}
		v.say("%s %s", verb, change.Path)
	}
	switch {
	case v.job.activate:
		v.say("activating %s", v.System)
	case v.job.install:
		v.say("setting the profile and the boot loader")
	}
}

// patience is how long the host may be silent. It leaves time to confirm by another connection.
func (v *supervision) patience() time.Duration {
	return min(max(v.ConfirmTimeout/4, 3*time.Second), 15*time.Second) + 4*v.conn.RoundTrip()
}

func (v *supervision) waiting() {
	v.seen = true
	if time.Since(v.reminded) >= reminderEvery {
		v.reminded = time.Now()
		v.say("the host is still at work (%s)", time.Since(v.began).Round(time.Second))
	}
}

// ask passes the decision on, if there is one, and returns the next report on the job.
func (v *supervision) ask(ctx context.Context) (*hostjob.Report, error) {
	v.reminded = time.Now()
	return hostjob.Follow(ctx, v.conn, v.job.id, v.decision, v.watch())
}

func (v *supervision) watch() hostjob.Watch {
	return hostjob.Watch{Silence: v.patience(), Alive: v.waiting}
}

// follow asks again after err. Whatever the job has broken, a rollback should mend
// it, so every failure is retried for as long as the job can last.
func (v *supervision) follow(ctx context.Context, err error) (*hostjob.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, v.job.activationLimit+v.ConfirmTimeout+v.ConnectTimeout)
	defer cancel()
	for delay := time.Duration(0); ctx.Err() == nil && pause(ctx, delay); delay = time.Second {
		v.say("%v; the host goes on by itself, connecting again", err)
		if err = v.reconnect(ctx); err != nil {
			continue
		}
		var found *hostjob.Report
		if found, err = v.ask(ctx); err == nil {
			return found, nil
		}
	}
	if !errors.Is(err, ctx.Err()) {
		err = errors.Join(err, ctx.Err())
	}
	return nil, err
}

// decide tests the host that waits for a confirmation, tells it the decision and returns the outcome.
func (v *supervision) decide(ctx context.Context, s *hostjob.Session, found *hostjob.Report) (*hostjob.Report, error) {
	former := v.conn
	// The host counts in whole seconds, so up to one is left when it says none.
	v.objection = v.examine(ctx, share(ctx, max(found.TimeLeft, time.Second)), found)
	if ctx.Err() != nil {
		v.objection = nil
		return nil, ctx.Err()
	}
	if v.objection == nil {
		v.say("confirming")
		v.decision = hostjob.Confirm
		outcome, err := v.ask(ctx)
		if err == nil {
			return outcome, nil
		} else if remote.Disconnected(err) || ctx.Err() != nil {
			return v.follow(ctx, err)
		}
		// The login works, but cannot become root or run a command.
		v.objection, v.conn = &Failure{Cause: CauseLogin, Err: err}, former
	}
	v.decision = hostjob.Reject
	if v.objection != nil {
		v.say("%v; rolling back", v.objection)
		if v.objection.Cause == CauseLogin {
			v.decision = hostjob.LockedOut
		}
	}
	outcome, err := s.Decide(ctx, v.decision, v.watch())
	if err != nil {
		return v.follow(ctx, err)
	}
	return outcome, nil
}

// examine returns what speaks against confirming, if anything.
func (v *supervision) examine(ctx context.Context, window time.Duration, found *hostjob.Report) *Failure {
	ctx, cancel := context.WithTimeout(ctx, window)
	defer cancel()
	v.say("logging in again; the host waits %s for a confirmation", window.Round(time.Second))
	former := v.conn
	// A host that is stuck between two systems only asks whether it can be reached, or must restart.
	runs := !v.job.staged && found.Phase != hostjob.PhaseStuck
	login := v.logIn
	if !runs {
		// Settings for a system that does not run need not work.
		login = v.redial
	}
	if err := login(ctx); err != nil {
		return &Failure{Cause: CauseLogin, Err: err}
	}
	// Checks may depend on what only the coming reboot brings.
	if !runs || v.Reboot != RebootNever && (&Status{Status: *found.Host}).RebootRequired(v.Action) {
		return nil
	}
	err := v.checkHealth(ctx)
	if _, unhealthy := errors.AsType[*HealthError](err); unhealthy {
		return &Failure{Cause: CauseHealth, Err: err}
	} else if err != nil {
		v.conn = former
		return &Failure{Cause: CauseLogin, Err: err}
	}
	return nil
}

// takeLeave spares the host the wait for a confirmation that will not come.
func (v *supervision) takeLeave(ctx context.Context) (*hostjob.Report, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if v.decision == hostjob.Undecided {
		v.decision = hostjob.Reject
	}
	return v.ask(ctx)
}
