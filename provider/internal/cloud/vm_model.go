package cloud

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type vmModel struct {
	common
	ClusterID       idValue          `tfsdk:"cluster_id"`
	Name            types.String     `tfsdk:"name"`
	ConfigurationID idValue          `tfsdk:"configuration_id"`
	SSHKeyIDs       types.List       `tfsdk:"ssh_key_ids"`
	DataDiskIDs     types.List       `tfsdk:"data_disk_ids"`
	CloudInit       types.String     `tfsdk:"cloud_init"`
	AdoptInline     types.Bool       `tfsdk:"adopt_inline"`
	KeepBootDisk    types.Bool       `tfsdk:"keep_boot_disk"`
	BootDisk        *bootDiskModel   `tfsdk:"boot_disk"`
	Interfaces      []interfaceModel `tfsdk:"network_interface"`

	FirstID          types.String `tfsdk:"first_id"`
	InstanceID       types.String `tfsdk:"instance_id"`
	PublicIPAddress  types.String `tfsdk:"public_ip_address"`
	PrivateIPAddress types.String `tfsdk:"private_ip_address"`
	PublicIPID       types.String `tfsdk:"public_ip_id"`
	BootDiskID       types.String `tfsdk:"boot_disk_id"`
	SubnetIDs        types.List   `tfsdk:"subnet_ids"`
	InterfaceIDs     types.List   `tfsdk:"network_interface_ids"`
	OwnedStorageIDs  types.List   `tfsdk:"owned_storage_ids"`
	OwnedPublicIPIDs types.List   `tfsdk:"owned_public_ip_ids"`
	Imported         types.Bool   `tfsdk:"imported"`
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

// inline reports whether the block describes a disk to make, rather than naming one by its ID.
func (m *bootDiskModel) inline() bool { return m != nil && !isGiven(m.StorageID) }

func (m *bootDiskModel) observe(ctx context.Context, client *fluence.Client, disk fluence.Storage, importing bool) {
	m.observeImage(ctx, client, disk)
	m.VolumeGB = types.Int64Value(disk.VolumeGB)
	if isSet(m.Name) {
		m.Name = text(disk.Name)
	}
	if importing {
		m.StorageType = text(disk.StorageType)
		m.Replicated = types.BoolValue(disk.Replicated)
	}
}

// clearUnknownArguments makes a plan read like a configuration. At apply, an
// argument is still unknown only if it was left out, for the provider to fill in.
func (m *vmModel) clearUnknownArguments() {
	m.BootDisk.StorageID = nullIfUnknown(m.BootDisk.StorageID)
	m.BootDisk.VolumeGB = nullIfUnknown(m.BootDisk.VolumeGB)
	for i := range m.Interfaces {
		block := &m.Interfaces[i]
		block.SubnetID = nullIfUnknown(block.SubnetID)
		block.PublicIPID = nullIfUnknown(block.PublicIPID)
		block.AddressType = nullIfUnknown(block.AddressType)
		block.Default = nullIfUnknown(block.Default)
	}
}

// launch turns the plan of a new VM into a request.
func (m *vmModel) launch(ctx context.Context, client *fluence.Client) (fluence.Launch, error) {
	boot := m.BootDisk
	if !boot.inline() {
		return m.launchFrom(fluence.ExistingDisk(boot.StorageID.ValueString())), nil
	}
	source, err := boot.bootSource(ctx, client)
	l := m.launchFrom(fluence.DiskSpec{
		Kind: "new", Name: boot.Name.ValueString(), VolumeGB: boot.VolumeGB.ValueInt64(), Source: source,
	})
	l.ReplicateBootDisk = boot.Replicated.ValueBool()
	return l, err
}

// launchFrom is launch with the given boot disk.
func (m *vmModel) launchFrom(bootDisk fluence.DiskSpec) fluence.Launch {
	l := fluence.Launch{
		VMSpec: fluence.VMSpec{
			Name:            m.Name.ValueString(),
			ClusterID:       m.ClusterID.ValueString(),
			ConfigurationID: m.ConfigurationID.ValueString(),
			CloudInit:       m.CloudInit.ValueString(),
			SSHKeyIDs:       textsOf(m.SSHKeyIDs),
			BootDisk:        &bootDisk,
			Interfaces:      interfaceSpecs(m.Interfaces),
		},
		EnforceDefault: slices.ContainsFunc(m.Interfaces, interfaceModel.claimsDefault),
	}
	for _, id := range textsOf(m.DataDiskIDs) {
		l.DataDisks = append(l.DataDisks, fluence.ExistingDisk(id))
	}
	return l
}

// update turns the plan of an existing VM into a request, and reports whether that asks for anything.
func (m *vmModel) update(state vmModel, imported bool) (u fluence.VMUpdate, changes bool) {
	if m.growsBootDisk(state) {
		u.BootDiskGB = m.BootDisk.VolumeGB.ValueInt64()
	}
	if idsDiffer(m.DataDiskIDs, state.DataDiskIDs) {
		u.DataDiskIDs = new(textsOf(m.DataDiskIDs))
	}
	if network := planNetwork(m.Interfaces, state.Interfaces, imported); network.changes() {
		u.Network = &fluence.Network{
			Interfaces:     interfaceSpecs(wantedInterfaces(m.Interfaces, state.Interfaces, imported)),
			EnforceDefault: network.defaultRoute || slices.ContainsFunc(m.Interfaces, interfaceModel.claimsDefault),
		}
		if !imported {
			u.Network.Managed = interfacesOf(state.Interfaces)
		}
	}
	u.OwnedPublicIPIDs = textsOf(m.OwnedPublicIPIDs)
	// The plan leaves the list unknown exactly if the VM gets or gives up an address.
	if m.OwnedPublicIPIDs.IsUnknown() {
		u.OwnedPublicIPIDs = ownedAfter(*m, state).PublicIPIDs
		needsAddress := slices.ContainsFunc(m.Interfaces, interfaceModel.ownsAddress)
		u.DeleteOwnedAddresses = len(u.OwnedPublicIPIDs) > 0 && !needsAddress
	}
	return u, u.BootDiskGB > 0 || u.DataDiskIDs != nil || u.Network != nil || u.DeleteOwnedAddresses
}

// growsBootDisk reports whether a configuration or plan gives an inline boot disk another size than state has.
func (m *vmModel) growsBootDisk(state vmModel) bool {
	return m.BootDisk.inline() && state.BootDisk != nil && !m.BootDisk.VolumeGB.Equal(state.BootDisk.VolumeGB)
}

func (m *vmModel) status() fluence.Status { return fluence.Status(m.Status.ValueString()) }

func (m *vmModel) observe(vm fluence.VM) {
	m.ClusterID = idOf(vm.ClusterID)
	m.ConfigurationID = idOf(vm.ConfigurationID)
	m.Name = text(vm.Name)
	m.Status = text(string(vm.Status))
	m.CreatedAt = text(vm.CreatedAt)
	m.UpdatedAt = text(vm.UpdatedAt)
	m.RestartRequired = types.BoolValue(vm.RestartRequired)
	m.HasCloudInit = types.BoolValue(vm.HasCloudInit || m.HasCloudInit.ValueBool())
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
		if nic, _ := fluence.InterfaceWithID(nics, id); nic.Kind == fluence.Private {
			subnets = append(subnets, nic.SubnetID)
			if len(subnets) == 1 {
				private = preferIPv4(slices.Concat(nic.AssignedIPs, nic.StaticIPs))
			}
		}
	}
	// A VM that is restarting may show no address for a moment.
	if private != "" || len(subnets) == 0 || m.status() == fluence.Launched {
		m.PrivateIPAddress = text(private)
	}
	public := fluence.PublicInterface(nics)
	m.SubnetIDs = textList(subnets)
	m.PublicIPID = text(public.PublicIPID)
	m.PublicIPAddress = text(address)

	var blocks []interfaceModel
	for _, block := range m.Interfaces {
		if nic, ok := fluence.InterfaceWithID(nics, block.ID.ValueString()); ok {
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
	isIPv4 := func(address string) bool { return !strings.Contains(address, ":") }
	chosen := addresses[max(0, slices.IndexFunc(addresses, isIPv4))]
	address, _, _ := strings.Cut(chosen, "/")
	return address
}

type interfaceModel struct {
	Type            types.String `tfsdk:"type"`
	SecurityGroupID types.String `tfsdk:"security_group_id"`
	SubnetID        types.String `tfsdk:"subnet_id"`
	PublicIPID      types.String `tfsdk:"public_ip_id"`
	AddressType     types.String `tfsdk:"address_type"`
	StaticIPs       types.List   `tfsdk:"static_ips"`
	Default         types.Bool   `tfsdk:"default"`
	ID              types.String `tfsdk:"id"`
	AssignedIPs     types.List   `tfsdk:"assigned_ips"`
}

// describeInterfaces returns a block with every setting for each interface.
func describeInterfaces(nics []fluence.Interface) []interfaceModel {
	blocks := make([]interfaceModel, len(nics))
	for i, nic := range nics {
		blocks[i] = interfaceModel{Type: text(nic.Kind), ID: text(nic.ID), SecurityGroupID: text(nic.SecurityGroupID)}
		if nic.Kind == fluence.Public {
			blocks[i].AddressType = text("V4")
		}
		blocks[i].observe(nic, false)
	}
	return blocks
}

// interfaceSpecs turns blocks into what the VM should have.
func interfaceSpecs(blocks []interfaceModel) []fluence.InterfaceSpec {
	var specs []fluence.InterfaceSpec
	for i, m := range blocks {
		spec := fluence.InterfaceSpec{
			Kind: m.Type.ValueString(), Default: i == defaultBlock(blocks), StaticIPs: m.staticIPs(),
			SubnetID: m.SubnetID.ValueString(), PublicIPID: m.PublicIPID.ValueString(),
			SecurityGroupID: m.SecurityGroupID.ValueString(),
		}
		if m.SubnetID.IsUnknown() {
			// This happens only in a plan. Such a block must match no subnet, whereas one without a subnet matches any.
			spec.SubnetID = "unknown"
		}
		specs = append(specs, spec)
	}
	return specs
}

// interfacesOf turns the blocks in state into what the VM has.
func interfacesOf(blocks []interfaceModel) []fluence.Interface {
	var nics []fluence.Interface
	for _, m := range blocks {
		nics = append(nics, fluence.Interface{
			ID: m.ID.ValueString(), Kind: m.Type.ValueString(), Default: m.Default.ValueBool(),
			SubnetID: m.SubnetID.ValueString(), SecurityGroupID: m.SecurityGroupID.ValueString(),
		})
	}
	return nics
}

func (m interfaceModel) claimsDefault() bool { return m.Default.ValueBool() }

func (m interfaceModel) is(kind string) bool { return m.Type.ValueString() == kind }

// ownsAddress reports whether a block asks for an address made with the VM.
func (m interfaceModel) ownsAddress() bool { return m.is(fluence.Public) && !isGiven(m.PublicIPID) }

func (m interfaceModel) staticIPs() []string {
	ips := textsOf(m.StaticIPs)
	for i, ip := range ips {
		if addr, err := netip.ParseAddr(ip); err == nil {
			ips[i] = addr.String()
		}
	}
	slices.Sort(ips)
	return ips
}

// observe takes an interface's settings. Fluence may hand the default role to a public
// interface and refuse to hand it back, so that case is not recorded as drift.
func (m *interfaceModel) observe(nic fluence.Interface, publicIsDefault bool) {
	m.SubnetID = inPriorSpelling(m.SubnetID, nic.SubnetID)
	m.PublicIPID = inPriorSpelling(m.PublicIPID, nic.PublicIPID)
	// A block that names no group leaves it to an attachment resource.
	if isSet(m.SecurityGroupID) {
		m.SecurityGroupID = inPriorSpelling(m.SecurityGroupID, nic.SecurityGroupID)
	}
	if !isKnown(m.Default) || !publicIsDefault {
		m.Default = types.BoolValue(nic.Default)
	}
	if !isKnown(m.StaticIPs) {
		m.StaticIPs = textList(nic.StaticIPs)
	}
	m.AssignedIPs = inPriorOrder(m.AssignedIPs, nic.AssignedIPs)
}

// publicBlock returns the index of the public block, or -1.
func publicBlock(blocks []interfaceModel) int {
	return slices.IndexFunc(blocks, func(m interfaceModel) bool { return m.is(fluence.Public) })
}

// defaultBlock returns the index of the block that asks to be the default,
// else of the first private one that may be, else of any.
func defaultBlock(blocks []interfaceModel) int {
	for _, fits := range []func(interfaceModel) bool{
		interfaceModel.claimsDefault,
		func(m interfaceModel) bool { return m.is(fluence.Private) && !isKnown(m.Default) },
		func(m interfaceModel) bool { return !isKnown(m.Default) },
	} {
		if i := slices.IndexFunc(blocks, fits); i >= 0 {
			return i
		}
	}
	return 0
}
