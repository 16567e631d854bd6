package cloud

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type subnetResource struct{ managed }

var (
	_ plannedResource                     = &subnetResource{}
	_ resource.ResourceWithValidateConfig = &subnetResource{}
)

func newSubnet() resource.Resource {
	return &subnetResource{managed{typeName: "subnet", noun: "subnet"}}
}

type subnetResourceModel struct {
	common
	VPCID     idValue      `tfsdk:"vpc_id"`
	Name      types.String `tfsdk:"name"`
	ClusterID idValue      `tfsdk:"cluster_id"`
	IPv4CIDR  cidrValue    `tfsdk:"ipv4_cidr"`
	IPv6CIDR  cidrValue    `tfsdk:"ipv6_cidr"`
	Egress    types.Bool   `tfsdk:"egress"`
	IsDefault types.Bool   `tfsdk:"is_default"`
	Status    types.String `tfsdk:"status"`
	UserID    types.String `tfsdk:"user_id"`
}

func (m *subnetResourceModel) observe(s fluence.Subnet) {
	m.VPCID = idOf(s.VPCID)
	m.ClusterID = idOf(s.ClusterID)
	// A range never changes. One that the subnet lacks stays null or "", as it was configured.
	if s.IPv4CIDR != "" {
		m.IPv4CIDR = cidrValue{text(s.IPv4CIDR)}
	}
	if s.IPv6CIDR != "" {
		m.IPv6CIDR = cidrValue{text(s.IPv6CIDR)}
	}
	m.Name = text(s.Name)
	m.Status = text(string(s.Status))
	m.Egress = types.BoolValue(s.Egress)
	m.IsDefault = types.BoolValue(s.IsDefault)
}

func (r *subnetResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "An address range in a VPC, which VMs join through a private `network_interface`.",
		Attributes: map[string]schema.Attribute{
			"vpc_id": immutableID(
				requiredText("ID of the VPC. A change forces a replacement.", idRule.required())),
			"name": nameAttribute,
			"cluster_id": immutableID(
				derivedText("ID of the VPC's cluster. If set, it must be that.", idRule.optional())),
			"ipv4_cidr": immutable[sameCIDR](semantic[sameCIDR](
				derivedText("IPv4 range. With neither range set, a free /24 is chosen. A change forces a replacement.",
					ipv4CIDRRule.optional()))),
			"ipv6_cidr": immutable[sameCIDR](semantic[sameCIDR](
				derivedText("IPv6 range. A change forces a replacement.", ipv6CIDRRule.optional()))),
			"egress": schema.BoolAttribute{
				MarkdownDescription: "Whether VMs may reach the internet. On for a new subnet, except that an " +
					"IPv6-only one cannot have it.",
				Optional: true, Computed: true,
				PlanModifiers: []planmodifier.Bool{boolplanmodifier.UseStateForUnknown()},
			},
			"is_default": schema.BoolAttribute{
				MarkdownDescription: "Makes this the default subnet of its VPC. The flag can move to another " +
					"subnet, but cannot be cleared. Destroy gives it back.",
				Optional: true, Computed: true,
			},
			"status":  statusAttribute,
			"user_id": userIDAttribute,
		},
	})
}

func (r *subnetResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var m subnetResourceModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if m.Egress.ValueBool() && isSet(m.IPv6CIDR) && !isGiven(m.IPv4CIDR) {
		resp.Diagnostics.AddAttributeError(path.Root("egress"), "No egress without IPv4",
			"An IPv6-only subnet cannot reach the internet. Set egress = false, or add an ipv4_cidr.")
	}
}

func (r *subnetResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state subnetResourceModel
	if !loadForPlan(ctx, req, resp, &config, &state) {
		return
	}
	// The framework does not show ModifyPlan which replacements the plan modifiers have asked for.
	replaced := differs[sameID](config.VPCID, state.VPCID) || differs[sameID](config.ClusterID, state.ClusterID) ||
		differs[sameCIDR](config.IPv4CIDR, state.IPv4CIDR) || differs[sameCIDR](config.IPv6CIDR, state.IPv6CIDR)
	if !replaced && state.IsDefault.ValueBool() && config.IsDefault.Equal(types.BoolValue(false)) {
		resp.Diagnostics.AddAttributeError(path.Root("is_default"), "The default flag cannot be cleared",
			"Fluence can only move it. Remove is_default here, and set is_default = true on another subnet.")
	}
	dropEmptyUpdate(req, resp)
}

func (r *subnetResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m subnetResourceModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	if r.failed(&resp.Diagnostics, "create", m.Name, r.checkCluster(ctx, m.VPCID, m.ClusterID)) {
		return
	}
	spec := fluence.SubnetSpec{
		Name: m.Name.ValueString(), IPv4CIDR: m.IPv4CIDR.ValueString(), IPv6CIDR: m.IPv6CIDR.ValueString(),
	}
	onlyIPv6 := spec.IPv4CIDR == "" && spec.IPv6CIDR != ""
	spec.Egress = m.Egress.ValueBool() || (m.Egress.IsUnknown() && !onlyIPv6)
	subnet, err := r.client.CreateSubnet(ctx, m.VPCID.ValueString(), spec)
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.ID = text(subnet.ID)
	recordCreated(ctx, req, resp, &m)

	subnet, err = r.client.AwaitSubnet(ctx, subnet.ID)
	if err == nil && m.IsDefault.ValueBool() {
		err = r.makeDefault(ctx, subnet, resp.Private, &resp.Diagnostics)
	}
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.observe(subnet)
	m.UserID = r.userID(ctx, m.UserID)
	recordCreated(ctx, req, resp, &m)
}

// checkCluster refuses a cluster_id that is not the VPC's.
func (r *managed) checkCluster(ctx context.Context, vpcID, clusterID idValue) error {
	if !isSet(clusterID) {
		return nil
	}
	vpc, err := r.client.VPC(ctx, vpcID.ValueString())
	if err == nil && !fluence.SameID(clusterID.ValueString(), vpc.ClusterID) {
		return fmt.Errorf("the cluster_id is %s, but VPC %s is in cluster %s: leave cluster_id out",
			clusterID, vpc.Name, vpc.ClusterID)
	}
	return err
}

// makeDefault first notes which subnet has the flag, since a default subnet may not be deletable.
func (r *subnetResource) makeDefault(
	ctx context.Context, subnet fluence.Subnet, store privateStore, diags *diag.Diagnostics,
) error {
	former, err := r.client.DisplacedDefaultSubnet(ctx, subnet)
	if err != nil {
		return err
	}
	if former != "" {
		editPrivate(ctx, store, diags, func(p *privateState) { p.FormerDefault = former })
	}
	return r.client.SetDefaultSubnet(ctx, subnet.ID)
}

func (r *subnetResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m subnetResourceModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	subnet, err := r.client.RecentSubnet(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.observe(subnet)
	m.UserID = r.userID(ctx, m.UserID)
	r.warnOfStatus(subnet.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *subnetResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state subnetResourceModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	id := state.ID.ValueString()
	var err error
	if !plan.Name.Equal(state.Name) || !plan.Egress.Equal(state.Egress) {
		err = r.client.UpdateSubnet(ctx, id, plan.Name.ValueString(), plan.Egress.ValueBoolPointer())
	}
	if err == nil && plan.IsDefault.ValueBool() && !state.IsDefault.ValueBool() {
		subnet := fluence.Subnet{VPCID: state.VPCID.ValueString()}
		subnet.ID, subnet.ClusterID = id, state.ClusterID.ValueString()
		err = r.makeDefault(ctx, subnet, resp.Private, &resp.Diagnostics)
	}
	if !r.failed(&resp.Diagnostics, "update", state.Name, err) {
		recordUpdated(ctx, req, resp, &state)
	}
}

func (r *subnetResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m subnetResourceModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	if former := loadPrivate(ctx, req.Private, &resp.Diagnostics).FormerDefault; former != "" {
		err := r.client.RestoreDefaultSubnet(ctx, m.ID.ValueString(), former)
		// If the former default is gone, the delete itself says whether that matters.
		err = fluence.IgnoreGone(err)
		if !fluence.Refused(err) && r.failed(&resp.Diagnostics, "give back the default flag of", m.Name, err) {
			return
		}
	}
	r.deleteInUse(ctx, m.ID, m.Name, r.client.ReleaseSubnet, r.client.DeleteSubnet, &resp.Diagnostics)
}
