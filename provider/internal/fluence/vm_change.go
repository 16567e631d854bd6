package fluence

import (
	"context"
	"net/http"
	"time"
)

// EditVM runs edit while no other caller of this client changes or restarts the VM.
// Follow it with RestartIfRequired: edits that queued up meanwhile then share one restart.
func (c *Client) EditVM(ctx context.Context, id string, edit func(VM) error) error {
	unlock, err := c.locks.lock(ctx, "VM "+NormalID(id))
	if err != nil {
		return err
	}
	defer unlock()
	vm, err := c.vms.awaitUsable(ctx, id, nil)
	if err != nil {
		return err
	}
	return edit(vm)
}

// RestartIfRequired waits for a VM to settle, and restarts it once if the API asks for that.
func (c *Client) RestartIfRequired(ctx context.Context, id string) error {
	return c.EditVM(ctx, id, func(vm VM) error { return c.restartIfRequired(ctx, vm) })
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

// AttachDisk adds a data disk to a running VM. Call it within EditVM.
func (c *Client) AttachDisk(ctx context.Context, vmID, storageID string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "storages"), body: NormalID(storageID),
		done: c.vms.check(vmID, func(vm VM) bool { return HasID(vm.DataDiskIDs, storageID) }),
	})
}

// DetachDisk takes a data disk from a running VM. Call it within EditVM.
func (c *Client) DetachDisk(ctx context.Context, vmID, storageID string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodDelete, path: join(c.vms.path, vmID, "storages", storageID),
		done: c.vms.check(vmID, func(vm VM) bool { return !HasID(vm.DataDiskIDs, storageID) }),
	})
}

// RestartNow is RestartIfRequired for a caller inside EditVM whose next step needs the last one to be live.
func (c *Client) RestartNow(ctx context.Context, id string) error {
	vm, err := c.vms.awaitUsable(ctx, id, nil)
	if err != nil {
		return err
	}
	return c.restartIfRequired(ctx, vm)
}
