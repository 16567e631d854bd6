package push

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Less than this in a sample says more about the scheduler than about the link.
const leastSample = 128 << 10

// Both ends are starting programs while a link is probed, which can spoil several tries in a row.
const maxProbes = 8

// A gauge measures a link with the data that crosses it anyway. sshd answers a
// ping once it has read all that came before, however slowly the host imports.
type gauge struct {
	ping      func(context.Context) error
	roundTrip time.Duration

	mu sync.Mutex
	// The sample so far, and when its first byte was written.
	bytes   int
	began   time.Time
	pinging bool
	// The samples that have arrived since some time ago.
	arrived int
	since   time.Time
	highest float64
}

func newGauge(conn *remote.Conn) *gauge { return &gauge{ping: conn.Ping, roundTrip: conn.RoundTrip()} }

// rate returns the most bytes a second that the link has carried, or zero before the first sample.
func (g *gauge) rate() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.highest
}

// inFlight returns the bytes that are on the way at that rate.
func (g *gauge) inFlight() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return int64(g.highest * g.roundTrip.Seconds())
}

// provesFast sends filler to an import.sh, where the link may be a fast one, and
// reports whether it is. It must have the gauge to itself.
func (g *gauge) provesFast(ctx context.Context, to io.Writer, fast fastLink) bool {
	if g.roundTrip > fast.roundTrip {
		return false
	}
	filler := label("skip", make([]byte, smallestParcel))
	for range maxProbes {
		began := time.Now()
		if _, err := to.Write(filler); err != nil || g.ping(ctx) != nil {
			return false
		}
		g.highest = max(g.highest, float64(len(filler))/time.Since(began).Seconds())
		// Something else may have had the processor, so a near miss gets another try.
		if g.highest >= fast.rate || g.highest < fast.rate/10 {
			break
		}
	}
	return g.highest >= fast.rate
}

// sending is called before a write.
func (g *gauge) sending() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.began.IsZero() {
		g.began = time.Now()
	}
}

// sent is called after a write, and ends the sample once it is large enough.
func (g *gauge) sent(ctx context.Context, n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.bytes += n; g.bytes < leastSample || g.pinging {
		return
	}
	bytes, began := g.bytes, g.began
	g.bytes, g.began, g.pinging = 0, time.Time{}, true
	go func() {
		err := g.ping(ctx)
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.pinging = false; err == nil && !began.IsZero() {
			g.note(bytes, began)
		}
	}()
}

// note takes a sample that has arrived. Either way of judging it can only
// underestimate, however late this goroutine runs, so the highest rate is the best.
func (g *gauge) note(bytes int, began time.Time) {
	took := time.Since(began)
	g.roundTrip = min(g.roundTrip, took)
	// On an idle link, what a sample takes beyond a round trip is its time on the wire.
	// The floor is for a round trip that was measured while this machine was busy.
	g.highest = max(g.highest, float64(bytes)/max(took-g.roundTrip, took/4).Seconds())

	// On a full link a sample also queues, but the throughput over some time is the rate.
	if g.since.IsZero() {
		g.since = began
	}
	g.arrived += bytes
	if span := time.Since(g.since); span >= time.Second {
		g.highest = max(g.highest, float64(g.arrived)/span.Seconds())
		g.arrived, g.since = 0, time.Now()
	}
}
