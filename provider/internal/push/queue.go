package push

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// A stream waits for another at most once a batch, so batches keep round trips from growing with the paths.
	// A batch of whole paths is to fit in one chunk, with its commands.
	batchBytes = maxChunkSize - 256<<10
	batchPaths = 1024
	// Top paths cost the host much time for few bytes. So that the link is busy meanwhile,
	// they do not wait for the end of the copy, but go whenever this many are ready.
	enoughTopPaths = 64
	// Each batch of deltas starts a nix-store on the host, so those batches are larger.
	deltaBatchBytes = 16 << 20
	// SSH's window keeps one stream from taking all the whole paths, but deltas are too small to fill it.
	// So a stream gets no batch while it has this much that the host has yet to import.
	maxUnconfirmed = 40 << 20
)

// An item is a path that the host lacks.
type item struct {
	nixstore.Info
	base *deltaBase
	// needs are the references that the host lacks too.
	needs []*item
	// top is set for a small path or a tree of links that only such paths need. The hosts of a fleet
	// differ mostly in those, so they are kept out of the batches of packages, which hosts can then share.
	top   bool
	group *group
	// id is the result of key.
	id itemKey

	stream *stream // nil while it waits
	done   bool
}

// An itemKey is equal for two items, of any hosts, if one's encoding serves for the other.
type itemKey [sha256.Size]byte

func (it *item) key() itemKey {
	text := []byte(nixstore.Request{}.Import(it.Info))
	if it.base != nil {
		text = fmt.Appendf(text, "%s %s", it.base.Path, it.base.NarHash)
		// Copies come from a host's checksums, which are wrong for others if its base is damaged.
		for _, c := range it.base.copies {
			for _, number := range [...]int64{c.New, c.Old, c.Size} {
				text = binary.AppendVarint(text, number)
			}
		}
	}
	return sha256.Sum256(text)
}

// A batch is paths that are encoded together, each after its needs.
type batch []*item

func (b batch) size() (size int64) {
	for _, it := range b {
		size += it.NarSize
	}
	return size
}

// largestEncoding returns the size of the batch's chunks if nothing in them compresses.
func (b batch) largestEncoding() int64 {
	size := b.size()
	for _, it := range b {
		size += int64(len(nixstore.Request{}.Import(it.Info)))
	}
	// Frames and instructions add a little.
	return size + size/256 + 4<<10
}

func (b batch) paths() (paths []nixstore.Path) {
	for _, it := range b {
		paths = append(paths, it.Path)
	}
	return paths
}

func (b batch) bases() (bases []nixstore.Info) {
	for _, it := range b {
		if it.base != nil {
			bases = append(bases, it.base.Info)
		}
	}
	return bases
}

// A queue assigns the missing paths to streams. A store takes a path only after
// its references, so each of those must be done or earlier in the same stream.
type queue struct {
	size, deltaSize int64
	// spool is nil unless the transfer shares its batches.
	spool *spool
	byKey map[itemKey]*item

	mu          sync.Mutex
	waiting     []*item // each after its needs
	unconfirmed map[*stream]int64
	held        []*encoding
	left        int
	changed     chan struct{}
	finished    chan struct{}
}

func newQueue(missing []nixstore.Info, bases map[nixstore.Path]deltaBase) *queue {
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
	q.waiting = inSendingOrder(items, q.size)
	return q
}

// share has the queue take its batches from a spool and add its own to it, until leave is called.
func (q *queue) share(s *spool) (leave func()) {
	q.spool = s
	q.byKey = make(map[itemKey]*item, len(q.waiting))
	for _, it := range q.waiting {
		it.id = it.key()
		q.byKey[it.id] = it
	}
	s.join(q.waiting)
	return func() { s.leave(q.held) }
}

// next returns a stream's next batch, or none once every path has a stream.
// If it returns no encoding with a batch, the stream must encode that itself.
func (q *queue) next(ctx context.Context, s *stream) (batch, *encoding, error) {
	for {
		q.mu.Lock()
		b, e := q.assign(s)
		empty, changed := len(q.waiting) == 0, q.changed
		q.mu.Unlock()
		if len(b) > 0 || empty {
			return b, e, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

func (q *queue) assign(s *stream) (b batch, e *encoding) {
	if q.unconfirmed[s] >= maxUnconfirmed {
		return nil, nil
	}
	if q.spool != nil {
		b, e = q.assignShared(s)
	} else {
		b = q.form(s, nil, nil)
	}
	q.unconfirmed[s] += b.size()
	q.waiting = slices.DeleteFunc(q.waiting, func(it *item) bool { return it.stream != nil })
	return b, e
}

// form gives a stream a new batch of items that are not reserved. They all have the same audience,
// because a host can use a batch only if it needs every path in it.
func (q *queue) form(s *stream, reserved map[*item]bool, audiences map[itemKey]audience) (b batch) {
	available := func(it *item) bool { return !reserved[it] && it.readyFor(s) }
	top := q.topPathsAreDue(available)
	var size, baseSize int64
	// taking is the last group that was found fit for this batch, and refused the last that was not.
	var taking, refused *group
	for _, it := range q.waiting {
		if it.top != top || it.group == refused || !available(it) {
			continue
		}
		if len(b) > 0 && audiences[it.id] != audiences[b[0].id] {
			continue
		}
		if it.group != taking {
			// A batch of whole paths is one chunk, and a group is not to be cut by its end.
			overflows := len(b) > 0 && baseSize == 0 && it.base == nil && size+it.group.size > batchBytes
			if overflows || !it.group.canStart(s) {
				refused = it.group
				continue
			}
			taking = it.group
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
	return b
}

// topPathsAreDue reports whether the next batch is to be of top paths: enough are available, or no other path waits.
func (q *queue) topPathsAreDue(available func(*item) bool) bool {
	var tops, others int
	for _, it := range q.waiting {
		if !it.top {
			others++
		} else if available(it) {
			tops++
		}
	}
	return tops >= enoughTopPaths || others == 0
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
