package push

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// With the hold and the caller's own, the sessions stay within sshd's default of ten.
	usualLanes, maxLanes = 3, 6
	// Each lane that applies deltas costs the host about 100 MB.
	maxDeltaLanes = 2
	// Each further lane must have this much to carry.
	bytesPerLane = 6 << 20
	// sshWindow is what OpenSSH lets one channel have on the way.
	sshWindow = 2 << 20
)

// All the pushes of a process share these, which bounds the memory of a fleet.
// A push always has one lane, so a host that stalls delays no other for long.
var (
	extraLanes = semaphore.NewWeighted(8)
	deltaLanes = semaphore.NewWeighted(5)
)

// A transfer empties a queue over one connection.
type transfer struct {
	store nixstore.Store
	conn  *remote.Conn
	hold  *hold
	meter *meter
	queue *queue
	gauge *gauge
	// direct is set on a fast link, where lanes write straight to the host's store.
	direct bool
}

func (t *transfer) run(ctx context.Context, first *session, local *nixstore.Session) error {
	transfers.Add(1)
	defer transfers.Add(-1)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	lanes := 0
	addLane := func() {
		l := &lane{transfer: t, deltas: t.queue.deltaSize > int64(lanes)*deltaBatchBytes && lanes < maxDeltaLanes}
		run := func() error { return l.runExtra(ctx) }
		if lanes == 0 {
			run = func() error { return l.runFirst(ctx, first, local) }
		}
		lanes++
		running.Go(func() {
			if err := run(); err != nil {
				fail(err)
			}
		})
	}
	reports, checks := time.NewTicker(reportEvery), time.NewTicker(200*time.Millisecond)
	defer reports.Stop()
	defer checks.Stop()
	for {
		for lanes < t.lanesWanted(lanes) {
			addLane()
		}
		select {
		case <-t.queue.finished:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-reports.C:
			t.meter.report("")
		case <-checks.C:
		}
	}
}

// lanesWanted allows a few lanes so that the host imports in parallel, and more while their windows are the limit.
func (t *transfer) lanesWanted(have int) int {
	wanted := max(have, usualLanes)
	if t.gauge.inFlight() > int64(wanted)*sshWindow/2 {
		wanted = maxLanes
	}
	work := 1 + (t.queue.size-t.queue.deltaSize)/bytesPerLane + min(t.queue.deltaSize/deltaBatchBytes, maxDeltaLanes-1)
	return int(min(int64(wanted), work))
}

// A firstLane is a session that is opened during the survey, so that the copy need not wait for it.
type firstLane struct {
	ready   chan struct{}
	session *session
	err     error
}

func openFirstLane(ctx context.Context, conn *remote.Conn, root string) *firstLane {
	f := &firstLane{ready: make(chan struct{})}
	go func() {
		defer close(f.ready)
		f.session, f.err = insistOnSession(ctx, conn, root, importScript)
	}()
	return f
}

func (l *lane) runFirst(ctx context.Context, s *session, local *nixstore.Session) (err error) {
	if l.direct {
		_ = s.Close()
		if s, err = insistOnSession(ctx, l.conn, l.hold.root, serveScript); err != nil {
			return err
		}
	}
	return l.run(ctx, s, local)
}

// runExtra does nothing where sshd allows no more sessions.
func (l *lane) runExtra(ctx context.Context) error {
	if err := extraLanes.Acquire(ctx, 1); err != nil {
		return err
	}
	defer extraLanes.Release(1)
	script := importScript
	if l.direct {
		script = serveScript
	}
	session, err := startSession(ctx, l.conn, l.hold.root, script)
	if errors.Is(err, remote.ErrNoSession) {
		return nil
	} else if err != nil {
		return err
	}
	local, err := l.store.Open(ctx)
	if err != nil {
		return err
	}
	defer local.Close()
	return l.run(ctx, session, local)
}
