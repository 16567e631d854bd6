package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type clusterModel struct {
	ID               string   `tfsdk:"id"`
	Name             string   `tfsdk:"name"`
	Region           string   `tfsdk:"region"`
	CityCode         string   `tfsdk:"city_code"`
	DCID             *string  `tfsdk:"dc_id"`
	DCSlug           *string  `tfsdk:"dc_slug"`
	DCTier           *int64   `tfsdk:"dc_tier"`
	DCCertifications []string `tfsdk:"dc_certifications"`
}

func newClusterModel(c fluence.Cluster) clusterModel {
	m := clusterModel{
		ID:               c.ID,
		Name:             c.Name,
		Region:           c.Location.CountryCode,
		CityCode:         c.Location.CityCode,
		DCCertifications: append([]string{}, c.Datacenter.Certifications...),
	}
	if c.DatacenterID != "" {
		m.DCID = &c.DatacenterID
	}
	if c.Datacenter.ID != "" {
		m.DCSlug, m.DCTier = &c.Datacenter.Slug, &c.Datacenter.Tier
	}
	return m
}

// listClusters warns of each cluster that has no location, since a filter by region would drop it in silence.
func (d *dataSource) listClusters(ctx context.Context, diags *diag.Diagnostics) (clusters []fluence.Cluster, ok bool) {
	clusters, err := d.client.Clusters(ctx)
	for _, cluster := range clusters {
		if cluster.Location.CountryCode == "" {
			diags.AddWarning("A cluster has no region", fmt.Sprintf(
				"Fluence does not say where the cluster %s is, so no region matches it. Choose it by its ID, %s.",
				cluster.Name, cluster.ID))
		}
	}
	return clusters, !failed(diags, "list clusters", err)
}

func (m clusterModel) String() string {
	return fmt.Sprintf("name = %q, region = %q, city_code = %q, id = %q", m.Name, m.Region, m.CityCode, m.ID)
}

func clusterAttributes(searchable bool) map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"id": schema.StringAttribute{
			MarkdownDescription: "ID of the cluster.",
			Optional:            searchable,
			Computed:            true,
			Validators:          idRule.optional(),
		},
		"name": schema.StringAttribute{
			MarkdownDescription: "Name of the cluster.",
			Optional:            searchable,
			Computed:            true,
		},
		"region": schema.StringAttribute{
			MarkdownDescription: "Two-letter country code, such as `DE`.",
			Optional:            searchable,
			Computed:            true,
			Validators:          regionRule.optional(),
		},
		"city_code": schema.StringAttribute{
			MarkdownDescription: "Code of the city, such as `FRA`.",
			Optional:            searchable,
			Computed:            true,
		},
		"dc_id":             computedString("ID of the data centre. Null where Fluence names none."),
		"dc_slug":           computedString("Short name of the data centre, or null."),
		"dc_tier":           computedInt64("Reliability tier of the data centre, or null."),
		"dc_certifications": computedStrings("Certifications of the data centre."),
	}
}

type clusterDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*clusterDataSource)(nil)

func (*clusterDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_cluster"
}

func (*clusterDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Finds the one cluster that matches every argument, ignoring letter case. None or several " +
			"is an error that lists the candidates. A region can gain a second cluster, so pin a " +
			"lasting configuration by `name` or `id`.",
		Attributes: clusterAttributes(true),
	}
}

func (d *clusterDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	if !d.connected(&resp.Diagnostics) {
		return
	}
	if clusters, ok := d.listClusters(ctx, &resp.Diagnostics); ok {
		readOne(ctx, req, resp, "cluster", modelsOf(clusters, newClusterModel))
	}
}

type clustersDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*clustersDataSource)(nil)

type clustersModel struct {
	Regions   []string       `tfsdk:"regions"`
	CityCodes []string       `tfsdk:"city_codes"`
	Names     []string       `tfsdk:"names"`
	Clusters  []clusterModel `tfsdk:"clusters"`
}

func (*clustersDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_clusters"
}

func (*clustersDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	filter := func(description string, each ...validator.String) schema.Attribute {
		return schema.ListAttribute{
			MarkdownDescription: description, Optional: true, ElementType: types.StringType,
			Validators: []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(each...)},
		}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists clusters. A cluster must match one entry of each list that is given and not empty, " +
			"ignoring letter case.",
		Attributes: map[string]schema.Attribute{
			"regions":    filter("Two-letter country codes, such as `DE`.", regionRule.optional()...),
			"city_codes": filter("City codes, such as `FRA`."),
			"names":      filter("Names of clusters."),
			"clusters":   resultList("The matching clusters, in the API's order.", clusterAttributes(false)),
		},
	}
}

func (d *clustersDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m clustersModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() || !d.connected(&resp.Diagnostics) {
		return
	}
	clusters, ok := d.listClusters(ctx, &resp.Diagnostics)
	if !ok {
		return
	}
	m.Clusters = slices.DeleteFunc(modelsOf(clusters, newClusterModel), func(c clusterModel) bool {
		return !passesAny(m.Regions, c.Region) || !passesAny(m.CityCodes, c.CityCode) || !passesAny(m.Names, c.Name)
	})
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
