package push

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Failures in a row, with no path copied between them, that end a push.
const (
	maxLostLinks    = 5
	maxHostFailures = 3
	// Old versions of Nix fail when they meet a garbage collector that is just starting or ending.
	maxCollectorRaces = 20
)

// After this many failed deltas, all paths go whole.
const maxBadDeltas = 3

// retries is what a push has learnt from failures.
type retries struct {
	failures int
	// inARow counts the failures since the number of copied paths last grew, to pathsCopied.
	inARow, pathsCopied int

	badDeltas int
	badBases  []nixstore.Path
}

// A callerError wraps the error of Request.Before, which no retry can change.
type callerError struct{ error }

// prepareRetry gets ready for another attempt, or returns the error that ends the push.
func (p *push) prepareRetry(ctx context.Context, err error) error {
	if own, ok := errors.AsType[callerError](err); ok {
		return own.error
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, errSpool) {
		p.progress.announce("each host now gets its paths compressed separately: %v", err)
		return nil
	}
	r := &p.retries
	r.failures++
	if copied := p.progress.read().Paths; copied > r.pathsCopied {
		r.pathsCopied = copied
		r.inARow = 0
	}

	if remote.Disconnected(err) {
		return p.reconnect(ctx, err)
	}
	if failed, ok := errors.AsType[*deltaError](err); ok {
		r.badDeltas++
		r.badBases = append(r.badBases, failed.bases...)
		p.progress.announce("a delta did not apply, so its paths go whole: %v", err)
		return nil
	}
	failed, ok := errors.AsType[*HostError](err)
	limit := maxHostFailures
	switch {
	case !ok:
		return err
	case failed.saysNoSpace():
		return p.explainFullDisk(ctx, failed)
	case failed.says("hash mismatch importing") && failed.Path != "":
		return &DamagedError{Path: failed.Path}
	case failed.says("gc-socket", "Connection reset by peer", "unexpected end-of-file"):
		limit = maxCollectorRaces
	}
	r.inARow++
	if r.inARow >= limit {
		return p.explainFullDisk(ctx, failed)
	}
	p.progress.announce("trying again: %v", err)
	select {
	case <-time.After(20 * time.Millisecond * time.Duration(r.inARow)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *push) reconnect(ctx context.Context, lost error) error {
	p.retries.inARow++
	if p.Redial == nil || p.retries.inARow >= maxLostLinks {
		return lost
	}
	p.progress.announce("reconnecting: %v", lost)
	_ = p.Conn.Close()
	conn, err := p.Redial(ctx)
	if err != nil {
		return fmt.Errorf("%w, and then: %w", lost, err)
	}
	p.Conn = conn
	return nil
}
