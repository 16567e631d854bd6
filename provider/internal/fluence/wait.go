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
	// A new object may take this long to show in reads.
	visibilityLag = 10 * time.Second
)

// pollInterval grows with the time already waited, so that a wait overshoots by
// a third at most, and a long one costs few requests.
func pollInterval(start time.Time) time.Duration {
	return min(max(time.Since(start)/3, firstPoll), maxPoll)
}

// await polls until done says so, or the object is gone. An outage does not end it.
func (x *index[T]) await(ctx context.Context, id string, done func(T) (bool, error)) (T, error) {
	var last T
	start, within := time.Now(), gatherTime
	for ; ; within = pollInterval(start) {
		item, err := x.look(ctx, id, within)
		switch {
		case err == nil:
			if ok, err := done(item); ok || err != nil {
				return item, err
			}
			last = item
		case ctx.Err() != nil && last.object().Status != "":
			return last, fmt.Errorf("%s %s still had the status %q: %w", x.noun, id, last.object().Status, ctx.Err())
		case ctx.Err() != nil || !Transient(err):
			return item, err
		}
	}
}

// awaitUsable waits until the object is usable and also passes the test, if there is one.
func (x *index[T]) awaitUsable(ctx context.Context, id string, also func(T) bool) (T, error) {
	start := time.Now()
	return x.await(ctx, id, func(item T) (bool, error) {
		o := item.object()
		if o.Status.stuck() || o.Status == Draft && time.Since(start) > visibilityLag {
			return false, &StatusError{Noun: x.noun, ID: id, Status: o.Status, Reason: item.failure()}
		}
		return o.Status.Usable() && (also == nil || also(item)), nil
	})
}

// awaitNew is awaitUsable for an object that was just created, and may not be listed yet.
func (x *index[T]) awaitNew(ctx context.Context, id string, also func(T) bool) (T, error) {
	for start := time.Now(); ; {
		item, err := x.awaitUsable(ctx, id, also)
		if !errors.Is(err, ErrGone) || item.object().Status.ended() || time.Since(start) > visibilityLag {
			return item, err
		}
	}
}

// poll is the wait for what has no list to share. It gives up quietly, with false, after patience.
func poll(ctx context.Context, patience time.Duration, done func() (bool, error)) (bool, error) {
	for start := time.Now(); ; {
		ok, err := done()
		if ok || err != nil && !Transient(err) || time.Since(start) > patience {
			return ok, err
		}
		if err := sleep(ctx, pollInterval(start)); err != nil {
			return false, err
		}
	}
}
