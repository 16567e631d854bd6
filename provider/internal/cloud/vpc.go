package cloud

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type vpcResource struct{ managed }

var (
	_ plannedResource                     = &vpcResource{}
	_ resource.ResourceWithValidateConfig = &vpcResource{}
)

func newVPC() resource.Resource { return &vpcResource{managed{typeName: "vpc", noun: "VPC"}} }

type vpcModel struct {
	common
	ClusterID      idValue      `tfsdk:"cluster_id"`
	Name           types.String `tfsdk:"name"`
	EnableExternal types.Bool   `tfsdk:"enable_external"`
	SubnetsCount   types.Int64  `tfsdk:"subnets_count"`
	Status         types.String `tfsdk:"status"`
	UserID         types.String `tfsdk:"user_id"`
	CreatedAt      types.String `tfsdk:"created_at"`
}

func (m *vpcModel) observe(vpc fluence.VPC) {
	m.ClusterID = idOf(vpc.ClusterID)
	m.Name = text(vpc.Name)
	m.Status = text(string(vpc.Status))
	m.CreatedAt = text(vpc.CreatedAt)
	m.EnableExternal = orElse(m.EnableExternal, types.BoolValue(true))
}

func (r *vpcResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "A private network in one cluster. Every cluster has a default one, so a VM needs none " +
			"of its own.",
		Attributes: map[string]schema.Attribute{
			"cluster_id": clusterAttribute,
			"name":       nameAttribute,
			"enable_external": schema.BoolAttribute{
				MarkdownDescription: "`true` changes nothing, and `false` is refused. Use a subnet's `egress`.",
				DeprecationMessage: "Access to the internet is set for each subnet, with egress. Remove " +
					"enable_external.",
				Optional: true, Computed: true, Default: booldefault.StaticBool(true),
			},
			"subnets_count": schema.Int64Attribute{
				MarkdownDescription: "Number of subnets at the last refresh.",
				Computed:            true,
			},
			"status":     statusAttribute,
			"user_id":    userIDAttribute,
			"created_at": createdAtAttribute,
		},
	})
}

func (r *vpcResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var m vpcModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if m.EnableExternal.Equal(types.BoolValue(false)) {
		resp.Diagnostics.AddAttributeError(path.Root("enable_external"), "A VPC cannot be cut off from the internet",
			"Fluence now sets this for each subnet. Remove enable_external, and set egress = false on each "+
				"cloudless_subnet.")
	}
}

func (*vpcResource) ModifyPlan(_ context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	dropEmptyUpdate(req, resp)
}

func (r *vpcResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m vpcModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	vpc, err := r.client.CreateVPC(ctx, m.ClusterID.ValueString(), m.Name.ValueString())
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.ID = text(vpc.ID)
	m.SubnetsCount = types.Int64Value(0)
	recordCreated(ctx, req, resp, &m)

	if vpc, err = r.client.AwaitVPC(ctx, vpc.ID); r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.observe(vpc)
	m.UserID = r.userID(ctx, m.UserID)
	recordCreated(ctx, req, resp, &m)
}

func (r *vpcResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m vpcModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	vpc, err := r.client.RecentVPC(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	subnets, err := r.client.RecentSubnets(ctx)
	if r.failed(&resp.Diagnostics, "count the subnets of", m.Name, err) {
		return
	}
	others := func(s fluence.Subnet) bool { return !fluence.SameID(s.VPCID, vpc.ID) }
	m.SubnetsCount = types.Int64Value(int64(len(slices.DeleteFunc(slices.Clone(subnets), others))))
	m.observe(vpc)
	m.UserID = r.userID(ctx, m.UserID)
	r.warnOfStatus(vpc.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *vpcResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state vpcModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	if !plan.Name.Equal(state.Name) {
		err := r.client.RenameVPC(ctx, state.ID.ValueString(), plan.Name.ValueString())
		if r.failed(&resp.Diagnostics, "rename", state.Name, err) {
			return
		}
	}
	recordUpdated(ctx, req, resp, &state)
}

func (r *vpcResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m vpcModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	r.failed(&resp.Diagnostics, "delete", m.Name, r.client.DeleteVPC(ctx, m.ID.ValueString()))
}
