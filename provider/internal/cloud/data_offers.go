package cloud

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type offersModel struct {
	Region    types.String `tfsdk:"region"`
	ClusterID types.String `tfsdk:"cluster_id"`
	Slug      types.String `tfsdk:"slug"`
	MinVCPU   types.Int64  `tfsdk:"min_vcpu"`
	MinRAMGB  types.Int64  `tfsdk:"min_ram_gb"`
	VCPU      types.Int64  `tfsdk:"vcpu"`
	RAMGB     types.Int64  `tfsdk:"ram_gb"`
	Dedicated types.Bool   `tfsdk:"dedicated"`

	PublicIP         types.Bool  `tfsdk:"public_ip"`
	DiskGB           types.Int64 `tfsdk:"disk_gb"`
	ReplicatedDiskGB types.Int64 `tfsdk:"replicated_disk_gb"`

	Offers []offerModel `tfsdk:"offers"`
}

// needs defaults to those of the smallest VM that can be reached.
func (m offersModel) needs() fluence.Needs {
	needs := fluence.Needs{
		PublicIP:         m.PublicIP.IsNull() || m.PublicIP.ValueBool(),
		DiskGB:           m.DiskGB.ValueInt64(),
		ReplicatedDiskGB: m.ReplicatedDiskGB.ValueInt64(),
	}
	if m.DiskGB.IsNull() {
		needs.DiskGB = fluence.MinBootDiskGB
	}
	return needs
}

func (m offersModel) wantsCluster(c fluence.Cluster) bool {
	return passes(m.Region, types.StringValue(c.Location.CountryCode)) &&
		passes(m.ClusterID, types.StringValue(c.ID))
}

func (m offersModel) wantsSize(c fluence.Configuration) bool {
	return c.VCPU >= m.MinVCPU.ValueInt64() && c.RAMGB >= m.MinRAMGB.ValueInt64() &&
		passes(m.VCPU, types.Int64Value(c.VCPU)) && passes(m.RAMGB, types.Int64Value(c.RAMGB)) &&
		passes(m.Slug, types.StringValue(c.Slug)) && passes(m.Dedicated, types.BoolValue(c.Dedicated))
}

type offerModel struct {
	ClusterID       string `tfsdk:"cluster_id"`
	ClusterName     string `tfsdk:"cluster_name"`
	Region          string `tfsdk:"region"`
	CityCode        string `tfsdk:"city_code"`
	ConfigurationID string `tfsdk:"configuration_id"`
	Slug            string `tfsdk:"slug"`
	Name            string `tfsdk:"name"`
	VCPU            int64  `tfsdk:"vcpu"`
	RAMGB           int64  `tfsdk:"ram_gb"`
	Dedicated       bool   `tfsdk:"dedicated"`
	HourlyPrice     string `tfsdk:"hourly_price"`
	MonthlyPrice    string `tfsdk:"monthly_price"`
}

func newOfferModel(o fluence.Offer) offerModel {
	cluster, size := o.Cluster, o.Configuration
	return offerModel{
		ClusterID:       cluster.ID,
		ClusterName:     cluster.Name,
		Region:          cluster.Location.CountryCode,
		CityCode:        cluster.Location.CityCode,
		ConfigurationID: size.ID,
		Slug:            size.Slug,
		Name:            size.Name,
		VCPU:            size.VCPU,
		RAMGB:           size.RAMGB,
		Dedicated:       size.Dedicated,
		HourlyPrice:     asQuoted(o.Hourly),
		MonthlyPrice:    fluence.Monthly(o.Hourly).String(),
	}
}

func offerAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"cluster_id":       computedString("ID of the cluster."),
		"cluster_name":     computedString("Name of the cluster."),
		"region":           computedString("Two-letter country code."),
		"city_code":        computedString("Code of the city."),
		"configuration_id": computedString("ID of the size."),
		"slug":             computedString("Short name of the size."),
		"name":             computedString("Name of the size."),
		"vcpu":             computedInt64("Number of virtual CPUs."),
		"ram_gb":           computedInt64("Memory in GB."),
		"dedicated":        computedBool("Whether the CPUs are the VM's alone."),
		"hourly_price":     computedString("USD an hour, as an exact decimal. Disks and addresses cost extra."),
		"monthly_price":    computedString("`hourly_price` for 730 hours."),
	}
}

type offersDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*offersDataSource)(nil)

func (*offersDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_vm_offers"
}

func (*offersDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	amount := func(description string) schema.Attribute {
		return schema.Int64Attribute{
			MarkdownDescription: description,
			Optional:            true,
			Validators:          []validator.Int64{int64validator.AtLeast(0)},
		}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists the VM sizes that can be rented now, cheapest first. It reserves nothing. Capacity " +
			"and prices change, so a VM that takes its cluster or size from here needs `ignore_changes` " +
			"on both, or a later plan may replace it.",
		Attributes: map[string]schema.Attribute{
			"region": schema.StringAttribute{
				MarkdownDescription: "Only this country, as a two-letter code in either case.",
				Optional:            true,
				Validators:          regionRule.optional(),
			},
			"cluster_id": schema.StringAttribute{
				MarkdownDescription: "Only this cluster.",
				Optional:            true,
				Validators:          idRule.optional(),
			},
			"slug": schema.StringAttribute{
				MarkdownDescription: "Only this size, such as `cpu-regular-2vcpu-4gb`.",
				Optional:            true,
			},
			"min_vcpu":   amount("At least this many virtual CPUs."),
			"min_ram_gb": amount("At least this much memory, in GB."),
			"vcpu":       amount("Exactly this many virtual CPUs."),
			"ram_gb":     amount("Exactly this much memory, in GB."),
			"dedicated": schema.BoolAttribute{
				MarkdownDescription: "Only sizes with dedicated CPUs, or only those with shared ones.",
				Optional:            true,
			},
			"public_ip": schema.BoolAttribute{
				MarkdownDescription: "Only clusters with a free public address. Defaults to `true`; `false` lists the others too.",
				Optional:            true,
			},
			"disk_gb": amount(
				"Only clusters with room for a disk of this many GB. Defaults to 25, the smallest boot disk."),
			"replicated_disk_gb": amount("Only clusters with room for a replicated disk of this many GB."),
			"offers": resultList(
				"One entry for each matching size in each cluster, by price, then slug, then cluster name. It may be empty.",
				offerAttributes()),
		},
	}
}

func (d *offersDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m offersModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() || !d.connected(&resp.Diagnostics) {
		return
	}
	clusters, ok := d.listClusters(ctx, &resp.Diagnostics)
	if !ok {
		return
	}
	clusters = slices.DeleteFunc(clusters, func(c fluence.Cluster) bool { return !m.wantsCluster(c) })
	offers, skipped, err := d.client.Offers(ctx, clusters, m.needs())
	if failed(&resp.Diagnostics, "list VM offers", err) {
		return
	}
	for _, err := range skipped {
		resp.Diagnostics.AddWarning("A cluster's offers are left out",
			sentence(err)+"\n\nIt does not report its capacity now. Plan again later to include it.")
	}
	offers = slices.DeleteFunc(offers, func(o fluence.Offer) bool { return !m.wantsSize(o.Configuration) })
	m.Offers = modelsOf(offers, newOfferModel)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
