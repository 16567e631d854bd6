package fluence

import (
	"context"
	"slices"
)

// A VMUpdate describes the changes of a running VM that may need a restart.
type VMUpdate struct {
	// BootDiskGB is the size to grow the boot disk to, or 0.
	BootDiskGB int64
	// DataDiskIDs is all the data disks that the VM should have. Nil leaves them alone.
	DataDiskIDs *[]string
	// Network is nil to leave the interfaces alone.
	Network *Network

	// OwnedPublicIPIDs is the addresses that were made for the VM. One of them serves an interface that names none.
	OwnedPublicIPIDs []string
	// DeleteOwnedAddresses says that the VM no longer needs them.
	DeleteOwnedAddresses bool
}

// A Network describes the interfaces that a running VM should have.
type Network struct {
	Interfaces []InterfaceSpec
	// EnforceDefault moves the default route to the interface that is marked for it. Otherwise the route stays
	// where Fluence puts it, since Fluence may refuse to move it.
	EnforceDefault bool
	// Managed is what the caller set up before. Only these interfaces are ever removed, and only their groups cleared.
	Managed []Interface
}

// UpdateVM makes all the changes and then restarts the VM once if Fluence asks for that. It works from what the VM
// has now, so it also finishes an earlier attempt. It returns the addresses that the VM owns, also beside an error.
func (c *Client) UpdateVM(ctx context.Context, id string, u VMUpdate) (ownedPublicIPIDs []string, err error) {
	err = c.ChangeVM(ctx, id, func(vm VM) error {
		if err := c.updateDisks(ctx, vm, u); err != nil {
			return err
		}
		if err := c.updateNetwork(ctx, vm, &u); err != nil || !u.DeleteOwnedAddresses {
			return err
		}
		// An unfinished update may have attached an address that is not among the managed interfaces.
		hasOwnedAddress := func(nic Interface) bool { return HasID(u.OwnedPublicIPIDs, nic.PublicIPID) }
		return c.RemoveInterfaces(ctx, id, hasOwnedAddress)
	})
	if err != nil || !u.DeleteOwnedAddresses {
		return u.OwnedPublicIPIDs, err
	}
	// An address stays attached until the restart, so it can be deleted only now.
	if err := c.DeleteResources(ctx, Resources{PublicIPIDs: u.OwnedPublicIPIDs}); err != nil {
		return u.OwnedPublicIPIDs, err
	}
	return nil, nil
}

func (c *Client) updateDisks(ctx context.Context, vm VM, u VMUpdate) error {
	if u.BootDiskGB > 0 {
		if err := c.growStorage(ctx, vm.BootDiskID, u.BootDiskGB); err != nil {
			return err
		}
	}
	if u.DataDiskIDs == nil {
		return nil
	}
	for _, id := range WithoutIDs(vm.DataDiskIDs, *u.DataDiskIDs...) {
		if err := c.detachDisk(ctx, vm.ID, id); err != nil {
			return err
		}
	}
	for _, id := range WithoutIDs(*u.DataDiskIDs, vm.DataDiskIDs...) {
		if err := c.attachDisk(ctx, vm.ID, id); err != nil {
			return err
		}
	}
	return nil
}

// updateNetwork rewires the VM, and keeps the update's list of owned addresses current.
func (c *Client) updateNetwork(ctx context.Context, vm VM, u *VMUpdate) error {
	if u.Network == nil {
		return nil
	}
	network := *u.Network
	if i := slices.IndexFunc(network.Interfaces, InterfaceSpec.needsAddress); i >= 0 {
		if err := c.ensureOwnedAddress(ctx, vm, u); err != nil {
			return err
		}
		network.Interfaces = slices.Clone(network.Interfaces)
		network.Interfaces[i].PublicIPID = u.OwnedPublicIPIDs[0]
	}
	return c.rewire(ctx, vm, network)
}

// ensureOwnedAddress makes the first of the owned addresses one that is ready. A running VM
// may be unable to make an address, so it is reserved separately and counted as the VM's.
func (c *Client) ensureOwnedAddress(ctx context.Context, vm VM, u *VMUpdate) error {
	left, err := c.publicIPs.remaining(ctx, u.OwnedPublicIPIDs)
	if err != nil {
		return err
	}
	u.OwnedPublicIPIDs = left
	if len(left) == 0 {
		ip, err := c.CreatePublicIP(ctx, vm.ClusterID, vm.Name)
		if err != nil {
			return err
		}
		u.OwnedPublicIPIDs = []string{ip.ID}
	}
	_, err = c.AwaitPublicIP(ctx, u.OwnedPublicIPIDs[0])
	return err
}

// rewire brings a VM's interfaces in line with a network whose public interface names its address.
// Call it within ChangeVM.
func (c *Client) rewire(ctx context.Context, vm VM, network Network) error {
	before, err := c.Interfaces(ctx, vm.ID)
	if err != nil {
		return err
	}
	matches := MatchInterfaces(network.Interfaces, before)
	var wanted []string
	var defaultID string
	// Private interfaces go first, since a public one's group must be in their VPC.
	for _, kind := range []string{Private, Public} {
		for i, spec := range network.Interfaces {
			if spec.Kind != kind {
				continue
			}
			var existing Interface
			if matches[i] >= 0 {
				existing = before[matches[i]]
			}
			managed, _ := InterfaceWithID(network.Managed, existing.ID)
			id, err := c.connect(ctx, vm, spec, existing, managed.SecurityGroupID != "")
			if err != nil {
				return err
			}
			wanted = append(wanted, id)
			if spec.Default {
				defaultID = id
			}
		}
	}
	if network.EnforceDefault {
		if err := c.ensureDefaultInterface(ctx, vm.ID, defaultID); err != nil {
			return err
		}
	}
	return c.RemoveInterfaces(ctx, vm.ID, func(nic Interface) bool {
		_, managed := InterfaceWithID(network.Managed, nic.ID)
		return managed && !HasID(wanted, nic.ID)
	})
}

// connect gives a VM an interface with the spec's subnet or address and group, and returns its ID. nic is the
// interface that stands for the spec, if there is one, and ownsGroup says whether its group is the caller's to clear.
func (c *Client) connect(
	ctx context.Context, vm VM, spec InterfaceSpec, nic Interface, ownsGroup bool,
) (id string, err error) {
	otherAddress := spec.reserved() && !SameID(spec.PublicIPID, nic.PublicIPID)
	otherSubnet := spec.SubnetID != "" && !SameID(spec.SubnetID, nic.SubnetID)
	switch {
	case nic.ID == "":
		nic, err = c.addCompleted(ctx, vm, spec)
	case otherAddress:
		if err = c.dropInterface(ctx, vm.ID, nic); err == nil {
			nic, err = c.addCompleted(ctx, vm, spec)
		}
	case otherSubnet:
		// The old group may not be in the new subnet's VPC, so it goes before the move.
		if ownsGroup && !SameID(spec.SecurityGroupID, nic.SecurityGroupID) {
			err = c.BindSecurityGroup(ctx, vm.ID, nic.ID, "")
			nic.SecurityGroupID = ""
		}
		if err == nil {
			err = c.moveInterface(ctx, vm.ID, nic.ID, spec.SubnetID)
		}
	}
	leavesGroup := spec.SecurityGroupID == "" && !ownsGroup
	if err != nil || leavesGroup || SameID(spec.SecurityGroupID, nic.SecurityGroupID) {
		return nic.ID, err
	}
	return nic.ID, c.BindSecurityGroup(ctx, vm.ID, nic.ID, spec.SecurityGroupID)
}

// addCompleted is AddInterface for a spec that may leave its subnet open.
func (c *Client) addCompleted(ctx context.Context, vm VM, spec InterfaceSpec) (Interface, error) {
	completed, err := c.completeInterfaces(ctx, vm.ClusterID, []InterfaceSpec{spec})
	if err != nil {
		return Interface{}, err
	}
	return c.AddInterface(ctx, vm.ID, completed[0])
}

func (c *Client) ensureDefaultInterface(ctx context.Context, vmID, id string) error {
	nics, err := c.Interfaces(ctx, vmID)
	if nic, _ := InterfaceWithID(nics, id); err != nil || nic.Default {
		return err
	}
	err = c.setDefaultInterface(ctx, vmID, id)
	if Refused(err) && PublicInterface(nics).Default {
		// Fluence itself gave the role to the address when it was attached, and may not give it back.
		return nil
	}
	return err
}
