package cloud

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A change collects what a plan really alters, as opposed to what is only spelt
// differently or was never returned by the API.
type change struct {
	update  bool
	replace path.Paths
}

func (c *change) updateIf(differs bool) { c.update = c.update || differs }

func (c *change) replaceIf(differs bool, attributes ...string) {
	if differs {
		for _, name := range attributes {
			c.replace = append(c.replace, path.Root(name))
		}
	}
}

// conclude turns the change into the plan. With nothing to do, that is the prior state.
func (c *change) conclude(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config, state model) {
	had := state.shared().Timeouts
	unrecorded := had.IsNull() && marked(ctx, req.Private, importedKey)
	c.updateIf(!unrecorded && !config.shared().Timeouts.Equal(had))
	resp.RequiresReplace = c.replace
	if !c.update && len(c.replace) == 0 {
		keepState(ctx, req, resp)
	}
}

// planning loads the configuration and the state, and reports whether there are both to compare.
func planning(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config, state model) bool {
	if req.Plan.Raw.IsNull() {
		return false
	}
	known, _ := knownBlocks(req.Config)
	resp.Diagnostics.Append(known.Get(ctx, config)...)
	if req.State.Raw.IsNull() {
		return false
	}
	resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	return !resp.Diagnostics.HasError()
}

// creating reports whether the plan makes a new object, also as a replacement.
func creating(req resource.ModifyPlanRequest) bool {
	return req.State.Raw.IsNull() && !req.Plan.Raw.IsNull()
}

// knownBlocks empties the blocks that a `dynamic` with an unknown for_each has left
// unknown, which no model can hold, and returns what they were by name.
func knownBlocks(config tfsdk.Config) (tfsdk.Config, map[string]tftypes.Value) {
	var attributes map[string]tftypes.Value
	if config.Raw.As(&attributes) != nil {
		return config, nil
	}
	attributes = maps.Clone(attributes)
	unknown := map[string]tftypes.Value{}
	for name := range config.Schema.GetBlocks() {
		block := attributes[name]
		var elements []tftypes.Value
		if block.IsKnown() && block.Type().Is(tftypes.List{}) {
			_ = block.As(&elements)
		}
		if name != "timeouts" && (!block.IsKnown() || slices.ContainsFunc(elements, func(v tftypes.Value) bool { return !v.IsKnown() })) {
			unknown[name], attributes[name] = block, tftypes.NewValue(block.Type(), nil)
		}
	}
	config.Raw = tftypes.NewValue(config.Raw.Type(), attributes)
	return config, unknown
}

// setPlan stores a plan built from knownBlocks' configuration, and puts the unknown blocks back.
func setPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, plan model) {
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
	_, unknown := knownBlocks(req.Config)
	var attributes map[string]tftypes.Value
	if len(unknown) > 0 && !failed(&resp.Diagnostics, "plan", resp.Plan.Raw.As(&attributes)) {
		maps.Copy(attributes, unknown)
		resp.Plan.Raw = tftypes.NewValue(resp.Plan.Raw.Type(), attributes)
	}
}

func warnOfRestart(diags *diag.Diagnostics, vm, cause string) {
	diags.AddWarning("VM "+vm+" may restart", cause+" If Fluence asks for a restart to make that live, the apply restarts the VM once.")
}

// refuseShrink fails the plan of a disk that would get smaller.
func refuseShrink(diags *diag.Diagnostics, at path.Path, want, have types.Int64) {
	if isKnown(want) && want.ValueInt64() < have.ValueInt64() {
		diags.AddAttributeError(at, "A disk cannot shrink", fmt.Sprintf(
			"%s is %d, but the disk has %d GB and can only grow. Set it to %[3]d or more. To get a smaller, empty disk instead, taint the resource first.",
			at, want.ValueInt64(), have.ValueInt64()))
	}
}

// refuseSmallBootDisk is for new disks only, since an older API made smaller ones that must still plan.
func refuseSmallBootDisk(diags *diag.Diagnostics, at path.Path, size types.Int64) {
	if isKnown(size) && size.ValueInt64() < fluence.MinBootDiskGB {
		diags.AddAttributeError(at, "Boot disk too small",
			fmt.Sprintf("%s must be at least %d for a boot disk, but is %d.", at, fluence.MinBootDiskGB, size.ValueInt64()))
	}
}
