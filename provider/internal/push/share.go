package push

import (
	"context"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A smaller copy does without the spool, whose encoders would first have to start a nix-store.
const minSharedBytes = 256 << 10

// assignShared returns a batch for a stream, with its encoding unless the spool has no room. It prefers the batches
// that other transfers have formed, so hosts that need the same paths end up with the same batches, whichever of
// them is ahead. The caller holds the queue's lock.
func (q *queue) assignShared(s *stream) (batch, *encoding) {
	spool := q.spool
	spool.mu.Lock()
	defer spool.mu.Unlock()
	if spool.failed {
		return q.form(s, nil, nil), nil
	}
	reserved := map[*item]bool{}
	for _, e := range spool.encodings {
		b := q.waitingItems(e.keys)
		if len(b) > 0 && b.assignTo(s) {
			return b, q.hold(e)
		}
		for _, it := range b {
			reserved[it] = true
		}
	}

	b := q.form(s, reserved, spool.audiences)
	takesAll := s.takesDeltas || q.deltaSize == 0
	nothingUnderWay := q.left == len(q.waiting)
	if len(b) == 0 && takesAll && nothingUnderWay {
		// Batches that were formed for hosts with different paths can each need a path of the other.
		b = q.form(s, nil, spool.audiences)
	}
	if len(b) == 0 {
		return nil, nil
	}
	e := spool.add(b, s.sharedEncoder(b, spool.audiences[b[0].id], len(q.waiting) == len(q.byKey)))
	if e == nil {
		return b, nil
	}
	return b, q.hold(e)
}

// waitingItems returns the items with these keys, or none unless all of them wait in this queue.
func (q *queue) waitingItems(keys []itemKey) (b batch) {
	for _, key := range keys {
		it := q.byKey[key]
		if it == nil || it.stream != nil {
			return nil
		}
		b = append(b, it)
	}
	return b
}

// assignTo gives all of a batch to a stream, or reports that the stream cannot take it yet.
func (b batch) assignTo(s *stream) bool {
	for i, it := range b {
		if !it.readyFor(s) {
			for _, taken := range b[:i] {
				taken.stream = nil
			}
			return false
		}
		it.stream = s
	}
	return true
}

// hold keeps an encoding until the transfer ends. The caller holds the spool's lock.
func (q *queue) hold(e *encoding) *encoding {
	e.holders++
	q.held = append(q.held, e)
	return e
}

// sharedEncoder returns the function that encodes a batch for the spool. It uses nothing that ends with the transfer.
func (t *transfer) sharedEncoder(
	b batch, hosts audience, firstBatch bool,
) func(context.Context, *encoding, chan<- *chunk) error {
	return func(ctx context.Context, e *encoding, chunks chan<- *chunk) error {
		if err := t.pool.sharedBatches.Acquire(ctx, 1); err != nil {
			return err
		}
		defer t.pool.sharedBatches.Release(1)

		c := t.pool.takeChunker(t.store)
		c.chunks = chunks
		c.limit = maxChunkSize
		if firstBatch {
			c.limit = minChunkSize
		}
		c.level = func() zstd.EncoderLevel {
			// Several hosts repay the stronger level, and none of them gets more bytes than it would alone.
			if hosts.count > 1 || e.hasSeveralHolders() {
				return zstd.SpeedBetterCompression
			}
			return t.link.level()
		}
		stop := context.AfterFunc(ctx, c.cancel)
		err := c.encode(c.ctx, b)
		if stop() && err == nil {
			t.pool.keepChunker(c)
		} else {
			c.close()
		}
		return err
	}
}

// A sharedChunker encodes one batch after another for the spool. It has a context of its
// own, since its sessions with the local store outlast each batch and each transfer.
type sharedChunker struct {
	chunker
	ctx    context.Context
	cancel context.CancelFunc
}

func (c *sharedChunker) close() {
	c.cancel()
	c.chunker.close()
}

// takeChunker returns an idle chunker that reads this store, or a new one.
func (p *Pool) takeChunker(store nixstore.Store) *sharedChunker {
	c, ok := p.chunkers.take(func(c *sharedChunker) bool {
		return c.store.Program == store.Program && slices.Equal(c.store.Env, store.Env)
	})
	if !ok {
		c = &sharedChunker{chunker: chunker{pool: p, store: store, format: compressed, shared: true}}
		c.ctx, c.cancel = context.WithCancel(context.Background())
	}
	return c
}

func (p *Pool) keepChunker(c *sharedChunker) {
	if dropped, ok := p.chunkers.put(c); ok {
		dropped.close()
	}
	p.closeIdleChunkers()
}

// closeIdleChunkers ends their nix-store processes if no transfer is running.
func (p *Pool) closeIdleChunkers() {
	for p.transfers.Load() == 0 {
		c, ok := p.chunkers.take(func(*sharedChunker) bool { return true })
		if !ok {
			return
		}
		c.close()
	}
}
