package fluence

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	// An object is gone when this many looks in a row, absenceGap apart, miss it.
	absenceLooks = 3
	absenceGap   = 150 * time.Millisecond
	// gatherTime is how long a read waits for others to share its request.
	gatherTime = 5 * time.Millisecond
)

// An index reads the objects of one kind.
type index[T kind] struct {
	client     *Client
	noun, path string
	// direct is set for the kinds that have a GET by ID.
	direct bool
	// seen, if set, is told of every object read.
	seen func(T)

	mu   sync.Mutex
	next *batch[T]
}

// list returns the matching objects that have not ended.
func (x *index[T]) list(ctx context.Context, query url.Values) ([]T, error) {
	all, err := pages[T](ctx, x.client, x.path, query)
	var live []T
	for _, item := range x.note(all) {
		if !item.object().Status.ended() {
			live = append(live, item)
		}
	}
	return live, err
}

// listRecent is list without a filter, shared by all callers until the next write.
func (x *index[T]) listRecent(ctx context.Context) ([]T, error) {
	return remember(ctx, &x.client.recent, x.path, func() ([]T, error) { return x.list(ctx, nil) })
}

// A snapshot is the pages of a list that have been read since the last write.
type snapshot[T kind] struct {
	objects  map[string]T
	pages    int
	complete bool
}

// recent serves a refresh, which reads many objects and changes none, from whole
// pages of the list. A miss reads one more page at most before it asks by ID, so
// a small configuration in a large account does not pay for the account's size.
func (x *index[T]) recent(ctx context.Context, id string) (T, error) {
	item, found, err := x.fromSnapshot(ctx, NormalID(id))
	if err != nil || found && !item.object().Status.ended() {
		return item, err
	}
	return x.get(ctx, id)
}

func (x *index[T]) fromSnapshot(ctx context.Context, id string) (item T, found bool, err error) {
	s, err := remember(ctx, &x.client.recent, "snapshot "+x.path, func() (*snapshot[T], error) {
		s := &snapshot[T]{objects: map[string]T{}}
		return s, x.extend(ctx, s)
	})
	if err != nil {
		return item, false, err
	}
	unlock, err := x.client.locks.lock(ctx, "snapshot "+x.path)
	if err != nil {
		return item, false, err
	}
	defer unlock()
	if _, found = s.objects[id]; !found && !s.complete {
		err = x.extend(ctx, s)
	}
	item, found = s.objects[id]
	return item, found, err
}

func (x *index[T]) extend(ctx context.Context, s *snapshot[T]) error {
	found, more, err := getPage[T](ctx, x.client, x.path, nil, s.pages+1)
	if err != nil {
		return err
	}
	s.pages, s.complete = s.pages+1, !more
	for _, item := range x.note(found) {
		s.objects[NormalID(item.object().ID)] = item
	}
	return nil
}

// get returns the object as it is now, or ErrGone.
func (x *index[T]) get(ctx context.Context, id string) (T, error) {
	return x.look(ctx, id, gatherTime)
}

// look reads an object within the given time. It believes "removed" at once, but
// an absence only when it is repeated, and by both routes where there are two.
func (x *index[T]) look(ctx context.Context, id string, within time.Duration) (T, error) {
	item, found, err := x.share(ctx, id, within)
	if err == nil && !found && x.direct {
		// The request path repeats a 404 by itself.
		err = x.client.get(ctx, join(x.path, id), nil, &item)
		if found = err == nil; hasStatus(err, http.StatusNotFound) {
			err = nil
		}
	}
	for looks := 1; err == nil && !found && !x.direct && looks < absenceLooks; looks++ {
		if err = sleep(ctx, absenceGap); err == nil {
			item, found, err = x.share(ctx, id, gatherTime)
		}
	}
	switch {
	case err != nil:
	case !found:
		err = fmt.Errorf("%s %s %w", x.noun, id, ErrGone)
	case item.object().Status.ended():
		err = fmt.Errorf("%s %s %w", x.noun, id, ErrRemoved)
	}
	return item, err
}

// check turns a condition on the object into a request's read-before-repeat.
func (x *index[T]) check(id string, done func(T) bool) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		item, err := x.get(ctx, id)
		return err == nil && done(item), err
	}
}

func (x *index[T]) note(found []T) []T {
	if x.seen != nil {
		for _, item := range found {
			x.seen(item)
		}
	}
	return found
}

// IgnoreGone drops ErrGone, for callers to whom a missing object is a success.
func IgnoreGone(err error) error {
	if errors.Is(err, ErrGone) {
		return nil
	}
	return err
}
