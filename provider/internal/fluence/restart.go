package fluence

import (
	"context"
	"net/http"
	"time"
)

// RestartAndAwaitVM has Fluence restart a VM, and waits until it is launched again, which says nothing of its guest.
// report hears of the VM whenever its status changes. seen is false if Fluence accepted the request but never showed
// the restart.
func (c *Client) RestartAndAwaitVM(ctx context.Context, id string, report func(VM)) (seen bool, err error) {
	// A change of this run, and the restart that it may need, must not be cut in two.
	unlock, err := c.locks.lock(ctx, "VM "+NormalID(id))
	if err != nil {
		return false, err
	}
	defer unlock()
	var reported Status
	note := func(vm VM) {
		if vm.Status != reported {
			reported = vm.Status
			report(vm)
		}
	}

	before, err := c.vms.await(ctx, id, func(vm VM) (bool, error) {
		note(vm)
		if vm.Status.stuck() || vm.Status == Draft {
			return false, c.vms.statusError(vm)
		}
		// The status "unknown" may last for ever, and is a reason to restart.
		return vm.Status.Usable() || vm.Status == Unknown, nil
	})
	if err != nil {
		return false, err
	}
	observe := func(vm VM) {
		note(vm)
		seen = seen || vm.Status == Restarting || vm.ReadySince != before.ReadySince
	}

	var reply VM
	err = c.do(ctx, request{
		method: http.MethodPost, path: join(c.vms.path, before.ID, "restart"), busy: inTransition,
		// The call takes no idempotency key, so one whose reply was lost gets time to show before it is repeated.
		done: func(ctx context.Context) (bool, error) {
			start := time.Now()
			_, err := c.vms.await(ctx, id, func(vm VM) (bool, error) {
				observe(vm)
				return seen || time.Since(start) > restartLag, nil
			})
			return seen, err
		},
	}, &reply)
	if err != nil {
		return false, err
	}
	if reply.ID != "" {
		observe(reply)
	}

	accepted := time.Now()
	_, err = c.vms.await(ctx, id, func(vm VM) (bool, error) {
		observe(vm)
		running, err := c.vms.usable(vm, accepted)
		return running && (seen || time.Since(accepted) > busyTimeout), err
	})
	return seen, err
}
