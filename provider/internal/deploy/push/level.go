package push

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
)

var (
	// workers bounds the compressions of all pushes together, and so their memory.
	workers     = min(runtime.GOMAXPROCS(0), 4)
	compressing = make(chan struct{}, workers)
	// transfers counts the pushes that share the workers.
	transfers atomic.Int64
	machine   pace
)

// A level is an effort of compression.
type level struct {
	// output is about how many compressed bytes a quick, idle core makes of programs in a second.
	output  float64
	encoder func() *zstd.Encoder
}

var (
	fastest = newLevel(zstd.SpeedFastest, 75e6, workers)
	usual   = newLevel(zstd.SpeedDefault, 43e6, workers)
	better  = newLevel(zstd.SpeedBetterCompression, 28e6, workers)
	// Its tables take 34 MB a worker.
	best = newLevel(zstd.SpeedBestCompression, 5e6, min(workers, 2))
)

func newLevel(effort zstd.EncoderLevel, output float64, concurrency int) *level {
	return &level{output, sync.OnceValue(func() *zstd.Encoder {
		// SSH and Nix both check the data, so zstd need not.
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(effort), zstd.WithEncoderConcurrency(concurrency),
			zstd.WithWindowSize(largestParcel), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
		if err != nil {
			panic(err) // only for options that the library does not know
		}
		return encoder
	})}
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
	compressing <- struct{}{}
	defer func() { <-compressing }()
	began := time.Now()
	frame := l.encoder().EncodeAll(data, newBuffer(len(data)))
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
