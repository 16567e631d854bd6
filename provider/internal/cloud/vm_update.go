package cloud

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// restartOwedKey marks, in private state, an update that began to change hardware and did not
// finish. The next refresh may find every change made, and only the restart missing.
const restartOwedKey = "restart_owed"

func (r *vmResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state vmModel
	ctx, cancel := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	var config vmModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	// The configuration of an apply has not been through ignore_changes, so only the plan says where the route goes.
	for i := range min(len(config.Interfaces), len(plan.Interfaces)) {
		if planned := plan.Interfaces[i].Default; isKnown(planned) && isKnown(config.Interfaces[i].Default) {
			config.Interfaces[i].Default = planned
		}
	}
	imported := marked(ctx, req.Private, importedKey)
	network := planNetwork(config.Interfaces, state.Interfaces, imported)
	u := vmUpdate{client: r.client, config: config, state: state, network: network, imported: imported, owned: ownedAfter(config, state)}

	err := u.rename(ctx)
	if err == nil && (hardwareChanges(config, state, network) || marked(ctx, req.Private, restartOwedKey)) {
		mark(ctx, resp.Private, restartOwedKey, true, &resp.Diagnostics)
		if err = u.changeHardware(ctx); err == nil {
			err = r.observeRunning(ctx, &plan, config.Interfaces, &resp.Diagnostics)
		}
	} else if err == nil {
		var vm fluence.VM
		vm, err = r.client.VM(ctx, state.ID.ValueString())
		// Values that were unknown at plan may have turned out to change nothing.
		plan = plannedVM(config, state, network)
		plan.observe(vm)
	}
	if r.failed(&resp.Diagnostics, "update", state.Name, err) {
		// A refresh finds every other step that was made, but cannot tell who made an address.
		state.setOwned(u.owned)
		resp.Diagnostics.Append(resp.State.Set(ctx, &state)...)
		return
	}
	plan.setOwned(u.owned)
	mark(ctx, resp.Private, restartOwedKey, false, &resp.Diagnostics)
	recordUpdated(ctx, req, resp, &plan)
}

// A vmUpdate is one in-place change of a VM.
type vmUpdate struct {
	client        *fluence.Client
	config, state vmModel
	network       networkPlan
	imported      bool
	owned         fluence.Resources
}

func (u *vmUpdate) rename(ctx context.Context) error {
	if !u.config.Name.Equal(u.state.Name) {
		if err := u.client.RenameVM(ctx, u.state.ID.ValueString(), u.config.Name.ValueString()); err != nil {
			return err
		}
	}
	if renamesBootDisk(u.config, u.state) {
		return u.client.RenameStorage(ctx, u.state.BootDiskID.ValueString(), u.config.BootDisk.Name.ValueString())
	}
	return nil
}

func (u *vmUpdate) changeHardware(ctx context.Context) error {
	var unwanted []string
	if !slices.ContainsFunc(u.config.Interfaces, interfaceModel.ownsAddress) {
		unwanted = u.owned.PublicIPIDs
	}
	err := u.client.ChangeVM(ctx, u.state.ID.ValueString(), func(vm fluence.VM) error {
		if err := u.changeDisks(ctx, vm); err != nil {
			return err
		}
		if err := u.changeNetwork(ctx, vm); err != nil || len(unwanted) == 0 || u.network.public {
			return err
		}
		// An unfinished update may have attached an address that no block in state names.
		return u.client.RemoveInterfaces(ctx, vm.ID, func(nic fluence.Interface) bool { return fluence.HasID(unwanted, nic.PublicIPID) })
	})
	if err != nil {
		return err
	}
	// The restart has released them.
	if err := u.client.DeleteResources(ctx, fluence.Resources{PublicIPIDs: unwanted}); err != nil {
		return err
	}
	u.owned.PublicIPIDs = without(u.owned.PublicIPIDs, unwanted...)
	return nil
}

func (u *vmUpdate) changeNetwork(ctx context.Context, vm fluence.VM) error {
	if !u.network.changes() {
		return nil
	}
	w := rewiring{client: u.client, vm: vm, want: slices.Clone(wantedInterfaces(u.config.Interfaces, u.state.Interfaces, u.imported))}
	if !u.imported {
		w.had = u.state.Interfaces
	}
	if i := slices.IndexFunc(w.want, interfaceModel.ownsAddress); i >= 0 {
		address, err := u.ownAddress(ctx, vm, u.network.blocks[i])
		if err != nil {
			return err
		}
		w.want[i].PublicIPID = text(address)
	}
	return w.run(ctx)
}

func (u *vmUpdate) changeDisks(ctx context.Context, vm fluence.VM) error {
	if growsBootDisk(u.config, u.state) {
		if err := u.client.GrowStorage(ctx, vm.BootDiskID, u.config.BootDisk.VolumeGB.ValueInt64()); err != nil {
			return err
		}
	}
	if u.config.DataDiskIDs.IsNull() {
		return nil
	}
	want := textsOf(u.config.DataDiskIDs)
	for _, id := range without(vm.DataDiskIDs, want...) {
		if err := u.client.DetachDisk(ctx, vm.ID, id); err != nil {
			return err
		}
	}
	for _, id := range without(want, vm.DataDiskIDs...) {
		if err := u.client.AttachDisk(ctx, vm.ID, id); err != nil {
			return err
		}
	}
	return nil
}

// ownAddress returns the address for a public block that names none. A running VM
// may be unable to make one, so it is reserved separately and counted as the VM's.
func (u *vmUpdate) ownAddress(ctx context.Context, vm fluence.VM, planned interfaceModel) (string, error) {
	if isSet(planned.PublicIPID) {
		return planned.PublicIPID.ValueString(), nil
	}
	left, err := remaining(ctx, u.client, fluence.Resources{PublicIPIDs: u.owned.PublicIPIDs})
	if err != nil {
		return "", err
	}
	if u.owned.PublicIPIDs = left.PublicIPIDs; len(left.PublicIPIDs) == 0 {
		ip, err := u.client.CreatePublicIP(ctx, vm.ClusterID, vm.Name)
		if err != nil {
			return "", err
		}
		u.owned.PublicIPIDs = []string{ip.ID}
	}
	ip, err := u.client.AwaitPublicIP(ctx, u.owned.PublicIPIDs[0])
	return ip.ID, err
}
