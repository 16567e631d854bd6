package nixos

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	defaultDeployTimeout = time.Hour
	// knownHostTimeout is the wait for a machine that has answered before. A new one may still be booting.
	knownHostTimeout = 2 * time.Minute
)

// An applier carries out one create or update. On create, prior is empty.
type applier struct {
	*deploymentResource
	config, plan, prior deploymentModel
	sameMachine         bool
	remembered          memory
	diags               *diag.Diagnostics
}

// Create saves nothing when it fails, so the next apply simply tries again.
func (r *deploymentResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	a := applier{deploymentResource: r, remembered: memory{Identity: rand.Text()}, diags: &resp.Diagnostics}
	a.diags.Append(req.Config.Get(ctx, &a.config)...)
	a.diags.Append(req.Plan.Get(ctx, &a.plan)...)
	limit, diags := a.plan.Timeouts.Create(unlogged, defaultDeployTimeout)
	if a.diags.Append(diags...); a.diags.HasError() {
		return
	}
	state := a.apply(ctx, limit)
	if a.diags.HasError() {
		if err := deploy.Forget(a.remembered.Identity); err != nil {
			tflog.Warn(ctx, "releasing the GC root: "+err.Error())
		}
		return
	}
	a.diags.Append(resp.State.Set(ctx, state)...)
	a.diags.Append(a.remembered.save(ctx, resp.Private)...)
}

func (r *deploymentResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	a := applier{deploymentResource: r, remembered: loadMemory(ctx, req.Private), diags: &resp.Diagnostics}
	a.diags.Append(req.Config.Get(ctx, &a.config)...)
	a.diags.Append(req.Plan.Get(ctx, &a.plan)...)
	a.diags.Append(req.State.Get(ctx, &a.prior)...)
	limit, diags := a.plan.Timeouts.Update(unlogged, defaultDeployTimeout)
	if a.diags.Append(diags...); a.diags.HasError() {
		return
	}
	a.sameMachine = a.plan.InstanceID.Equal(a.prior.InstanceID)
	a.remembered.Identity, a.remembered.Link = cmp.Or(a.remembered.Identity, rand.Text()), ""
	state := a.apply(ctx, limit)
	a.diags.Append(resp.State.Set(ctx, state)...)
	a.diags.Append(a.remembered.save(ctx, resp.Private)...)
}

// apply deploys, and returns the state that matches the host whether or not that worked.
func (a *applier) apply(ctx context.Context, limit time.Duration) deploymentModel {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request := a.request(ctx)
	if a.diags.HasError() {
		return a.prior
	}
	result, err := deploy.Run(ctx, request)
	for _, warning := range result.Warnings {
		a.diags.AddWarning("Deployment to "+request.SSH.Host, warning)
	}
	if err != nil {
		summary, detail := describeDeployError(err)
		a.diags.AddError(summary, strings.TrimSpace(detail+"\n\n"+describeHost(request.SSH.Host, result, err)))
	}
	if err == nil || result.Applied {
		return a.applied(ctx, request, result, err == nil)
	}
	state := a.prior
	if a.sameMachine && result.Host != nil {
		state.observe(result.Host, state.action(), a.prior.HostKey.ValueString())
	}
	return state
}

// applied is the state of a host that has taken the plan, or part of it.
func (a *applier) applied(ctx context.Context, request deploy.Request, result deploy.Result, finished bool) deploymentModel {
	state, action := a.plan, a.plan.action()
	state.SystemPath = types.StringValue(string(request.System))
	state.observe(result.Host, action, cmp.Or(a.plan.HostKey.ValueString(), result.HostKey))
	switch {
	case result.Host.System(action) != result.Target:
		state.describe(nil)
	case a.plan.Packages.IsUnknown():
		state.describe(result.Contents)
	default:
		state.Packages, state.ClosureSize = a.plan.Packages, a.plan.ClosureSize
	}
	if !finished && !result.Proven && a.sameMachine {
		state.Host, state.SSH = a.prior.Host, a.prior.SSH
	}
	files, _ := state.files(ctx)
	state.Files = allCurrent(files)

	a.remembered = memory{Identity: a.remembered.Identity, Target: result.Target, Unfinished: !finished, Seals: map[string]seal{}}
	for path, digest := range result.Digests {
		a.remembered.Seals[path] = newSeal(digest)
	}
	return state
}

func (a *applier) request(ctx context.Context) deploy.Request {
	plan := a.plan
	request := deploy.Request{
		Store: a.store, System: nixstore.Path(plan.SystemPath.ValueString()), Specialisation: plan.specialisation(),
		Substitute: plan.SubstituteOnTarget.ValueBool(), Rebuild: plan.rebuild(), Identity: a.remembered.Identity,
		Action: plan.action(), Reboot: plan.reboot(), NoRollback: !plan.Rollback.ValueBool(), Reactivate: a.remembered.Unfinished,
		HealthChecks: plan.healthChecks(ctx), IgnoreFailedUnits: unitNames(plan.IgnoreFailedUnits),
		KeepGenerations: int(plan.KeepGenerations.ValueInt64()), Files: a.loadFiles(ctx), Describe: plan.Packages.IsUnknown(),
		ActivationTimeout: duration(plan.ActivationTimeout), ConfirmTimeout: duration(plan.ConfirmTimeout),
		Progress: progressLog(ctx, trimmed(plan.Host)),
	}
	if a.sameMachine {
		request.Previous, request.ConnectTimeout = nixstore.Path(a.prior.SystemPath.ValueString()), knownHostTimeout
		request.Remove = slices.Sorted(maps.Keys(a.remembered.Seals))
	}
	err := a.route(ctx, &request)
	if err == nil && plan.SystemPath.IsUnknown() {
		request.System, err = a.resolve(ctx, plan.System)
	}
	if err != nil {
		a.diags.AddError(describeDeployError(err))
	}
	return request
}

// route fills in the ways to reach the host.
func (a *applier) route(ctx context.Context, request *deploy.Request) (err error) {
	learntKey := ""
	if a.sameMachine {
		learntKey = a.prior.HostKey.ValueString()
	}
	target := a.plan.sshTarget(learntKey)
	if request.SSH, err = a.defaults.remoteConfig(ctx, target); err != nil {
		return err
	}
	// No other route may trust a host key that the main one would refuse.
	other := func(host types.String, ssh types.Object) *remote.Config {
		target.Host, target.SSH = host, ssh
		config, _ := a.defaults.remoteConfig(ctx, target)
		config.HostKey = cmp.Or(request.SSH.HostKey, config.HostKey)
		return &config
	}
	if !a.plan.InitialSSH.IsNull() {
		request.InitialSSH = other(a.plan.Host, a.plan.InitialSSH)
	}
	if host := formerHost(a.prior.Host, a.plan.Host); a.sameMachine && (!host.Equal(a.plan.Host) || !a.prior.SSH.Equal(a.plan.SSH)) {
		request.FormerSSH = other(host, a.prior.SSH)
	}
	return nil
}

// formerHost keeps the old user and port, but never leads to an address that the configuration has left.
func formerHost(prior, planned types.String) types.String {
	before, _ := remote.ParseAddress(prior.ValueString())
	after, _ := remote.ParseAddress(planned.ValueString())
	if strings.EqualFold(before.Name, after.Name) {
		return prior
	}
	return planned
}

// loadFiles reads every file before the host is touched.
func (a *applier) loadFiles(ctx context.Context) []deploy.File {
	files, _ := a.config.files(ctx)
	before, _ := a.prior.files(ctx)
	loaded := make([]deploy.File, len(files))
	for i, file := range files {
		var err error
		if file.Content, err = a.config.content(ctx, file); err != nil {
			a.diags.AddAttributeError(file.argument, "Cannot read the content of "+file.Path, sentence(err)+"\n\nThe host was not touched.")
		}
		if a.sameMachine && file.keepsContent(before) {
			file.Accept = a.remembered.Seals[file.Path].matches
		}
		loaded[i] = file.File
	}
	return loaded
}
