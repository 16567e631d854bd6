package deploy

import (
	"context"
	"errors"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// farewell is how long an interrupted deployer tries to tell the host, and to hear the outcome.
	farewell = 2 * time.Second
	// slowestUpload, in bytes a second, sets how long a job may take to arrive.
	slowestUpload = 20 << 10
	reminderEvery = 10 * time.Second
)

type decision string

const (
	undecided decision = ""
	confirm   decision = "confirm"
	reject    decision = "reject"
	// lockedOut is reject, and lets the host restart if it cannot switch back.
	lockedOut decision = "locked-out"
)

// A supervision follows one job to its end.
type supervision struct {
	*deployment
	job      *job
	decision decision
	// objection is why the job is not confirmed.
	objection *Failure
	// seen says that the supervisor has been heard of.
	seen            bool
	began, reminded time.Time
}

func (d *deployment) supervise(ctx context.Context, s *session, j *job) error {
	j.id, j.activationLimit = newJobID(), share(ctx, d.ActivationTimeout)
	v := &supervision{deployment: d, job: j, began: time.Now(), reminded: time.Now()}
	v.announce()

	input := j.encode(&d.Request)
	// A write that fails shows in the reply.
	go func() { _, _ = s.process.Stdin.Write(input) }()
	found, err := s.watch(time.Duration(len(input))*time.Second/slowestUpload, v.patience(), v.waiting)
	if err != nil && !v.seen && !remote.Disconnected(err) && ctx.Err() == nil {
		return err
	}
	if err != nil {
		found, err = v.follow(ctx, err)
	}
	if err == nil && !found.has("result") {
		found, err = v.decide(ctx, found)
	}
	if err != nil && ctx.Err() != nil {
		if last, lastErr := v.takeLeave(ctx); lastErr == nil {
			found, err = last, nil
		}
	}
	if err != nil {
		unknown := &UnknownOutcomeError{GoesBack: j.awaits() && v.decision != confirm, Err: err}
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
		if change.kind == removeFile {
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
func (v *supervision) ask(ctx context.Context) (report, error) {
	s, err := startSession(ctx, v.conn, remote.Command{Script: followScript, Args: []string{v.job.id, string(v.decision)}, Root: true})
	if err != nil {
		return nil, err
	}
	defer s.close()
	v.reminded = time.Now()
	return s.watch(0, v.patience(), v.waiting)
}

// follow asks again after err. Whatever the job has broken, a rollback should mend
// it, so every failure is retried for as long as the job can last.
func (v *supervision) follow(ctx context.Context, err error) (report, error) {
	ctx, cancel := context.WithTimeout(ctx, v.job.activationLimit+v.ConfirmTimeout+v.ConnectTimeout)
	defer cancel()
	for delay := time.Duration(0); ctx.Err() == nil && pause(ctx, delay); delay = time.Second {
		v.say("%v; the host goes on by itself, connecting again", err)
		if err = v.reconnect(ctx); err != nil {
			continue
		}
		var found report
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
func (v *supervision) decide(ctx context.Context, found report) (report, error) {
	former := v.conn
	// The host counts in whole seconds, so up to one is left when it says none.
	left := found.number("confirm-by") - found.number("now")
	waits := found.has("confirm-by") && left >= 0
	if waits {
		v.objection = v.examine(ctx, share(ctx, time.Duration(max(left, 1))*time.Second), found)
		if ctx.Err() != nil {
			v.objection = nil
			return nil, ctx.Err()
		}
	}
	if waits && v.objection == nil {
		v.say("confirming")
		v.decision = confirm
		outcome, err := v.ask(ctx)
		if err == nil {
			return outcome, nil
		} else if remote.Disconnected(err) || ctx.Err() != nil {
			return v.follow(ctx, err)
		}
		// The login works, but cannot become root or run a command.
		v.objection, v.conn = &Failure{Cause: CauseLogin, Err: err}, former
	}
	v.decision = reject
	if v.objection != nil {
		v.say("%v; rolling back", v.objection)
		if v.objection.Cause == CauseLogin {
			v.decision = lockedOut
		}
	}
	outcome, err := v.ask(ctx)
	if err != nil {
		return v.follow(ctx, err)
	}
	return outcome, nil
}

// examine returns what speaks against confirming, if anything.
func (v *supervision) examine(ctx context.Context, window time.Duration, found report) *Failure {
	ctx, cancel := context.WithTimeout(ctx, window)
	defer cancel()
	v.say("logging in again; the host waits %s for a confirmation", window.Round(time.Second))
	former := v.conn
	// A host that is stuck between two systems only asks whether it can be reached, or must restart.
	runs := !v.job.staged && !found.has("stuck")
	login := v.logIn
	if !runs {
		// Settings for a system that does not run need not work.
		login = v.redial
	}
	if err := login(ctx); err != nil {
		return &Failure{Cause: CauseLogin, Err: err}
	}
	// Checks may depend on what only the coming reboot brings.
	if !runs || v.Reboot != RebootNever && found.status().RebootRequired(v.Action) {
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
func (v *supervision) takeLeave(ctx context.Context) (report, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if v.decision == undecided {
		v.decision = reject
	}
	return v.ask(ctx)
}
