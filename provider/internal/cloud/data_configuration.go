package cloud

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type configurationModel struct {
	ID          string   `tfsdk:"id"`
	Slug        string   `tfsdk:"slug"`
	Name        string   `tfsdk:"name"`
	Description string   `tfsdk:"description"`
	VCPU        int64    `tfsdk:"vcpu"`
	RAMGB       int64    `tfsdk:"ram_gb"`
	Dedicated   bool     `tfsdk:"dedicated"`
	CPUFamilies []string `tfsdk:"cpu_families"`
	Tags        []string `tfsdk:"tags"`
}

func newConfigurationModel(c fluence.Configuration) configurationModel { return configurationModel(c) }

func (m configurationModel) String() string {
	return fmt.Sprintf("slug = %q, vcpu = %d, ram_gb = %d, dedicated = %t", m.Slug, m.VCPU, m.RAMGB, m.Dedicated)
}

func configurationAttributes(searchable bool) map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"id": schema.StringAttribute{
			MarkdownDescription: "ID of the size, for a VM's `configuration_id`.",
			Optional:            searchable,
			Computed:            true,
			Validators:          idRule.optional(),
		},
		"slug": schema.StringAttribute{
			MarkdownDescription: "Short name, such as `cpu-regular-2vcpu-4gb`.",
			Optional:            searchable,
			Computed:            true,
		},
		"name": schema.StringAttribute{
			MarkdownDescription: "Name of the size.",
			Optional:            searchable,
			Computed:            true,
		},
		"vcpu": schema.Int64Attribute{
			MarkdownDescription: "Number of virtual CPUs.",
			Optional:            searchable,
			Computed:            true,
		},
		"ram_gb": schema.Int64Attribute{
			MarkdownDescription: "Memory in GB.",
			Optional:            searchable,
			Computed:            true,
		},
		"dedicated": schema.BoolAttribute{
			MarkdownDescription: "Whether the CPUs are the VM's alone.",
			Optional:            searchable,
			Computed:            true,
		},
		"description":  computedString("Fluence's description of the size."),
		"cpu_families": computedStrings("CPU families that the size may run on."),
		"tags":         computedStrings("Fluence's tags for the size."),
	}
}

type configurationDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*configurationDataSource)(nil)

func (*configurationDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_vm_configuration"
}

func (*configurationDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Finds the one VM size that matches every argument, ignoring letter case. None or several " +
			"is an error that lists the candidates.",
		Attributes: configurationAttributes(true),
	}
}

func (d *configurationDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	if !d.connected(&resp.Diagnostics) {
		return
	}
	sizes, err := d.client.Configurations(ctx)
	if !failed(&resp.Diagnostics, "list VM sizes", err) {
		readOne(ctx, req, resp, "VM size", modelsOf(sizes, newConfigurationModel))
	}
}

type configurationsDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*configurationsDataSource)(nil)

func (*configurationsDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_vm_configurations"
}

func (*configurationsDataSource) Schema(
	_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse,
) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists every VM size, also those that are sold out or have no price. `cloudless_vm_offers` " +
			"lists what can be rented now.",
		Attributes: map[string]schema.Attribute{
			"configurations": resultList("The sizes, in the API's order.", configurationAttributes(false)),
		},
	}
}

func (d *configurationsDataSource) Read(ctx context.Context, _ datasource.ReadRequest, resp *datasource.ReadResponse) {
	if !d.connected(&resp.Diagnostics) {
		return
	}
	sizes, err := d.client.Configurations(ctx)
	if !failed(&resp.Diagnostics, "list VM sizes", err) {
		models := modelsOf(sizes, newConfigurationModel)
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("configurations"), models)...)
	}
}
