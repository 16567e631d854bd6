package fluence

import (
	"context"
	"net/http"
	"time"
)

// RestartVM has Fluence restart a VM whatever its guest is doing, and waits neither for other changes nor for the boot.
func (c *Client) RestartVM(ctx context.Context, id string) error {
	before, err := c.VM(ctx, id)
	if err != nil {
		return err
	}
	_, err = c.restart(ctx, before, func(VM) {})
	return err
}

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
	seen, err = c.restart(ctx, before, note)
	if err != nil {
		return false, err
	}

	accepted := time.Now()
	_, err = c.vms.await(ctx, id, func(vm VM) (bool, error) {
		note(vm)
		seen = seen || vm.restartedSince(before)
		running, err := c.vms.usable(vm, accepted)
		return running && (seen || time.Since(accepted) > busyTimeout), err
	})
	return seen, err
}

// restart asks for one restart of a VM, and says whether that has shown already. observe gets each VM that is read.
func (c *Client) restart(ctx context.Context, before VM, observe func(VM)) (seen bool, err error) {
	shows := func(vm VM) bool {
		observe(vm)
		seen = seen || vm.restartedSince(before)
		return seen
	}
	// The call takes no idempotency key, so one whose reply was lost gets time to show before it is repeated.
	request := c.restartRequest(before.ID, func(ctx context.Context) (bool, error) {
		start := time.Now()
		_, err := c.vms.await(ctx, before.ID, func(vm VM) (bool, error) {
			return shows(vm) || time.Since(start) > restartLag, nil
		})
		return seen, err
	})
	var reply VM
	if err := c.do(ctx, request, &reply); err != nil {
		return false, err
	}
	if reply.ID != "" {
		shows(reply)
	}
	return seen, nil
}

func (c *Client) restartRequest(id string, done func(context.Context) (bool, error)) request {
	return request{method: http.MethodPost, path: join(c.vms.path, id, "restart"), busy: inTransition, done: done}
}

func (vm VM) restartedSince(before VM) bool {
	return vm.Status == Restarting || vm.ReadySince != before.ReadySince
}
