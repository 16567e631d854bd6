package fluence

import (
	"context"
	"errors"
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
	start := time.Now()
	vm, err := c.vms.await(ctx, id, func(vm VM) (bool, error) {
		// The status "unknown" may last for ever, and a destroy must get past the VM's attachments.
		if vm.Status == Unknown && time.Since(start) > outageTimeout {
			return false, c.vms.statusError(vm)
		}
		return c.vms.usable(vm, start)
	})
	if err != nil {
		return err
	}
	return c.blameEndedVM(ctx, id, use(vm))
}

// blameEndedVM replaces a refusal of a request about a VM with ErrGone or a *StatusError, if the VM has
// begun to end since it was read. A destroy ends a VM and frees its parts at the same time wherever
// the configuration does not order them, as after an import.
func (c *Client) blameEndedVM(ctx context.Context, id string, err error) error {
	if !Refused(err) || unauthorised(err) {
		return err
	}
	vm, readErr := c.VM(ctx, id)
	switch {
	case errors.Is(readErr, ErrGone):
		return readErr
	case readErr == nil && vm.Status.Ending():
		return c.vms.statusError(vm)
	}
	return err
}

// GrowAttachedStorage is growStorage with the restart that the disk's VM may need to see the new size.
func (c *Client) GrowAttachedStorage(ctx context.Context, id string, volumeGB int64) error {
	grow := func(VM) error { return c.growStorage(ctx, id, volumeGB) }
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

// editVM sends one change of a running VM and waits until the VM has settled again.
func (c *Client) editVM(ctx context.Context, vmID string, r request) error {
	if r.busy == nil {
		r.busy = inTransition
	}
	err := c.do(ctx, r, nil)
	// A 404 to a DELETE means that the part is gone already, or is spurious.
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

// attachDisk adds a data disk to a running VM. Call it within ChangeVM.
func (c *Client) attachDisk(ctx context.Context, vmID, storageID string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodPost, path: join(c.vms.path, vmID, "storages"), body: NormalID(storageID),
		done: c.vms.check(vmID, func(vm VM) bool { return HasID(vm.DataDiskIDs, storageID) }),
	})
}

// detachDisk takes a data disk from a running VM. Call it within ChangeVM.
func (c *Client) detachDisk(ctx context.Context, vmID, storageID string) error {
	return c.editVM(ctx, vmID, request{
		method: http.MethodDelete, path: join(c.vms.path, vmID, "storages", storageID),
		done: c.vms.check(vmID, func(vm VM) bool { return !HasID(vm.DataDiskIDs, storageID) }),
	})
}

// restartLag is how long a restart whose reply was lost gets to show itself before it is asked for again.
const restartLag = 3 * time.Second

// restartNow is for a caller inside withVM whose next step needs the last one to be live.
func (c *Client) restartNow(ctx context.Context, id string) error {
	vm, err := c.vms.awaitUsable(ctx, id, nil)
	if err != nil {
		return err
	}
	return c.restartIfRequired(ctx, vm)
}

// restartIfRequired needs a settled VM: while one is updating, its flag may be stale.
func (c *Client) restartIfRequired(ctx context.Context, before VM) error {
	if !before.RestartRequired {
		return nil
	}
	var restarted bool
	request := c.restartRequest(before.ID, func(ctx context.Context) (_ bool, err error) {
		restarted, err = c.awaitRestart(ctx, before, restartLag)
		return restarted, err
	})
	err := c.do(ctx, request, nil)
	if err == nil && !restarted {
		_, err = c.awaitRestart(ctx, before, busyTimeout)
	}
	return err
}

// awaitRestart waits until a VM runs, and reports whether it has restarted since before.
// It may go on showing "launched" for as long as lag before the restart begins.
func (c *Client) awaitRestart(ctx context.Context, before VM, lag time.Duration) (restarted bool, err error) {
	start := time.Now()
	_, err = c.vms.await(ctx, before.ID, func(vm VM) (bool, error) {
		running, err := c.vms.usable(vm, start)
		bootedAgain := running && (!vm.RestartRequired || vm.ReadySince != before.ReadySince)
		restarted = restarted || vm.Status == Restarting || bootedAgain
		return running && (restarted || time.Since(start) > lag), err
	})
	return restarted && err == nil, err
}
