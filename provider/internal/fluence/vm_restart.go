package fluence

import (
	"context"
	"net/http"
	"time"
)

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
	err := c.do(ctx, request{
		method: http.MethodPost, path: join(c.vms.path, before.ID, "restart"), busy: inTransition,
		done: func(ctx context.Context) (_ bool, err error) {
			restarted, err = c.awaitRestart(ctx, before, restartLag)
			return restarted, err
		},
	}, nil)
	if err == nil && !restarted {
		_, err = c.awaitRestart(ctx, before, busyPatience)
	}
	return err
}

// awaitRestart waits until a VM runs, and reports whether it has restarted since before.
// It may go on showing "launched" for as long as lag before the restart begins.
func (c *Client) awaitRestart(ctx context.Context, before VM, lag time.Duration) (restarted bool, err error) {
	start := time.Now()
	_, err = c.vms.await(ctx, before.ID, func(vm VM) (bool, error) {
		running, err := c.vms.usable(vm, start)
		restarted = restarted || vm.Status == Restarting || running && (!vm.RestartRequired || vm.ReadySince != before.ReadySince)
		return running && (restarted || time.Since(start) > lag), err
	})
	return restarted && err == nil, err
}
