package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// wayBack is what a host gets, beyond its BootTimeout, to shut down twice and boot its old system.
const wayBack = 2 * time.Minute

// A trialBoot follows a host that boots a system once, from the job that armed the boot until the host has kept the
// system or is back in its old one. hostjob/scripts/trial_boot.sh describes the host's side.
type trialBoot struct {
	host   *Host
	arming *Trial
	// released says that the arming job has been told to restart the host.
	released bool
	// hungAt is when a host that cannot be reached is taken to hang, since its own timer would have brought it back.
	hungAt time.Time
	// reset says that Request.Reset has been called, and resetErr is what came of that.
	reset    bool
	resetErr error
	// refusal is the latest error of a host that answered, and did not let us in.
	refusal error
}

// bootOnTrial lets the arming job restart the host. It returns the trial of the job that decides on the new system,
// or one that has ended.
func (h *Host) bootOnTrial(ctx context.Context, arming *Trial) *Trial {
	if err := arming.Check(ctx); err != nil {
		return endedTrial(arming.Reject(ctx, err))
	}
	limit := arming.job.BootTimeout
	b := &trialBoot{host: h, arming: arming, hungAt: time.Now().Add(limit + wayBack)}
	h.emit(Event{Kind: BootingOnTrial, Subject: string(arming.job.System), Duration: limit})
	for {
		status, err := b.await(ctx, true)
		if err != nil {
			return endedTrial(b.lost(ctx, nil, err))
		}
		if status.TrialBoot != arming.job.ID {
			return endedTrial(b.fellBack(ctx, status, nil))
		}
		h.emit(Event{Kind: Rebooted})
		changes := planInTrialBoot(arming.changes, status)
		job := newJob(ctx, changes)
		job.ArmedBy = arming.job.ID
		job.BootTimeout = limit
		job.Await = true
		trial, err := h.start(ctx, changes, job, b)
		switch {
		case remote.Disconnected(err) || (err == nil && trial.neverRan()):
			// The next round finds the host as it is by then.
		case err != nil:
			return endedTrial(b.unconfirmed(), err)
		default:
			return trial
		}
	}
}

// await returns the status of a host that no job holds any longer. With forTrial it also returns that of a host
// which has booted on trial, and waits for the job that decides.
func (b *trialBoot) await(ctx context.Context, forTrial bool) (*Status, error) {
	ctx, cancel := context.WithDeadline(ctx, b.hungAt.Add(rebootTimeout))
	defer cancel()
	query := b.arming.changes.Request.Query()
	query.TrialBoot = false
	lastErr := errors.New("it has not restarted")
	for b.release(ctx); sleep(ctx, rebootPause); b.release(ctx) {
		status, err := b.host.inspectAnew(ctx, query)
		switch {
		case err != nil && ctx.Err() == nil:
			lastErr = err
			b.unreachable(ctx, err)
		case err != nil:
		case forTrial && status.TrialBoot == b.arming.job.ID:
			return status, nil
		case status.Interrupted:
			b.tidy(ctx, status)
		case !status.Busy:
			return status, nil
		}
	}
	return nil, lastErr
}

// release confirms the arming job, unless that is known to have worked. The link may have lost an earlier try.
func (b *trialBoot) release(ctx context.Context) {
	if !b.released {
		_, err := hostjob.Follow(ctx, b.host.conn, b.arming.job.ID, hostjob.Confirm, b.arming.watch())
		b.released = err == nil
	}
}

// unreachable takes the error of a failed look at the host, and has a host that hangs reset.
func (b *trialBoot) unreachable(ctx context.Context, err error) {
	refused := errors.As(err, new(*remote.LoginError)) || errors.As(err, new(*remote.HostKeyError))
	if refused || errors.As(err, new(*remote.SudoError)) {
		b.refusal = err
	}
	reset := b.arming.changes.Request.Reset
	if reset != nil && !b.reset && time.Now().After(b.hungAt) {
		b.host.emit(Event{Kind: Resetting})
		b.reset = true
		b.resetErr = reset(ctx)
	}
}

// tidy has an empty job remove what the trial has left. The next status shows whether that worked.
func (b *trialBoot) tidy(ctx context.Context, status *Status) {
	changes := Changes{Request: b.arming.changes.Request, Before: status}
	_, _ = b.host.start(ctx, changes, newJob(ctx, changes), nil)
}

// returnFrom waits until a host whose deciding job has not succeeded is back. failure is that job's, if it is known.
func (b *trialBoot) returnFrom(ctx context.Context, failure *Failure) (Outcome, error) {
	b.host.emit(Event{Kind: AwaitingOldSystem})
	status, err := b.await(ctx, false)
	if err != nil {
		return b.lost(ctx, failure, err)
	}
	return b.fellBack(ctx, status, failure)
}

// fellBack reads from the arming job's record why a host with that status has not kept the system.
func (b *trialBoot) fellBack(ctx context.Context, status *Status, failure *Failure) (Outcome, error) {
	report, err := hostjob.Follow(ctx, b.host.conn, b.arming.job.ID, hostjob.Undecided, b.arming.watch())
	if err != nil {
		return b.lost(ctx, failure, err)
	}
	outcome := b.unconfirmed()
	outcome.Ending = PartlyRolledBack
	outcome.Status = status
	if report.Restored {
		outcome.Ending = RolledBack
	}
	b.arming.report = report
	recorded := b.arming.failure(ctx)
	if failure != nil {
		failure.RollbackOutput = recorded.RollbackOutput
		return outcome, failure
	}
	if status.BootID == b.arming.changes.Before.BootID {
		return outcome, recorded
	}

	// What arming printed says nothing about the boot.
	recorded.Output = ""
	switch {
	case recorded.Cause == "" || recorded.Cause == hostjob.CauseDied:
		// A full disk may have kept the host from writing the record.
		recorded.Cause = CauseRestarted
	case recorded.Cause == hostjob.CauseBootFailed || recorded.Cause == hostjob.CauseBootCrashed:
		if b.reset && b.resetErr == nil {
			recorded.Cause = CauseBootHung
		}
	case recorded.Cause == hostjob.CauseBootTimeout && b.refusal != nil:
		recorded.Cause = CauseLogin
		recorded.Err = b.refusal
	}
	return outcome, recorded
}

// lost is the end of a wait that the host has not answered.
func (b *trialBoot) lost(ctx context.Context, failure *Failure, err error) (Outcome, error) {
	if errors.Is(ctx.Err(), context.Canceled) || failure != nil {
		return b.unconfirmed(), &UnknownOutcomeError{Objection: failure, Err: cmp.Or(ctx.Err(), err)}
	}
	if b.resetErr != nil {
		err = fmt.Errorf("%w; restarting its VM failed: %w", err, b.resetErr)
	}
	return b.unconfirmed(), &Failure{Cause: CauseBootLost, Err: err}
}

// unconfirmed is the outcome for a host whose default is still its old system.
func (b *trialBoot) unconfirmed() Outcome {
	changes := b.arming.changes
	return Outcome{
		Ending:   Unconfirmed,
		Status:   changes.Before,
		Previous: changes.Before.Fallback,
		Target:   changes.Before.Target,
		Digests:  changes.Digests(),
	}
}

// timeoutOfBoot words how far a boot had got when its time was up.
func timeoutOfBoot(limit time.Duration, pendingUnits []string) error {
	if len(pendingUnits) == 0 {
		return fmt.Errorf("it had %s", limit.Round(time.Second))
	}
	return fmt.Errorf("after %s it still waited for %s", limit.Round(time.Second), strings.Join(pendingUnits, ", "))
}
