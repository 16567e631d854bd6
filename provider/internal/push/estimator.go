package push

import (
	"context"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// outputRate is about how many compressed bytes a fast, idle core makes of programs in a second.
func outputRate(level zstd.EncoderLevel) float64 {
	switch level {
	case zstd.SpeedBestCompression:
		return 5e6
	case zstd.SpeedBetterCompression:
		return 28e6
	case zstd.SpeedDefault:
		return 43e6
	default:
		return 75e6
	}
}

// levelFor returns the highest level at which so many fast cores keep a link of so many bytes a second full.
func levelFor(linkRate, cores float64) zstd.EncoderLevel {
	if linkRate == 0 {
		return zstd.SpeedDefault
	}
	for level := zstd.SpeedBestCompression; level > zstd.SpeedFastest; level-- {
		if outputRate(level)*cores >= linkRate {
			return level
		}
	}
	return zstd.SpeedFastest
}

// coresPerPush is the share of the workers that one push may count on, in fast cores.
// It is well under the true share, since some data takes far longer to compress than other.
func (p *Pool) coresPerPush() float64 {
	return 0.6 * float64(p.workers) * p.cpu.speed() / float64(max(p.transfers.Load(), 1))
}

// A cpuEstimator compares the time of the latest compressions with what a fast, idle core would have needed.
type cpuEstimator struct {
	mu sync.Mutex
	// Both are seconds, summed so that older compressions count less.
	expected, took float64
}

func (e *cpuEstimator) record(level zstd.EncoderLevel, output int, took time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	const decay = 0.9
	e.expected = e.expected*decay + float64(output)/outputRate(level)
	e.took = e.took*decay + took.Seconds()
}

// speed is at most 1, because data that does not compress passes misleadingly fast.
func (e *cpuEstimator) speed() float64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	// The first small chunks say little, so they are weighed against this many seconds at full speed.
	const prior = 0.1
	return min((e.expected+prior)/(e.took+prior), 1)
}

// The time of a smaller sample than this depends more on the scheduler than on the link.
const minSampleSize = 128 << 10

// A linkEstimator measures a link with the data that crosses it anyway. sshd answers a
// ping once it has read all that came before, however slowly the host imports.
type linkEstimator struct {
	ping      func(context.Context) error
	roundTrip time.Duration

	mu sync.Mutex
	// The bytes of the sample so far, and when its first was written.
	bytes   int
	began   time.Time
	pinging bool
	// The bytes of all samples that have arrived since some time ago.
	arrived int
	since   time.Time
	highest float64
}

func newLinkEstimator(conn *remote.Conn) *linkEstimator {
	return &linkEstimator{ping: conn.Ping, roundTrip: conn.RoundTrip()}
}

// rate returns the most bytes a second that the link has carried, or zero before the first sample.
func (e *linkEstimator) rate() float64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.highest
}

// inFlight returns the bytes that are on the way at that rate.
func (e *linkEstimator) inFlight() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return int64(e.highest * e.roundTrip.Seconds())
}

// sending is called before a write.
func (e *linkEstimator) sending() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.began.IsZero() {
		e.began = time.Now()
	}
}

// sent is called after a write, and ends the sample once it is large enough.
func (e *linkEstimator) sent(ctx context.Context, n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.bytes += n
	if e.bytes < minSampleSize || e.pinging {
		return
	}
	bytes, began := e.bytes, e.began
	e.bytes, e.began = 0, time.Time{}
	e.pinging = true
	go func() {
		err := e.ping(ctx)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.pinging = false
		if err == nil && !began.IsZero() {
			e.record(bytes, began)
		}
	}()
}

// record takes a sample that has arrived. Either way of judging it can only
// underestimate, however late this goroutine runs, so the highest rate is the best.
func (e *linkEstimator) record(bytes int, began time.Time) {
	took := time.Since(began)
	e.roundTrip = min(e.roundTrip, took)
	// On an idle link, what a sample takes beyond a round trip is its time on the wire.
	// The floor is for a round trip that was measured while this machine was busy.
	e.highest = max(e.highest, float64(bytes)/max(took-e.roundTrip, took/4).Seconds())

	// On a full link a sample also queues, but the throughput over some time is the rate.
	if e.since.IsZero() {
		e.since = began
	}
	e.arrived += bytes
	if span := time.Since(e.since); span >= time.Second {
		e.highest = max(e.highest, float64(e.arrived)/span.Seconds())
		e.arrived, e.since = 0, time.Now()
	}
}
