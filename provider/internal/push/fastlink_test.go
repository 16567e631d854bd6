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

func (l *simulatedLink) RoundTrip() time.Duration { return l.roundTrip }

func (l *simulatedLink) Ping(context.Context) error {
	l.mu.Lock()
	queued := max(time.Until(l.busyUntil), 0)
	l.mu.Unlock()
	time.Sleep(queued + l.roundTrip)
	return nil
}

func TestOnlyANearbyLinkIsProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			link    *simulatedLink
			fast    bool
			written int
		}{
			{&simulatedLink{rate: 1e9, roundTrip: 200 * time.Microsecond}, true, minChunkSize},
			{&simulatedLink{rate: 125e6, roundTrip: 200 * time.Microsecond}, false, maxProbes * minChunkSize},
			{&simulatedLink{rate: 12.5e6, roundTrip: time.Millisecond}, false, minChunkSize},
			{&simulatedLink{rate: 1e9, roundTrip: 50 * time.Millisecond}, false, 0},
		} {
			fast := newPush(Request{}).fastLink.probe(t.Context(), c.link, c.link, 100*mb)
			if fast != c.fast || c.link.written != c.written {
				t.Errorf("%+v is fast: %v", c.link, fast)
			}
		}
	})
}

func TestAFastLinkGetsWholePathsStraightIntoTheStore(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	// However loaded this machine is, its loopback then counts as fast.
	r.tune = func(p *push) { p.fastLink = fastLink{minRate: 1, maxRoundTrip: time.Hour} }
	old, top := r.store.Add(system("1", 1, mb)...), r.store.Add(system("2", 13, mb)...)
	r.host.Copy(r.store, old)
	result := r.push(r.request(top, old))
	if result.Deltas != 0 || !strings.Contains(r.log(), "faster than compression") {
		t.Errorf("%s\n%s", result.Progress, r.log())
	}
}
