package fluence

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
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

// endVM succeeds also for a VM that ends as failed. Whether such a VM can be terminated
// is not specified, but it runs nothing, so its disks can go.
func (c *Client) endVM(ctx context.Context, id string) error {
	vm, err := c.VM(ctx, id)
	for start := time.Now(); err == nil && !vm.Status.Ending(); {
		refusal := c.requestEnd(ctx, vm)
		if refusal == nil {
			break
		}
		switch {
		case !Refused(refusal), hasStatus(refusal, http.StatusUnauthorized, http.StatusForbidden):
			return refusal
		case vm.Status == Failed && !hasStatus(refusal, http.StatusNotFound):
			return nil
		case !vm.Status.settled():
			// A transition may take minutes, which do not count against the patience.
			vm, err = c.awaitSettled(ctx, id)
			start = time.Now()
			continue
		case !untimely(refusal), time.Since(start) > busyPatience:
			return refusal
		}
		if err = sleep(ctx, pollInterval(start)); err == nil {
			vm, err = c.VM(ctx, id)
		}
	}
	if err != nil || vm.Status == Draft {
		return err
	}
	return IgnoreStopped(c.vms.awaitGone(ctx, id))
}

func (c *Client) awaitSettled(ctx context.Context, id string) (VM, error) {
	return c.vms.await(ctx, id, func(vm VM) (bool, error) { return vm.Status.settled(), nil })
}

func (c *Client) requestEnd(ctx context.Context, vm VM) error {
	if vm.Status == Draft {
		return c.do(ctx, c.vms.removal(vm.ID, nil), nil)
	}
	return c.do(ctx, request{method: http.MethodPost, path: join(c.vms.path, vm.ID, "terminate"), keyed: true}, nil)
}
