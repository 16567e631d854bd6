package fluence

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"
)

// detachTimeout is how long a detached disk may stay attached before the VM is restarted to free it.
const detachTimeout = 10 * time.Second

// The Release methods take an object from the running VMs that hold it, so that it can be
// deleted, and return their names. They restart a VM only if nothing else frees the object,
// since the VM's own update, which restarts it, usually follows.

// ReleaseStorage detaches a data disk.
func (c *Client) ReleaseStorage(ctx context.Context, id string) ([]string, error) {
	disk, err := c.Storage(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.release(ctx, disk.AttachedVMIDs, func(vm VM) (bool, error) {
		if !HasID(vm.DataDiskIDs, id) {
			return false, nil
		}
		if err := c.detachDisk(ctx, vm.ID, id); err != nil {
			return false, err
		}
		start := time.Now()
		disk, err := c.storages.await(ctx, id, func(s Storage) (bool, error) {
			return !HasID(s.AttachedVMIDs, vm.ID) || time.Since(start) > detachTimeout, nil
		})
		if err == nil && HasID(disk.AttachedVMIDs, vm.ID) {
			err = c.restartNow(ctx, vm.ID)
		}
		return true, err
	})
}

// ReleasePublicIP removes the interface that has an address.
func (c *Client) ReleasePublicIP(ctx context.Context, id string) ([]string, error) {
	ip, err := c.PublicIP(ctx, id)
	if err != nil || ip.VMID == "" {
		return nil, err
	}
	return c.release(ctx, []string{ip.VMID}, func(vm VM) (bool, error) {
		hasAddress := func(nic Interface) bool { return SameID(nic.PublicIPID, id) }
		if err := c.RemoveInterfaces(ctx, vm.ID, hasAddress); err != nil {
			return false, err
		}
		return true, c.restartNow(ctx, vm.ID)
	})
}

// ReleaseSecurityGroup unbinds a group.
func (c *Client) ReleaseSecurityGroup(ctx context.Context, id string) ([]string, error) {
	group, err := c.SecurityGroup(ctx, id)
	var names []string
	for _, a := range group.Attachments {
		if err != nil {
			break
		}
		var name []string
		name, err = c.release(ctx, []string{a.VMID}, func(vm VM) (bool, error) {
			return true, c.UnbindSecurityGroup(ctx, vm.ID, a.InterfaceID, id)
		})
		names = append(names, name...)
	}
	return names, err
}

// ReleaseSubnet removes the interfaces in a subnet, except default ones, which cannot go.
// The API does not say who is in a subnet, so the VMs are searched only if a delete is refused.
func (c *Client) ReleaseSubnet(ctx context.Context, id string) ([]string, error) {
	subnet, err := c.Subnet(ctx, id)
	if err != nil || !hasStatus(c.do(ctx, c.subnets.removal(id, nil), nil), http.StatusConflict) {
		return nil, err
	}
	vms, err := c.vms.list(ctx, url.Values{"clusterId": {subnet.ClusterID}})
	if err != nil {
		return nil, err
	}
	inside := func(nic Interface) bool { return SameID(nic.SubnetID, id) && !nic.Default }
	var members []string
	for _, vm := range vms {
		if len(vm.InterfaceIDs) > 1 && vm.Status.Usable() {
			found, err := c.anyInterface(vm.ID, inside)(ctx)
			if IgnoreStopped(c.blameEndedVM(ctx, vm.ID, err)) != nil {
				return nil, err
			}
			if found {
				members = append(members, vm.ID)
			}
		}
	}
	return c.release(ctx, members, func(vm VM) (bool, error) { return true, c.RemoveInterfaces(ctx, vm.ID, inside) })
}

// release calls take on each of the VMs that is running, and returns the names of those for which it reports true.
func (c *Client) release(ctx context.Context, vmIDs []string, take func(VM) (bool, error)) ([]string, error) {
	var names []string
	for _, id := range vmIDs {
		err := c.withVM(ctx, id, func(vm VM) error {
			taken, err := take(vm)
			if taken && err == nil {
				names = append(names, vm.Name)
			}
			return err
		})
		if IgnoreStopped(err) != nil {
			return names, err
		}
	}
	return names, nil
}

// IgnoreStopped drops the error of a change that found its VM gone, failed, suspended or a draft.
// Nothing can be detached from such a VM, and that must not block a destroy.
func IgnoreStopped(err error) error {
	if _, stopped := errors.AsType[*StatusError](err); stopped {
		return nil
	}
	return IgnoreGone(err)
}
