package fluence

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstPoll = 100 * time.Millisecond
	maxPoll   = 15 * time.Second
	// A new object or an accepted change may take this long to show in reads.
	visibilityLag = 10 * time.Second
)

// pollInterval grows with the time already waited, so that a wait overshoots by
// a third at most, and a long one costs few requests.
func pollInterval(start time.Time) time.Duration {
	return min(max(time.Since(start)/3, firstPoll), maxPoll)
}

// await polls until done says so, or the object is gone. An outage does not end it.
func (x *collection[T]) await(ctx context.Context, id string, done func(T) (bool, error)) (T, error) {
	var last T
	start := time.Now()
	for within := batchWindow; ; within = pollInterval(start) {
		item, err := x.readWithin(ctx, id, within)
		switch {
		case err == nil:
			if ok, err := done(item); ok || err != nil {
				return item, err
			}
			last = item
		case ctx.Err() != nil && last.object().Status != "":
			return last, fmt.Errorf("%s %s still had the status %.80q: %w", x.noun, id, last.object().Status, ctx.Err())
		case ctx.Err() != nil || !Transient(err):
			return item, err
		}
	}
}

// awaitUsable waits until the object is usable and also passes the test, if there is one.
func (x *collection[T]) awaitUsable(ctx context.Context, id string, also func(T) bool) (T, error) {
	start := time.Now()
	return x.await(ctx, id, func(item T) (bool, error) {
		ok, err := x.usable(item, start)
		return ok && (also == nil || also(item)), err
	})
}

// usable reports whether an object can be used, or why a wait that began at start is in vain.
func (x *collection[T]) usable(item T, start time.Time) (bool, error) {
	status := item.object().Status
	// A VM that was just provisioned may show as a draft for a moment, but no longer.
	stillDraft := status == Draft && time.Since(start) > visibilityLag
	if status.stuck() || stillDraft {
		return false, x.statusError(item)
	}
	return status.Usable(), nil
}

func (x *collection[T]) statusError(item T) error {
	return &StatusError{Noun: x.noun, ID: item.object().ID, Status: item.object().Status, Reason: item.failure()}
}

// awaitGone waits for a removal that was accepted. One that fails is a *StatusError.
func (x *collection[T]) awaitGone(ctx context.Context, id string) error {
	start := time.Now()
	begun := false
	_, err := x.await(ctx, id, func(item T) (bool, error) {
		failed := item.object().Status == Failed
		// An object that had failed before may show that status for a while yet.
		if failed && (begun || time.Since(start) > visibilityLag) {
			return false, x.statusError(item)
		}
		begun = begun || !failed
		return false, nil
	})
	return IgnoreGone(err)
}

// awaitNew is awaitUsable for an object that was just created, and may not be listed yet.
func (x *collection[T]) awaitNew(ctx context.Context, id string, also func(T) bool) (T, error) {
	for start := time.Now(); ; {
		item, err := x.awaitUsable(ctx, id, also)
		if !errors.Is(err, ErrGone) || item.object().Status.ended() || time.Since(start) > visibilityLag {
			return item, err
		}
	}
}

// poll is the wait for what has no list to share. It gives up quietly, with false, after the timeout.
func poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) (bool, error) {
	for start := time.Now(); ; {
		ok, err := done()
		if ok || (err != nil && !Transient(err)) || time.Since(start) > timeout {
			return ok, err
		}
		if err := sleep(ctx, pollInterval(start)); err != nil {
			return false, err
		}
	}
}
