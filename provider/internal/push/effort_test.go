package push

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestTheLevelFitsTheLinkAndTheProcessor(t *testing.T) {
	for _, c := range []struct {
		megabits, cores float64
		want            *level
	}{{10, 1, best}, {100, 1, better}, {300, 1, usual}, {1000, 1, fastest}, {100, 0.1, fastest}, {0, 1, usual}} {
		if got := levelFor(c.megabits*1e6/8, c.cores); got != c.want {
			t.Errorf("%v Mbit/s and %v cores get the level that makes %v bytes a second", c.megabits, c.cores, got.output)
		}
	}
}

// A simulatedLink takes writes at once, and delivers them at its rate on synctest's clock.
type simulatedLink struct {
	rate      float64
	roundTrip time.Duration

	mu        sync.Mutex
	busyUntil time.Time
	written   int
}

func (l *simulatedLink) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busyUntil = time.Now().Add(max(time.Until(l.busyUntil), 0) + time.Duration(float64(len(p))/l.rate*1e9))
	l.written += len(p)
	return len(p), nil
}

func (l *simulatedLink) gauge() *gauge {
	return &gauge{roundTrip: l.roundTrip, ping: func(context.Context) error {
		l.mu.Lock()
		queued := max(time.Until(l.busyUntil), 0)
		l.mu.Unlock()
		time.Sleep(queued + l.roundTrip)
		return nil
	}}
}

func TestTheGaugeFindsTheRateOfALinkThatIsMostlyIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &simulatedLink{rate: 12.5e6, roundTrip: 50 * time.Millisecond}
		g := link.gauge()
		for range 3 {
			g.sending()
			n, _ := link.Write(make([]byte, mb))
			g.sent(t.Context(), n)
			time.Sleep(time.Second)
		}
		if got := g.rate(); got < 0.99*link.rate || got > 1.01*link.rate {
			t.Errorf("got %v bytes a second, want %v", got, link.rate)
		}
	})
}

func TestTheGaugeFindsTheRateOfALinkThatIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &simulatedLink{rate: 12.5e6, roundTrip: 50 * time.Millisecond}
		g := link.gauge()
		_, _ = link.Write(make([]byte, 4*mb))
		for range 400 {
			g.sending()
			n, _ := link.Write(make([]byte, leastSample))
			g.sent(t.Context(), n)
			time.Sleep(time.Duration(float64(n) / link.rate * 1e9))
		}
		if got := g.rate(); got < 0.95*link.rate || got > 1.05*link.rate {
			t.Errorf("got %v bytes a second, want %v", got, link.rate)
		}
		time.Sleep(time.Minute) // for the last ping
	})
}

func TestOnlyANearbyLinkIsProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			link    *simulatedLink
			fast    bool
			written int
		}{
			{&simulatedLink{rate: 1e9, roundTrip: 200 * time.Microsecond}, true, smallestParcel},
			{&simulatedLink{rate: 125e6, roundTrip: 200 * time.Microsecond}, false, maxProbes * smallestParcel},
			{&simulatedLink{rate: 12.5e6, roundTrip: time.Millisecond}, false, smallestParcel},
			{&simulatedLink{rate: 1e9, roundTrip: 50 * time.Millisecond}, false, 0},
		} {
			if fast := c.link.gauge().provesFast(t.Context(), c.link, defaultTuning.fast); fast != c.fast || c.link.written != c.written {
				t.Errorf("%+v is fast: %v", c.link, fast)
			}
		}
	})
}

func TestAFastLinkGetsWholePathsStraightIntoTheStore(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	// However loaded this machine is, its loopback then counts as fast.
	r.tuning.fast = fastLink{rate: 1, roundTrip: time.Hour}
	old, top := r.store.Add(system("1", 1, mb)...), r.store.Add(system("2", 13, mb)...)
	r.host.Copy(r.store, old)
	if result := r.push(r.request(top, old)); result.Deltas != 0 || !strings.Contains(r.log(), "faster than compression") {
		t.Errorf("%s\n%s", result.Progress, r.log())
	}
}
