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

// A plan starts as the framework's, in which any difference between configuration and state is an update.
// The attributes' plan modifiers keep the state's value where the configuration only respells it, and ask for
// replacements. A resource's ModifyPlan does what takes several attributes, and ends with dropEmptyUpdate.

// dropEmptyUpdate plans no change if the plan differs from state only in results that are unknown. The framework
// makes them so before the plan modifiers have run, and thus also for a configuration that is only respelled.
func dropEmptyUpdate(req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	prior := req.State.Raw
	if prior.IsNull() || resp.Plan.Raw.IsNull() {
		return
	}
	isResult := func(at *tftypes.AttributePath) bool {
		configured, found := valueAt(req.Config.Raw, at)
		return found && configured.IsNull()
	}
	if fillUnknown(resp.Plan.Raw, prior, isResult).Equal(prior) {
		resp.Plan.Raw = prior
	}
}

// fillUnknown returns the planned value, with the chosen ones of its unknown parts taken from the prior value.
func fillUnknown(planned, prior tftypes.Value, chosen func(*tftypes.AttributePath) bool) tftypes.Value {
	fill := func(at *tftypes.AttributePath, part tftypes.Value) (tftypes.Value, error) {
		if part.IsKnown() || !chosen(at) {
			return part, nil
		}
		if had, found := valueAt(prior, at); found {
			return had, nil
		}
		return part, nil
	}
	filled, err := tftypes.Transform(planned, fill)
	if err != nil {
		// Only values of different types cause this, and those differ anyway.
		return planned
	}
	return filled
}

// loadForPlan loads the configuration and the state, and reports whether there are both to compare.
func loadForPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config, state model,
) bool {
	if !req.Plan.Raw.IsNull() {
		known, _ := knownBlocks(req.Config)
		resp.Diagnostics.Append(known.Get(ctx, config)...)
	}
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	}
	return !req.Plan.Raw.IsNull() && !req.State.Raw.IsNull() && !resp.Diagnostics.HasError()
}

// creating reports whether the plan makes a new object, also as a replacement.
func creating(req resource.ModifyPlanRequest) bool {
	return req.State.Raw.IsNull() && !req.Plan.Raw.IsNull()
}

// knownBlocks empties the blocks that a `dynamic` with an unknown for_each has left
// unknown, which no model can hold, and returns their names.
func knownBlocks(config tfsdk.Config) (known tfsdk.Config, unknown map[string]bool) {
	var attributes map[string]tftypes.Value
	if config.Raw.As(&attributes) != nil {
		return config, nil
	}
	attributes = maps.Clone(attributes)
	unknown = map[string]bool{}
	for name := range config.Schema.GetBlocks() {
		block := attributes[name]
		var elements []tftypes.Value
		if block.IsKnown() && block.Type().Is(tftypes.List{}) {
			_ = block.As(&elements)
		}
		hasUnknownElement := slices.ContainsFunc(elements, func(v tftypes.Value) bool { return !v.IsKnown() })
		if name != "timeouts" && (!block.IsKnown() || hasUnknownElement) {
			unknown[name] = true
			attributes[name] = tftypes.NewValue(block.Type(), nil)
		}
	}
	config.Raw = tftypes.NewValue(config.Raw.Type(), attributes)
	return config, unknown
}

// setPlanned sets a top-level attribute or block of the plan.
func setPlanned(ctx context.Context, resp *resource.ModifyPlanResponse, name string, value any) {
	resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root(name), value)...)
}

// replaceIf asks for a replacement that depends on more than one attribute's own value.
func replaceIf(resp *resource.ModifyPlanResponse, condition bool, names ...string) {
	if condition {
		for _, name := range names {
			resp.RequiresReplace.Append(path.Root(name))
		}
	}
}

func warnOfRestart(diags *diag.Diagnostics, vm, cause string) {
	diags.AddWarning("VM "+vm+" may restart",
		cause+" If Fluence asks for a restart to make that live, the apply restarts the VM once.")
}

// refuseShrink fails the plan of a disk that would get smaller.
func refuseShrink(diags *diag.Diagnostics, at path.Path, want, have types.Int64) {
	if isKnown(want) && want.ValueInt64() < have.ValueInt64() {
		diags.AddAttributeError(at, "A disk cannot shrink", fmt.Sprintf(
			"%s is %d, but the disk has %d GB and can only grow. Set it to %[3]d or more. To get a smaller, empty "+
				"disk instead, taint the resource first.",
			at, want.ValueInt64(), have.ValueInt64()))
	}
}

// refuseSmallBootDisk is for new disks only, since an older API made smaller ones that must still plan.
func refuseSmallBootDisk(diags *diag.Diagnostics, at path.Path, size types.Int64) {
	if isKnown(size) && size.ValueInt64() < fluence.MinBootDiskGB {
		diags.AddAttributeError(at, "Boot disk too small", fmt.Sprintf(
			"%s must be at least %d for a boot disk, but is %d.", at, fluence.MinBootDiskGB, size.ValueInt64()))
	}
}
