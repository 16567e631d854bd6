package nixos

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
)

const defaultReadTimeout = 10 * time.Second

type deploymentResource struct {
	defaults *Defaults
	store    nixstore.Store
	// cloud and groups are nil until the provider is configured.
	cloud  machineResetter
	groups *rollout.Groups
}

// A machineResetter knows a way to restart some machines from outside. It gives nil for an instance_id of any other.
type machineResetter interface {
	MachineReset(instanceID string) func(context.Context) error
}

var (
	_ resource.ResourceWithConfigure      = (*deploymentResource)(nil)
	_ resource.ResourceWithImportState    = (*deploymentResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*deploymentResource)(nil)
	_ resource.ResourceWithValidateConfig = (*deploymentResource)(nil)
)

func newDeploymentResource() resource.Resource { return &deploymentResource{} }

func (*deploymentResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_nixos_deployment"
}

func (r *deploymentResource) Configure(
	_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse,
) {
	r.defaults = defaultsFrom(req.ProviderData)
	r.groups = groupsFrom(req.ProviderData)
	r.cloud, _ = req.ProviderData.(machineResetter)
}

// Read never fails because of a host: an error here would block destroy while the bill runs.
func (r *deploymentResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state deploymentModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	private := loadPrivate(ctx, req.Private, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	files, _ := state.files(ctx)
	name := state.Host.ValueString()
	importing := state.System.IsNull()

	// This finds work only in state that an earlier release wrote, or after an apply that lacked the system.
	private.Host.addLocal(ctx, r.store, state.RunningSystem.ValueString(), private.deployedTarget(state))

	status, hostKey, err := r.inspect(ctx, state, files, private)
	switch {
	case err != nil && importing:
		summary, detail := deploy.Explain(err)
		resp.Diagnostics.AddError(summary, detail+"\n\nAn import cannot see the resource's ssh argument. "+
			"Put the user and port in the ID, and the key in ssh-agent or the provider's ssh argument.")
		return
	case errors.Is(err, errSSHUnknown):
		// The apply that makes the settings known looks at the host.
	case err != nil:
		resp.Diagnostics.AddWarning(explainFailedRefresh(state, err))
		state.Reachable = types.BoolValue(false)
	case importing && status.Running == "":
		resp.Diagnostics.AddError("Nothing to import",
			name+" runs no NixOS system: it has no /run/current-system. Apply the deployment instead.")
		return
	default:
		state.observe(status, state.action(), hostKey)
		private.Host.observe(status, private.deployedTarget(state))
		private.Unsettled = status.Busy || status.Interrupted
		private.Drained = private.Drained || status.Drained
		private.Held = deploy.HoldInForce(status)
		if status.Busy {
			resp.Diagnostics.AddWarning("A deployment is under way",
				name+" is in the middle of a deployment, which may yet be rolled back. An apply waits for its end.")
		}
	}
	if importing {
		state.System = types.StringValue(status.Running)
		state.SystemPath = state.System
	}

	state.Files = refreshConditions(files, private, status, state.Files)
	link, _ := r.resolve(ctx, state.System)
	private.Link = string(link)
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	resp.Diagnostics.Append(private.save(ctx, resp.Private)...)
}

// inspect costs one connection and one command. It does not wait for a host that is down.
func (r *deploymentResource) inspect(
	ctx context.Context, state deploymentModel, files []managedFile, private deploymentPrivate,
) (status *deploy.Status, hostKey string, _ error) {
	machine, err := r.defaults.target(ctx, state.sshTarget(state.HostKey.ValueString()))
	if err != nil {
		return nil, "", err
	}
	query := deploy.Request{Files: plainFiles(files)}.Query()
	query.ClosureOf = state.action().Link()
	if !state.Packages.IsNull() && !state.ClosureSize.IsNull() {
		query.Known = state.system(state.action())
	}
	private.Host.askForListing(&query, state.RunningSystem.ValueString())

	limit, _ := state.Timeouts.Read(unlogged, defaultReadTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	host, err := deploy.Open(ctx, target.Routes{Main: machine.Config(), KeepLogin: private.Distant}, nil)
	if err != nil {
		return nil, "", err
	}
	defer host.Close()
	status, err = host.Inspect(ctx, query)
	return status, host.Key(), err
}

func explainFailedRefresh(state deploymentModel, err error) (summary, detail string) {
	summary, detail = deploy.Explain(err)
	lead := fmt.Sprintf("%s was not refreshed, so the plan relies on its last known state.", state.Host.ValueString())
	// A refresh sees only state, and so cannot know that the configuration has moved on to another machine.
	refused, otherKey := errors.AsType[*remote.HostKeyError](err)
	if otherKey && !refused.Jump && namesInstance(state.InstanceID) {
		lead += " If the plan changes instance_id, the address has passed to the new machine, and nothing is wrong."
	}
	return summary, lead + "\n\n" + detail
}

// routes returns the ways to the host of a plan. prior is the state, if that is of the same machine, or else nil.
func (r *deploymentResource) routes(
	ctx context.Context, plan deploymentModel, prior *deploymentModel,
) (target.Routes, error) {
	var (
		pinnedKey string
		former    *target.Target
		initial   *target.Settings
	)
	if prior != nil {
		pinnedKey = prior.HostKey.ValueString()
		former = &target.Target{Host: prior.Host.ValueString(), SSH: readSSH(prior.SSH)}
	}
	if !plan.InitialSSH.IsNull() {
		initial = new(readSSH(plan.InitialSSH))
	}
	machine, err := r.defaults.target(ctx, plan.sshTarget(pinnedKey))
	return machine.Routes(former, initial), err
}

// Delete leaves the host as it is, and needs no answer from it.
func (*deploymentResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if err := deploy.Forget(loadPrivate(ctx, req.Private, &resp.Diagnostics).Identity); err != nil {
		resp.Diagnostics.AddWarning("GC root not released",
			"The deployed system stays in this machine's Nix store: "+err.Error())
	}
}

// ImportState records the host. The refresh that follows finds no system in state, and takes the host's.
func (*deploymentResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	if _, err := remote.ParseAddress(req.ID); err != nil {
		resp.Diagnostics.AddError("Invalid import ID",
			"A deployment is imported by its host, such as root@203.0.113.7: "+err.Error()+".")
		return
	}
	for name, value := range map[string]any{
		"host":                 strings.TrimSpace(req.ID),
		"action":               string(deploy.Switch),
		"reboot":               string(deploy.RebootNever),
		"rollback":             true,
		"confirm_timeout":      defaultConfirmTimeout,
		"substitute_on_target": false,
	} {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), value)...)
	}
	resp.Diagnostics.Append(deploymentPrivate{Identity: rand.Text()}.save(ctx, resp.Private)...)
}
