package nixos

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/action/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/progress"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

const (
	defaultActionTimeout = 30 * time.Minute
	// maxQueuedProgress is how many lines may wait for Terraform to take them. Further ones are dropped.
	maxQueuedProgress = 1024
)

// Actions lists the actions of this package.
func Actions() []func() action.Action {
	return []func() action.Action{
		func() action.Action { return &hostAction{kind: rebootKind} },
		func() action.Action { return &hostAction{kind: activateKind} },
	}
}

// A hostAction carries out one of the engine's interventions on a host, as the cloudless command does.
type hostAction struct {
	kind actionKind
	// deployments has the provider block's settings and rollout groups, which the action shares with deployments.
	deployments deploymentResource
}

var _ action.ActionWithConfigure = (*hostAction)(nil)

func (a *hostAction) Metadata(_ context.Context, req action.MetadataRequest, resp *action.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + a.kind.suffix
}

func (a *hostAction) Configure(_ context.Context, req action.ConfigureRequest, _ *action.ConfigureResponse) {
	a.deployments.defaults = defaultsFrom(req.ProviderData)
	a.deployments.groups = groupsFrom(req.ProviderData)
	a.deployments.cloud, _ = req.ProviderData.(machineResetter)
}

func (a *hostAction) Invoke(ctx context.Context, req action.InvokeRequest, resp *action.InvokeResponse) {
	diags := &resp.Diagnostics
	arguments, limit := readAction(ctx, req.Config, diags)
	if diags.HasError() {
		return
	}
	name := arguments.memberName()
	address, _ := remote.ParseAddress(name)
	events, flush := sendProgress(ctx, name, resp.SendProgress)
	defer flush()
	member := rollout.Member{
		Name:    name,
		Address: address.Name,
		Group:   a.deployments.joinGroup(ctx, arguments, diags),
		Hooks:   arguments.hooks(ctx),
		Timeout: limit,
		Events:  events,
	}
	defer arguments.stopOnError(member.Group, diags)
	if !diags.HasError() {
		reportIntervention(name, a.intervene(ctx, arguments, member), diags)
	}
}

// readAction returns an action's arguments as those of a deployment, whose names they have, and its time limit.
func readAction(ctx context.Context, config tfsdk.Config, diags *diag.Diagnostics) (deploymentModel, time.Duration) {
	arguments := deploymentModel{Rollback: types.BoolValue(true)}
	var limits timeouts.Value
	for name, field := range map[string]any{
		"host":                &arguments.Host,
		"host_key":            &arguments.HostKey,
		"instance_id":         &arguments.InstanceID,
		"ssh":                 &arguments.SSH,
		"specialisation":      &arguments.Specialisation,
		"health_checks":       &arguments.HealthChecks,
		"ignore_failed_units": &arguments.IgnoreFailedUnits,
		"activation_timeout":  &arguments.ActivationTimeout,
		"boot_timeout":        &arguments.BootTimeout,
		"confirm_timeout":     &arguments.ConfirmTimeout,
		"rollout":             &arguments.Rollout,
		"hooks":               &arguments.Hooks,
	} {
		if _, has := config.Schema.GetAttributes()[name]; has {
			diags.Append(config.GetAttribute(ctx, path.Root(name), field)...)
		}
	}
	diags.Append(config.GetAttribute(ctx, path.Root("timeouts"), &limits)...)
	limit, invalid := limits.Invoke(unlogged, defaultActionTimeout)
	diags.Append(invalid...)
	return arguments, limit
}

func (a *hostAction) intervene(ctx context.Context, arguments deploymentModel, member rollout.Member) rollout.Result {
	machine, err := a.deployments.defaults.target(ctx, arguments.sshTarget(trimmed(arguments.HostKey)))
	if err != nil {
		return rollout.Result{Err: err}
	}
	preparing, cancel := context.WithTimeout(ctx, member.Timeout)
	defer cancel()
	host, err := deploy.Open(preparing, machine.Routes(nil, nil), member.Observe)
	if err != nil {
		return rollout.Result{Err: err}
	}
	defer host.Close()

	settings := deploy.Settings{Request: arguments.request(ctx)}
	if cloud := a.deployments.cloud; cloud != nil {
		settings.Request.Reset = cloud.MachineReset(trimmed(arguments.InstanceID))
	}
	planned, err := a.kind.plan(host, preparing, settings)
	if err != nil {
		return rollout.Result{Err: err}
	}
	return member.Deploy(ctx, host, planned.Request)
}

func reportIntervention(name string, result rollout.Result, diags *diag.Diagnostics) {
	for _, warning := range result.Warnings {
		diags.AddWarning("Action on "+name, warning)
	}
	switch {
	case errors.Is(result.Err, deploy.ErrSystemMoved):
		diags.AddError("The host has changed meanwhile", name+" got another system while the action waited, and "+
			"was left as it is. Have the action depend on the host's deployment, or invoke it again.")
	case errors.Is(result.Err, deploy.ErrNoSystem):
		diags.AddError("The host has no system", name+" has no NixOS system yet. Apply its deployment first.")
	case result.Err != nil:
		diags.AddError(result.Explain(name))
	}
	if result.AfterErr != nil {
		diags.AddError(result.ExplainAfter(name))
	} else if result.Drained {
		diags.AddWarning("A host is still drained", name+" is not known to be well, so its after hooks have not "+
			"run. The next action or deployment that has after hooks runs them once it is.")
	}
}

// sendProgress returns what passes a host's events to Terraform and its log, and what ends that after the last one.
// Terraform may be slow to take a line, and the engine must not wait: its host would roll back unconfirmed.
func sendProgress(
	ctx context.Context, name string, send func(action.InvokeProgressEvent),
) (events func(deploy.Event), flush func()) {
	log := progressLog(ctx, name)
	lines := make(chan string, maxQueuedProgress)
	ending := make(chan struct{})
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case line := <-lines:
				send(action.InvokeProgressEvent{Message: line})
			case <-ending:
				for range len(lines) {
					send(action.InvokeProgressEvent{Message: <-lines})
				}
				return
			}
		}
	}()
	events = func(event deploy.Event) {
		log(event.String())
		select {
		case lines <- progress.Line(event):
		default:
		}
	}
	return events, func() {
		close(ending)
		<-ended
	}
}
