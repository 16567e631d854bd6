package cloud

import (
	"context"
	"os"
	"path/filepath"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"
)

// keepList plans the state's value of a top-level list, if the caller found that the
// configuration means the same in another order or spelling, and Terraform accepts that.
//
// While a list holds an unknown value, nothing shows that it means the same, and it is planned as configured.
// Terraform plans again at apply and demands the same known values, even if the unknown one has proved unchanged,
// but hands the provider nothing of the first plan. A marker file carries that over, until the update has run.
func (r *managed) keepList(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, name string, same bool,
) {
	if req.State.Raw.IsNull() || r.account == nil {
		return
	}
	at := tftypes.NewAttributePath().WithAttributeName(name)
	configured, _ := valueAt(req.Config.Raw, at)
	planned, _ := valueAt(resp.Plan.Raw, at)
	had, _ := valueAt(req.State.Raw, at)
	if fillUnknown(planned, had, func(*tftypes.AttributePath) bool { return true }).Equal(had) {
		return
	}

	var id types.String
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("id"), &id)...)
	marker := filepath.Join(r.account.local.markerDir(id.ValueString()), name)
	if !configured.IsFullyKnown() {
		// Without the marker, an apply may fail that then succeeds when it is repeated. That must not fail the plan.
		if err := touch(marker); err != nil {
			tflog.Warn(ctx, "Cannot mark a list as planned with unknown values: "+err.Error())
		}
		return
	}
	if _, err := os.Stat(marker); err == nil || !same || !acceptsPrior(ctx, req, at) {
		return
	}
	var prior types.List
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root(name), &prior)...)
	setPlanned(ctx, resp, name, prior)
}

// touch makes an empty file, and the folders above it.
func touch(name string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, nil, 0o644)
}

// acceptsPrior reports whether Terraform accepts the state's value of an attribute or a list of blocks as its plan.
// It wants as many blocks as are configured, and a value exactly where one is configured or can be computed.
func acceptsPrior(ctx context.Context, req resource.ModifyPlanRequest, at *tftypes.AttributePath) bool {
	configured, _ := valueAt(req.Config.Raw, at)
	had, _ := valueAt(req.State.Raw, at)
	if attribute, err := req.Config.Schema.AttributeAtTerraformPath(ctx, at); err == nil {
		return configured.IsNull() == had.IsNull() || (configured.IsNull() && attribute.IsComputed())
	}
	var blocks, priorBlocks []tftypes.Value
	if configured.As(&blocks) != nil || had.As(&priorBlocks) != nil || len(blocks) != len(priorBlocks) {
		return false
	}
	for i, block := range blocks {
		for name := range block.Type().(tftypes.Object).AttributeTypes {
			if !acceptsPrior(ctx, req, at.WithElementKeyInt(i).WithAttributeName(name)) {
				return false
			}
		}
	}
	return true
}
