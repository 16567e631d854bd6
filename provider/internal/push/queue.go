package push

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// A stream waits for another at most once a batch, so batches keep round trips from growing with the paths.
	batchBytes = 4 << 20
	batchPaths = 1024
	// Each batch of deltas starts a nix-store on the host, so those batches are larger.
	deltaBatchBytes = 16 << 20
	// SSH's window keeps one stream from taking all the whole paths, but deltas are too small to fill it.
	// So a stream gets no batch while it has this much that the host has yet to import.
	maxUnconfirmed = 40 << 20
)

// An item is a path that the host lacks.
type item struct {
	nixstore.Info
	base *nixstore.Info
	// needs are the references that the host lacks too.
	needs []*item

	stream *stream // nil while it waits
	done   bool
}

type batch []*item

func (b batch) paths() (paths []nixstore.Path) {
	for _, it := range b {
		paths = append(paths, it.Path)
	}
	return paths
}

func (b batch) bases() (bases []nixstore.Info) {
	for _, it := range b {
		if it.base != nil {
			bases = append(bases, *it.base)
		}
	}
	return bases
}

// A queue assigns the missing paths to streams. A store takes a path only after
// its references, so each of those must be done or earlier in the same stream.
type queue struct {
	size, deltaSize int64

	mu          sync.Mutex
	waiting     []*item // each after its needs
	unconfirmed map[*stream]int64
	left        int
	changed     chan struct{}
	finished    chan struct{}
}

func newQueue(missing []nixstore.Info, bases map[nixstore.Path]nixstore.Info) *queue {
	q := &queue{
		size:        nixstore.Size(missing),
		left:        len(missing),
		unconfirmed: map[*stream]int64{},
		changed:     make(chan struct{}),
		finished:    make(chan struct{}),
	}
	items := make([]*item, len(missing))
	byPath := make(map[nixstore.Path]*item, len(missing))
	for i, info := range missing {
		it := &item{Info: info}
		if base, ok := bases[info.Path]; ok {
			it.base = &base
			q.deltaSize += info.NarSize
		}
		for _, reference := range info.References {
			if need := byPath[reference]; need != nil {
				it.needs = append(it.needs, need)
			}
		}
		items[i] = it
		byPath[info.Path] = it
	}

	// Huge paths start early, or one stream would be left to finish alone. The
	// rest stay mixed, so that the link is busy while the host works through tiny ones.
	weight := func(it *item) int64 { return it.NarSize * 32 / q.size }
	slices.SortStableFunc(items, func(a, b *item) int { return cmp.Compare(weight(b), weight(a)) })
	var enqueue func(*item)
	enqueue = func(it *item) {
		if byPath[it.Path] == nil {
			return
		}
		delete(byPath, it.Path)
		for _, need := range it.needs {
			enqueue(need)
		}
		q.waiting = append(q.waiting, it)
	}
	for _, it := range items {
		enqueue(it)
	}
	return q
}

// next returns a stream's next batch, or none once every path has a stream. Before it waits or returns none,
// it calls flush, since other streams may be waiting for paths that this one has yet to send.
func (q *queue) next(ctx context.Context, s *stream, flush func() error) (batch, error) {
	for {
		q.mu.Lock()
		b := q.assign(s)
		empty, changed := len(q.waiting) == 0, q.changed
		q.mu.Unlock()
		if len(b) > 0 {
			return b, nil
		}
		if err := flush(); err != nil || empty {
			return nil, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (q *queue) assign(s *stream) (b batch) {
	if q.unconfirmed[s] >= maxUnconfirmed {
		return nil
	}
	var size, baseSize int64
	for _, it := range q.waiting {
		if !it.readyFor(s) {
			continue
		}
		if it.base != nil {
			// Several bases must fit in the window together. A larger one slides through it alone.
			if baseSize > 0 && baseSize+it.base.NarSize > delta.WindowSize {
				continue
			}
			baseSize += it.base.NarSize
		}
		it.stream = s
		b = append(b, it)
		size += it.NarSize
		maxSize := int64(batchBytes)
		if baseSize > 0 {
			maxSize = deltaBatchBytes
		}
		if len(b) == batchPaths || size >= maxSize {
			break
		}
	}
	if len(b) > 0 {
		q.unconfirmed[s] += size
		q.waiting = slices.DeleteFunc(q.waiting, func(it *item) bool { return it.stream != nil })
	}
	return b
}

func (it *item) readyFor(s *stream) bool {
	if it.base != nil && !s.takesDeltas {
		return false
	}
	return !slices.ContainsFunc(it.needs, func(need *item) bool { return !need.done && need.stream != s })
}

// markDone records that the host has a path. Each stream that waits searches the whole
// queue when it wakes, so they are woken only at the end of a batch.
func (q *queue) markDone(it *item, endOfBatch bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it.done = true
	q.unconfirmed[it.stream] -= it.NarSize
	q.left--
	if q.left == 0 {
		close(q.finished)
	}
	if endOfBatch {
		close(q.changed)
		q.changed = make(chan struct{})
	}
}
