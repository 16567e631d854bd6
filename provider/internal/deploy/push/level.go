package push

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

var (
	// workers bounds the compressions of all pushes together, and so their memory.
	workers     = min(runtime.GOMAXPROCS(0), 4)
	compressing = make(chan struct{}, workers)
	// transfers counts the pushes that share the workers.
	transfers atomic.Int64
)

// A level is an effort of compression.
type level struct {
	// output is about how many compressed bytes one core makes of programs in a second.
	output  float64
	encoder func() *zstd.Encoder
}

var (
	fastest = newLevel(zstd.SpeedFastest, 60e6, workers)
	usual   = newLevel(zstd.SpeedDefault, 40e6, workers)
	better  = newLevel(zstd.SpeedBetterCompression, 16e6, workers)
	// Its tables take 34 MB a worker.
	best = newLevel(zstd.SpeedBestCompression, 2e6, min(workers, 2))
)

func newLevel(effort zstd.EncoderLevel, output float64, concurrency int) *level {
	return &level{output, sync.OnceValue(func() *zstd.Encoder {
		// SSH and Nix both check the data, so zstd need not.
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(effort), zstd.WithEncoderConcurrency(concurrency),
			zstd.WithWindowSize(parcelSize), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
		if err != nil {
			panic(err) // only for options that the library does not know
		}
		return encoder
	})}
}

// levelFor returns the highest level that keeps a link of so many bytes a second
// full on half of this push's cores, or nil if the link outruns them all.
func levelFor(rate float64) *level {
	if rate == 0 {
		return usual
	}
	cores := float64(workers) / 2 / float64(max(transfers.Load(), 1))
	for _, l := range []*level{best, better, usual} {
		if l.output*cores >= rate {
			return l
		}
	}
	// Each compressed byte stands for about three, so even a link that is kept a third full gains.
	if 3*fastest.output*cores >= rate {
		return fastest
	}
	return nil
}

// compress returns a new buffer that holds data as one frame.
func (l *level) compress(data []byte) []byte {
	compressing <- struct{}{}
	defer func() { <-compressing }()
	return l.encoder().EncodeAll(data, newBuffer())
}
