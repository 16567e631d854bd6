package push

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// stalling returns a system whose last library is large, and a number of bytes
// by which the host has imported all the others and is in the middle of that one.
func stalling(r *rig) (top string, finished []testhost.Package, midway int64) {
	finished = system("1", 8, mb)
	large := file("large", "1", noise("large", 6*mb), finished[len(finished)-1].Path)
	return r.store.Add(append(finished, large)...), finished, 13 * mb
}

func TestACutLinkResumesWithoutResendingFinishedPaths(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		top, _, midway := stalling(r)
		request := r.request(top)
		// A collection while the deployer is away must not undo the work either.
		request.Redial = func(ctx context.Context) (*remote.Conn, error) {
			r.host.Run(`nix-store --gc`)
			return r.dial(ctx)
		}
		r.relay.After(midway, r.relay.Cut)
		result := r.push(request)
		if r.relay.Connections() != 2 || result.Sent > midway+7*mb || result.Paths != result.TotalPaths {
			t.Errorf("%d connections; %s\n%s", r.relay.Connections(), result.Progress, r.log())
		}
		result.Release()
		r.awaitQuiet()
	})
}

func TestAFrozenLinkResumesThoughTheOldImportHoldsItsLock(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	top, _, midway := stalling(r)
	r.tune = func(p *push) { p.timeouts.idle = time.Hour }
	request := r.request(top)
	r.relay.After(midway, func() {
		r.relay.Freeze()
		// This is what its keepalives do after a while.
		request.Conn.Close()
	})
	r.push(request).Release()
	r.awaitQuiet()
}

func TestTheHostCleansUpAfterADeployerThatVanished(t *testing.T) {
	r := newRig(t, otherOnDeployer, testhost.Link{})
	top, finished, midway := stalling(r)
	r.tune = func(p *push) {
		p.timeouts = timeouts{heartbeat: 200 * time.Millisecond, idle: 10 * time.Second, keepPaths: time.Millisecond}
	}
	request := r.request(top)
	request.Redial = nil
	r.relay.After(midway, func() {
		r.relay.Freeze()
		request.Conn.Close()
	})
	_ = refused[*remote.LostError](r, request)

	r.awaitQuiet()
	left := r.host.Run(`nix-store --gc >/dev/null; ` + listTemporaryFiles)
	if left != "" || r.hostHas(finished[0].Path) {
		t.Errorf("left in /tmp: %q; paths are still held: %v", left, r.hostHas(finished[0].Path))
	}
}

func TestACutDuringDeltasLeavesNoFilesAndDeltasGoOn(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	shared := noise("shared", 4*mb)
	old := r.store.Add(file("lib", "1", shared))
	top := r.store.Add(file("lib", "2", append(noise("new", 5*mb), shared...)))
	r.host.Copy(r.store, old)
	request := r.request(top, old)
	r.relay.After(4*mb, r.relay.Cut)
	result := r.push(request)
	result.Release()
	r.awaitQuiet()
	if left := r.host.Run(listTemporaryFiles); left != "" || result.Deltas != 1 || r.relay.Connections() != 2 {
		t.Errorf("left in /tmp: %q; %s\n%s", left, result.Progress, r.log())
	}
}

func TestALinkThatKeepsBreakingEndsThePush(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	request := r.request(r.store.Add(file("large", "", noise("large", mb))))
	r.relay.After(mb/2, r.relay.Cut)
	request.Redial = func(ctx context.Context) (*remote.Conn, error) {
		r.relay.After(mb/2, r.relay.Cut)
		return r.dial(ctx)
	}
	_ = refused[*remote.LostError](r, request)
}

func TestCancellingStopsAPushOnAFrozenLink(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	top, _, _ := stalling(r)
	r.config.Options = []string{"ServerAliveInterval=3600"}
	request := r.request(top)
	ctx, cancel := context.WithCancel(t.Context())
	r.relay.After(mb, func() {
		r.relay.Freeze()
		cancel()
	})
	result, err := Closure(ctx, request)
	result.Conn.Close()
	if !errors.Is(err, context.Canceled) || strings.Contains(r.log(), "reconnecting") {
		t.Errorf("got %v\n%s", err, r.log())
	}
}

func TestALongLinkGetsAsManyStreamsAsHaveWork(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{RoundTrip: 2 * longRoundTrip})
	conn, err := r.dial(t.Context())
	testenv.Must(t, err)
	defer conn.Close()
	for size, want := range map[int64]int{mb: 1, 20 * mb: 4, 1000 * mb: maxStreams} {
		long := &transfer{host: hostStore{conn: conn}, queue: &queue{size: size}}
		if got := long.streamCount(); got != want {
			t.Errorf("%d bytes get %d streams, want %d", size, got, want)
		}
	}
}
