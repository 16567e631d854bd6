package cloud

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A networkPlan is what a configuration's blocks change in an existing VM.
type networkPlan struct {
	blocks []interfaceModel

	settings bool // a group or the default role
	public   bool // the public address
	joins    bool // a private interface is added
	leaves   bool // a private interface is removed or moved
	static   bool // static addresses, which only a new VM can get
	// unmanaged is set when an imported VM has interfaces or groups that the blocks leave out.
	unmanaged bool
}

func (p networkPlan) changes() bool { return p.settings || p.rewires() }
func (p networkPlan) rewires() bool { return p.public || p.joins || p.leaves }

// wantedInterfaces returns what the VM should have. Dropping every block means the automatic interface.
func wantedInterfaces(config, state []interfaceModel, imported bool) []interfaceModel {
	if len(config) == 0 && len(state) > 0 && !imported {
		return automaticInterface()
	}
	return config
}

// planNetwork compares blocks. After an import, state has a block for every interface
// whoever made it, so what the configuration leaves out is left alone.
func planNetwork(config, state []interfaceModel, imported bool) networkPlan {
	var p networkPlan
	want := wantedInterfaces(config, state, imported)
	pairs := pair(want, state)
	// Fluence may have given the default role to the address. Only state that we wrote has the configuration's word for it.
	public := publicBlock(state)
	roleTaken := imported && public >= 0 && state[public].Default.ValueBool()
	var blocks []interfaceModel
	for i, w := range want {
		if pairs[i] < 0 {
			blocks = append(blocks, p.add(w, len(state) == 0))
		} else {
			h := state[pairs[i]]
			if roleTaken && isKnown(w.Default) {
				h.Default = w.Default
			}
			blocks = append(blocks, p.keep(w, h, imported))
		}
	}
	for j, h := range state {
		switch {
		case slices.Contains(pairs, j):
		case imported:
			p.unmanaged = len(config) > 0
		case h.is(fluence.Public):
			p.public = true
		default:
			p.leaves = true
		}
	}
	p.blocks = blocks[:len(config)]
	for i, w := range config {
		if w.Default.IsNull() && p.changes() {
			p.blocks[i].Default = types.BoolUnknown()
		}
	}
	return p
}

// add plans a block that state lacks. If state has none, it may stand for the automatic interface.
func (p *networkPlan) add(w interfaceModel, first bool) interfaceModel {
	p.public = p.public || !w.is(fluence.Private)
	p.joins = p.joins || !w.is(fluence.Public)
	p.leaves = p.leaves || w.Type.IsUnknown() || first && isGiven(w.SubnetID)
	p.static = p.static || w.StaticIPs.IsUnknown() || len(w.StaticIPs.Elements()) > 0
	return newInterface(w)
}

// newInterface plans a block for an interface that does not exist yet.
func newInterface(w interfaceModel) interfaceModel {
	unknown := types.StringUnknown()
	switch {
	case w.ownsAddress():
		w.AddressType = orElse(w.AddressType, text("V4"))
	case w.Type.IsUnknown() || w.PublicIPID.IsUnknown():
		w.AddressType = orElse(w.AddressType, unknown)
	}
	if !w.is(fluence.Private) {
		w.PublicIPID = orElse(w.PublicIPID, unknown)
	}
	if !w.is(fluence.Public) {
		w.SubnetID = orElse(w.SubnetID, unknown)
	}
	w.ID, w.AssignedIPs = unknown, unknownTexts()
	w.StaticIPs, w.Default = orElse(w.StaticIPs, textList(nil)), orElse(w.Default, types.BoolUnknown())
	return w
}

// keep plans a block that stands for an existing interface.
func (p *networkPlan) keep(w, h interfaceModel, imported bool) interfaceModel {
	dropsGroup := !isGiven(w.SecurityGroupID) && isSet(h.SecurityGroupID)
	p.unmanaged = p.unmanaged || dropsGroup && imported
	p.settings = p.settings || dropsGroup && !imported || differs(w.SecurityGroupID, h.SecurityGroupID, fluence.SameID) ||
		w.Default.IsUnknown() || w.Default.ValueBool() && !h.Default.ValueBool()
	p.static = p.static || w.StaticIPs.IsUnknown() ||
		!w.StaticIPs.IsNull() && (len(w.staticIPs()) < len(w.StaticIPs.Elements()) || !slices.Equal(w.staticIPs(), h.staticIPs()))

	planned := newInterface(w)
	planned.StaticIPs = orElse(w.StaticIPs, h.StaticIPs)
	switch {
	// A block in state has an address_type unless it named a reserved address.
	case differs(w.PublicIPID, h.PublicIPID, fluence.SameID), w.ownsAddress() && !isSet(h.AddressType):
		p.public = true
	case differs(w.SubnetID, h.SubnetID, fluence.SameID):
		p.leaves = true
		p.static = p.static || len(h.staticIPs()) > 0
	default:
		planned.ID, planned.AssignedIPs, planned.Default = h.ID, h.AssignedIPs, orElse(w.Default, h.Default)
		planned.SubnetID, planned.PublicIPID = orElse(w.SubnetID, h.SubnetID), orElse(w.PublicIPID, h.PublicIPID)
	}
	return planned
}
