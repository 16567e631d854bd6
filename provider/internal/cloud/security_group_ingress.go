package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// groupIngressResource exists because a resource cannot refer to itself, so a group's own rules cannot name it.
type groupIngressResource struct{ managed }

var (
	_ plannedResource                     = &groupIngressResource{}
	_ resource.ResourceWithValidateConfig = &groupIngressResource{}
)

func newGroupIngress() resource.Resource {
	return &groupIngressResource{managed{typeName: "security_group_ingress", noun: "security group's ingress"}}
}

type groupIngressModel struct {
	common
	SecurityGroupID idValue      `tfsdk:"security_group_id"`
	IngressMode     types.String `tfsdk:"ingress_mode"`
	Ingress         []ruleModel  `tfsdk:"ingress"`
}

func (m *groupIngressModel) ingress() direction {
	return direction{"ingress", &m.IngressMode, &m.Ingress}
}

func (r *groupIngressResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "All the ingress rules of a security group that has `ingress_mode = \"external\"`. " +
			"Written apart from the group, they can name that group, and two groups can name each other. Several " +
			"of these may share a group if they have the same rules, so destroying one leaves the rules in place.",
		Attributes: map[string]schema.Attribute{
			"id": stableText("ID of the group."),
			"security_group_id": immutableID(
				requiredText("ID of the group. A change forces a replacement.", idRule.required())),
			"ingress_mode": modeAttribute("ingress"),
		},
		Blocks: map[string]schema.Block{"ingress": ruleBlock("Traffic that may come in.")},
	})
}

func (r *groupIngressResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var m groupIngressModel
	config, unknown := knownBlocks(req.Config)
	if resp.Diagnostics.Append(config.Get(ctx, &m)...); resp.Diagnostics.HasError() || unknown["ingress"] {
		return
	}
	m.ingress().validate(&resp.Diagnostics)
	refuseTooManyRules(len(m.Ingress), &resp.Diagnostics)
}

func (r *groupIngressResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state groupIngressModel
	loadForPlan(ctx, req, resp, &config, &state)
	if req.Plan.Raw.IsNull() || resp.Diagnostics.HasError() {
		return
	}
	r.planRules(ctx, req, resp, config.ingress(), state.ingress())
	dropEmptyUpdate(req, resp)
}

func (r *groupIngressResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m groupIngressModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &m, &resp.Diagnostics) {
		recordCreated(ctx, req, resp, &m)
	}
}

// apply gives the group the rules, and reports whether that worked.
func (r *groupIngressResource) apply(ctx context.Context, m *groupIngressModel, diags *diag.Diagnostics) bool {
	m.ID = text(fluence.NormalID(m.SecurityGroupID.ValueString()))
	err := r.client.SetIngress(ctx, m.ID.ValueString(), m.ingress().policy())
	return !r.failed(diags, "set", m.ID, err)
}

func (r *groupIngressResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m groupIngressModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	group, err := r.client.RecentSecurityGroup(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.SecurityGroupID = idOf(group.ID)
	m.ingress().observe(group.Ingress)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *groupIngressResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state groupIngressModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if !resp.Diagnostics.HasError() && r.apply(ctx, &plan, &resp.Diagnostics) {
		recordUpdated(ctx, req, resp, &plan)
	}
}

// Delete leaves the rules, since other members of the group may still stand for them. They go with the group.
func (*groupIngressResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {
}
