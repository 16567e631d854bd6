package fluence

import (
	"context"
	"slices"
	"time"
)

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

// share reads an object through a request that leaves after this call and within
// the given time. The most urgent member of a batch decides when that is.
func (x *index[T]) share(ctx context.Context, id string, within time.Duration) (item T, found bool, err error) {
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

func (x *index[T]) join(ctx context.Context, id string, within time.Duration) *batch[T] {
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

func (x *index[T]) leave(b *batch[T]) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if b.waiters--; b.waiters == 0 {
		b.timer.Stop()
		b.cancel()
		x.close(b)
	}
}

// close stops a batch from taking members. The caller holds x.mu.
func (x *index[T]) close(b *batch[T]) {
	if x.next == b {
		x.next = nil
	}
}

func (x *index[T]) send(ctx context.Context, b *batch[T]) {
	defer close(b.done)
	x.mu.Lock()
	x.close(b)
	x.mu.Unlock()
	for ids := range slices.Chunk(b.ids, idsPerRequest) {
		var found []T
		if found, b.err = pages[T](ctx, x.client, x.path, indexed("ids", ids)); b.err != nil {
			return
		}
		for _, item := range x.note(found) {
			b.found[NormalID(item.object().ID)] = item
		}
	}
}
