package cloud

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// With keep_boot_disk, a VM that would be replaced for its size, its static addresses or its status is relaunched:
// one update ends it and launches another on its boot disk. A replacement could not do that safely, since between its
// two halves no state holds the disk.

// setID records which VM the resource stands for now, and keeps which one it began as.
func (m *vmModel) setID(id string) {
	m.ID = text(id)
	m.FirstID = text(cmp.Or(m.FirstID.ValueString(), id))
	m.InstanceID = m.FirstID
	if !fluence.SameID(id, m.FirstID.ValueString()) {
		m.InstanceID = text(m.FirstID.ValueString() + fluence.RelaunchedAs + id)
	}
}

// relaunchMarker is a file that shows that a relaunch of the VM was begun. A killed run leaves no other trace of that.
func (r *vmResource) relaunchMarker(id types.String) string {
	return filepath.Join(r.account.local.markerDir(id.ValueString()), "relaunch")
}

// hasBootDisk reports whether the VM's boot disk is still there to boot another.
func (r *vmResource) hasBootDisk(ctx context.Context, m vmModel, diags *diag.Diagnostics) bool {
	if r.client == nil || !isSet(m.BootDiskID) {
		return isSet(m.BootDiskID)
	}
	disk, err := r.client.RecentStorage(ctx, m.BootDiskID.ValueString())
	r.failed(diags, "read the boot disk of", m.Name, fluence.IgnoreGone(err))
	return err == nil && !unusable(disk.Status)
}

// unusable reports whether an object with this status does not work, and never will by itself.
func unusable(status fluence.Status) bool {
	return status == fluence.Failed || status == fluence.Draft || status.Ending()
}

// readUnfinished is the refresh of a VM whose relaunch stopped halfway, and reports whether this is one. State then
// stays as it was before the relaunch, since the next attempt needs it. vm and readErr are the reading of the VM.
func (r *vmResource) readUnfinished(
	ctx context.Context, resp *resource.ReadResponse, m vmModel, vm fluence.VM, readErr error,
) bool {
	_, markerErr := os.Stat(r.relaunchMarker(m.ID))
	begun := markerErr == nil || loadPrivate(ctx, resp.Private, &resp.Diagnostics).RelaunchOwed
	if !begun {
		return false
	}
	oldVMLives := readErr == nil && vm.CreatedAt == m.CreatedAt.ValueString() && !unusable(vm.Status)
	unfinished := !oldVMLives && r.hasBootDisk(ctx, m, &resp.Diagnostics)
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) { p.RelaunchOwed = unfinished })
	if !unfinished {
		return false
	}
	r.expectPlan(m.ID, m.deletion(nil))
	resp.Diagnostics.AddWarning("The relaunch of VM "+m.Name.ValueString()+" did not finish",
		"The server may be down. Its disks and its address are kept, and billed. An apply launches it again, at the "+
			"size that the configuration has then.")
	return true
}

// refuseResizeByUpgrade is for a plan that gives the VM another size. Before keep_boot_disk, modules/host ignored
// the size of an imported VM, so the two may have differed ever since. The upgrade must not take such a server down.
func refuseResizeByUpgrade(config, state vmModel, private privateState, diags *diag.Diagnostics) {
	imported := state.Imported.ValueBool() || private.Imported
	if !imported || private.SizeCompared || config.ConfigurationID.IsUnknown() {
		return
	}
	diags.AddError("The imported VM "+state.Name.ValueString()+" has another size than its configuration",
		"Its configuration_id is "+state.ConfigurationID.ValueString()+", whose slug cloudless_vm_offers gives. An "+
			"earlier version ignored the difference, and this one would relaunch the VM for it. Set the size that "+
			"the VM has, and apply. From then on, another size relaunches it.")
}

// checkStaticIPs refuses addresses that Fluence would refuse only once the old VM has been ended.
func (r *vmResource) checkStaticIPs(ctx context.Context, state vmModel, network networkPlan, diags *diag.Diagnostics) {
	if r.client == nil {
		return
	}
	for _, nic := range interfaceSpecs(network.blocks) {
		r.failed(diags, "relaunch", state.Name, r.client.CheckStaticIPs(ctx, nic, state.BootDiskID.ValueString()))
	}
}

// planRelaunch adds to the plan of an update what another VM changes.
func planRelaunch(ctx context.Context, resp *resource.ModifyPlanResponse, state vmModel, network networkPlan) {
	unknown := types.StringUnknown()
	planned := map[string]any{
		"id": unknown, "instance_id": unknown, "first_id": orElse(state.FirstID, state.ID), "created_at": unknown,
		"has_cloud_init": types.BoolUnknown(), "network_interface_ids": unknownTexts(), "subnet_ids": unknownTexts(),
	}
	if network.static || !isSet(state.PrivateIPAddress) {
		planned["private_ip_address"] = unknown
	}
	// An address that no block names is an attachment resource's, and reaches the new VM only later.
	if publicBlock(network.blocks) < 0 {
		planned["public_ip_id"] = unknown
		planned["public_ip_address"] = unknown
	}
	for i := range network.blocks {
		network.blocks[i].ID = unknown
		network.blocks[i].AssignedIPs = unknownTexts()
		planned["network_interface"] = network.blocks
	}
	for name, value := range planned {
		setPlanned(ctx, resp, name, value)
	}
	resp.Diagnostics.AddWarning("VM "+state.Name.ValueString()+" is relaunched",
		"It is ended, and a new VM boots its boot disk. The disks and all that is on them stay. The server is down "+
			"in between, and Fluence may not shut it down cleanly. If the plan shows the VM as replaced and not as "+
			"updated, as under -replace, its boot disk is erased instead.")
}

// relaunch is the update of a VM whose plan has left its ID unknown.
func (r *vmResource) relaunch(
	ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse, plan, state vmModel,
) {
	diags := &resp.Diagnostics
	private := loadPrivate(ctx, req.Private, diags)
	update, _ := plan.update(state, private.Imported)
	request := plan.relaunch(state, update, private.Imported)
	// The configuration has today's keys even under ignore_changes. cloud-init may add the new VM's keys to the disk,
	// and must not bring back one that has been dropped.
	var keys types.List
	diags.Append(req.Config.GetAttribute(ctx, path.Root("ssh_key_ids"), &keys)...)
	request.SSHKeyIDs = textsOf(orElse(keys, state.SSHKeyIDs))

	// Until the end, state describes the old VM, under the ID of the latest one. So destroy ends whichever exists.
	state.setID(state.ID.ValueString())
	owned := fluence.Resources{StorageIDs: textsOf(plan.OwnedStorageIDs), PublicIPIDs: update.OwnedPublicIPIDs}
	request.Record = func(receipt fluence.Receipt) {
		if receipt.ID != "" {
			state.setID(receipt.ID)
		}
		owned.PublicIPIDs = slices.Concat(update.OwnedPublicIPIDs, receipt.Created.PublicIPIDs)
	}
	// A folder that cannot be written must not stop an apply. The journal warns of one.
	_ = touch(r.relaunchMarker(state.ID))
	promisedAddress := plan.PrivateIPAddress
	err := r.renameBootDisk(ctx, plan, state)
	if err == nil {
		err = r.client.RelaunchVM(ctx, request)
	}
	if err == nil && update.DeleteOwnedAddresses {
		if err = r.client.DeleteResources(ctx, fluence.Resources{PublicIPIDs: owned.PublicIPIDs}); err == nil {
			owned.PublicIPIDs = nil
		}
	}
	if err == nil {
		plan.setID(state.ID.ValueString())
		err = r.observeRunning(ctx, &plan, diags)
	}
	identify(ctx, resp.Identity, state.ID, diags)

	if r.failed(diags, "relaunch", state.Name, err) {
		editPrivate(ctx, resp.Private, diags, func(p *privateState) { p.RelaunchOwed = true })
		state.setOwned(owned)
		diags.Append(resp.State.Set(ctx, &state)...)
		return
	}
	plan.setOwned(owned)
	editPrivate(ctx, resp.Private, diags, func(p *privateState) {
		p.RelaunchOwed = false
		p.RestartOwed = false
	})
	recordUpdated(ctx, req, resp, &plan)
	if isSet(promisedAddress) && isSet(plan.PrivateIPAddress) && !promisedAddress.Equal(plan.PrivateIPAddress) {
		diags.Append(resp.State.SetAttribute(ctx, path.Root("private_ip_address"), plan.PrivateIPAddress)...)
		diags.AddError("VM "+plan.Name.ValueString()+" has another private address",
			"It runs again, but Fluence refused it "+promisedAddress.ValueString()+" and gave it "+
				plan.PrivateIPAddress.ValueString()+". Apply again to bring what uses the address up to date.")
	}
}

// relaunch turns the plan of a relaunch into a request. update is what the same plan would change in a running VM.
func (m *vmModel) relaunch(state vmModel, update fluence.VMUpdate, imported bool) fluence.Relaunch {
	r := fluence.Relaunch{
		Launch:         m.launchFrom(fluence.ExistingDisk(state.BootDiskID.ValueString())),
		OldID:          state.ID.ValueString(),
		BootDiskGB:     update.BootDiskGB,
		PrivateAddress: state.PrivateIPAddress.ValueString(),
	}
	if subnets := textsOf(state.SubnetIDs); len(subnets) > 0 {
		r.PrivateSubnetID = subnets[0]
	}
	switch {
	case len(m.Interfaces) > 0:
	case imported:
		r.Interfaces = interfaceSpecs(state.Interfaces)
	default:
		r.Interfaces = []fluence.InterfaceSpec{{Kind: fluence.Private, Default: true, SubnetID: r.PrivateSubnetID}}
	}
	// An earlier attempt may have made the address that the block asks for.
	if i := slices.IndexFunc(m.Interfaces, interfaceModel.ownsAddress); i >= 0 && len(update.OwnedPublicIPIDs) > 0 {
		r.Interfaces[i].PublicIPID = update.OwnedPublicIPIDs[0]
	}
	return r
}
