package fluence

import (
	"context"
	"slices"
	"time"
)

// Fluence can change neither the size of a VM nor its static addresses. But the boot disk of a VM that has ended can
// boot another, which is called a relaunch here.

// keepHostKeys is the user data of a relaunch. Should cloud-init take the new VM for a first boot, it would replace
// the SSH host keys by default. The user's own data has had its first boot on this disk, and is not run again.
const keepHostKeys = "#cloud-config\nssh_deletekeys: false\n"

// leaseTimeout is how long the private address of a VM that has ended may take to become free.
const leaseTimeout = 30 * time.Second

// A Relaunch describes a VM that takes the place of another, and boots its disk.
type Relaunch struct {
	// Launch describes the new VM. Its boot disk is an existing one, and its user data is ignored.
	Launch
	// OldID is the VM that has or had the disk. It may be in any status, or gone.
	OldID string
	// BootDiskGB is the size to grow the boot disk to, or 0.
	BootDiskGB int64
	// PrivateAddress, if set, is asked for on the interface in PrivateSubnetID. If Fluence refuses, it chooses another.
	PrivateAddress, PrivateSubnetID string
}

// RelaunchVM ends a VM and launches its successor. It deletes no disk, and can be repeated after any error.
func (c *Client) RelaunchVM(ctx context.Context, r Relaunch) error {
	var err error
	if r.SSHKeyIDs, err = c.existingKeys(ctx, r.SSHKeyIDs); err != nil {
		return err
	}
	r.CloudInit = keepHostKeys
	if err := c.DeleteVM(ctx, r.OldID, Resources{}); err != nil {
		return err
	}
	if err := c.EndAbandonedVMs(ctx, r.BootDisk.StorageID); err != nil {
		return err
	}
	if err := c.growStorage(ctx, r.BootDisk.StorageID, r.BootDiskGB); err != nil {
		return err
	}
	return c.launchAtAddress(ctx, r)
}

// existingKeys leaves out the keys that have been deleted, for which Fluence would refuse the new VM.
func (c *Client) existingKeys(ctx context.Context, ids []string) ([]string, error) {
	keys, err := c.SSHKeys(ctx)
	if unauthorised(err) {
		// An API key may be allowed to rent VMs, and not to list SSH keys.
		return ids, nil
	}
	deleted := func(id string) bool {
		return !slices.ContainsFunc(keys, func(key SSHKey) bool { return SameID(key.ID, id) })
	}
	return slices.DeleteFunc(slices.Clone(ids), deleted), err
}

// launchAtAddress prefers a running VM at another private address to none.
func (c *Client) launchAtAddress(ctx context.Context, r Relaunch) error {
	i := slices.IndexFunc(r.Interfaces, func(nic InterfaceSpec) bool {
		return nic.Kind == Private && SameID(nic.SubnetID, r.PrivateSubnetID) && len(nic.StaticIPs) == 0
	})
	if i < 0 || r.PrivateAddress == "" {
		return c.LaunchVM(ctx, r.Launch)
	}

	var exists bool
	atAddress := r.Launch
	atAddress.Interfaces = slices.Clone(r.Interfaces)
	atAddress.Interfaces[i].StaticIPs = []string{r.PrivateAddress}
	atAddress.Record = func(receipt Receipt) {
		exists = receipt.ID != ""
		r.Record(receipt)
	}
	var launchErr error
	settled, err := poll(ctx, leaseTimeout, func() (bool, error) {
		launchErr = c.LaunchVM(ctx, atAddress)
		return exists || !refusesReservedAddress(launchErr), nil
	})
	switch {
	case err != nil:
		return err
	case settled:
		return launchErr
	}
	return c.LaunchVM(ctx, r.Launch)
}
