package push

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Failures in a row, with no path gained between them, that end a push.
const (
	maxLostLinks    = 5
	maxHostFailures = 3
	// Old versions of Nix fail when they meet a garbage collector that is just starting or ending.
	maxCollisions = 20
)

// After this many failed deltas, all paths go whole.
const maxBadDeltas = 3

// retries is what a push has learnt from failures.
type retries struct {
	failures int
	// fruitless counts the failures since the copy stood at paths.
	fruitless, paths int

	badDeltas int
	badBases  []nixstore.Path
	room      DiskError
}

// A refusal is the caller's own error, which no retry can change.
type refusal struct{ error }

// recover prepares another attempt, or returns the error that ends the push.
func (p *push) recover(ctx context.Context, err error) error {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.error
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if paths := p.meter.read().Paths; paths > p.paths {
		p.paths, p.fruitless = paths, 0
	}
	p.failures++

	if remote.Disconnected(err) {
		return p.reconnect(ctx, err)
	}
	if failed, ok := errors.AsType[*deltaError](err); ok {
		p.badDeltas, p.badBases = p.badDeltas+1, append(p.badBases, failed.bases...)
		p.meter.announce("a delta did not apply, so its paths go whole: %v", err)
		return nil
	}
	failed, ok := errors.AsType[*HostError](err)
	limit := maxHostFailures
	switch {
	case !ok:
		return err
	case failed.says("No space left on device", "disk is full", "Disk quota exceeded"):
		if p.room.Need == 0 {
			p.room = DiskError{Need: nixstore.Size(p.inventory.wanted), Free: max(p.hold.facts.free, 0)}
		}
		return &DiskError{Need: p.room.Need, Free: p.room.Free, Filled: p.approved}
	case failed.says("hash mismatch importing") && failed.Path != "":
		return &DamagedError{Path: failed.Path}
	case failed.says("gc-socket", "Connection reset by peer", "unexpected end-of-file"):
		limit = maxCollisions
	}
	if p.fruitless++; p.fruitless >= limit {
		return err
	}
	p.meter.announce("trying again: %v", err)
	return pause(ctx, 20*time.Millisecond*time.Duration(p.fruitless))
}

func (p *push) reconnect(ctx context.Context, lost error) error {
	if p.fruitless++; p.Redial == nil || p.fruitless >= maxLostLinks {
		return lost
	}
	p.meter.announce("reconnecting: %v", lost)
	_ = p.Conn.Close()
	conn, err := p.Redial(ctx)
	if err != nil {
		return fmt.Errorf("%w, and then: %w", lost, err)
	}
	p.Conn = conn
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
