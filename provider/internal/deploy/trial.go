package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// interruptGrace is how long an interrupted deployer tries to tell the host, and to hear the outcome.
	interruptGrace = 2 * time.Second
	// workingEventInterval is the time between two Working events.
	workingEventInterval = 10 * time.Second
	// sudoRetryTime is how long a refusal by sudo is taken for a passing one, as while a system starts or stops.
	sudoRetryTime = 10 * time.Second
)

// A Trial is a job whose changes are in effect on the host, and not yet permanent. It must be ended with Confirm or
// Reject. Without either, the host rolls back once the request's ConfirmTimeout has passed.
//
// The job may have ended already: it failed, or it needs no confirmation. The methods then only say how.
type Trial struct {
	host    *Host
	changes Changes
	job     hostjob.Job
	// boot is set if the job decides on a trial boot. ended is set once the outcome is known for good.
	boot  *trialBoot
	ended func() (Outcome, error)
	// session started the job. It is root, and so can still reject a system that refuses logins or sudo.
	// It is nil once it is lost or used.
	session *hostjob.Session

	// report is the host's latest word on the job. If there is none to be had, lost says why.
	report *hostjob.Report
	lost   error
	// deadline is when the host stops waiting for the decision.
	deadline time.Time
	decision hostjob.Decision
	// objection is the deployer's reason for not confirming.
	objection *Failure

	// loggedIn says that a new login has worked, and healthy that the health checks have run and passed.
	// passed says that the latest Check found nothing wrong, which it also does where health checks do not apply.
	loggedIn, healthy, passed bool
	// soakLeft is the part of the time before deadline that is kept for the soak. It is zero once that has passed.
	soakLeft time.Duration

	output liveOutput
	// heard says that the job has given a sign of life, as it does each second.
	heard bool
	// began is when the job was sent, and lastEvent when a Working event last told of it.
	began, lastEvent time.Time
}

// Activate has the host make the changes, and returns once they are in effect or have failed. They must have been
// planned from the latest status that Inspect or Stage gave. After an error nothing was changed.
//
// With Changes.TrialBoot it returns once the host has booted the system, or is back in its old one. The request's
// BootTimeout then takes the place of its ConfirmTimeout.
func (h *Host) Activate(ctx context.Context, changes Changes) (*Trial, error) {
	if err := changes.Request.Validate(); err != nil {
		return nil, err
	}
	trial, err := h.start(ctx, changes, newJob(ctx, changes), nil)
	if err != nil || !changes.TrialBoot {
		return trial, err
	}
	return h.bootOnTrial(ctx, trial), nil
}

// endedTrial returns a trial whose methods only say how it has ended.
func endedTrial(outcome Outcome, err error) *Trial {
	return &Trial{ended: func() (Outcome, error) { return outcome, err }}
}

// start sends a job, and returns once that waits for a decision or has ended.
func (h *Host) start(ctx context.Context, changes Changes, job hostjob.Job, boot *trialBoot) (*Trial, error) {
	if h.session == nil || h.session.Conn() != h.conn {
		return nil, ErrStale
	}
	t := &Trial{host: h, changes: changes, job: job, boot: boot, session: h.session, began: time.Now()}
	t.output = liveOutput{files: changes.Request.Files, show: h.emitLines(Output)}
	h.session = nil
	h.cleanups = append(h.cleanups, t.session.Close)
	h.announce(job)

	t.report, t.lost = t.session.Start(ctx, t.job, t.watch())
	if t.lost != nil {
		mayHaveStarted := t.heard || remote.Disconnected(t.lost) || ctx.Err() != nil
		if !mayHaveStarted || errors.As(t.lost, new(*hostjob.ContentError)) {
			return nil, t.lost
		}
		t.session = nil
		t.follow(ctx)
	}
	if t.undecided() {
		// The host counts in whole seconds, so up to one is left when it says none.
		t.deadline = time.Now().Add(leaveTimeForRollback(ctx, max(t.report.TimeLeft, time.Second)))
		t.soakLeft = changes.soak()
	}
	return t, nil
}

func newJob(ctx context.Context, changes Changes) hostjob.Job {
	request := changes.Request
	job := hostjob.Job{
		ID:                hostjob.NewID(),
		After:             changes.Before.LastJob,
		System:            request.System,
		Specialisation:    request.Specialisation,
		Platforms:         PlatformsOf(changes.Before.Machine),
		Activate:          changes.Activate,
		Install:           changes.Install,
		InstallBootloader: request.InstallBootloader,
		KeepGenerations:   request.KeepGenerations,
		Files:             changes.Files,
		RestartUnits:      changes.RestartUnits,
		IgnoreFailedUnits: request.IgnoreFailedUnits,
		Dormant:           changes.Dormant,
		Rollback:          !request.NoRollback,
		// A job that changes only what boots next leaves nothing to try out.
		Await:             !request.NoRollback && (changes.Activate || changes.changesFiles()),
		ActivationTimeout: leaveTimeForRollback(ctx, cmp.Or(request.ActivationTimeout, DefaultActivationTimeout)),
		ConfirmTimeout:    request.confirmTimeout() + changes.soak(),
	}
	if changes.TrialBoot {
		job.Fallback = changes.Before.Fallback
		job.Await = true
		job.BootTimeout = leaveTimeForRollback(ctx, cmp.Or(request.BootTimeout, DefaultBootTimeout)+request.Soak)
	}
	return job
}

// leaveTimeForRollback shortens a limit so that a third of the time before ctx's deadline remains.
func leaveTimeForRollback(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(deadline)*2/3)
	}
	return limit
}

func (h *Host) announce(job hostjob.Job) {
	for _, file := range job.Files {
		switch file.Change {
		case hostjob.Write, hostjob.Adjust:
			h.emit(Event{Kind: PlacingFile, Subject: file.Path})
		case hostjob.Remove:
			h.emit(Event{Kind: RemovingFile, Subject: file.Path})
		}
	}
	switch system := string(job.System); {
	case job.Activate:
		h.emit(Event{Kind: Activating, Subject: system})
	case job.Fallback != "":
		h.emit(Event{Kind: Arming, Subject: job.Fallback})
	case job.Install && job.ArmedBy == "":
		h.emit(Event{Kind: Installing, Subject: system})
	}
}

// undecided reports whether the host waits for a decision.
func (t *Trial) undecided() bool { return t.ended == nil && t.lost == nil && t.report.Result == "" }

// neverRan reports whether the host has said that the job did nothing, and could be sent again.
func (t *Trial) neverRan() bool {
	return t.lost == nil && (t.report.Result == hostjob.Stale || t.report.Result == hostjob.Unstarted)
}

// Check returns what speaks against confirming: the job has failed, a new login does not work, or a health check
// does not pass, or stops passing during the request's Soak. It may be called again, and then repeats the health
// checks, but not a soak that has passed.
func (t *Trial) Check(ctx context.Context) error {
	if !t.undecided() {
		_, err := t.outcome(ctx)
		return err
	}
	inTime, cancel := context.WithDeadline(ctx, t.deadline)
	defer cancel()
	err := t.check(inTime)
	// After an interruption, a login or a check that did not pass says nothing about the system.
	err = cmp.Or(ctx.Err(), err)
	t.passed = err == nil
	return err
}

func (t *Trial) check(ctx context.Context) error {
	if ctx.Err() != nil {
		return &Failure{Cause: hostjob.CauseUnconfirmed}
	}
	// The host waits longer for the sake of the soak, but the login and the first checks get none of that time.
	beforeSoak, cancel := context.WithDeadline(ctx, t.deadline.Add(-t.soakLeft))
	defer cancel()
	if beforeSoak.Err() != nil {
		return &Failure{Cause: hostjob.CauseUnconfirmed, Err: errNoTimeToSoak}
	}
	// A host that failed and could not switch back only asks whether it can be reached, or must restart.
	systemRuns := !t.changes.Dormant && !t.changes.TrialBoot && t.report.Phase != hostjob.PhaseStuck
	if !t.loggedIn {
		t.host.emit(Event{Kind: LoggingIn, Duration: time.Until(t.deadline)})
		var err error
		switch {
		case systemRuns:
			err = t.host.logInAgain(beforeSoak)
		case t.changes.changesLogins() && t.report.Phase != hostjob.PhaseStuck:
			// The list of keys is in effect already, so a login with the former key would prove nothing.
			_, err = t.host.dial(beforeSoak, t.host.routes.WithMainKey())
		default:
			// The settings for a system that does not run need not work yet, so any route will do.
			_, err = t.host.dial(beforeSoak, t.host.routes)
		}
		if err != nil {
			return &Failure{Cause: CauseLogin, Err: err}
		}
		t.loggedIn = true
	}

	// Health checks may depend on what only the coming reboot brings.
	if !systemRuns || t.changes.Request.rebootDue(t.report.Host) {
		return nil
	}
	err := t.host.CheckHealth(beforeSoak, t.changes.Request)
	if err == nil && t.soakLeft > 0 {
		err = t.host.soak(ctx, t.changes.Request)
	}
	t.healthy = err == nil
	switch {
	case errors.As(err, new(*SoakError)):
		return &Failure{Cause: CauseSoak, Err: err}
	case errors.As(err, new(*HealthError)):
		return &Failure{Cause: CauseHealth, Err: err}
	case err != nil && t.soakLeft > 0 && ctx.Err() != nil:
		return &Failure{Cause: hostjob.CauseUnconfirmed, Err: errNoTimeToSoak}
	case err != nil:
		return &Failure{Cause: CauseLogin, Err: err}
	}
	t.soakLeft = 0
	return nil
}

// Confirm makes the changes permanent, and waits for the end of the job. Unless the latest Check has passed, it
// checks first. A confirmed job can still fail, as when the boot loader does, and is then undone.
func (t *Trial) Confirm(ctx context.Context) (Outcome, error) {
	if !t.passed {
		if err := t.Check(ctx); err != nil {
			return t.Reject(ctx, err)
		}
	}
	if t.undecided() {
		t.host.emit(Event{Kind: Confirming})
		t.decision = hostjob.Confirm
		report, err := hostjob.Follow(ctx, t.host.conn, t.job.ID, t.decision, t.watch())
		if err != nil && !remote.Disconnected(err) && ctx.Err() == nil {
			// The login works, but cannot become root or run a command.
			return t.Reject(ctx, &Failure{Cause: CauseLogin, Err: err})
		}
		t.report, t.lost = report, err
		t.follow(ctx)
	}
	return t.outcome(ctx)
}

// Reject undoes the changes, and waits for the end of the job. reason is Check's error or one of the caller's own.
// It comes back in a *Failure, unless the job has failed by itself. Reject also works once ctx has ended.
func (t *Trial) Reject(ctx context.Context, reason error) (Outcome, error) {
	if !t.undecided() {
		outcome, err := t.outcome(ctx)
		return outcome, cmp.Or(err, reason)
	}
	t.decision = hostjob.Reject
	if ctx.Err() != nil {
		// A call under ctx would fail at once. Counting the job as lost has follow send the rejection without it.
		t.lost = ctx.Err()
	} else {
		var ok bool
		if t.objection, ok = errors.AsType[*Failure](reason); !ok {
			t.objection = &Failure{Cause: hostjob.CauseRejected, Err: reason}
		}
		if t.objection.Cause == CauseLogin {
			t.decision = hostjob.LockedOut
		}
		t.host.emit(Event{Kind: RollingBack, Err: t.objection})
		t.report, t.lost = t.ask(ctx)
	}
	t.follow(ctx)
	return t.outcome(ctx)
}

// ask passes the decision on, if there is one, and returns the next report on the job.
func (t *Trial) ask(ctx context.Context) (*hostjob.Report, error) {
	session := t.session
	t.session = nil
	// A confirmation must come over the new connection, where it shows that the login and sudo work.
	if session != nil && t.decision != hostjob.Confirm {
		return session.Decide(ctx, t.decision, t.watch())
	}
	return hostjob.Follow(ctx, t.host.conn, t.job.ID, t.decision, t.watch())
}

// follow finds the job again if it is lost. Whatever the job has broken, a rollback should mend it, so nearly every
// failure is retried for as long as the job can last. If ctx ends first, the host is told not to wait for us.
func (t *Trial) follow(ctx context.Context) {
	if t.lost == nil {
		return
	}
	longest := t.job.ActivationTimeout + t.job.ConfirmTimeout + t.host.routes.Timeout
	if t.boot != nil && t.decision != hostjob.Confirm {
		// By then the host has restarted, or must be reset.
		longest = max(time.Until(t.boot.hungAt), rebootStepTimeout)
	}
	retrying, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	var sudo sudoRefusal
	for pause := time.Duration(0); retrying.Err() == nil && sleep(retrying, pause); pause = time.Second {
		t.host.emit(Event{Kind: LostTrial, Err: t.lost})
		t.session = nil
		if t.lost = t.host.reconnect(retrying); t.lost == nil {
			t.report, t.lost = t.ask(retrying)
		}
		if t.lost == nil || sudo.lasts(t.lost) {
			return
		}
	}
	if !errors.Is(t.lost, retrying.Err()) {
		t.lost = errors.Join(t.lost, retrying.Err())
	}

	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
		defer cancel()
		t.decision = cmp.Or(t.decision, hostjob.Reject)
		if report, err := t.ask(ctx); err == nil {
			t.report, t.lost = report, nil
		}
	}
}

// A sudoRefusal notices when sudo refuses for good, which no retry mends.
type sudoRefusal struct{ since time.Time }

// lasts takes the error of each try, and reports whether sudo has refused them all for sudoRetryTime.
func (r *sudoRefusal) lasts(err error) bool {
	if !errors.As(err, new(*remote.SudoError)) {
		r.since = time.Time{}
		return false
	}
	r.since = cmp.Or(r.since, time.Now())
	return time.Since(r.since) >= sudoRetryTime
}

// watch says how to wait for a report. It gives a silent link up while there is still time to confirm by another.
func (t *Trial) watch() hostjob.Watch {
	t.lastEvent = time.Now()
	silence := min(max(t.changes.Request.confirmTimeout()/4, 3*time.Second), 15*time.Second)
	return hostjob.Watch{
		Silence: silence + 4*t.host.conn.RoundTrip(),
		Output:  t.output.pass,
		Alive: func() {
			t.heard = true
			if time.Since(t.lastEvent) >= workingEventInterval {
				t.lastEvent = time.Now()
				t.host.emit(Event{Kind: Working, Duration: time.Since(t.began)})
			}
		},
	}
}

// outcome says how a job that waits for no decision has ended, as far as that is known.
func (t *Trial) outcome(ctx context.Context) (Outcome, error) {
	if t.ended != nil {
		return t.ended()
	}
	outcome, err := t.outcomeOfJob(ctx)
	// A system that boots on trial and is not kept leaves by a restart.
	if t.boot == nil || outcome.Ending == Applied || outcome.Ending == Unknown {
		return outcome, err
	}
	failure := t.objection
	if t.lost == nil && t.report.Cause != "" && t.report.Cause != hostjob.CauseDied {
		failure = t.failure(ctx)
	}
	outcome, err = t.boot.returnFrom(ctx, failure)
	t.ended = func() (Outcome, error) { return outcome, err }
	return outcome, err
}

func (t *Trial) outcomeOfJob(ctx context.Context) (Outcome, error) {
	before := t.changes.Before
	outcome := Outcome{Status: before, Target: before.Target, Digests: t.changes.Digests()}
	if t.lost != nil {
		outcome.Ending = Unknown
		if t.job.Await && t.decision != hostjob.Confirm {
			outcome.Ending = Unconfirmed
		}
		return outcome, &UnknownOutcomeError{Objection: t.objection, Err: t.lost}
	}

	report := t.report
	outcome.Status = report.Host
	outcome.Target = cmp.Or(report.Host.Target, before.Target)
	outcome.Previous = cmp.Or(report.Previous, before.Running)
	outcome.Warnings = report.Notes
	switch {
	case report.Result == hostjob.Kept:
		outcome.Ending = Applied
		if units := report.StillFailedUnits; len(units) > 0 {
			warning := "These units had failed before the deployment and still do: " + strings.Join(units, ", ")
			outcome.Warnings = append([]string{warning}, report.Notes...)
		}
		return outcome, nil
	case report.Result == hostjob.Stale:
		return outcome, ErrStale
	case report.Result == hostjob.Refused:
		return outcome, t.refusal(ctx)
	case report.Host.BootID != before.BootID:
		outcome.Ending = Restarted
		failure := &Failure{Cause: CauseRestarted}
		if t.objection != nil {
			failure.Err = t.objection
		}
		return outcome, failure
	case report.Result == hostjob.Unstarted:
		lost := &remote.LostError{Address: t.host.conn.Address(), Err: errors.New("the job did not start on the host")}
		return outcome, cmp.Or[error](ctx.Err(), lost)
	}
	outcome.Ending = endingOfFailure(report)
	return outcome, t.failure(ctx)
}

func endingOfFailure(report *hostjob.Report) Ending {
	switch {
	case report.Restarting && report.Cause != hostjob.CauseNoRestart:
		return Restarting
	case report.Result == hostjob.Left:
		return Applied
	case report.Result == hostjob.Superseded:
		return Superseded
	case report.Result != hostjob.RolledBack:
		return Abandoned
	case report.Restored:
		return RolledBack
	}
	return PartlyRolledBack
}

// refusal gives the host's findings about the system the types that the deployer's own have.
func (t *Trial) refusal(ctx context.Context) error {
	switch t.report.Cause {
	case hostjob.CauseMissing:
		return fmt.Errorf("the host lacks the system too: %w", &nixstore.MissingError{Path: t.job.System})
	case hostjob.CauseNotASystem:
		return &NotASystemError{System: t.job.System, Lacks: "nixos-version or bin/switch-to-configuration"}
	case hostjob.CauseSpecialisation:
		return &SpecialisationError{System: t.job.System, Name: t.job.Specialisation}
	case hostjob.CausePlatform:
		return &PlatformError{Platform: t.report.Platform, Machine: t.changes.Before.Machine}
	}
	return t.failure(ctx)
}

func (t *Trial) failure(ctx context.Context) *Failure {
	report, files := t.report, t.changes.Request.Files
	failure := &Failure{
		Cause:          report.Cause,
		ExitCode:       report.ExitCode,
		FailedUnits:    report.FailedUnits,
		RollbackOutput: excerpt(report.RollbackOutput, files),
		Disks:          report.Disks,
	}
	failure.Output, failure.Journals = failureOutput(report, files)
	switch report.Cause {
	case hostjob.CauseRejected, hostjob.CauseUnconfirmed:
		// The host does not know why it got no confirmation.
		objection := cmp.Or(t.objection, &Failure{Cause: hostjob.CauseUnconfirmed, Err: ctx.Err()})
		failure.Cause = objection.Cause
		failure.Err = objection.Err
		if t.boot != nil && failure.Cause == hostjob.CauseUnconfirmed {
			failure.Cause = hostjob.CauseBootTimeout
		}
	case hostjob.CauseBootTimeout, hostjob.CauseBootOffline:
		failure.Err = timeoutOfBoot(t.job.BootTimeout, report.PendingUnits)
	case hostjob.CauseTimeout:
		failure.Err = fmt.Errorf("it was stopped after %.0f s", t.job.ActivationTimeout.Seconds())
		if units := report.PendingUnits; len(units) > 0 {
			failure.Err = fmt.Errorf("%w, while it waited for %s", failure.Err, strings.Join(units, ", "))
		}
	case hostjob.CauseLoaderChanged:
		failure.Err = fmt.Errorf("the host has %s, and the system has %s", report.OldLoader, report.NewLoader)
	case hostjob.CauseLoaderUnused:
		failure.Err = fmt.Errorf("it starts %s, and the system has %s", report.OldLoader, report.NewLoader)
	}
	return failure
}
