package cloud

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// editState lets edit change a listed resource through its model.
func editState[R any](ctx context.Context, state *tfsdk.Resource, edit func(*R) error) diag.Diagnostics {
	var m R
	diags := state.Get(ctx, &m)
	if !diags.HasError() && !failed(&diags, "read a listed object", edit(&m)) {
		diags.Append(state.Set(ctx, &m)...)
	}
	return diags
}

// sortedIDs gives IDs a lasting order, which the API's is not.
func sortedIDs(ids []string) types.List {
	return textList(slices.Compact(slices.Sorted(slices.Values(ids))))
}

type foundVM struct {
	foundObject
	ConfigurationID  string       `tfsdk:"configuration_id"`
	BootDiskID       types.String `tfsdk:"boot_disk_id"`
	DataDiskIDs      types.List   `tfsdk:"data_disk_ids"`
	SSHKeyIDs        types.List   `tfsdk:"ssh_key_ids"`
	RestartRequired  bool         `tfsdk:"restart_required"`
	PublicIPID       types.String `tfsdk:"public_ip_id"`
	PublicIPAddress  types.String `tfsdk:"public_ip_address"`
	PrivateIPAddress types.String `tfsdk:"private_ip_address"`
	SubnetIDs        types.List   `tfsdk:"subnet_ids"`
	InterfaceIDs     types.List   `tfsdk:"network_interface_ids"`
}

var vmKind = discoverable[fluence.VM, foundVM]{
	typeName: "vm",
	noun:     "VM",
	results: map[string]schema.Attribute{
		"configuration_id":      computedString("ID of its size."),
		"boot_disk_id":          computedString("ID of its boot disk."),
		"data_disk_ids":         computedStrings("IDs of its data disks."),
		"ssh_key_ids":           computedStrings("IDs of the keys that it was given."),
		"restart_required":      computedBool("Whether a change waits for a restart."),
		"public_ip_id":          computedString("ID of its public address, or null."),
		"public_ip_address":     computedString("Its public address, or null."),
		"private_ip_address":    computedString("The address of its first private interface, or null."),
		"subnet_ids":            computedStrings("IDs of the subnets that it is in."),
		"network_interface_ids": computedStrings("IDs of its interfaces, the private ones first."),
	},
	each: (*fluence.Client).EachVM,
	describe: func(vm fluence.VM) foundVM {
		return foundVM{
			foundObject:     newFoundObject(vm.Object),
			ConfigurationID: vm.ConfigurationID,
			BootDiskID:      text(vm.BootDiskID),
			DataDiskIDs:     sortedIDs(vm.DataDiskIDs),
			SSHKeyIDs:       sortedIDs(vm.SSHKeyIDs),
			RestartRequired: vm.RestartRequired,
			SubnetIDs:       textList(nil),
			InterfaceIDs:    textList(nil),
		}
	},
	complete: func(ctx context.Context, client *fluence.Client, vm fluence.VM, found *foundVM) error {
		// A boot disk without a size is one that a refresh does not read.
		m := vmModel{BootDisk: &bootDiskModel{}, SubnetIDs: found.SubnetIDs, InterfaceIDs: found.InterfaceIDs}
		err := vmReader(client).refresh(ctx, &m, vm, false)
		found.PublicIPID = m.PublicIPID
		found.PublicIPAddress = m.PublicIPAddress
		found.PrivateIPAddress = m.PrivateIPAddress
		found.SubnetIDs = m.SubnetIDs
		found.InterfaceIDs = m.InterfaceIDs
		return err
	},
	observe: func(ctx context.Context, client *fluence.Client, vm fluence.VM, state *tfsdk.Resource) diag.Diagnostics {
		return editState(ctx, state, func(m *vmModel) error {
			m.setID(vm.ID)
			return fluence.IgnoreGone(vmReader(client).refresh(ctx, m, vm, true))
		})
	},
}

// vmReader returns a resource that is good only for its refresh method.
func vmReader(client *fluence.Client) *vmResource { return &vmResource{managed{client: client}} }

type foundStorage struct {
	foundObject
	StorageType   string       `tfsdk:"storage_type"`
	VolumeGB      int64        `tfsdk:"volume_gb"`
	Replicated    bool         `tfsdk:"replicated"`
	ImageID       types.String `tfsdk:"image_id"`
	BootMode      types.String `tfsdk:"boot_mode"`
	AttachedVMIDs types.List   `tfsdk:"attached_vm_ids"`
}

var storageKind = discoverable[fluence.Storage, foundStorage]{
	typeName: "storage",
	noun:     "disk",
	results: map[string]schema.Attribute{
		"storage_type":    computedString("Its type, such as `NVME`."),
		"volume_gb":       computedInt64("Its size in GB."),
		"replicated":      computedBool("Whether Fluence keeps two copies."),
		"image_id":        computedString("ID of the catalog image that it was made from, or null."),
		"boot_mode":       computedString("`BIOS` or `EFI` for a boot disk, and null for a data disk."),
		"attached_vm_ids": computedStrings("IDs of the VMs that have it."),
	},
	each:     (*fluence.Client).EachStorage,
	attached: func(disk fluence.Storage) bool { return len(disk.AttachedVMIDs) > 0 },
	describe: func(disk fluence.Storage) foundStorage {
		return foundStorage{
			foundObject:   newFoundObject(disk.Object),
			StorageType:   disk.StorageType,
			VolumeGB:      disk.VolumeGB,
			Replicated:    disk.Replicated,
			ImageID:       text(disk.ImageID),
			BootMode:      text(disk.BootMode),
			AttachedVMIDs: sortedIDs(disk.AttachedVMIDs),
		}
	},
	observe: func(
		ctx context.Context, client *fluence.Client, disk fluence.Storage, state *tfsdk.Resource,
	) diag.Diagnostics {
		return editState(ctx, state, func(m *storageModel) error {
			m.observe(ctx, client, disk)
			return nil
		})
	},
}

type foundPublicIP struct {
	foundObject
	Address     types.String `tfsdk:"address"`
	AddressType string       `tfsdk:"address_type"`
	AttachedTo  types.String `tfsdk:"attached_to"`
}

func (m foundPublicIP) String() string {
	return fmt.Sprintf("address = %s, %s", m.Address, m.foundObject)
}

var publicIPKind = discoverable[fluence.PublicIP, foundPublicIP]{
	typeName: "public_ip",
	noun:     "public IP",
	keys:     map[string]string{"address": "The address itself."},
	results: map[string]schema.Attribute{
		"address_type": computedString("Its type, such as `V4`."),
		"attached_to":  computedString("ID of the VM that has it, or null."),
	},
	each:     (*fluence.Client).EachPublicIP,
	attached: func(ip fluence.PublicIP) bool { return ip.VMID != "" },
	describe: func(ip fluence.PublicIP) foundPublicIP {
		return foundPublicIP{
			foundObject: newFoundObject(ip.Object),
			Address:     text(ip.Address),
			AddressType: ip.AddressType,
			AttachedTo:  text(ip.VMID),
		}
	},
	observe: func(ctx context.Context, _ *fluence.Client, ip fluence.PublicIP, state *tfsdk.Resource) diag.Diagnostics {
		return editState(ctx, state, func(m *publicIPModel) error {
			m.observe(ip)
			return nil
		})
	},
}

type foundSecurityGroup struct {
	foundObject
	VPCID         string       `tfsdk:"vpc_id"`
	IngressMode   types.String `tfsdk:"ingress_mode"`
	EgressMode    types.String `tfsdk:"egress_mode"`
	Ingress       []ruleModel  `tfsdk:"ingress"`
	Egress        []ruleModel  `tfsdk:"egress"`
	AttachedVMIDs types.List   `tfsdk:"attached_vm_ids"`
}

var foundRuleAttributes = map[string]schema.Attribute{
	"protocol":          computedString("`tcp`, `udp`, `icmp` or `all`."),
	"ports":             computedString("`all`, one port, or a range such as `8000-8099`."),
	"cidr":              computedString("The peer's addresses, or `\"\"`."),
	"security_group_id": computedString("ID of the group whose members are the peer, or `\"\"`."),
	"type":              computedString("`ipv4` or `ipv6`."),
}

var securityGroupKind = discoverable[fluence.SecurityGroup, foundSecurityGroup]{
	typeName: "security_group",
	noun:     "security group",
	results: map[string]schema.Attribute{
		"vpc_id":          computedString("ID of its VPC."),
		"ingress_mode":    computedString("`allow_all`, `deny_all` or `allow_listed`."),
		"egress_mode":     computedString("`allow_all`, `deny_all` or `allow_listed`."),
		"ingress":         resultList("With `allow_listed`, the traffic that may come in.", foundRuleAttributes),
		"egress":          resultList("With `allow_listed`, the traffic that may go out.", foundRuleAttributes),
		"attached_vm_ids": computedStrings("IDs of the VMs that have it on an interface."),
	},
	each:     (*fluence.Client).EachSecurityGroup,
	attached: func(group fluence.SecurityGroup) bool { return len(group.Attachments) > 0 },
	describe: func(group fluence.SecurityGroup) foundSecurityGroup {
		// The rules start empty, so that a group without any has an empty list and not null.
		m := securityGroupModel{Ingress: []ruleModel{}, Egress: []ruleModel{}}
		m.observe(group)
		var vmIDs []string
		for _, attachment := range group.Attachments {
			vmIDs = append(vmIDs, attachment.VMID)
		}
		return foundSecurityGroup{
			foundObject:   newFoundObject(group.Object),
			VPCID:         group.VPCID,
			IngressMode:   m.IngressMode,
			EgressMode:    m.EgressMode,
			Ingress:       m.Ingress,
			Egress:        m.Egress,
			AttachedVMIDs: sortedIDs(vmIDs),
		}
	},
	observe: func(
		ctx context.Context, _ *fluence.Client, group fluence.SecurityGroup, state *tfsdk.Resource,
	) diag.Diagnostics {
		return editState(ctx, state, func(m *securityGroupModel) error {
			m.observe(group)
			return nil
		})
	},
}

var vpcKind = discoverable[fluence.VPC, foundObject]{
	typeName: "vpc",
	noun:     "VPC",
	each:     (*fluence.Client).EachVPC,
	describe: func(vpc fluence.VPC) foundObject { return newFoundObject(vpc.Object) },
	observe: func(ctx context.Context, _ *fluence.Client, vpc fluence.VPC, state *tfsdk.Resource) diag.Diagnostics {
		return editState(ctx, state, func(m *vpcModel) error {
			m.observe(vpc)
			return nil
		})
	},
}
