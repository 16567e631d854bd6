package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type securityGroupResource struct{ managed }

var (
	_ plannedResource                     = &securityGroupResource{}
	_ resource.ResourceWithValidateConfig = &securityGroupResource{}
)

func newSecurityGroup() resource.Resource {
	return &securityGroupResource{managed{typeName: "security_group", noun: "security group"}}
}

type securityGroupModel struct {
	common
	ClusterID   idValue      `tfsdk:"cluster_id"`
	VPCID       idValue      `tfsdk:"vpc_id"`
	Name        types.String `tfsdk:"name"`
	IngressMode types.String `tfsdk:"ingress_mode"`
	EgressMode  types.String `tfsdk:"egress_mode"`
	Ingress     []ruleModel  `tfsdk:"ingress"`
	Egress      []ruleModel  `tfsdk:"egress"`
	Status      types.String `tfsdk:"status"`
	UserID      types.String `tfsdk:"user_id"`
}

func (m *securityGroupModel) ingress() direction {
	return direction{"ingress", &m.IngressMode, &m.Ingress}
}

func (m *securityGroupModel) egress() direction { return direction{"egress", &m.EgressMode, &m.Egress} }

func (m *securityGroupModel) spec() fluence.SecurityGroupSpec {
	return fluence.SecurityGroupSpec{
		Name: m.Name.ValueString(), Ingress: m.ingress().policy(), Egress: m.egress().policy(),
	}
}

func (m *securityGroupModel) observe(group fluence.SecurityGroup) {
	m.ClusterID = idOf(group.ClusterID)
	m.VPCID = idOf(group.VPCID)
	m.Name = text(group.Name)
	m.Status = text(string(group.Status))
	m.ingress().observe(group.Ingress)
	m.egress().observe(group.Egress)
}

func (r *securityGroupResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "A firewall of up to 50 rules. It takes effect on the interfaces that name it.",
		Attributes: map[string]schema.Attribute{
			"vpc_id": immutableID(
				derivedText("ID of the VPC, which must be that of the VMs. A change forces a replacement.",
					idRule.optional())),
			"cluster_id": immutableID(
				derivedText("ID of the cluster. Without `vpc_id`, the group goes in the VPC of the cluster's "+
					"default subnet. A change forces a replacement.", idRule.optional())),
			"name":         nameAttribute,
			"ingress_mode": groupIngressModeAttribute(),
			"egress_mode":  modeAttribute("egress"),
			"status":       statusAttribute,
			"user_id":      userIDAttribute,
		},
		Blocks: map[string]schema.Block{
			"ingress": ruleBlock("Traffic that may come in."),
			"egress":  ruleBlock("Traffic that may go out."),
		},
	})
}

func (r *securityGroupResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var m securityGroupModel
	config, unknown := knownBlocks(req.Config)
	if resp.Diagnostics.Append(config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !isGiven(m.VPCID) && !isGiven(m.ClusterID) {
		resp.Diagnostics.AddAttributeError(path.Root("vpc_id"), "A security group needs a network",
			"Set vpc_id, or set cluster_id to use that cluster's default VPC.")
	}
	for _, d := range []direction{m.ingress(), m.egress()} {
		if !unknown[d.name] {
			d.validate(&resp.Diagnostics)
		}
	}
	refuseTooManyRules(len(m.Ingress)+len(m.Egress), &resp.Diagnostics)
}

func (r *securityGroupResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state securityGroupModel
	loadForPlan(ctx, req, resp, &config, &state)
	if req.Plan.Raw.IsNull() || resp.Diagnostics.HasError() {
		return
	}
	r.planRules(ctx, req, resp, config.ingress(), state.ingress())
	r.planRules(ctx, req, resp, config.egress(), state.egress())
	dropEmptyUpdate(req, resp)
}

func (r *securityGroupResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m securityGroupModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	vpcID, err := r.network(ctx, m)
	if r.failed(&resp.Diagnostics, "find the VPC for", m.Name, err) {
		return
	}
	group, err := r.client.CreateSecurityGroup(ctx, vpcID, m.spec())
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.ID = text(group.ID)
	recordCreated(ctx, req, resp, &m)

	group, err = r.client.ApplySecurityGroup(ctx, group.ID, m.spec())
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.observe(group)
	m.UserID = r.userID(ctx, m.UserID)
	recordCreated(ctx, req, resp, &m)
}

func (r *securityGroupResource) network(ctx context.Context, m securityGroupModel) (vpcID string, err error) {
	if isSet(m.VPCID) {
		return m.VPCID.ValueString(), r.checkCluster(ctx, m.VPCID, m.ClusterID)
	}
	subnet, err := r.client.DefaultSubnet(ctx, m.ClusterID.ValueString())
	return subnet.VPCID, err
}

func (r *securityGroupResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m securityGroupModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	group, err := r.client.RecentSecurityGroup(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.observe(group)
	m.UserID = r.userID(ctx, m.UserID)
	r.warnOfStatus(group.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *securityGroupResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state securityGroupModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	spec := plan.spec()
	spec.KeepIngress = plan.ingress().external()
	group, err := r.client.ApplySecurityGroup(ctx, state.ID.ValueString(), spec)
	if r.failed(&resp.Diagnostics, "update", state.Name, err) {
		return
	}
	plan.observe(group)
	recordUpdated(ctx, req, resp, &plan)
}

func (r *securityGroupResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m securityGroupModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	remove := r.client.DeleteSecurityGroup
	if m.ingress().external() {
		remove = r.client.ClearAndDeleteSecurityGroup
	}
	r.deleteInUse(ctx, m.ID, m.Name, r.client.ReleaseSecurityGroup, remove, &resp.Diagnostics)
}
