package push

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"
)

var (
	// workers bounds the compressions of all pushes together, and so their memory.
	workers     = min(runtime.GOMAXPROCS(0), 4)
	compressing = semaphore.NewWeighted(int64(workers))
	compressors = shelf[compressor]{room: workers}
	// transfers counts the pushes that share the workers.
	transfers atomic.Int64
	machine   pace
)

// A level is an effort of compression.
type level struct {
	// output is about how many compressed bytes a quick, idle core makes of programs in a second.
	output float64
	effort zstd.EncoderLevel
	// weight is the number of workers that one compression counts as.
	weight int64
}

var (
	fastest = &level{75e6, zstd.SpeedFastest, 1}
	usual   = &level{43e6, zstd.SpeedDefault, 1}
	better  = &level{28e6, zstd.SpeedBetterCompression, 1}
	// Its tables take 34 MB, so only two run at once.
	best = &level{5e6, zstd.SpeedBestCompression, int64(workers+1) / 2}
)

type compressor struct {
	*zstd.Encoder
	level *level
}

func (l *level) compressor() compressor {
	if c, ok := compressors.take(func(c compressor) bool { return c.level == l }); ok {
		return c
	}
	// SSH and Nix both check the data, so zstd need not.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(l.effort), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(largestParcel), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	if err != nil {
		panic(err) // only for options that the library does not know
	}
	return compressor{encoder, l}
}

// levelFor returns the highest level at which so many quick cores keep a link of so many bytes a second full.
func levelFor(rate, cores float64) *level {
	if rate == 0 {
		return usual
	}
	for _, l := range []*level{best, better, usual} {
		if l.output*cores >= rate {
			return l
		}
	}
	return fastest
}

// coresPerPush is the share of the workers that one push may count on, in quick cores.
// It leaves time over, since some data takes far longer than other.
func coresPerPush() float64 {
	return 0.6 * float64(workers) * machine.speed() / float64(max(transfers.Load(), 1))
}

// compress returns a new buffer that holds data as one frame.
func (l *level) compress(data []byte) []byte {
	_ = compressing.Acquire(context.Background(), l.weight) // fails only when its context ends
	defer compressing.Release(l.weight)
	c := l.compressor()
	defer compressors.put(c)
	began := time.Now()
	frame := c.EncodeAll(data, newBuffer(len(data)))
	machine.note(float64(len(frame))/l.output, time.Since(began).Seconds())
	return frame
}

// A pace compares the latest compressions with what a quick, idle core would have needed.
type pace struct {
	mu             sync.Mutex
	expected, took float64
}

func (p *pace) note(expected, took float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	const memory = 0.9
	p.expected, p.took = p.expected*memory+expected, p.took*memory+took
}

// speed is at most 1, because what does not compress passes misleadingly fast.
func (p *pace) speed() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The first small parcels say little, so they are weighed against this many seconds at full speed.
	const presumed = 0.1
	return min((p.expected+presumed)/(p.took+presumed), 1)
}
