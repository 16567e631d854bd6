package push

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
)

// The limits of all the pushes of a pool together.
const maxExtraStreams, maxDeltaBatches = 8, 5

// A Pool holds the workers and the memory that concurrent pushes share, so that
// a fleet costs the deployer little more than one host.
type Pool struct {
	// extraStreams counts each push's streams after its first. The first needs
	// no place, so that a host which stalls cannot hold up the others.
	extraStreams *semaphore.Weighted
	// deltaBatches counts the batches that are being encoded, each with a window of old data in memory.
	deltaBatches *semaphore.Weighted
	// compressions has a place for each worker.
	compressions *semaphore.Weighted
	workers      int
	// transfers counts the pushes that are sending now.
	transfers atomic.Int64
	cpu       cpuEstimator

	buffers       freeList[[]byte]
	compressors   freeList[compressor]
	deltaEncoders freeList[*delta.Encoder]
}

// NewPool returns a pool, which takes memory only once it is used.
func NewPool() *Pool {
	workers := min(runtime.GOMAXPROCS(0), 4)
	return &Pool{
		extraStreams:  semaphore.NewWeighted(maxExtraStreams),
		deltaBatches:  semaphore.NewWeighted(maxDeltaBatches),
		compressions:  semaphore.NewWeighted(int64(workers)),
		workers:       workers,
		buffers:       freeList[[]byte]{limit: 4},
		compressors:   freeList[compressor]{limit: workers},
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

type compressor struct {
	*zstd.Encoder
	level zstd.EncoderLevel
}

// compress returns a new buffer that holds data as one zstd frame.
func (p *Pool) compress(data []byte, level zstd.EncoderLevel) []byte {
	places := int64(1)
	if level == zstd.SpeedBestCompression {
		// Its tables take 34 MB, so only two may run at once.
		places = int64(p.workers+1) / 2
	}
	_ = p.compressions.Acquire(context.Background(), places) // fails only when its context ends
	defer p.compressions.Release(places)

	c, ok := p.compressors.take(func(c compressor) bool { return c.level == level })
	if !ok {
		c = newCompressor(level)
	}
	defer p.compressors.put(c)
	began := time.Now()
	frame := c.EncodeAll(data, p.newBuffer(len(data)))
	p.cpu.record(level, len(frame), time.Since(began))
	return frame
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
	return compressor{encoder, level}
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

func (l *freeList[T]) put(object T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.objects = append(l.objects, object)
	if len(l.objects) > l.limit {
		l.objects = slices.Delete(l.objects, 0, 1)
	}
}
