package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type subnetsModel struct {
	ClusterIDs []string            `tfsdk:"cluster_ids"`
	VPCIDs     []string            `tfsdk:"vpc_ids"`
	OnlyUsable types.Bool          `tfsdk:"only_usable"`
	Subnets    []listedSubnetModel `tfsdk:"subnets"`
}

type listedSubnetModel struct {
	ID        string       `tfsdk:"id"`
	Name      string       `tfsdk:"name"`
	VPCID     string       `tfsdk:"vpc_id"`
	ClusterID string       `tfsdk:"cluster_id"`
	IPv4CIDR  types.String `tfsdk:"ipv4_cidr"`
	IPv6CIDR  types.String `tfsdk:"ipv6_cidr"`
	Egress    bool         `tfsdk:"egress"`
	IsDefault bool         `tfsdk:"is_default"`
	Status    string       `tfsdk:"status"`
}

type subnetsDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*subnetsDataSource)(nil)

func (*subnetsDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_subnets"
}

func (*subnetsDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists the account's subnets, each cluster's default one included. A filter that is left " +
			"out or empty lets all through.",
		Attributes: map[string]schema.Attribute{
			"cluster_ids": schema.ListAttribute{
				MarkdownDescription: "Only subnets in one of these clusters.",
				Optional:            true,
				ElementType:         types.StringType,
				Validators:          idRule.each(),
			},
			"vpc_ids": schema.ListAttribute{
				MarkdownDescription: "Only subnets in one of these VPCs.",
				Optional:            true,
				ElementType:         types.StringType,
				Validators:          idRule.each(),
			},
			"only_usable": schema.BoolAttribute{
				MarkdownDescription: "Leave out subnets that are being made or removed, or have failed. A dormant one wakes on " +
					"use, and so is usable. Defaults to `true`.",
				Optional: true, Computed: true,
			},
			"subnets": resultList("The matching subnets, in the API's order.", map[string]schema.Attribute{
				"id":         computedString("ID of the subnet."),
				"name":       computedString("Name of the subnet."),
				"vpc_id":     computedString("ID of its VPC."),
				"cluster_id": computedString("ID of its cluster."),
				"ipv4_cidr":  computedString("Its IPv4 range, or null."),
				"ipv6_cidr":  computedString("Its IPv6 range, or null."),
				"egress":     computedBool("Whether its VMs can reach the internet."),
				"is_default": computedBool("Whether it is a default subnet. Each VPC may have one."),
				"status":     computedString("Its status, such as `ready` or `dormant`."),
			}),
		},
	}
}

func (d *subnetsDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m subnetsModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() || !d.connected(&resp.Diagnostics) {
		return
	}
	subnets, err := d.client.Subnets(ctx)
	if failed(&resp.Diagnostics, "list subnets", err) {
		return
	}
	if m.OnlyUsable.IsNull() {
		m.OnlyUsable = types.BoolValue(true)
	}
	m.Subnets = []listedSubnetModel{}
	for _, s := range subnets {
		statusFits := s.Status.Usable() || !m.OnlyUsable.ValueBool()
		if statusFits && passesAny(m.ClusterIDs, s.ClusterID) && passesAny(m.VPCIDs, s.VPCID) {
			m.Subnets = append(m.Subnets, listedSubnetModel{
				ID: s.ID, Name: s.Name, VPCID: s.VPCID, ClusterID: s.ClusterID,
				IPv4CIDR: text(s.IPv4CIDR), IPv6CIDR: text(s.IPv6CIDR),
				Egress: s.Egress, IsDefault: s.IsDefault, Status: string(s.Status),
			})
		}
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
