package nixos

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

const defaultDeployTimeout = time.Hour

// An applier carries out one create or update.
type applier struct {
	*deploymentResource
	config, plan deploymentModel
	creating     bool
	// prior is the state if that is of the same machine. It is nil on create, and for another machine.
	prior *deploymentModel
	// private is the private state that goes with prior. Without that it has only Identity and Drained.
	private deploymentPrivate
	// written lists the paths of the files that the host was sent.
	written []string
	diags   *diag.Diagnostics
}

// An applied is what an apply learnt about the host, whether or not it succeeded.
type applied struct {
	deploy.Outcome
	// deployed says that the host has taken the whole plan. An after hook may have failed since.
	deployed bool
	system   nixstore.Path
	// held says that the host was to stay on the system that it ran, in place of getting system.
	held           bool
	hostKey        string
	mainRouteWorks bool
	// contents is set if the plan left closure_size unknown, and the closure could be read.
	contents *deploy.Contents
}

// Create saves no state when it fails, so the next apply simply tries again.
func (r *deploymentResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	a := applier{deploymentResource: r, creating: true, diags: &resp.Diagnostics}
	a.private.Identity = rand.Text()
	a.diags.Append(req.Config.Get(ctx, &a.config)...)
	a.diags.Append(req.Plan.Get(ctx, &a.plan)...)
	limit, diags := a.plan.Timeouts.Create(unlogged, defaultDeployTimeout)
	a.diags.Append(diags...)
	if a.diags.HasError() {
		return
	}

	result := a.apply(ctx, limit)
	if a.diags.HasError() {
		if err := deploy.Forget(a.private.Identity); err != nil {
			tflog.Warn(ctx, "releasing the GC root: "+err.Error())
		}
		return
	}
	state, private := a.stateAfterChange(ctx, result)
	a.diags.Append(resp.State.Set(ctx, state)...)
	a.diags.Append(private.save(ctx, resp.Private)...)
}

// Update saves what was seen of the host, also when it fails.
func (r *deploymentResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	a := applier{deploymentResource: r, diags: &resp.Diagnostics}
	var state deploymentModel
	a.diags.Append(req.Config.Get(ctx, &a.config)...)
	a.diags.Append(req.Plan.Get(ctx, &a.plan)...)
	a.diags.Append(req.State.Get(ctx, &state)...)
	private := loadPrivate(ctx, req.Private, a.diags)
	limit, diags := a.plan.Timeouts.Update(unlogged, defaultDeployTimeout)
	a.diags.Append(diags...)
	if a.diags.HasError() {
		return
	}
	if sameMachine(state.InstanceID, a.plan.InstanceID) {
		a.prior = new(state)
		a.private = private
	}
	a.private.Identity = cmp.Or(private.Identity, rand.Text())
	// A balancer that has drained a machine knows only its address, which the machine that replaces it may have too.
	a.private.Drained = private.Drained
	a.private.Link = ""

	result := a.apply(ctx, limit)
	if result.deployed || result.Ending == deploy.Applied {
		state, private = a.stateAfterChange(ctx, result)
	} else {
		state, private = a.stateAfterNoChange(state, result)
	}
	a.diags.Append(resp.State.Set(ctx, state)...)
	a.diags.Append(private.save(ctx, resp.Private)...)
}

// apply deploys the plan. What goes wrong is added to the diagnostics.
func (a *applier) apply(ctx context.Context, limit time.Duration) applied {
	report := beginReport(ctx, a.plan.memberName())
	defer report.end(a.diags)
	member := a.member(ctx, report)
	defer member.Begin()()
	defer a.plan.stopOnError(member.Group, a.diags)
	// The member gets what is left of the limit and keeps it itself, so that the wait for its turn does not count.
	preparing, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request := a.request(preparing)
	system := request.System
	held := a.prior != nil && a.private.holds(system, *a.prior)
	if held {
		request = request.StayingOn(nixstore.Path(a.prior.RunningSystem.ValueString()))
	}
	routes, err := a.routes(preparing, a.plan, a.prior)
	if err != nil {
		a.diags.AddError(deploy.Explain(err))
	}
	if a.diags.HasError() {
		return applied{}
	}

	// The closure is summed up while the deployment runs.
	localContents := make(chan *deploy.Contents, 1)
	if a.plan.ClosureSize.IsUnknown() {
		go func() {
			contents, _ := contentsOfLocal(preparing, request.Store, request.System)
			localContents <- contents
		}()
	}

	awaitDescription := a.describeTarget(preparing, request)

	routes.UseKeptLogin = true
	host, err := deploy.Open(preparing, routes, member.Observe)
	if err != nil {
		a.diags.AddError(deploy.Explain(err))
		return applied{}
	}
	defer host.Close()
	a.private.Distant = host.Distant()
	ended := rollout.Result{Drained: member.Drained}
	request.Remove, ended.Err = a.pathsToRemove(preparing, host, request)
	if ended.Err == nil {
		deadline, _ := preparing.Deadline()
		member.Timeout = time.Until(deadline)
		ended = member.Deploy(ctx, host, request)
		a.noteLeftovers(host, ended)
	}
	a.private.Drained = ended.Drained
	if ended.Status != nil {
		a.private.Held = deploy.HoldInForce(ended.Status)
	}
	a.reportWithHold(member.Name, ended)

	result := applied{
		Outcome:        ended.Outcome,
		deployed:       ended.Err == nil,
		system:         system,
		held:           held,
		hostKey:        host.Key(),
		mainRouteWorks: host.MainRouteWorks(),
	}
	if result.deployed {
		awaitDescription()
	}
	if result.deployed && a.plan.ClosureSize.IsUnknown() {
		if result.contents = <-localContents; result.contents == nil {
			// The deployer lacks the system, so only the host can say what is in it.
			result.contents = a.hostContents(ctx, host, request.Action, limit)
		}
	}
	return result
}

// describeTarget starts to read the new system's units for the next plan. await adds them to the snapshot.
func (a *applier) describeTarget(ctx context.Context, request deploy.Request) (await func()) {
	target := cmp.Or(a.plan.RunningSystem.ValueString(), string(request.System))
	if a.private.Host.describes(target) {
		return func() {}
	}
	described := make(chan *changes.System, 1)
	go func() { described <- describeIfLocal(ctx, request.Store, target) }()
	return func() { a.private.Host.add(target, <-described) }
}

// hostContents sums up the host's system, or gives nil if the host does not answer in time.
// The same command brings the system's units for the snapshot.
func (a *applier) hostContents(
	ctx context.Context, host *deploy.Host, action deploy.Action, limit time.Duration,
) *deploy.Contents {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	status, err := host.Inspect(ctx, deploy.Query{ClosureOf: action.Link(), List: true})
	if err != nil {
		return nil
	}
	a.private.Host.addListing(status)
	return deploy.ContentsOf(status.Closure)
}

func (a *applier) request(ctx context.Context) deploy.Request {
	request := a.config.withDerivation(a.plan.request(ctx))
	request.Store = a.store
	request.Pool = a.defaults.pool
	if a.cloud != nil {
		request.Reset = a.cloud.MachineReset(trimmed(a.plan.InstanceID))
	}
	request.Identity = a.private.Identity
	request.ObeyHold = true
	request.Files = a.loadFiles(ctx)
	request.Remove = slices.Sorted(maps.Keys(a.private.Fingerprints))
	request.Repeat = a.private.Unfinished
	// Turning install_bootloader on must take effect even though the host has the system.
	request.Reinstall = request.InstallBootloader && (a.prior == nil || !a.prior.InstallBootloader.ValueBool())
	if a.prior != nil {
		request.Remove = slices.DeleteFunc(request.Remove, a.prior.keepsWhenUnwanted)
		request.Previous = nixstore.Path(a.prior.SystemPath.ValueString())
		request.ReactivateForFiles = turnsOnReactivate(ctx, *a.prior, a.plan)
	}
	if a.plan.SystemPath.IsUnknown() {
		var err error
		if request.System, err = a.resolve(ctx, a.plan.System); err != nil {
			a.diags.AddError(deploy.Explain(err))
		}
	}
	return request
}

// turnsOnReactivate reports whether a secret that the host has already is newly marked reactivate.
// It may have arrived after the last activation, as it does on a host that was installed without it.
func turnsOnReactivate(ctx context.Context, state, plan deploymentModel) bool {
	before, _ := state.files(ctx)
	now, _ := plan.files(ctx)
	return slices.ContainsFunc(now, func(file managedFile) bool {
		unmarked := func(old managedFile) bool { return old.Path == file.Path && !old.Reactivate }
		return file.Reactivate && slices.ContainsFunc(before, unmarked)
	})
}

// loadFiles finds the content of every file before the host is touched.
func (a *applier) loadFiles(ctx context.Context) []deploy.File {
	files, _ := a.config.files(ctx)
	var before []managedFile
	if a.prior != nil {
		before, _ = a.prior.files(ctx)
	}
	for i := range files {
		file := &files[i]
		var err error
		if file.Content, err = a.config.content(ctx, *file); err != nil {
			a.diags.AddAttributeError(file.argument, "Cannot read the content of "+file.Path,
				deploy.Sentence(err)+"\n\nThe host was not touched.")
		}
		if file.keepsContent(before, files) {
			file.Accept = a.private.Fingerprints[file.Path].matches
		}
	}
	return plainFiles(files)
}

// stateAfterChange describes a host that has taken the plan, or part of it.
func (a *applier) stateAfterChange(ctx context.Context, result applied) (deploymentModel, deploymentPrivate) {
	failed := !result.deployed
	action := a.plan.action()
	state := a.plan
	state.SystemPath = types.StringValue(string(result.system))
	state.observe(result.Status, action, cmp.Or(a.plan.HostKey.ValueString(), result.hostKey))
	state.PreviousSystem = a.previousSystem(result)
	if state.Changes.IsUnknown() {
		state.Changes = types.ObjectNull(changesTypes())
	}
	switch {
	case !result.held && action.System(result.Status) != result.Target:
		state.describe(nil)
	case a.plan.ClosureSize.IsUnknown():
		state.describe(result.contents)
		if !a.plan.Packages.IsUnknown() {
			state.Packages = a.plan.Packages
		}
	default:
		state.Packages = a.plan.Packages
		state.ClosureSize = a.plan.ClosureSize
	}
	// The next apply must still know the settings by which the host can be reached.
	if failed && !result.mainRouteWorks && a.prior != nil {
		state.Host = a.prior.Host
		state.SSH = a.prior.SSH
	}

	// A job succeeds only if the host has found every file in place.
	files, _ := state.files(ctx)
	state.Files = allCurrent(files)
	if failed {
		state.Files = conditions(files, func(file managedFile) string {
			return file.conditionOnHost(result.Status, func(found deploy.Digest) bool {
				return found == result.Digests[file.Path]
			})
		})
	}

	private := deploymentPrivate{
		Identity:   a.private.Identity,
		Target:     result.Target,
		Unfinished: failed,
		Drained:    a.private.Drained,
		Leftovers:  a.private.Leftovers,
		Held:       a.private.Held,
		Host:       a.private.Host,
		Updates:    a.private.Updates,
		Distant:    a.private.Distant,
	}
	if a.prior != nil {
		private.Updates++
	}
	if result.held {
		// The outcome's target is the system that the host stays on, which says nothing of the one in state.
		private.Target = ""
		if state.SystemPath.Equal(a.prior.SystemPath) && state.specialisation() == a.prior.specialisation() {
			private.Target = a.private.Target
		}
	}
	private.Host.observe(result.Status, private.deployedTarget(state))
	private.recordSent(files, result.Digests, a.private)
	return state, private
}

// previousSystem returns previous_system for a host that has taken the plan, or part of it.
func (a *applier) previousSystem(result applied) types.String {
	switch {
	case !a.plan.PreviousSystem.IsUnknown() && result.deployed:
		return a.plan.PreviousSystem
	case result.Previous != "" && result.Previous != result.Status.Running:
		return types.StringValue(result.Previous)
	case a.prior != nil:
		return a.prior.systemBefore(result.Status.Running)
	}
	return types.StringNull()
}

// stateAfterNoChange describes a host that keeps nothing of a failed update. state is the one before.
func (a *applier) stateAfterNoChange(state deploymentModel, result applied) (deploymentModel, deploymentPrivate) {
	private := a.private
	hostKey := state.HostKey.ValueString()
	if a.prior == nil {
		// The old machine's key and facts would make each refresh of the new one raise an alarm. Unfinished keeps
		// the deployment due, even if that machine was installed with this very system.
		state.Host = a.plan.Host
		state.InstanceID = a.plan.InstanceID
		state.SSH = a.plan.SSH
		state.forgetHost()
		private.Unfinished = true
		hostKey = ""
	}
	hostKey = cmp.Or(hostKey, result.hostKey)
	state.HostKey = stringOrNull(hostKey)
	if result.Status != nil {
		state.observe(result.Status, state.action(), hostKey)
		private.Host.observe(result.Status, private.deployedTarget(state))
	}
	return state, private
}
