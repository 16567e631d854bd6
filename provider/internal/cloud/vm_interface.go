package cloud

import (
	"net/netip"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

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

// automaticInterface is what a VM without blocks has.
func automaticInterface() []interfaceModel {
	return []interfaceModel{{Type: text(fluence.Private), StaticIPs: types.ListNull(types.StringType)}}
}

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
	m.SubnetID, m.PublicIPID = spelt(m.SubnetID, nic.SubnetID, fluence.SameID), spelt(m.PublicIPID, nic.PublicIPID, fluence.SameID)
	// A block that names no group leaves it to an attachment resource.
	if isSet(m.SecurityGroupID) {
		m.SecurityGroupID = spelt(m.SecurityGroupID, nic.SecurityGroupID, fluence.SameID)
	}
	if !isKnown(m.Default) || !publicIsDefault {
		m.Default = types.BoolValue(nic.Default)
	}
	if !isKnown(m.StaticIPs) {
		m.StaticIPs = textList(nic.StaticIPs)
	}
	m.AssignedIPs = inPriorOrder(m.AssignedIPs, nic.AssignedIPs)
}

func interfaceWithID(nics []fluence.Interface, id string) (fluence.Interface, bool) {
	for _, nic := range nics {
		if fluence.SameID(nic.ID, id) {
			return nic, true
		}
	}
	return fluence.Interface{}, false
}

// publicInterface returns the public interface, or the zero value.
func publicInterface(nics []fluence.Interface) fluence.Interface {
	if i := slices.IndexFunc(nics, func(nic fluence.Interface) bool { return nic.Kind == fluence.Public }); i >= 0 {
		return nics[i]
	}
	return fluence.Interface{}
}

// publicBlock returns the index of the public block, or -1.
func publicBlock(blocks []interfaceModel) int {
	return slices.IndexFunc(blocks, func(m interfaceModel) bool { return m.is(fluence.Public) })
}

// defaultBlock returns the index of the block that asks to be the default, else of the first private one that may be, else of any.
func defaultBlock(blocks []interfaceModel) int {
	for _, fits := range []func(interfaceModel) bool{
		func(m interfaceModel) bool { return m.Default.ValueBool() },
		func(m interfaceModel) bool { return m.is(fluence.Private) && !isKnown(m.Default) },
		func(m interfaceModel) bool { return !isKnown(m.Default) },
	} {
		if i := slices.IndexFunc(blocks, fits); i >= 0 {
			return i
		}
	}
	return 0
}

// pair finds, for each wanted block, the index of the interface that it stands for, or -1.
// Blocks are known by what they connect to, so their order means nothing.
func pair(want, have []interfaceModel) []int {
	pairs := slices.Repeat([]int{-1}, len(want))
	main := defaultBlock(want)
	for _, fits := range []func(i int, w, h interfaceModel) bool{
		func(_ int, w, h interfaceModel) bool {
			return w.is(fluence.Public) || isSet(w.SubnetID) && !differs(w.SubnetID, h.SubnetID, fluence.SameID)
		},
		func(_ int, w, h interfaceModel) bool { return !isGiven(w.SubnetID) && h.Default.ValueBool() },
		func(_ int, w, _ interfaceModel) bool { return !isGiven(w.SubnetID) },
		// The default private interface cannot be removed, so it moves to the new subnet.
		func(i int, _, h interfaceModel) bool { return i == main && h.Default.ValueBool() },
	} {
		for i, w := range want {
			for j, h := range have {
				if pairs[i] < 0 && !slices.Contains(pairs, j) && w.Type.Equal(h.Type) && fits(i, w, h) {
					pairs[i] = j
				}
			}
		}
	}
	return pairs
}
