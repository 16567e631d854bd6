package fluence

import (
	"context"
	"net/http"
	"time"
)

// ChangeVM runs edit on a running VM, and then restarts it once if the API asks for that.
// The lock is given up in between, so that changes which queued meanwhile share the restart.
func (c *Client) ChangeVM(ctx context.Context, id string, edit func(VM) error) error {
	if err := c.withVM(ctx, id, edit); err != nil {
		return err
	}
	return c.withVM(ctx, id, func(vm VM) error { return c.restartIfRequired(ctx, vm) })
}

// withVM runs use on a settled VM while no other caller of this client changes or restarts it.
func (c *Client) withVM(ctx context.Context, id string, use func(VM) error) error {
	unlock, err := c.locks.lock(ctx, "VM "+NormalID(id))
	if err != nil {
		return err
	}
	defer unlock()
	vm, err := c.vms.awaitUsable(ctx, id, nil)
	if err != nil {
		return err
	}
	return use(vm)
}

// GrowAttachedStorage is GrowStorage with the restart that the disk's VM may need to see the new size.
func (c *Client) GrowAttachedStorage(ctx context.Context, id string, volumeGB int64) error {
	grow := func(VM) error { return c.GrowStorage(ctx, id, volumeGB) }
	disk, err := c.Storage(ctx, id)
	if err != nil {
		return err
	}
	for _, vmID := range disk.AttachedVMIDs {
		if err := c.ChangeVM(ctx, vmID, grow); err == nil || IgnoreStopped(err) != nil {
			return err
		}
	}
	return grow(VM{})
}

// restartIfRequired needs a settled VM: while one is updating, its flag may be stale.
func (c *Client) restartIfRequired(ctx context.Context, before VM) error {
	if !before.RestartRequired {
		return nil
	}
	began := func(vm VM) bool {
		return vm.Status != Launched || !vm.RestartRequired || vm.ReadySince != before.ReadySince
	}
	err := c.do(ctx, request{
		method: http.MethodPost, path: join(c.vms.path, before.ID, "restart"), busy: inTransition,
		done: func(ctx context.Context) (bool, error) {
			// A refused restart is repeated after the VM has settled, and an accepted one has cleared the flag by then.
			vm, err := c.vms.awaitUsable(ctx, before.ID, nil)
			return err == nil && began(vm), err
		},
	}, nil)
	if err != nil {
		return err
	}
	// The VM may show "launched" for a moment before the restart begins.
	start := time.Now()
	if _, err := c.vms.await(ctx, before.ID, func(vm VM) (bool, error) { return began(vm) || time.Since(start) > busyPatience, nil }); err != nil {
		return err
	}
	_, err = c.vms.awaitUsable(ctx, before.ID, nil)
	return err
}

// editVM sends one change of a running VM and waits until the VM has settled again.
func (c *Client) editVM(ctx context.Context, vmID string, r request) error {
	if r.busy == nil {
		r.busy = inTransition
	}
	err := c.do(ctx, r, nil)
	if r.method == http.MethodDelete && hasStatus(err, http.StatusNotFound) {
		var done bool
		if done, err = r.done(ctx); !done && err == nil {
			err = c.do(ctx, r, nil)
		}
	}
	if err != nil {
		return err
	}
	_, err = c.vms.awaitUsable(ctx, vmID, nil)
	return err
}

// AttachDisk adds a data disk to a running VM. Call it within ChangeVM.
func (c *Client) AttachDisk(ctx context.Context, vmID, storageID string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "storages"), body: NormalID(storageID),
		done: c.vms.check(vmID, func(vm VM) bool { return HasID(vm.DataDiskIDs, storageID) }),
	})
}

// DetachDisk takes a data disk from a running VM. Call it within ChangeVM.
func (c *Client) DetachDisk(ctx context.Context, vmID, storageID string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodDelete, path: join(c.vms.path, vmID, "storages", storageID),
		done: c.vms.check(vmID, func(vm VM) bool { return !HasID(vm.DataDiskIDs, storageID) }),
	})
}

// restartNow is for a caller inside withVM whose next step needs the last one to be live.
func (c *Client) restartNow(ctx context.Context, id string) error {
	vm, err := c.vms.awaitUsable(ctx, id, nil)
	if err != nil {
		return err
	}
	return c.restartIfRequired(ctx, vm)
}
