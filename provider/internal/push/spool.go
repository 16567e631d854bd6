package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The spool takes at most this much, and at most a quarter of the room on its disk.
	maxSpoolBytes = 4 << 30
	// Each encoding is an open file.
	maxEncodings = 1024
	// keepEncodings is how long a pool waits for a further host after its last transfer.
	keepEncodings = 5 * time.Minute
)

// errSpool marks a failure of the spool's disk. The spool is off from then on, so the next attempt does without it.
var errSpool = errors.New("the temporary file that hosts share failed")

// A spool holds encoded batches in temporary files, so that a batch is read and compressed once for all the hosts
// that need it. Encoding waits for no host, and each host reads at its own pace, so none can hold up another.
type spool struct {
	// folders are where files may go, the best first.
	folders []string
	limit   int64
	// keepFor is how long encodings outlast the last transfer.
	keepFor time.Duration

	// mu also guards the encodings' fields.
	mu sync.Mutex
	// encodings are those that a transfer may still take, the oldest first.
	encodings []*encoding
	// used is the sum of the sizes of all encodings whose file is open.
	used      int64
	audiences map[itemKey]audience
	transfers int
	expiry    *time.Timer
	failed    bool
}

// An audience stands for the transfers that have needed an item. Two are equal if their transfers are.
type audience struct {
	count    int
	sumOfIDs uint64
}

// An encoding is the chunks of one batch, which may still be being made.
type encoding struct {
	spool  *spool
	keys   []itemKey
	file   *os.File
	cancel context.CancelFunc

	// holders counts the transfers that have taken the encoding and not yet ended.
	holders int
	// size is an upper estimate until the encoding is done.
	size   int64
	chunks []spooledChunk
	done   bool
	err    error
	// changed is closed and replaced at each new chunk, and at the end.
	changed chan struct{}
}

type spooledChunk struct{ offset, size, archived int64 }

// spoolFolders prefers /var/tmp to /tmp, which is often in memory.
func spoolFolders() []string {
	if chosen := os.Getenv("TMPDIR"); chosen != "" {
		return []string{chosen}
	}
	return []string{"/var/tmp", "/tmp"}
}

// join announces a transfer that needs these items. It must be followed by leave.
func (s *spool) join(items []*item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transfers++
	if s.expiry != nil {
		s.expiry.Stop()
	}
	if s.audiences == nil {
		s.audiences = map[itemKey]audience{}
	}
	id := rand.Uint64()
	for _, it := range items {
		before := s.audiences[it.id]
		s.audiences[it.id] = audience{count: before.count + 1, sumOfIDs: before.sumOfIDs + id}
	}
}

// leave gives back the encodings of a transfer that has ended. Work that no other transfer waits for stops.
func (s *spool) leave(held []*encoding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range held {
		e.holders--
		unusable := !e.done || e.err != nil || s.failed
		if e.holders == 0 && unusable {
			s.remove(e)
		}
	}
	s.transfers--
	switch {
	case s.transfers > 0:
	case s.keepFor == 0 || s.failed:
		s.clear()
	default:
		s.expiry = time.AfterFunc(s.keepFor, s.expire)
	}
}

func (s *spool) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A transfer may have joined just as the timer fired.
	if s.transfers == 0 {
		s.clear()
	}
}

// clear removes everything. The caller holds the lock, and no transfer is running.
func (s *spool) clear() {
	for len(s.encodings) > 0 {
		s.remove(s.encodings[0])
	}
	s.audiences = nil
}

// remove ends an encoding that nobody holds, and frees its room. The caller holds the lock.
func (s *spool) remove(e *encoding) {
	s.unlist(e)
	e.cancel()
	_ = e.file.Close() // the data is no longer wanted
	s.used -= e.size
	e.size = 0
}

func (s *spool) unlist(e *encoding) {
	s.encodings = slices.DeleteFunc(s.encodings, func(listed *encoding) bool { return listed == e })
}

// add starts to encode a batch, or returns nil if there is no room for it. The caller holds the lock.
// encode must put the batch's chunks in the channel. It runs in the background, and may outlast the caller's push.
func (s *spool) add(b batch, encode func(context.Context, *encoding, chan<- *chunk) error) *encoding {
	size := b.largestEncoding()
	file := s.createFile(size)
	if file == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &encoding{spool: s, file: file, cancel: cancel, size: size, changed: make(chan struct{})}
	for _, it := range b {
		e.keys = append(e.keys, it.id)
	}
	s.encodings = append(s.encodings, e)
	s.used += size

	go func() {
		defer cancel()
		// With room for one, a chunk is being filled and two are being compressed.
		chunks := make(chan *chunk, 1)
		stored := make(chan error)
		go func() { stored <- e.store(chunks) }()
		err := encode(ctx, e, chunks)
		close(chunks)
		e.finish(cmp.Or(<-stored, err))
	}()
	return e
}

// createFile returns a file with room for size bytes, or nil. It has no name, and so vanishes with the process.
func (s *spool) createFile(size int64) *os.File {
	for _, folder := range s.folders {
		var disk unix.Statfs_t
		if unix.Statfs(folder, &disk) != nil {
			continue
		}
		free := int64(disk.Bavail) * int64(disk.Bsize) //nolint:unconvert // the types differ between systems
		if !s.makeRoom(size, min(s.limit, (free+s.written())/4)) {
			continue
		}
		file, err := os.CreateTemp(folder, "cloudless-")
		if err != nil {
			continue
		}
		if os.Remove(file.Name()) == nil {
			return file
		}
		_ = file.Close() // it is empty
	}
	return nil
}

// written returns how much of the disk the finished encodings take.
func (s *spool) written() (size int64) {
	for _, e := range s.encodings {
		if e.done {
			size += e.size
		}
	}
	return size
}

// makeRoom removes the oldest encodings that nobody holds until another of this size is within the limit.
func (s *spool) makeRoom(size, limit int64) bool {
	for s.used+size > limit || len(s.encodings) >= maxEncodings {
		unheld := slices.IndexFunc(s.encodings, func(e *encoding) bool { return e.holders == 0 })
		if unheld < 0 || size > limit {
			return false
		}
		s.remove(s.encodings[unheld])
	}
	return true
}

// store appends chunks to the file until the channel is closed or a write fails.
func (e *encoding) store(chunks <-chan *chunk) error {
	var offset int64
	for c := range chunks {
		<-c.ready
		size, err := e.file.Write(c.data)
		c.recycle()
		if err != nil {
			e.cancel()
			return fmt.Errorf("%w: %w", errSpool, err)
		}
		e.spool.mu.Lock()
		e.chunks = append(e.chunks, spooledChunk{offset: offset, size: int64(size), archived: c.archived})
		e.notify()
		e.spool.mu.Unlock()
		offset += int64(size)
	}
	return nil
}

func (e *encoding) finish(err error) {
	s := e.spool
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.holders == 0 {
		// leave has removed it, which is also why it may have failed.
		return
	}
	e.done = true
	e.err = err
	e.notify()
	s.used -= e.size
	e.size = 0
	for _, c := range e.chunks {
		e.size += c.size
	}
	s.used += e.size
	if err != nil {
		s.unlist(e)
	}
	if errors.Is(err, errSpool) {
		s.failed = true
	}
}

func (e *encoding) notify() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// turnOff makes all further batches do without the spool.
func (s *spool) turnOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

// hasSeveralHolders reports whether more than one transfer has taken the encoding.
func (e *encoding) hasSeveralHolders() bool {
	e.spool.mu.Lock()
	defer e.spool.mu.Unlock()
	return e.holders > 1
}

// replay passes on each chunk as soon as it is in the file. It returns the error that ended the encoding, if any.
func (e *encoding) replay(ctx context.Context, to chan<- *chunk) error {
	for sent := 0; ; {
		e.spool.mu.Lock()
		fresh := e.chunks[sent:]
		done, err, changed := e.done, e.err, e.changed
		e.spool.mu.Unlock()
		if err != nil {
			return err
		}
		for _, c := range fresh {
			select {
			case to <- &chunk{spooled: io.NewSectionReader(e.file, c.offset, c.size), archived: c.archived}:
				sent++
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
