package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// A Host is what a member needs of a *deploy.Host.
type Host interface {
	Inspect(ctx context.Context, query deploy.Query) (*deploy.Status, error)
	AwaitRest(ctx context.Context, query deploy.Query, endingBoot string) (*deploy.Status, error)
	Deploy(ctx context.Context, request deploy.Request) (deploy.Outcome, error)
	CheckHealth(ctx context.Context, request deploy.Request) error
	RunHook(ctx context.Context, hook deploy.Hook, env []string, files []deploy.File) error
	MarkDrained(ctx context.Context, drained bool) error
}

// A Member is one host's part in a rollout.
type Member struct {
	// Name stands for the host in the errors of other members. Address is what its hooks are told.
	Name, Address string
	// Group is nil for a host outside any rollout, which may still have hooks.
	Group *Group
	Hooks Hooks
	// FirstDeploy tells the hooks that the machine is new to the caller.
	FirstDeploy bool
	// Drained says that an earlier run is known to owe the host its After hooks. The host is asked as well.
	Drained bool
	// Unfinished says that an earlier run is known to have left the host with a change that failed.
	Unfinished bool
	// Timeout limits the copy, and then starts anew for the change. The wait for a place, the hooks and the soak
	// are not taken from it. A member with neither a group nor hooks has it once, for both.
	Timeout time.Duration
	// Events, if set, hears of the member's turn, and of all that Observe does. It must not block.
	Events func(deploy.Event)
}

// A Result is how a member's deployment ended.
type Result struct {
	deploy.Outcome
	// Err is why the host does not have what was requested.
	Err error
	// AfterErr is the After hook that failed, whether or not the deployment did.
	AfterErr error
	// Drained says that the host is still owed its After hooks.
	Drained bool
}

// Begin must be called before the host is opened, and end once the member is done and, if it has failed, has stopped
// the group. A host that an earlier run has left unwell holds the others back from now on. Otherwise each new try
// at a bad change could take one more host out of service, before anyone has found that the last one is still down.
func (m Member) Begin() (end func()) {
	if m.Group == nil || !m.unwell() {
		return func() {}
	}
	m.Group.countUnwell(1)
	return func() { m.Group.countUnwell(-1) }
}

func (m Member) unwell() bool { return m.Unfinished || (m.Drained && len(m.Hooks.After) > 0) }

// Observe must hear the events of the member's host. Going back takes time, in which no other host should begin.
func (m Member) Observe(event deploy.Event) {
	if event.Kind == deploy.RollingBack || event.Kind == deploy.AwaitingOldSystem {
		m.Group.Stop(m.Name)
	}
	if m.Events != nil {
		m.Events(event)
	}
}

// Deploy is deploy.Host.Deploy within the group's limits, and between the hooks. Any failure stops the group.
func (m Member) Deploy(ctx context.Context, host Host, request deploy.Request) Result {
	if m.Group == nil && len(m.Hooks.Before) == 0 && len(m.Hooks.After) == 0 {
		// With nothing to do between the copy and the change, one pass saves a round trip.
		ctx, cancel := context.WithTimeout(ctx, m.Timeout)
		defer cancel()
		outcome, err := host.Deploy(ctx, request)
		return Result{Outcome: outcome, Err: err}
	}
	r := &run{Member: m, host: host, request: request}
	r.noteDrained(m.Drained)

	changes := r.stage(ctx)
	if changes != nil && m.Group != nil {
		// Such a host is missing from the group's capacity until it has had its turn.
		urgent := m.unwell() || r.foundDrained
		waited, err := m.Group.enter(ctx, urgent, m.Observe)
		if r.fails(err) {
			r.restore(ctx)
			return r.result
		}
		defer func() { m.Group.leave(r.changed) }()
		if waited {
			// Meanwhile the link may have been lost, and someone may have changed the host.
			changes = r.prepare(ctx)
		}
	}
	if changes != nil {
		r.change(ctx, *changes)
	}
	r.restore(ctx)
	return r.result
}

// A run is one call of Member.Deploy.
type run struct {
	Member
	host    Host
	request deploy.Request

	result Result
	// before is the host's latest status ahead of any change; nil if it gave none.
	before *deploy.Status
	// foundDrained says that the host was owed its After hooks before this run drained it.
	foundDrained bool
	// changed says that the host has taken a change, and passed its checks.
	changed bool
}

// fails records an error, if there is one, and stops the group.
func (r *run) fails(err error) bool {
	if err != nil {
		r.result.Err = err
		r.Group.Stop(r.Name)
	}
	return err != nil
}

// stage is prepare, unless the group has stopped: a system that has just failed elsewhere is not worth copying.
func (r *run) stage(ctx context.Context) *deploy.Changes {
	if stopped := r.Group.err(); stopped != nil {
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		status, err := r.host.Inspect(ctx, r.request.Query())
		if r.fails(err) {
			return nil
		}
		r.noteBefore(status)
		if deploy.Plan(r.request, status).Alters() {
			r.fails(stopped)
			return nil
		}
	}
	return r.prepare(ctx)
}

// prepare copies the system, and returns the changes that need a place. Without any, the deployment is over.
func (r *run) prepare(ctx context.Context) *deploy.Changes {
	request := r.request
	request.Pause = true
	err := r.deploy(ctx, request, r.Timeout)
	if r.result.Status != nil {
		r.noteBefore(r.result.Status)
	}
	if paused, ok := errors.AsType[*deploy.PausedError](err); ok {
		return &paused.Changes
	}
	r.fails(err)
	return nil
}

func (r *run) noteBefore(status *deploy.Status) {
	r.before = status
	r.noteDrained(status.Drained)
}

// change drains the host if the changes call for that, and makes them.
func (r *run) change(ctx context.Context, changes deploy.Changes) {
	request := r.request
	if changes.Disrupts() {
		if r.fails(r.Group.err()) || r.fails(r.drain(ctx)) {
			return
		}
		if r.Group != nil {
			request.Soak = r.Group.settings.Soak
		}
	}
	// Draining may take minutes, in which another member may have failed.
	if r.fails(r.Group.err()) {
		return
	}
	// A trial gets only two thirds of the time that is left, and a reboot without a trial may bring a second soak.
	err := r.deploy(ctx, request, r.Timeout+2*request.Soak)
	r.changed = !r.fails(err) && r.result.Ending == deploy.Applied
}

// deploy makes one pass of Host.Deploy, and keeps its outcome with the warnings of earlier passes.
func (r *run) deploy(ctx context.Context, request deploy.Request, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	outcome, err := r.host.Deploy(ctx, request)
	r.warn(outcome.Warnings...)
	outcome.Warnings = r.result.Warnings
	r.result.Outcome = outcome
	return err
}

// warn adds the warnings that the result does not have yet.
func (r *run) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(r.result.Warnings, warning) {
			r.result.Warnings = append(r.result.Warnings, warning)
		}
	}
}
