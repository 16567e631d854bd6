package cloud

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type vmModel struct {
	common
	ClusterID       types.String     `tfsdk:"cluster_id"`
	Name            types.String     `tfsdk:"name"`
	ConfigurationID types.String     `tfsdk:"configuration_id"`
	SSHKeyIDs       types.List       `tfsdk:"ssh_key_ids"`
	DataDiskIDs     types.List       `tfsdk:"data_disk_ids"`
	CloudInit       types.String     `tfsdk:"cloud_init"`
	AdoptInline     types.Bool       `tfsdk:"adopt_inline"`
	BootDisk        *bootDiskModel   `tfsdk:"boot_disk"`
	Interfaces      []interfaceModel `tfsdk:"network_interface"`

	PublicIPAddress  types.String `tfsdk:"public_ip_address"`
	PrivateIPAddress types.String `tfsdk:"private_ip_address"`
	PublicIPID       types.String `tfsdk:"public_ip_id"`
	BootDiskID       types.String `tfsdk:"boot_disk_id"`
	SubnetIDs        types.List   `tfsdk:"subnet_ids"`
	InterfaceIDs     types.List   `tfsdk:"network_interface_ids"`
	OwnedStorageIDs  types.List   `tfsdk:"owned_storage_ids"`
	OwnedPublicIPIDs types.List   `tfsdk:"owned_public_ip_ids"`
	HasCloudInit     types.Bool   `tfsdk:"has_cloud_init"`
	RestartRequired  types.Bool   `tfsdk:"restart_required"`
	Status           types.String `tfsdk:"status"`
	UserID           types.String `tfsdk:"user_id"`
	CreatedAt        types.String `tfsdk:"created_at"`
	UpdatedAt        types.String `tfsdk:"updated_at"`
}

type bootDiskModel struct {
	imageModel
	StorageID   types.String `tfsdk:"storage_id"`
	Name        types.String `tfsdk:"name"`
	StorageType types.String `tfsdk:"storage_type"`
	VolumeGB    types.Int64  `tfsdk:"volume_gb"`
	Replicated  types.Bool   `tfsdk:"replicated"`
}

// inline reports whether the block describes a disk rather than naming one.
func (m *bootDiskModel) inline() bool { return m != nil && !isGiven(m.StorageID) }

func (m *bootDiskModel) observe(disk fluence.Storage) {
	m.imageModel.observe(disk)
	if isSet(m.Name) {
		m.Name = text(disk.Name)
	}
	if !m.VolumeGB.IsNull() {
		m.VolumeGB = types.Int64Value(disk.VolumeGB)
	}
}

// owned returns what destroy must delete with the VM.
func (m *vmModel) owned() fluence.Resources {
	owned := fluence.Resources{StorageIDs: textsOf(m.OwnedStorageIDs), PublicIPIDs: textsOf(m.OwnedPublicIPIDs)}
	// State from the existing provider has no list, but there an inline boot disk was always made by the VM.
	if m.OwnedStorageIDs.IsNull() && m.BootDisk.inline() && isSet(m.BootDiskID) {
		owned.StorageIDs = []string{m.BootDiskID.ValueString()}
	}
	return owned
}

func (m *vmModel) setOwned(owned fluence.Resources) {
	m.OwnedStorageIDs, m.OwnedPublicIPIDs = textList(owned.StorageIDs), textList(owned.PublicIPIDs)
}

func (m *vmModel) status() fluence.Status { return fluence.Status(m.Status.ValueString()) }

func (m *vmModel) observe(vm fluence.VM) {
	m.ClusterID = spelt(m.ClusterID, vm.ClusterID, fluence.SameID)
	m.ConfigurationID = spelt(m.ConfigurationID, vm.ConfigurationID, fluence.SameID)
	m.Name, m.Status, m.CreatedAt, m.UpdatedAt = text(vm.Name), text(string(vm.Status)), text(vm.CreatedAt), text(vm.UpdatedAt)
	m.RestartRequired, m.HasCloudInit = types.BoolValue(vm.RestartRequired), types.BoolValue(vm.HasCloudInit || m.HasCloudInit.ValueBool())
	m.BootDiskID = text(cmp.Or(vm.BootDiskID, m.BootDiskID.ValueString()))
	m.DataDiskIDs = inPriorOrder(m.DataDiskIDs, vm.DataDiskIDs)
	// The guest keeps its keys, even one that the API stops listing because it was deleted.
	if !isKnown(m.SSHKeyIDs) {
		m.SSHKeyIDs = textList(vm.SSHKeyIDs)
	}
}

// observeNetwork takes the interfaces. Those without a block, which attachment
// resources make, show in the VM's results only.
func (m *vmModel) observeNetwork(nics []fluence.Interface, address string) {
	ids := make([]string, len(nics))
	for i, nic := range nics {
		ids[i] = nic.ID
	}
	m.InterfaceIDs = inPriorOrder(m.InterfaceIDs, ids)

	var subnets []string
	var private string
	for _, id := range textsOf(m.InterfaceIDs) {
		if nic, _ := interfaceWithID(nics, id); nic.Kind == fluence.Private {
			if subnets = append(subnets, nic.SubnetID); len(subnets) == 1 {
				private = preferIPv4(slices.Concat(nic.AssignedIPs, nic.StaticIPs))
			}
		}
	}
	// A VM that is restarting may show no address for a moment.
	if private != "" || len(subnets) == 0 || m.status() == fluence.Launched {
		m.PrivateIPAddress = text(private)
	}
	public := publicInterface(nics)
	m.SubnetIDs, m.PublicIPID, m.PublicIPAddress = textList(subnets), text(public.PublicIPID), text(address)

	var blocks []interfaceModel
	for _, block := range m.Interfaces {
		if nic, ok := interfaceWithID(nics, block.ID.ValueString()); ok {
			block.observe(nic, public.Default)
			blocks = append(blocks, block)
		}
	}
	m.Interfaces = blocks
}

func preferIPv4(addresses []string) string {
	if len(addresses) == 0 {
		return ""
	}
	chosen := addresses[max(0, slices.IndexFunc(addresses, func(a string) bool { return !strings.Contains(a, ":") }))]
	address, _, _ := strings.Cut(chosen, "/")
	return address
}
