package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// noAddressID is the ID of a public IP that is disabled.
const noAddressID = "none"

// optionalPublicIP adds the argument `enabled` to a public IP. A disabled one lives in state only.
type optionalPublicIP struct{ *publicIPResource }

func newOptionalPublicIP() resource.Resource {
	return optionalPublicIP{newPublicIP().(*publicIPResource)}
}

func (r optionalPublicIP) Schema(ctx context.Context, req resource.SchemaRequest, resp *resource.SchemaResponse) {
	const description = "A change forces a replacement."
	toggled := func(
		_ context.Context, req planmodifier.BoolRequest, resp *boolplanmodifier.RequiresReplaceIfFuncResponse,
	) {
		resp.RequiresReplace = req.PlanValue.IsUnknown() || isFalse(req.PlanValue) != isFalse(req.StateValue)
	}
	r.publicIPResource.Schema(ctx, req, resp)
	resp.Schema.Attributes["enabled"] = schema.BoolAttribute{
		MarkdownDescription: "`false` rents nothing and leaves `address` null. Unlike `count`, it can be added " +
			"without moving the resource in state. " + description,
		Optional:      true,
		PlanModifiers: []planmodifier.Bool{boolplanmodifier.RequiresReplaceIf(toggled, description, description)},
	}
}

func isFalse(value types.Bool) bool { return value.Equal(types.BoolValue(false)) }

// An attributeSource is a plan or a state.
type attributeSource interface {
	GetAttribute(context.Context, path.Path, any) diag.Diagnostics
}

func disabled(ctx context.Context, source attributeSource) bool {
	var enabled types.Bool
	// A plan that destroys has no attributes, and then the value stays null.
	_ = source.GetAttribute(ctx, path.Root("enabled"), &enabled)
	return isFalse(enabled)
}

func (r optionalPublicIP) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	r.publicIPResource.ModifyPlan(ctx, req, resp)
	if creating(req) && disabled(ctx, req.Plan) {
		setPlanned(ctx, resp, "id", noAddressID)
		setPlanned(ctx, resp, "address", types.StringNull())
	}
}

func (r optionalPublicIP) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	if !disabled(ctx, req.Plan) {
		r.publicIPResource.Create(ctx, req, resp)
		return
	}
	var m publicIPModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	recordCreated(ctx, req, resp, &m)
}

func (r optionalPublicIP) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if !disabled(ctx, req.State) {
		r.publicIPResource.Read(ctx, req, resp)
		return
	}
	identify(ctx, resp.Identity, text(noAddressID), &resp.Diagnostics)
}

func (r optionalPublicIP) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if !disabled(ctx, req.State) {
		r.publicIPResource.Update(ctx, req, resp)
		return
	}
	var m publicIPModel
	resp.Diagnostics.Append(req.State.Get(ctx, &m)...)
	identify(ctx, resp.Identity, m.ID, &resp.Diagnostics)
	recordUpdated(ctx, req, resp, &m)
}

func (r optionalPublicIP) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if !disabled(ctx, req.State) {
		r.publicIPResource.Delete(ctx, req, resp)
	}
}
