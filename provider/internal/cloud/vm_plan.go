package cloud

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

func (r *vmResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state vmModel
	switch compare := loadForPlan(ctx, req, resp, &config, &state); {
	case compare:
		r.planChange(ctx, req, resp, config, state)
	case resp.Diagnostics.HasError():
	case creating(req):
		r.planCreation(ctx, resp, config)
		r.warnOfNamesakes(ctx, req, resp, r.client.VMsNamed)
		r.planSuccession(ctx, resp, config.Name)
	default:
		r.planDeletion(ctx, resp, state.ID, state.deletion(nil), true)
		warnOfKept(state, &resp.Diagnostics)
	}
}

func (r *vmResource) planCreation(ctx context.Context, resp *resource.ModifyPlanResponse, config vmModel) {
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) { p.Borrowed = config.borrowed() })
	setPlanned(ctx, resp, "imported", false)
	if config.BootDisk != nil {
		boot := *config.BootDisk
		if boot.inline() {
			at := path.Root("boot_disk")
			refuseSmallBootDisk(&resp.Diagnostics, at.AtName("volume_gb"), boot.VolumeGB)
			boot.checkCatalog(ctx, r.client, at, &resp.Diagnostics)
		}
		unknown := types.StringUnknown()
		boot.imageModel = boot.withDefaults(imageModel{OSImage: unknown, ImageID: unknown, BootMode: unknown})
		setPlanned(ctx, resp, "boot_disk", boot)
	}
	var blocks []interfaceModel
	for _, block := range config.Interfaces {
		blocks = append(blocks, newInterface(block))
	}
	if len(blocks) > 0 {
		setPlanned(ctx, resp, "network_interface", blocks)
	}
}

func (r *vmResource) planChange(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config, state vmModel,
) {
	diags := &resp.Diagnostics
	private := loadPrivate(ctx, req.Private, diags)
	network := planNetwork(config.Interfaces, state.Interfaces, private.Imported)
	if _, unknown := knownBlocks(req.Config); unknown["network_interface"] {
		network = networkPlan{public: true, joins: true, leaves: true}
	}
	owned := ownedAfter(config, state)
	// After an update that was killed, the VM may own an address that no block stands for.
	releasesAddress := len(owned.PublicIPIDs) > 0 && !slices.ContainsFunc(config.Interfaces, interfaceModel.ownsAddress)
	planResults(ctx, resp, state, network, owned, releasesAddress)

	newBootDisk := r.bootDiskDiffers(ctx, config.BootDisk, state, private.Imported, diags)
	switch {
	case config.BootDisk == nil || state.BootDisk == nil:
	case newBootDisk:
		// Terraform replaces only for a block that changes, and it has filled what was removed from this
		// one from state.
		setPlanned(ctx, resp, "boot_disk", config.BootDisk)
	default:
		setPlanned(ctx, resp, "boot_disk", config.BootDisk.keeping(*state.BootDisk, private.Imported))
	}
	ended := unusable(state.status()) || private.RelaunchOwed
	otherSize := differs[sameID](config.ConfigurationID, state.ConfigurationID)
	relaunches := config.KeepBootDisk.ValueBool() && (ended || otherSize || network.static) &&
		(!ended || r.hasBootDisk(ctx, state, diags))
	replaceIf(resp, newBootDisk, "boot_disk")
	replaceIf(resp, cloudInitDiffers(config, state, private.Imported), "cloud_init")
	replaceIf(resp, otherSize && !relaunches, "configuration_id")
	replaceIf(resp, network.static && !relaunches, "network_interface")
	replaceIf(resp, ended && !relaunches, "status")

	// The framework does not show ModifyPlan which replacements the plan modifiers have asked for.
	otherMachine := differs[sameID](config.ClusterID, state.ClusterID) || idsDiffer(config.SSHKeyIDs, state.SSHKeyIDs)
	replaced := otherMachine || len(resp.RequiresReplace) > 0
	r.planDeletion(ctx, resp, state.ID, state.deletion(config.borrowed()), replaced)
	if replaced {
		warnOfKept(state, diags)
		return
	}
	if config.growsBootDisk(state) {
		refuseShrink(diags, path.Root("boot_disk").AtName("volume_gb"), config.BootDisk.VolumeGB,
			state.BootDisk.VolumeGB)
	}
	if network.unmanaged {
		diags.AddWarning("VM "+state.Name.ValueString()+" has interfaces or groups that its blocks leave out",
			"It was imported, so they are left alone: an attachment resource may own them. To have them removed, "+
				"first write a block for each and apply with adopt_inline set to true or false, then remove the "+
				"block.")
	}
	otherDisks := idsDiffer(config.DataDiskIDs, state.DataDiskIDs)
	r.keepList(ctx, req, resp, "ssh_key_ids", true)
	r.keepList(ctx, req, resp, "data_disk_ids", !otherDisks)
	if relaunches {
		if otherSize {
			refuseResizeByUpgrade(config, state, private, diags)
		}
		if network.static {
			r.checkStaticIPs(ctx, state, network, diags)
		}
		planRelaunch(ctx, resp, state, network)
		return
	}
	r.keepList(ctx, req, resp, "network_interface", !network.changes() && !network.unmanaged && !network.namesAddress)
	if config.growsBootDisk(state) || otherDisks || network.changes() || releasesAddress || private.RestartOwed {
		warnOfRestart(diags, state.Name.ValueString(), "Its disks or interfaces change.")
		return
	}
	dropEmptyUpdate(req, resp)
}

// planResults plans the interfaces and the results that an update may change. The others keep their values in state.
func planResults(
	ctx context.Context, resp *resource.ModifyPlanResponse,
	state vmModel, network networkPlan, owned fluence.Resources, releasesAddress bool,
) {
	unknown := types.StringUnknown()
	planned := map[string]any{
		"status": unknown, "updated_at": unknown, "restart_required": types.BoolUnknown(),
		"owned_storage_ids": textList(owned.StorageIDs), "owned_public_ip_ids": textList(owned.PublicIPIDs),
	}
	if len(network.blocks) > 0 {
		planned["network_interface"] = network.blocks
	}
	if network.rewires() || releasesAddress {
		planned["network_interface_ids"] = unknownTexts()
	}
	if network.public || releasesAddress {
		planned["public_ip_id"] = unknown
		planned["public_ip_address"] = unknown
		planned["owned_public_ip_ids"] = unknownTexts()
	}
	if network.joins || network.leaves {
		planned["subnet_ids"] = unknownTexts()
	}
	if network.leaves || (network.joins && state.PrivateIPAddress.IsNull()) {
		planned["private_ip_address"] = unknown
	}
	for name, value := range planned {
		setPlanned(ctx, resp, name, value)
	}
}

func cloudInitDiffers(config, state vmModel, imported bool) bool {
	// The API never returns user data, so after an import there is nothing to compare with, and an update records it.
	if imported && state.HasCloudInit.ValueBool() {
		return false
	}
	return config.CloudInit.IsUnknown() || config.CloudInit.ValueString() != state.CloudInit.ValueString()
}

// bootDiskDiffers reports whether the block asks for another disk than the VM has.
func (r *vmResource) bootDiskDiffers(
	ctx context.Context, want *bootDiskModel, state vmModel, imported bool, diags *diag.Diagnostics,
) bool {
	have := state.BootDisk
	switch {
	case want == nil:
		return true
	case !want.inline():
		return differs[sameID](want.StorageID, state.BootDiskID)
	case have == nil:
		return false
	}
	// An import fills in both ways to write the block. Release 0.1.0 did not read whether the disk is replicated.
	wasNamedByID := !imported && !have.inline()
	canCompare := !want.Replicated.IsNull() && (!imported || isKnown(have.Replicated))
	otherCopies := want.Replicated.IsUnknown() || want.Replicated.ValueBool() != have.Replicated.ValueBool()
	switch {
	case wasNamedByID, canCompare && otherCopies:
		return true
	case imported && have.anonymous():
		return false
	}
	return want.differs(ctx, r.client, have.imageModel, diags)
}

// keeping plans a block that stands for the disk that the VM has.
func (m bootDiskModel) keeping(have bootDiskModel, imported bool) bootDiskModel {
	planned := bootDiskModel{imageModel: m.imageModel.keeping(have.imageModel)}
	planned.StorageType = orElse(m.StorageType, have.StorageType)
	planned.Replicated = orElse(m.Replicated, have.Replicated)
	// An import fills in both storage_id and volume_gb. As an unknown result, the one that the configuration
	// leaves out causes no update by itself, and becomes null in the first one.
	if m.inline() {
		planned.Name = orElse(m.Name, have.Name)
		planned.VolumeGB = m.VolumeGB
		planned.StorageID = m.StorageID
		if imported && m.StorageID.IsNull() {
			planned.StorageID = types.StringUnknown()
		}
		return planned
	}
	// A disk that is named by ID is not the VM's to rename or grow, so state keeps what a refresh saw.
	planned.Name = orElse(have.Name, m.Name)
	planned.VolumeGB = orElse(have.VolumeGB, m.VolumeGB)
	if m.VolumeGB.IsNull() && !have.VolumeGB.IsNull() {
		planned.VolumeGB = types.Int64Unknown()
	}
	planned.StorageID = m.StorageID
	if isSet(have.StorageID) {
		planned.StorageID = have.StorageID
	}
	return planned
}

// A networkPlan is what a configuration's blocks change in an existing VM.
type networkPlan struct {
	// blocks is the plan for each block of the configuration.
	blocks []interfaceModel

	group        bool // an interface gets another security group
	defaultRoute bool // another interface gets the default route
	public       bool // the public address changes
	joins        bool // a private interface is added
	leaves       bool // a private interface is removed or moved
	static       bool // static addresses change, which only a new VM can get
	// unmanaged is set when an imported VM has interfaces or groups that the blocks leave out.
	unmanaged bool
	// namesAddress is set when a block names by ID the address that state describes as made for the VM.
	namesAddress bool
}

func (p networkPlan) changes() bool { return p.group || p.defaultRoute || p.rewires() }
func (p networkPlan) rewires() bool { return p.public || p.joins || p.leaves }

// wantedInterfaces returns what the VM should have. Dropping every block means the one that a VM gets without any.
func wantedInterfaces(config, state []interfaceModel, imported bool) []interfaceModel {
	if len(config) == 0 && len(state) > 0 && !imported {
		return []interfaceModel{{Type: text(fluence.Private), StaticIPs: types.ListNull(types.StringType)}}
	}
	return config
}

// planNetwork compares blocks. After an import, state has a block for every interface
// whoever made it, so what the configuration leaves out is left alone.
func planNetwork(config, state []interfaceModel, imported bool) networkPlan {
	var p networkPlan
	want := wantedInterfaces(config, state, imported)
	matches := fluence.MatchInterfaces(interfaceSpecs(want), interfacesOf(state))
	// Fluence may have given the default route to the address, against the configuration. State that an apply wrote
	// hides that (see interfaceModel.observe), but imported state shows it, and it must not count as a change.
	public := publicBlock(state)
	routeTaken := imported && public >= 0 && state[public].Default.ValueBool()
	for i, w := range want {
		if matches[i] < 0 {
			p.blocks = append(p.blocks, p.add(w, len(state) == 0))
			continue
		}
		h := state[matches[i]]
		if routeTaken && isKnown(w.Default) {
			h.Default = w.Default
		}
		p.blocks = append(p.blocks, p.keep(w, h, imported))
	}
	for j, h := range state {
		switch {
		case slices.Contains(matches, j):
		case imported:
			p.unmanaged = len(config) > 0
		case h.is(fluence.Public):
			p.public = true
		default:
			p.leaves = true
		}
	}
	p.blocks = p.blocks[:len(config)]
	for i, w := range config {
		if w.Default.IsNull() && p.changes() {
			p.blocks[i].Default = types.BoolUnknown()
		}
	}
	return p
}

// add plans a block that state lacks. If state has none at all, the block may stand for
// the interface that the VM got without one, which then moves to the block's subnet.
func (p *networkPlan) add(w interfaceModel, stateHasNone bool) interfaceModel {
	p.public = p.public || !w.is(fluence.Private)
	p.joins = p.joins || !w.is(fluence.Public)
	p.leaves = p.leaves || w.Type.IsUnknown() || (stateHasNone && isGiven(w.SubnetID))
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
	w.ID = unknown
	w.AssignedIPs = unknownTexts()
	w.StaticIPs = orElse(w.StaticIPs, textList(nil))
	w.Default = orElse(w.Default, types.BoolUnknown())
	return w
}

// keep plans the wanted block w, which stands for the existing interface h.
func (p *networkPlan) keep(w, h interfaceModel, imported bool) interfaceModel {
	dropsGroup := !isGiven(w.SecurityGroupID) && isSet(h.SecurityGroupID)
	p.unmanaged = p.unmanaged || (dropsGroup && imported)
	p.group = p.group || (dropsGroup && !imported) || differs[sameID](w.SecurityGroupID, h.SecurityGroupID)

	otherRole := isKnown(w.Default) && w.Default.ValueBool() != h.Default.ValueBool()
	p.defaultRoute = p.defaultRoute || w.Default.IsUnknown() || otherRole

	hasUnknownIP := w.StaticIPs.IsUnknown() || len(w.staticIPs()) < len(w.StaticIPs.Elements())
	otherIPs := !w.StaticIPs.IsNull() && !slices.Equal(w.staticIPs(), h.staticIPs())
	p.static = p.static || hasUnknownIP || otherIPs

	planned := newInterface(w)
	planned.StaticIPs = orElse(w.StaticIPs, h.StaticIPs)
	// A block in state has an address_type unless it named a reserved address.
	givesUpReserved := w.ownsAddress() && !isSet(h.AddressType)
	switch {
	case differs[sameID](w.PublicIPID, h.PublicIPID), givesUpReserved:
		p.public = true
	case differs[sameID](w.SubnetID, h.SubnetID):
		p.leaves = true
		p.static = p.static || len(h.staticIPs()) > 0
	default:
		planned.ID = h.ID
		planned.AssignedIPs = h.AssignedIPs
		planned.Default = orElse(w.Default, h.Default)
		planned.SubnetID = orElse(w.SubnetID, h.SubnetID)
		planned.PublicIPID = orElse(w.PublicIPID, h.PublicIPID)
		if planned.AddressType.IsNull() && isSet(h.AddressType) {
			// An import gives every address a type. As an unknown result, it becomes null in the first update.
			planned.AddressType = types.StringUnknown()
			p.namesAddress = true
		}
	}
	return planned
}
