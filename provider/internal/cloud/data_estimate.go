package cloud

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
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
			diags.AddAttributeError(path.Root("data_disk").AtListIndex(i), "Incomplete data_disk", "Set volume_gb for a new disk, or storage_id for an existing one.")
		}
		spec.DataDisks = append(spec.DataDisks, fluence.EstimatedDisk{
			StorageID: disk.StorageID.ValueString(), VolumeGB: disk.VolumeGB.ValueInt64(), Replicated: disk.Replicated.ValueBool(),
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
			spec.Public, spec.PublicIPID = true, nic.PublicIPID.ValueString()
		}
	}
	return spec
}

func (m *estimateModel) set(e fluence.Estimate) {
	m.HourlyTotal, m.HourlyIncremental = types.StringValue(asQuoted(e.Total)), types.StringValue(asQuoted(e.Incremental))
	m.MonthlyTotal = types.StringValue(fluence.Monthly(e.Total).String())
	m.MonthlyIncremental = types.StringValue(fluence.Monthly(e.Incremental).String())
	m.Currency, m.CalculatedAt = types.StringValue(e.Currency), types.StringValue(e.CalculatedAt)
}

// asQuoted writes an amount with as many decimals as the API gave.
func asQuoted(amount decimal.Decimal) string { return amount.StringFixed(max(-amount.Exponent(), 0)) }

type estimateDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*estimateDataSource)(nil)

func (*estimateDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_vm_estimate"
}

func (d *estimateDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m estimateModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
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
