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

func (r *vmResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m vmModel
	ctx, cancel := r.beginRead(ctx, req, resp, &m)
	defer cancel()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	r.account.refreshed.Store(m.ID.ValueString(), true)
	vm, err := r.client.RecentVM(ctx, m.ID.ValueString())
	var gone error
	if errors.Is(err, fluence.ErrGone) {
		gone = err
	}
	if err = fluence.IgnoreGone(err); err == nil {
		err = m.inheritAddress(ctx, r.client, vm)
	}
	if r.failed(&resp.Diagnostics, "read", m.ID, err) {
		return
	}
	if gone != nil {
		r.readEnded(ctx, resp, m, gone)
		return
	}
	r.noteAPIKey(ctx, resp.Private, &resp.Diagnostics)
	imported := m.BootDisk == nil
	if r.failed(&resp.Diagnostics, "read", text(vm.Name), r.refresh(ctx, &m, vm)) {
		return
	}
	if imported {
		mark(ctx, resp.Private, importedKey, true, &resp.Diagnostics)
		warnOfKept(m, &resp.Diagnostics)
	}
	warnOfVMStatus(vm, &resp.Diagnostics)
	r.warnOfUnknownStatus(vm.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

// readEnded keeps a VM that no longer exists in state for as long as something that it made is billed.
func (r *vmResource) readEnded(ctx context.Context, resp *resource.ReadResponse, m vmModel, gone error) {
	left, err := remaining(ctx, r.client, m.owned())
	if r.failed(&resp.Diagnostics, "read", m.Name, err) {
		return
	}
	ids := slices.Concat(left.StorageIDs, left.PublicIPIDs)
	if len(ids) == 0 {
		warnOfKept(m, &resp.Diagnostics)
		r.drop(ctx, resp, m.ID, gone)
		return
	}
	m.Status = text(string(fluence.Terminated))
	m.setOwned(m.owned())
	resp.Diagnostics.AddWarning("VM "+m.Name.ValueString()+" was terminated outside Terraform",
		"The disks and addresses that it made are still billed: "+strings.Join(ids, ", ")+
			". Replacing or destroying the VM deletes them, with the data on them. To keep them, remove the VM from state and import them.")
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *vmResource) refresh(ctx context.Context, m *vmModel, vm fluence.VM) error {
	imported := m.BootDisk == nil
	owned := m.owned()
	m.observe(vm)
	m.UserID = r.userID(ctx, m.UserID)
	if imported {
		// Both ways to write the block are filled in, since either may be in the configuration.
		m.BootDisk = &bootDiskModel{StorageID: m.BootDiskID, Name: m.Name, VolumeGB: types.Int64Value(0)}
	}
	if isSet(m.BootDiskID) && !m.BootDisk.VolumeGB.IsNull() {
		disk, err := r.client.RecentStorage(ctx, m.BootDiskID.ValueString())
		if err == nil {
			m.BootDisk.observe(disk)
		} else if fluence.IgnoreGone(err) != nil {
			return err
		}
	}

	m.setOwned(owned)
	nics, err := r.client.RecentInterfaces(ctx, vm)
	if errors.Is(err, fluence.ErrInterfacesHidden) {
		return nil
	}
	if err != nil {
		return err
	}
	if imported {
		m.Interfaces = describeInterfaces(nics)
	}
	var ip fluence.PublicIP
	if id := publicInterface(nics).PublicIPID; id != "" {
		if ip, err = r.client.RecentPublicIP(ctx, id); fluence.IgnoreGone(err) != nil {
			return err
		}
	}
	m.observeNetwork(nics, ip.Address)
	return nil
}

func warnOfVMStatus(vm fluence.VM, diags *diag.Diagnostics) {
	switch {
	case vm.Status == fluence.Failed:
		diags.AddWarning("VM "+vm.Name+" has failed", strings.TrimSpace(vm.Failure.String()+
			"\n\nFluence does not recover a failed VM, so the plan replaces it. That deletes the boot disk and the address that it made."))
	case vm.Status.Halted():
		diags.AddWarning("VM "+vm.Name+" is suspended",
			"It is not running, and only Fluence can end that. Check the account's balance, or ask Fluence support. Its disks and address are still billed.")
	}
}

// observeRunning fills in the results of an apply, and waits for the addresses among them.
func (r *vmResource) observeRunning(ctx context.Context, m *vmModel, configured []interfaceModel, diags *diag.Diagnostics) error {
	id := m.ID.ValueString()
	nics, complete, err := r.client.AwaitAddresses(ctx, id)
	if err != nil {
		return err
	}
	if !complete {
		diags.AddWarning("VM "+m.Name.ValueString()+" reports no private address",
			"It is launched, but Fluence has seen no address on a private interface. The image may lack the QEMU guest agent. A later refresh fills in private_ip_address.")
	}
	var ip fluence.PublicIP
	if ipID := publicInterface(nics).PublicIPID; ipID != "" {
		if ip, err = r.client.AwaitPublicIP(ctx, ipID); err != nil {
			return err
		}
	}
	vm, err := r.client.AwaitVM(ctx, id)
	if err != nil {
		return err
	}
	for i, j := range pair(configured, describeInterfaces(nics)) {
		if j >= 0 {
			m.Interfaces[i].ID = text(nics[j].ID)
		}
	}
	m.observe(vm)
	m.observeNetwork(nics, ip.Address)
	return nil
}

func (r *vmResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m vmModel
	ctx, cancel := r.beginDelete(ctx, req, resp, &m)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	owned := spareBorrowed(ctx, req.Private, m.owned())
	if !r.failed(&resp.Diagnostics, "destroy", m.Name, r.client.DeleteVM(ctx, m.ID.ValueString(), owned)) {
		warnOfKept(m, &resp.Diagnostics)
	}
}
