package fluence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	// An object is gone when this many reads in a row, absenceGap apart, miss it.
	absenceReads = 3
	absenceGap   = 150 * time.Millisecond
	// batchWindow is how long a read waits for others to share its request.
	batchWindow = 5 * time.Millisecond
)

// A collection reads and writes the objects of one kind.
type collection[T kind] struct {
	client     *Client
	noun, path string
	// direct is set for the kinds that have a GET by ID.
	direct bool
	// seen, if set, is told of every object read.
	seen func(T)

	mu   sync.Mutex
	next *batch[T]
}

// each yields the matching objects that have not ended, and reads a page only when the caller gets to it.
// An error is the last thing that it yields.
func (x *collection[T]) each(ctx context.Context, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		// An object that is created between two requests moves another on to the next page, where it comes again.
		yielded := map[string]bool{}
		for p := (pager[T]{client: x.client, path: x.path, filter: query}); !p.done; {
			found, err := p.next(ctx)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range x.notify(found) {
				o := item.object()
				if o.Status.ended() || yielded[o.ID] {
					continue
				}
				yielded[o.ID] = true
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

// list returns the matching objects that have not ended.
func (x *collection[T]) list(ctx context.Context, query url.Values) ([]T, error) {
	var live []T
	for item, err := range x.each(ctx, query) {
		if err != nil {
			return nil, err
		}
		live = append(live, item)
	}
	return live, nil
}

// listRecent is list without a filter, shared by all callers until the next write.
func (x *collection[T]) listRecent(ctx context.Context) ([]T, error) {
	return remember(ctx, &x.client.recent, x.path, func() ([]T, error) { return x.list(ctx, nil) })
}

// A snapshot is the pages of a list that have been read since the last write.
type snapshot[T kind] struct {
	pager[T]
	objects map[string]T
}

// recent serves a refresh, which reads many objects and changes none, from whole
// pages of the list. A miss reads one more page at most before it asks by ID, so
// a small configuration in a large account does not pay for the account's size.
func (x *collection[T]) recent(ctx context.Context, id string) (T, error) {
	item, found, err := x.fromSnapshot(ctx, NormalID(id))
	if err != nil || (found && !item.object().Status.ended()) {
		return item, err
	}
	return x.get(ctx, id)
}

func (x *collection[T]) fromSnapshot(ctx context.Context, id string) (item T, found bool, err error) {
	s, err := remember(ctx, &x.client.recent, "snapshot "+x.path, func() (*snapshot[T], error) {
		s := &snapshot[T]{pager: pager[T]{client: x.client, path: x.path}, objects: map[string]T{}}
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
	if _, found = s.objects[id]; !found && !s.done {
		err = x.extend(ctx, s)
	}
	item, found = s.objects[id]
	return item, found, err
}

func (x *collection[T]) extend(ctx context.Context, s *snapshot[T]) error {
	found, err := s.next(ctx)
	if err != nil {
		return err
	}
	for _, item := range x.notify(found) {
		s.objects[NormalID(item.object().ID)] = item
	}
	return nil
}

// get returns the object as it is now, or ErrGone.
func (x *collection[T]) get(ctx context.Context, id string) (T, error) {
	return x.readWithin(ctx, id, batchWindow)
}

// readWithin reads an object within the given time. It believes "removed" at once, but
// an absence only when it is repeated, and by both routes where there are two.
func (x *collection[T]) readWithin(ctx context.Context, id string, within time.Duration) (T, error) {
	item, found, err := x.readBatched(ctx, id, within)
	if err == nil && !found && x.direct {
		// Client.do repeats a GET that gets 404, so one call is enough to confirm the absence.
		err = x.client.get(ctx, join(x.path, id), nil, &item)
		found = err == nil
		if hasStatus(err, http.StatusNotFound) {
			err = nil
		}
	}
	for reads := 1; err == nil && !found && !x.direct && reads < absenceReads; reads++ {
		if err = sleep(ctx, absenceGap); err == nil {
			item, found, err = x.readBatched(ctx, id, batchWindow)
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

// remaining returns the IDs of those objects that still exist.
func (x *collection[T]) remaining(ctx context.Context, ids []string) ([]string, error) {
	var left []string
	for _, id := range ids {
		_, err := x.recent(ctx, id)
		if IgnoreGone(err) != nil {
			return nil, err
		}
		if err == nil {
			left = append(left, id)
		}
	}
	return left, nil
}

// named returns the objects that had the name when this client first looked, and are still there.
func (x *collection[T]) named(ctx context.Context, name string) ([]Object, error) {
	all, err := remember(ctx, &x.client.constants, "names in "+x.path, func() ([]T, error) { return x.list(ctx, nil) })
	var found []Object
	for _, old := range all {
		if old.object().Name != name {
			continue
		}
		item, err := x.recent(ctx, old.object().ID)
		if IgnoreGone(err) != nil {
			return nil, err
		}
		if now := item.object(); err == nil && now.Name == name && !now.Status.Ending() {
			found = append(found, now)
		}
	}
	return found, err
}

// check turns a condition on the object into the done function of a request.
func (x *collection[T]) check(id string, done func(T) bool) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) {
		item, err := x.get(ctx, id)
		return err == nil && done(item), err
	}
}

// notify passes what was read to the seen hook, and returns it.
func (x *collection[T]) notify(found []T) []T {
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

// idsPerRequest keeps a URL under the 8 KiB that proxies commonly allow.
const idsPerRequest = 100

// A batch is one list request that answers every reader and waiter who joined before it left.
type batch[T kind] struct {
	ids     []string
	waiters int
	due     time.Time
	timer   *time.Timer
	cancel  context.CancelFunc

	done  chan struct{}
	found map[string]T
	err   error
}

// readBatched reads an object through a request that leaves after this call and within
// the given time. The most urgent member of a batch decides when that is.
func (x *collection[T]) readBatched(
	ctx context.Context, id string, within time.Duration,
) (item T, found bool, err error) {
	id = NormalID(id)
	b := x.join(ctx, id, within)
	defer x.leave(b)
	select {
	case <-b.done:
		item, found = b.found[id]
		return item, found, b.err
	case <-ctx.Done():
		return item, false, ctx.Err()
	}
}

// join adds a reader to the batch that has not left yet, and starts one if there is none.
func (x *collection[T]) join(ctx context.Context, id string, within time.Duration) *batch[T] {
	x.mu.Lock()
	defer x.mu.Unlock()
	due := time.Now().Add(within)
	b := x.next
	if b == nil {
		b = &batch[T]{due: due, done: make(chan struct{}), found: map[string]T{}}
		// The request belongs to all members, so it ends only when the last has left.
		ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
		b.timer = time.AfterFunc(within, func() { x.send(ctx, b) })
		x.next = b
	} else if due.Before(b.due) && b.timer.Stop() {
		b.due = due
		b.timer.Reset(within)
	}
	if !slices.Contains(b.ids, id) {
		b.ids = append(b.ids, id)
	}
	b.waiters++
	return b
}

// leave takes a reader from its batch. The last one to go cancels the request.
func (x *collection[T]) leave(b *batch[T]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if b.waiters--; b.waiters == 0 {
		b.timer.Stop()
		b.cancel()
		x.close(b)
	}
}

// close stops a batch from taking members. The caller holds x.mu.
func (x *collection[T]) close(b *batch[T]) {
	if x.next == b {
		x.next = nil
	}
}

func (x *collection[T]) send(ctx context.Context, b *batch[T]) {
	defer close(b.done)
	x.mu.Lock()
	x.close(b)
	x.mu.Unlock()
	for ids := range slices.Chunk(b.ids, idsPerRequest) {
		var found []T
		if found, b.err = pages[T](ctx, x.client, x.path, indexed("ids", ids)); b.err != nil {
			return
		}
		for _, item := range x.notify(found) {
			b.found[NormalID(item.object().ID)] = item
		}
	}
}

// create posts an object of a kind that takes an idempotency key. busy is as in a request.
func (x *collection[T]) create(ctx context.Context, name string, body any, busy func(*Error) bool) (T, error) {
	var item T
	_, resumed, err := x.createOnce(ctx, name, body, func(e *entry) (Receipt, error) {
		r := request{
			method: http.MethodPost, path: x.path, body: body, keyed: true, creates: true, entry: e,
			busy: busy,
		}
		err := x.client.do(ctx, r, &item)
		return Receipt{ID: item.object().ID}, err
	})
	return *cmp.Or(resumed, &item), err
}

// patch edits an object. done recognises the edit, so that it is not made twice.
func (x *collection[T]) patch(ctx context.Context, id string, body map[string]any, done func(T) bool) error {
	return x.client.do(ctx, request{
		method: http.MethodPatch, path: join(x.path, id), body: body, done: x.check(id, done), busy: inTransition,
	}, nil)
}

func (x *collection[T]) rename(ctx context.Context, id, name string) error {
	return x.patch(ctx, id, map[string]any{"name": name}, func(item T) bool { return item.object().Name == name })
}

// remove deletes an object and waits until it is gone. One that is gone already is a success.
func (x *collection[T]) remove(ctx context.Context, id string) error {
	if err := x.requestRemoval(ctx, id); err != nil {
		return IgnoreGone(err)
	}
	return x.awaitGone(ctx, id)
}

func (x *collection[T]) removal(id string, busy func(*Error) bool) request {
	ending := x.check(id, func(item T) bool { return item.object().Status.Ending() })
	return request{method: http.MethodDelete, path: join(x.path, id), done: ending, busy: busy}
}

func (x *collection[T]) requestRemoval(ctx context.Context, id string) error {
	r := x.removal(id, inTransition)
	for tries := 0; ; tries++ {
		err := x.client.do(ctx, r, nil)
		if !Refused(err) {
			return err
		}
		// What a second DELETE answers is not specified, and a 404 may be spurious.
		done, readErr := r.done(ctx)
		switch {
		case done || errors.Is(readErr, ErrGone):
			return readErr
		case !hasStatus(err, http.StatusNotFound) || tries == spuriousRetries:
			return fmt.Errorf("%s %s: %w", x.noun, id, err)
		}
	}
}
