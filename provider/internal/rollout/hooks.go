package rollout

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

const (
	// restTimeout is how long a run waits for a host that is going back by itself, so that the After hooks can run.
	restTimeout = 2 * time.Minute
	// markTimeout bounds setting or removing the host's mark.
	markTimeout = time.Minute
)

// Hooks take a host out of service before it is disrupted, and put it back after. Each list runs in order, up to
// its first failure.
type Hooks struct{ Before, After []deploy.Hook }

// A hookOutcome is the value of CLOUDLESS_OUTCOME.
type hookOutcome string

const (
	applied    hookOutcome = "applied"
	rolledBack hookOutcome = "rolled-back"
	unchanged  hookOutcome = "unchanged"
)

// noteDrained takes the word of the caller or the host that an earlier run has left the host drained.
func (r *run) noteDrained(drained bool) {
	if drained && len(r.Hooks.After) > 0 {
		r.foundDrained = true
		r.result.Drained = true
	}
}

// drain runs the Before hooks. One that fails may have done half its work, so the After hooks are owed either way.
func (r *run) drain(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(r.Hooks.After) > 0 {
		r.result.Drained = true
		// A full disk must not bar the deployment that would free it.
		if err := r.mark(ctx, true); err != nil && ctx.Err() == nil {
			r.warn("The host could not note that it is drained, so the next apply would not have known if this one " +
				"had been killed: " + err.Error())
		}
	}
	return r.runHooks(ctx, r.Hooks.Before, r.environment())
}

// restore runs the After hooks if they are owed and the host is well. It does so also when ctx has ended.
func (r *run) restore(ctx context.Context) {
	if !r.result.Drained || r.before == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	outcome, status := r.whereHostStands(ctx)
	if status == nil || !r.mayServe(ctx, outcome, status) {
		return
	}
	env := append(r.environment(),
		"CLOUDLESS_OUTCOME="+string(outcome),
		"CLOUDLESS_RUNNING_SYSTEM="+status.Running,
	)
	if err := r.runHooks(ctx, r.Hooks.After, env); err != nil {
		r.result.AfterErr = err
		r.Group.Stop(r.Name)
		return
	}
	r.result.Drained = false
	if err := r.mark(ctx, false); err != nil {
		r.warn("The host could not note that its after hooks have run, so they will run again: " + err.Error())
	}
}

// whereHostStands says what became of the host. It gives a status only if the host has either all of the request,
// or all that it had before.
func (r *run) whereHostStands(ctx context.Context) (hookOutcome, *deploy.Status) {
	ending := r.result.Ending
	switch {
	case r.changed:
		return applied, r.result.Status
	case r.result.Err == nil:
		return unchanged, r.result.Status
	case ending == deploy.RolledBack || ending == deploy.Restarted:
		return rolledBack, r.result.Status
	case ending == deploy.PartlyRolledBack || ending == deploy.Superseded || ending == deploy.Abandoned:
		return "", nil
	case ending == deploy.Applied && !errors.Is(r.result.Err, context.Canceled):
		// The host keeps a change that has failed.
		return "", nil
	}

	// The deployer has not seen the end, as after Ctrl-C, so the host is asked.
	status, err := r.awaitRest(ctx)
	if err != nil {
		return "", nil
	}
	// A rollback that has wholly worked takes back the job's Unconfirmed, and so does a restart.
	nothingUnconfirmed := status.Unconfirmed == "" || status.Unconfirmed == r.before.Unconfirmed
	asBefore := nothingUnconfirmed && status.Running == r.before.Running
	mayHaveKept := ending == deploy.Applied || ending == deploy.Unknown
	switch {
	case mayHaveKept && r.request.Satisfied(status):
		return applied, status
	case ending == deploy.Applied || !asBefore:
		return "", nil
	case ending == deploy.Untouched:
		return unchanged, status
	}
	return rolledBack, status
}

func (r *run) awaitRest(ctx context.Context) (*deploy.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, restTimeout)
	defer cancel()
	// A host that has been told to restart answers for a while longer, and must not be put back in service then.
	_, rebooting := errors.AsType[*deploy.RebootError](r.result.Err)
	endingBoot := ""
	if rebooting || r.result.Ending == deploy.Restarting {
		endingBoot = r.before.BootID
	}
	return r.host.AwaitRest(ctx, r.request.Query(), endingBoot)
}

// mayServe reports whether a host that has come to rest is well enough for the After hooks.
func (r *run) mayServe(ctx context.Context, outcome hookOutcome, status *deploy.Status) bool {
	switch {
	case r.result.Err == nil:
		// The deployment has made the checks.
		return true
	case outcome == applied || r.foundDrained:
		// A host that was found drained may be back on the very system that broke it.
		return status.Unconfirmed == "" && r.host.CheckHealth(ctx, r.request) == nil
	case status.BootID != r.before.BootID:
		// The checks give the services of the old system time to start. They need not pass, since they may ask for
		// what only the new system has.
		_ = r.host.CheckHealth(ctx, r.request)
	}
	return true
}

func (r *run) runHooks(ctx context.Context, hooks []deploy.Hook, env []string) error {
	for _, hook := range hooks {
		if err := r.host.RunHook(ctx, hook, env, r.request.Files); err != nil {
			return err
		}
	}
	return nil
}

// environment returns the variables that every hook gets.
func (r *run) environment() []string {
	group := ""
	if r.Group != nil {
		group = r.Group.name
	}
	return []string{
		"CLOUDLESS_HOST=" + r.Address,
		"CLOUDLESS_GROUP=" + group,
		"CLOUDLESS_FIRST_DEPLOY=" + strconv.FormatBool(r.FirstDeploy),
		"CLOUDLESS_OLD_SYSTEM=" + r.before.Running,
		"CLOUDLESS_NEW_SYSTEM=" + string(r.request.System),
	}
}

func (r *run) mark(ctx context.Context, drained bool) error {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	return r.host.MarkDrained(ctx, drained)
}
