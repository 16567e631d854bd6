package cloud

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type vmResource struct{ managed }

var (
	_ plannedResource                     = &vmResource{}
	_ resource.ResourceWithValidateConfig = &vmResource{}
)

func newVM() resource.Resource { return &vmResource{managed{typeName: "vm", noun: "VM", billed: true}} }

func (r *vmResource) Metadata(ctx context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	r.managed.Metadata(ctx, req, resp)
	// A relaunch is an update that changes the ID.
	resp.ResourceBehavior.MutableIdentity = true
}

// Create turns the plan into a fluence.Launch, stores each object as soon as it exists, and reads the results.
func (r *vmResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m vmModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	m.clearUnknownArguments()
	// The model is about to take in the address's ID, after which it no longer shows this.
	makesAddress := slices.ContainsFunc(m.Interfaces, interfaceModel.ownsAddress)
	launch, err := m.launch(ctx, r.client)
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	// Terraform saves the state also beside an error, and taints the VM, so that nothing billed is lost.
	launch.Record = func(receipt fluence.Receipt) {
		if receipt.ID == "" {
			resp.State.RemoveResource(ctx)
			return
		}
		m.FirstID = text(receipt.ID)
		m.setID(receipt.ID)
		m.setOwned(receipt.Created)
		recordCreated(ctx, req, resp, &m)
	}
	err = r.client.LaunchVM(ctx, launch)
	if err == nil {
		err = r.observeRunning(ctx, &m, &resp.Diagnostics)
	}
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}

	m.claimInline(makesAddress)
	if m.BootDisk.inline() {
		// An error here would taint a running VM, and the next refresh reads the disk anyway.
		disk, _ := r.client.Storage(ctx, m.BootDiskID.ValueString())
		m.BootDisk.observeImage(ctx, r.client, disk)
	}
	m.UserID = r.userID(ctx, m.UserID)
	recordCreated(ctx, req, resp, &m)
}

// observeRunning fills in the results of an apply, and waits for the addresses among them.
func (r *vmResource) observeRunning(ctx context.Context, m *vmModel, diags *diag.Diagnostics) error {
	id := m.ID.ValueString()
	nics, complete, err := r.client.AwaitAddresses(ctx, id)
	if err != nil {
		return err
	}
	if !complete {
		diags.AddWarning("VM "+m.Name.ValueString()+" reports no private address",
			"It is launched, but Fluence has seen no address on a private interface. The image may lack the QEMU "+
				"guest agent. A later refresh fills in private_ip_address.")
	}
	var ip fluence.PublicIP
	if ipID := fluence.PublicInterface(nics).PublicIPID; ipID != "" {
		if ip, err = r.client.AwaitPublicIP(ctx, ipID); err != nil {
			return err
		}
	}
	vm, err := r.client.AwaitVM(ctx, id)
	if err != nil {
		return err
	}
	for i, j := range fluence.MatchInterfaces(interfaceSpecs(m.Interfaces), nics) {
		if j >= 0 {
			m.Interfaces[i].ID = text(nics[j].ID)
		}
	}
	m.observe(vm)
	m.observeNetwork(nics, ip.Address)
	return nil
}

func (r *vmResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m vmModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	r.foundInState(m.owned().IDs()...)
	vm, readErr := r.client.RecentVM(ctx, m.ID.ValueString())
	err := fluence.IgnoreGone(readErr)
	if err == nil {
		err = m.inheritAddress(ctx, r.client, vm)
	}
	if r.failed(&resp.Diagnostics, "read", m.ID, err) {
		return
	}
	if r.readUnfinished(ctx, resp, m, vm, readErr) {
		return
	}
	m.setID(m.ID.ValueString())
	if errors.Is(readErr, fluence.ErrGone) {
		r.readEnded(ctx, resp, m, readErr)
		return
	}
	r.recordSighting(ctx, resp.Private, &resp.Diagnostics)
	// Only the state that an import starts with has no boot disk.
	importing := m.BootDisk == nil
	if r.failed(&resp.Diagnostics, "read", text(vm.Name), r.refresh(ctx, &m, vm, importing)) {
		return
	}
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) {
		p.Imported = p.Imported || importing
		p.SizeCompared = p.KnowsRelaunch || importing
		p.KnowsRelaunch = true
	})
	if importing {
		warnOfKept(m, &resp.Diagnostics)
	}
	private := loadPrivate(ctx, resp.Private, &resp.Diagnostics)
	// Unlike the private flag, the attribute is never cleared.
	m.Imported = orElse(m.Imported, types.BoolValue(private.Imported))
	r.expectPlan(m.ID, m.deletion(nil))
	warnOfVMStatus(vm, private.RestartOwed, &resp.Diagnostics)
	r.warnOfUnknownStatus(vm.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

// readEnded keeps a VM that no longer exists in state for as long as something that it made is billed.
func (r *vmResource) readEnded(ctx context.Context, resp *resource.ReadResponse, m vmModel, gone error) {
	left, err := r.client.RemainingResources(ctx, m.owned())
	if r.failed(&resp.Diagnostics, "read", m.Name, err) {
		return
	}
	if len(left.IDs()) == 0 {
		warnOfKept(m, &resp.Diagnostics)
		r.removeGone(ctx, resp, m.ID, gone)
		return
	}
	m.Status = text(string(fluence.Terminated))
	m.setOwned(m.owned())
	resp.Diagnostics.AddWarning("VM "+m.Name.ValueString()+" was terminated outside Terraform",
		"The disks and addresses that it made are still billed: "+strings.Join(left.IDs(), ", ")+
			". Replacing or destroying the VM deletes them, with the data on them. To keep them, set keep_boot_disk "+
			"as modules/host does, which relaunches the VM, or remove the VM from state and import them.")
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *vmResource) refresh(ctx context.Context, m *vmModel, vm fluence.VM, importing bool) error {
	m.setOwned(m.owned())
	m.observe(vm)
	m.UserID = r.userID(ctx, m.UserID)
	if importing {
		// Both ways to write the block are filled in, since either may be in the configuration.
		m.BootDisk = &bootDiskModel{StorageID: m.BootDiskID, Name: m.Name, VolumeGB: types.Int64Value(0)}
	}
	if isSet(m.BootDiskID) && !m.BootDisk.VolumeGB.IsNull() {
		disk, err := r.client.RecentStorage(ctx, m.BootDiskID.ValueString())
		if fluence.IgnoreGone(err) != nil {
			return err
		}
		if err == nil {
			m.BootDisk.observe(ctx, r.client, disk, importing)
		}
	}

	nics, err := r.client.RecentInterfaces(ctx, vm)
	if errors.Is(err, fluence.ErrInterfacesHidden) {
		return nil
	}
	if err != nil {
		return err
	}
	if importing {
		m.Interfaces = describeInterfaces(nics)
	}
	var ip fluence.PublicIP
	if id := fluence.PublicInterface(nics).PublicIPID; id != "" {
		if ip, err = r.client.RecentPublicIP(ctx, id); fluence.IgnoreGone(err) != nil {
			return err
		}
	}
	m.observeNetwork(nics, ip.Address)
	return nil
}

func warnOfVMStatus(vm fluence.VM, restartPlanned bool, diags *diag.Diagnostics) {
	switch {
	case vm.Status == fluence.Failed:
		diags.AddWarning("VM "+vm.Name+" has failed", strings.TrimSpace(vm.Failure.String()+
			"\n\nFluence does not recover a failed VM, so the plan replaces it. Without keep_boot_disk, that "+
			"deletes the boot disk and the address that it made."))
	case vm.Status.Halted():
		diags.AddWarning("VM "+vm.Name+" is suspended",
			"It is not running, and only Fluence can end that. Check the account's balance, or ask Fluence support. "+
				"Its disks and address are still billed.")
	case vm.RestartRequired && !restartPlanned:
		diags.AddWarning("VM "+vm.Name+" waits for a restart",
			"A change of its disks or interfaces is not live yet. It was made outside Terraform, or by a run that "+
				"was killed. Restart the VM in the Fluence console.")
	}
}

// Update acts on the plan alone. The configuration that comes with it has not been through ignore_changes.
func (r *vmResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state vmModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	private := loadPrivate(ctx, req.Private, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	plan.clearUnknownArguments()
	if plan.ID.IsUnknown() {
		r.relaunch(ctx, req, resp, plan, state)
		return
	}
	update, changesHardware := plan.update(state, private.Imported)
	id := state.ID.ValueString()

	err := r.rename(ctx, plan, state)
	switch {
	case err != nil:
	case changesHardware || private.RestartOwed:
		editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) { p.RestartOwed = true })
		if update.OwnedPublicIPIDs, err = r.client.UpdateVM(ctx, id, update); err == nil {
			err = r.observeRunning(ctx, &plan, &resp.Diagnostics)
		}
	default:
		var vm fluence.VM
		vm, err = r.client.VM(ctx, id)
		plan.observe(vm)
	}
	plan.OwnedPublicIPIDs = textList(update.OwnedPublicIPIDs)
	if r.failed(&resp.Diagnostics, "update", state.Name, err) {
		// A refresh finds every other step that was made, but cannot tell who made an address.
		state.setOwned(plan.owned())
		resp.Diagnostics.Append(resp.State.Set(ctx, &state)...)
		return
	}
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) { p.RestartOwed = false })
	recordUpdated(ctx, req, resp, &plan)
}

func (r *vmResource) rename(ctx context.Context, plan, state vmModel) error {
	if !plan.Name.Equal(state.Name) {
		if err := r.client.RenameVM(ctx, state.ID.ValueString(), plan.Name.ValueString()); err != nil {
			return err
		}
	}
	return r.renameBootDisk(ctx, plan, state)
}

func (r *vmResource) renameBootDisk(ctx context.Context, plan, state vmModel) error {
	if plan.BootDisk.inline() && differs[identical](plan.BootDisk.Name, state.BootDisk.Name) {
		return r.client.RenameStorage(ctx, state.BootDiskID.ValueString(), plan.BootDisk.Name.ValueString())
	}
	return nil
}

func (r *vmResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m vmModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	borrowed := loadPrivate(ctx, req.Private, &resp.Diagnostics).Borrowed
	if resp.Diagnostics.HasError() {
		return
	}
	bootDisk := m.BootDiskID.ValueString()
	// A killed relaunch may have left a VM on the boot disk that state does not know.
	if !fluence.HasID(borrowed, bootDisk) && r.failed(&resp.Diagnostics, "destroy", m.Name,
		r.client.EndAbandonedVMs(ctx, bootDisk)) {
		return
	}
	// What the VM's successor is going to use stays.
	owned := m.owned()
	owned.StorageIDs = fluence.WithoutIDs(owned.StorageIDs, borrowed...)
	owned.PublicIPIDs = fluence.WithoutIDs(owned.PublicIPIDs, borrowed...)
	if !r.failed(&resp.Diagnostics, "destroy", m.Name, r.client.DeleteVM(ctx, m.ID.ValueString(), owned)) {
		warnOfKept(m, &resp.Diagnostics)
	}
}
