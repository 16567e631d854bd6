package fluence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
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

// CheckStaticIPs returns an error if the interface's addresses are outside its subnet, or are taken by a VM other
// than the one that boots bootDiskID.
func (c *Client) CheckStaticIPs(ctx context.Context, nic InterfaceSpec, bootDiskID string) error {
	if len(nic.StaticIPs) == 0 || nic.SubnetID == "" {
		return nil
	}
	subnet, err := c.RecentSubnet(ctx, nic.SubnetID)
	if unauthorised(err) {
		// An API key may be allowed to rent VMs, and not to read subnets.
		return nil
	}
	if err != nil {
		return err
	}
	holders, err := c.addressHolders(ctx, subnet)
	if err != nil {
		return err
	}
	v4, _ := netip.ParsePrefix(subnet.IPv4CIDR)
	v6, _ := netip.ParsePrefix(subnet.IPv6CIDR)
	for _, text := range nic.StaticIPs {
		ip, _ := netip.ParseAddr(text)
		if !v4.Contains(ip) && !v6.Contains(ip) {
			return fmt.Errorf("%s is outside the subnet %s: choose an address in %s", text, subnet.Name,
				cmp.Or(subnet.IPv4CIDR, subnet.IPv6CIDR))
		}
		if holder, taken := holders[ip]; taken && !SameID(holder.BootDiskID, bootDiskID) {
			return fmt.Errorf("VM %s has the address %s: choose another, or free it in an apply of its own",
				holder.Name, text)
		}
	}
	return nil
}

// addressHolders returns the VM of each address that is taken in a subnet.
func (c *Client) addressHolders(ctx context.Context, subnet Subnet) (map[netip.Addr]VM, error) {
	vms, err := c.vms.listRecent(ctx)
	if err != nil {
		return nil, err
	}
	holders := map[netip.Addr]VM{}
	for _, vm := range vms {
		if vm.Status.Ending() || !SameID(vm.ClusterID, subnet.ClusterID) {
			continue
		}
		nics, err := c.RecentInterfaces(ctx, vm)
		if IgnoreGone(err) != nil && !errors.Is(err, ErrInterfacesHidden) {
			return nil, err
		}
		for _, nic := range nics {
			for _, text := range slices.Concat(nic.StaticIPs, nic.AssignedIPs) {
				if ip, err := netip.ParseAddr(text); err == nil && SameID(nic.SubnetID, subnet.ID) {
					holders[ip] = vm
				}
			}
		}
	}
	return holders, nil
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

// launchAtAddress waits for the old VM's private address to become free. After that it prefers a running VM at
// another address to none, unless the address is a static one.
func (c *Client) launchAtAddress(ctx context.Context, r Relaunch) error {
	i := slices.IndexFunc(r.Interfaces, func(nic InterfaceSpec) bool {
		keepsAddress := len(nic.StaticIPs) == 0 || slices.Contains(nic.StaticIPs, r.PrivateAddress)
		return nic.Kind == Private && SameID(nic.SubnetID, r.PrivateSubnetID) && keepsAddress
	})
	if i < 0 || r.PrivateAddress == "" {
		return c.LaunchVM(ctx, r.Launch)
	}

	var exists bool
	atAddress := r.Launch
	atAddress.Interfaces = slices.Clone(r.Interfaces)
	if len(r.Interfaces[i].StaticIPs) == 0 {
		atAddress.Interfaces[i].StaticIPs = []string{r.PrivateAddress}
	}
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

// RelaunchedAs joins the IDs of the first and the current VM on a boot disk, in an instance_id. Package target knows
// this form too.
const RelaunchedAs = "/relaunched-as/"

// CurrentVM returns the ID of the VM that an instance_id stands for now, or "" if it names no Fluence VM.
func CurrentVM(instanceID string) string {
	first, current, _ := strings.Cut(strings.TrimSpace(instanceID), RelaunchedAs)
	if id := cmp.Or(current, first); IsID(id) {
		return id
	}
	return ""
}
