package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type publicIPResource struct{ managed }

var _ plannedResource = &publicIPResource{}

func newPublicIP() resource.Resource {
	return &publicIPResource{managed{typeName: "public_ip", noun: "public IP", billed: true}}
}

type publicIPModel struct {
	common
	ClusterID   idValue      `tfsdk:"cluster_id"`
	Name        types.String `tfsdk:"name"`
	AddressType types.String `tfsdk:"address_type"`
	Address     types.String `tfsdk:"address"`
	AttachedTo  types.String `tfsdk:"attached_to"`
	Status      types.String `tfsdk:"status"`
	UserID      types.String `tfsdk:"user_id"`
	CreatedAt   types.String `tfsdk:"created_at"`

	DeletionProtection types.Bool `tfsdk:"deletion_protection"`
	Enabled            types.Bool `tfsdk:"enabled"`
}

func (m *publicIPModel) observe(ip fluence.PublicIP) {
	m.ClusterID = idOf(ip.ClusterID)
	m.Name = text(ip.Name)
	m.Status = text(string(ip.Status))
	m.CreatedAt = text(ip.CreatedAt)
	m.AddressType = text(ip.AddressType)
	m.Address = text(ip.Address)
	m.AttachedTo = text(ip.VMID)
}

func (r *publicIPResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "A reserved public address, which outlives the VMs that use it. It is billed whether " +
			"or not it is attached.",
		Attributes: map[string]schema.Attribute{
			"cluster_id": clusterAttribute,
			"name":       nameAttribute,
			"address_type": immutable[identical](
				derivedText("`V4`, the default and the only type that Fluence offers.", oneOf("V4"))),
			"address":     stableText("The address."),
			"attached_to": resultText("ID of the VM that had it at the last refresh."),
			"status":      statusAttribute,
			"user_id":     userIDAttribute,
			"created_at":  createdAtAttribute,

			"deletion_protection": deletionProtectionAttribute,
		},
	})
}

func (r *publicIPResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state publicIPModel
	switch compare := loadForPlan(ctx, req, resp, &config, &state); {
	case compare:
		replaced := differs[sameID](config.ClusterID, state.ClusterID) ||
			differs[identical](config.AddressType, state.AddressType)
		r.planDeletion(ctx, resp, state.ID, state.deletion().protectedBy(config.DeletionProtection), replaced)
		dropEmptyUpdate(req, resp)
	case resp.Diagnostics.HasError():
	case creating(req):
		r.warnOfNamesakes(ctx, req, resp, r.client.PublicIPsNamed)
		r.planSuccession(ctx, resp, config.Name)
	default:
		r.planDeletion(ctx, resp, state.ID, state.deletion(), true)
	}
}

func (r *publicIPResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m publicIPModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	ip, err := r.client.CreatePublicIP(ctx, m.ClusterID.ValueString(), m.Name.ValueString())
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.ID = text(ip.ID)
	recordCreated(ctx, req, resp, &m)

	if ip, err = r.client.AwaitPublicIP(ctx, ip.ID); r.failed(&resp.Diagnostics, "create", m.Name, err) {
		unprotect(ctx, resp)
		return
	}
	m.observe(ip)
	m.UserID = r.userID(ctx, m.UserID)
	recordCreated(ctx, req, resp, &m)
}

func (r *publicIPResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m publicIPModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	ip, err := r.client.RecentPublicIP(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.observe(ip)
	m.UserID = r.userID(ctx, m.UserID)
	r.expectPlan(m.ID, m.deletion())
	r.warnOfStatus(ip.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *publicIPResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state publicIPModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	if !plan.Name.Equal(state.Name) {
		err := r.client.RenamePublicIP(ctx, state.ID.ValueString(), plan.Name.ValueString())
		if r.failed(&resp.Diagnostics, "rename", state.Name, err) {
			return
		}
	}
	recordUpdated(ctx, req, resp, &state)
}

func (r *publicIPResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m publicIPModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.refuseIfProtected(m.deletion(), &resp.Diagnostics) {
		return
	}
	r.deleteInUse(ctx, m.ID, m.Name, r.client.ReleasePublicIP, r.client.DeletePublicIP, &resp.Diagnostics)
}
