package push

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/memo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// The limits of all the pushes of a pool together.
const maxExtraStreams, maxDeltaBatches, maxSharedBatches = 8, 5, 4

// A Pool holds the workers, the memory and the encoded batches that concurrent pushes share, so that
// a fleet costs the deployer little more than one host.
type Pool struct {
	// extraStreams counts each push's streams after its first. The first needs
	// no place, so that a host which stalls cannot hold up the others.
	extraStreams *semaphore.Weighted
	// deltaBatches counts the batches that are being encoded, each with a window of old data in memory.
	deltaBatches *semaphore.Weighted
	// sharedBatches counts the batches that are being encoded for the spool.
	sharedBatches *semaphore.Weighted
	// compressions counts the chunks that are being compressed.
	compressions *semaphore.Weighted
	// transfers counts the pushes that are sending now.
	transfers atomic.Int64
	// proofs spares hosts with the same old and new paths from each comparing them.
	proofs *proofs

	spool spool
	// closures has what the local store has said of systems, and scans what searches by checksums have found.
	closures memo.Table[string, []nixstore.Info]
	scans    memo.Table[scanKey, delta.Search]

	chunkers      freeList[*sharedChunker]
	buffers       freeList[[]byte]
	compressors   freeList[compressor]
	deltaEncoders freeList[*delta.Encoder]
}

// NewPool returns a pool, which takes memory only once it is used.
func NewPool() *Pool {
	workers := min(runtime.GOMAXPROCS(0), 4)
	return &Pool{
		proofs:        newProofs(),
		extraStreams:  semaphore.NewWeighted(maxExtraStreams),
		deltaBatches:  semaphore.NewWeighted(maxDeltaBatches),
		compressions:  semaphore.NewWeighted(int64(workers)),
		sharedBatches: semaphore.NewWeighted(maxSharedBatches),
		spool:         spool{folders: spoolFolders(), limit: maxSpoolBytes, keepFor: keepEncodings},
		closures: memo.Table[string, []nixstore.Info]{
			Limit: maxKnownPaths,
			Weigh: func(closure []nixstore.Info) int { return len(closure) },
		},
		scans: memo.Table[scanKey, delta.Search]{
			Limit: delta.MaxCopies,
			Weigh: func(s delta.Search) int { return s.Len() },
		},
		chunkers:      freeList[*sharedChunker]{limit: maxSharedBatches},
		buffers:       freeList[[]byte]{limit: 4},
		compressors:   freeList[compressor]{limit: 2 * workers}, // each worker may use either of two levels
		deltaEncoders: freeList[*delta.Encoder]{limit: maxDeltaStreams},
	}
}

// newBuffer returns a buffer for a chunk of up to size bytes. It begins with room for the header.
func (p *Pool) newBuffer(size int) []byte {
	// Data that does not compress grows a little.
	const overhead = 64 << 10
	capacity := minChunkSize
	for capacity < size {
		capacity *= 2
	}
	capacity += overhead
	if buffer, ok := p.buffers.take(func(b []byte) bool { return cap(b) == capacity }); ok {
		return buffer[:headerSize]
	}
	return make([]byte, headerSize, capacity)
}

// recycle takes back a buffer of newBuffer. It ignores the small slices of chunks that are only an instruction.
func (p *Pool) recycle(buffer []byte) {
	if cap(buffer) > minChunkSize {
		p.buffers.put(buffer)
	}
}

// compress returns a new buffer that holds data as one zstd frame. It asks for the level once a worker is free.
func (p *Pool) compress(data []byte, chooseLevel func() zstd.EncoderLevel) []byte {
	_ = p.compressions.Acquire(context.Background(), 1) // fails only when its context ends
	defer p.compressions.Release(1)
	level := zstd.SpeedDefault
	if !looksCompressed(data) {
		level = chooseLevel()
	}
	c, ok := p.compressors.take(func(c compressor) bool { return c.level == level })
	if !ok {
		c = newCompressor(level)
	}
	defer p.compressors.put(c)
	return c.encoder.EncodeAll(data, p.newBuffer(len(data)))
}

// A compressor is an encoder with its level, which the encoder itself does not tell.
type compressor struct {
	level   zstd.EncoderLevel
	encoder *zstd.Encoder
}

func newCompressor(level zstd.EncoderLevel) compressor {
	encoder, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(level),
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(maxChunkSize),
		zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false), // SSH and Nix both check the data
	)
	if err != nil {
		panic(err) // only for options that the library does not know
	}
	return compressor{level: level, encoder: encoder}
}

// A freeList keeps the last few large objects that were put in it for reuse.
// A sync.Pool would keep one for every core, which on a large machine is hundreds of megabytes.
type freeList[T any] struct {
	limit int

	mu      sync.Mutex
	objects []T
}

// take removes the newest object that fits, if there is one.
func (l *freeList[T]) take(fits func(T) bool) (none T, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, object := range slices.Backward(l.objects) {
		if fits(object) {
			l.objects = slices.Delete(l.objects, i, i+1)
			return object, true
		}
	}
	return none, false
}

// put adds an object. If the list was full, it returns the oldest, which it no longer holds.
func (l *freeList[T]) put(object T) (oldest T, dropped bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.objects = append(l.objects, object)
	if len(l.objects) <= l.limit {
		return oldest, false
	}
	oldest = l.objects[0]
	l.objects = slices.Delete(l.objects, 0, 1)
	return oldest, true
}
