package fluence

import (
	"context"
	"errors"
	"net/http"
	"sync"
)

// DeleteVM ends a VM in any status, and then deletes the given disks and addresses.
// They are the caller's own record: the API's list of retained resources also names
// those that the VM only borrowed.
func (c *Client) DeleteVM(ctx context.Context, id string, owned Resources) error {
	if err := IgnoreGone(c.endVM(ctx, id)); err != nil {
		return err
	}
	return c.DeleteResources(ctx, owned)
}

// DeleteResources deletes disks and addresses at once. A failure of one does not spare the others.
func (c *Client) DeleteResources(ctx context.Context, r Resources) error {
	errs := make([]error, len(r.StorageIDs)+len(r.PublicIPIDs))
	var all sync.WaitGroup
	for i, id := range r.StorageIDs {
		all.Go(func() { errs[i] = c.DeleteStorage(ctx, id) })
	}
	for i, id := range r.PublicIPIDs {
		all.Go(func() { errs[len(r.StorageIDs)+i] = c.DeletePublicIP(ctx, id) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (c *Client) endVM(ctx context.Context, id string) error {
	vm, err := c.VM(ctx, id)
	for tries := 0; err == nil && !vm.Status.Ending(); tries++ {
		refusal := c.requestEnd(ctx, vm)
		if refusal == nil {
			break
		}
		if !Refused(refusal) || hasStatus(refusal, http.StatusUnauthorized, http.StatusForbidden) || tries == absenceLooks {
			return refusal
		}
		if vm.Status == Failed && !hasStatus(refusal, http.StatusNotFound) {
			// Whether a failed VM can be terminated is not specified. It runs nothing, so its disks can go.
			return nil
		}
		// The VM was between two statuses, or has changed since it was read.
		vm, err = c.vms.await(ctx, id, func(vm VM) (bool, error) {
			return vm.Status.Usable() || vm.Status == Draft || vm.Status.stuck() && vm.Status != Suspending, nil
		})
	}
	if err != nil {
		return err
	}
	if vm.Status == Draft {
		return nil
	}
	_, err = c.vms.await(ctx, id, func(VM) (bool, error) { return false, nil })
	return err
}

func (c *Client) requestEnd(ctx context.Context, vm VM) error {
	if vm.Status == Draft {
		return c.do(ctx, request{
			method: http.MethodDelete, path: join(c.vms.path, vm.ID),
			done: c.vms.check(vm.ID, func(vm VM) bool { return vm.Status.Ending() }),
		}, nil)
	}
	return c.do(ctx, request{
		method: http.MethodPost, path: join(c.vms.path, vm.ID, "terminate"), keyed: true,
		busy: func(e *Error) bool { return e.Status == http.StatusNotAcceptable && vm.Status != Failed },
	}, nil)
}
