package nixos

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

type deploymentResource struct {
	defaults *Defaults
	store    nixstore.Store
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

func (r *deploymentResource) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.defaults = defaultsFrom(req.ProviderData)
}

// Delete leaves the host as it is, and needs no answer from it.
func (*deploymentResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if err := deploy.Forget(loadMemory(ctx, req.Private).Identity); err != nil {
		resp.Diagnostics.AddWarning("GC root not released", "The deployed system stays in this machine's Nix store: "+err.Error())
	}
}

// ImportState records the host. The refresh that follows finds no system in state, and takes the host's.
func (*deploymentResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	if _, err := remote.ParseAddress(req.ID); err != nil {
		resp.Diagnostics.AddError("Invalid import ID", "A deployment is imported by its host, such as root@203.0.113.7: "+err.Error()+".")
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
	resp.Diagnostics.Append(memory{Identity: rand.Text()}.save(ctx, resp.Private)...)
}
