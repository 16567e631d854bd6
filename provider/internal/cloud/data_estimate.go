package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/shopspring/decimal"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type estimateModel struct {
	ClusterID       string                   `tfsdk:"cluster_id"`
	ConfigurationID string                   `tfsdk:"configuration_id"`
	Name            types.String             `tfsdk:"name"`
	SSHKeyIDs       types.List               `tfsdk:"ssh_key_ids"`
	Required        types.Bool               `tfsdk:"required"`
	BootDisk        *estimateBootDiskModel   `tfsdk:"boot_disk"`
	DataDisks       []estimateDataDiskModel  `tfsdk:"data_disk"`
	Interfaces      []estimateInterfaceModel `tfsdk:"network_interface"`

	HourlyTotal        types.String `tfsdk:"hourly_total"`
	HourlyIncremental  types.String `tfsdk:"hourly_incremental"`
	MonthlyTotal       types.String `tfsdk:"monthly_total"`
	MonthlyIncremental types.String `tfsdk:"monthly_incremental"`
	Currency           types.String `tfsdk:"currency"`
	CalculatedAt       types.String `tfsdk:"calculated_at"`
	Refusal            types.String `tfsdk:"refusal"`
}

type estimateBootDiskModel struct {
	StorageID types.String `tfsdk:"storage_id"`
	VolumeGB  types.Int64  `tfsdk:"volume_gb"`
	ImageID   types.String `tfsdk:"image_id"`
}

type estimateDataDiskModel struct {
	StorageID  types.String `tfsdk:"storage_id"`
	VolumeGB   types.Int64  `tfsdk:"volume_gb"`
	Replicated types.Bool   `tfsdk:"replicated"`
}

type estimateInterfaceModel struct {
	Type        string       `tfsdk:"type"`
	SubnetID    types.String `tfsdk:"subnet_id"`
	PublicIPID  types.String `tfsdk:"public_ip_id"`
	AddressType types.String `tfsdk:"address_type"`
	Default     types.Bool   `tfsdk:"default"`
}

// spec also checks the rules that span several attributes. They are known by now, and Read runs at plan.
func (m estimateModel) spec(diags *diag.Diagnostics) fluence.EstimateSpec {
	spec := fluence.EstimateSpec{ClusterID: m.ClusterID, ConfigurationID: m.ConfigurationID}
	if boot := m.BootDisk; boot != nil {
		spec.BootDisk = fluence.EstimatedDisk{StorageID: boot.StorageID.ValueString(), VolumeGB: boot.VolumeGB.ValueInt64()}
		spec.Image = boot.ImageID.ValueString()
	}
	for i, disk := range m.DataDisks {
		if unset(disk.StorageID) && unset(disk.VolumeGB) {
			diags.AddAttributeError(path.Root("data_disk").AtListIndex(i), "Incomplete data_disk",
				"Set volume_gb for a new disk, or storage_id for an existing one.")
		}
		spec.DataDisks = append(spec.DataDisks, fluence.EstimatedDisk{
			StorageID:  disk.StorageID.ValueString(),
			VolumeGB:   disk.VolumeGB.ValueInt64(),
			Replicated: disk.Replicated.ValueBool(),
		})
	}
	for i, nic := range m.Interfaces {
		at := path.Root("network_interface").AtListIndex(i)
		switch {
		case nic.Type == fluence.Private && !unset(nic.PublicIPID):
			diags.AddAttributeError(at, "Invalid network_interface", `public_ip_id needs type = "public".`)
		case nic.Type == fluence.Private:
			spec.SubnetID = cmp.Or(spec.SubnetID, nic.SubnetID.ValueString())
		case spec.Public:
			diags.AddAttributeError(at, "Invalid network_interface", "A VM has at most one public interface. Remove this block.")
		default:
			spec.Public = true
			spec.PublicIPID = nic.PublicIPID.ValueString()
		}
	}
	return spec
}

func (m *estimateModel) set(e fluence.Estimate) {
	m.HourlyTotal = types.StringValue(asQuoted(e.Total))
	m.HourlyIncremental = types.StringValue(asQuoted(e.Incremental))
	m.MonthlyTotal = types.StringValue(fluence.Monthly(e.Total).String())
	m.MonthlyIncremental = types.StringValue(fluence.Monthly(e.Incremental).String())
	m.Currency = types.StringValue(e.Currency)
	m.CalculatedAt = types.StringValue(e.CalculatedAt)
}

// asQuoted writes an amount with as many decimals as the API gave.
func asQuoted(amount decimal.Decimal) string { return amount.StringFixed(max(-amount.Exponent(), 0)) }

type estimateDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*estimateDataSource)(nil)

func (*estimateDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_vm_estimate"
}

func (d *estimateDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m estimateModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	spec := m.spec(&resp.Diagnostics)
	if resp.Diagnostics.HasError() || !d.connected(&resp.Diagnostics) {
		return
	}
	estimate, err := d.client.Estimate(ctx, spec)
	switch {
	case m.Required.Equal(types.BoolValue(false)) && declinedToPrice(err):
		m.Refusal = types.StringValue(sentence(err))
	case failed(&resp.Diagnostics, "estimate the VM's cost", err):
		return
	default:
		m.set(estimate)
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// declinedToPrice tells a lasting answer from an outage or a wrong API key.
func declinedToPrice(err error) bool {
	if refusal, ok := errors.AsType[*fluence.Error](err); ok {
		return fluence.Refused(err) && refusal.Status != http.StatusUnauthorized
	}
	_, unknownImage := errors.AsType[*fluence.UnknownImageError](err)
	return unknownImage
}

func (*estimateDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	existing := func(description string) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: idRule.optional()}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Asks Fluence what a VM would cost with its disks and address. It creates and reserves " +
			"nothing. Describe what does not exist yet by its size, not by a reference to its resource, " +
			"and the cost is known at plan. Amounts are exact decimals.",
		Attributes: map[string]schema.Attribute{
			"cluster_id": schema.StringAttribute{
				MarkdownDescription: "ID of the cluster.",
				Required:            true,
				Validators:          idRule.required(),
			},
			"configuration_id": schema.StringAttribute{
				MarkdownDescription: "ID of the size.",
				Required:            true,
				Validators:          idRule.required(),
			},
			"name": schema.StringAttribute{
				MarkdownDescription: "Name of the VM. It does not affect the cost.",
				Optional:            true,
				Validators:          nameRule.optional(),
			},
			"ssh_key_ids": schema.ListAttribute{
				MarkdownDescription: "IDs of the VM's keys. They do not affect the cost.",
				Optional:            true,
				ElementType:         types.StringType,
				Validators:          idRule.each(),
			},
			"required": schema.BoolAttribute{
				MarkdownDescription: "With `false`, a VM that Fluence declines to price, such as one of a withdrawn size, gives " +
					"null amounts and a `refusal` instead of an error. Defaults to `true`.",
				Optional: true,
			},
			"hourly_total":        computedString("Cost of an hour."),
			"hourly_incremental":  computedString("Cost of an hour without the disks and the address that are billed already."),
			"monthly_total":       computedString("`hourly_total` for 730 hours."),
			"monthly_incremental": computedString("`hourly_incremental` for 730 hours."),
			"currency":            computedString("Currency of the amounts: `USD`."),
			"calculated_at": computedString(
				"When Fluence made the estimate, in RFC 3339 form. It changes with every plan."),
			"refusal": computedString("Why there is no estimate, or null."),
		},
		Blocks: map[string]schema.Block{
			"boot_disk": schema.SingleNestedBlock{
				MarkdownDescription: "The boot disk. Without this block it is a new one of 25 GB.",
				Attributes: map[string]schema.Attribute{
					"storage_id": existing("ID of an existing boot disk. With it, the other arguments are ignored."),
					"volume_gb": schema.Int64Attribute{
						MarkdownDescription: "Size of a new disk in GB, 25 or more. Defaults to 25.",
						Optional:            true,
						Validators:          sizeValidators(fluence.MinBootDiskGB),
					},
					"image_id": schema.StringAttribute{
						MarkdownDescription: "ID or slug of a catalog image. Leave it out for an image URL: Fluence lists no price for " +
							"images.",
						Optional: true,
					},
				},
			},
			"data_disk": schema.ListNestedBlock{
				MarkdownDescription: "A data disk.",
				NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
					"storage_id": existing("ID of an existing disk. With it, the other arguments are ignored."),
					"volume_gb": schema.Int64Attribute{
						MarkdownDescription: "Size of a new disk in GB.",
						Optional:            true,
						Validators:          sizeValidators(1),
					},
					"replicated": schema.BoolAttribute{
						MarkdownDescription: "Whether a new disk is replicated. Defaults to `false`.",
						Optional:            true,
					},
				}},
			},
			"network_interface": schema.ListNestedBlock{
				MarkdownDescription: "A network interface. Only a public one costs anything, and a VM has at most one of those.",
				NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
					"type": schema.StringAttribute{
						MarkdownDescription: "`private` or `public`.", Required: true,
						Validators: oneOf(fluence.Private, fluence.Public),
					},
					"public_ip_id": existing("ID of an existing address. Without it, a public interface is priced with a new one."),
					"subnet_id":    existing("ID of a private interface's subnet. Defaults to the cluster's default subnet."),
					"address_type": schema.StringAttribute{
						MarkdownDescription: "Type of a new address: `V4`.",
						Optional:            true,
						Validators:          oneOf("V4"),
					},
					"default": schema.BoolAttribute{
						MarkdownDescription: "Whether this is the default interface. It does not affect the cost.",
						Optional:            true,
					},
				}},
			},
		},
	}
}
