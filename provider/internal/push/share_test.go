package push

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// pooled returns a request whose push shares its work through a pool.
func (r *rig) pooled(pool *Pool, path string, bases ...string) Request {
	request := r.request(path, bases...)
	request.Pool = pool
	return request
}

// The local files are damaged once the first host has them, so the second can only have got what was encoded before.
func TestALaterHostWithItsOwnTopPathsGetsTheFirstOnesEncodings(t *testing.T) {
	first := newRig(t, otherOnHost, testhost.Link{})
	second := first.withAnotherHost()
	pool := NewPool()
	old := map[*rig][]string{}
	for _, build := range []string{"1", "2"} {
		packages := system(build, 4, mb/4)
		common := first.store.Add(packages...)
		var sent []int64
		for i, r := range []*rig{first, second} {
			name := file("etc-hostname", fmt.Sprint(build, i), []byte{byte(i)})
			top := r.store.Add(name, file("top", fmt.Sprint(build, i), nil, name.Path, common))
			result := r.push(r.pooled(pool, top, old[r]...))
			if len(old[r]) > 0 && result.Deltas < 4 {
				t.Errorf("the update of host %d: %s", i, result.Progress)
			}
			old[r] = []string{top}
			sent = append(sent, result.Sent)
			damage(t, first.store.Path(packages[0].Path), nil)
		}
		if sent[1] > sent[0]+2000 {
			t.Errorf("build %s took %v bytes", build, sent)
		}
		damage(t, first.store.Path(packages[0].Path), packages[0].Files["data"].Contents)
	}
}

func TestAHostThatStallsAndIsThenCancelledHarmsNoOther(t *testing.T) {
	stalled := newRig(t, otherOnDeployer, testhost.Link{})
	healthy := stalled.withAnotherHost()
	stalled.config.Options = []string{"ServerAliveInterval=3600"}
	top := stalled.store.Add(file("large", "", noise("large", 12*mb)))
	pool := NewPool()

	frozen := make(chan struct{})
	stalled.relay.After(mb/4, func() {
		stalled.relay.Freeze()
		close(frozen)
	})
	ctx, cancel := context.WithCancel(t.Context())
	request := stalled.pooled(pool, top)
	defer request.Conn.Close()
	ended := make(chan error)
	go func() {
		_, err := Closure(ctx, request)
		ended <- err
	}()
	<-frozen
	// By then the healthy host is far ahead of the one for which the encoding began.
	healthy.relay.After(8*mb, cancel)
	healthy.push(healthy.pooled(pool, top))
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the stalled push ended with %v", err)
	}
	if count := len(pool.spool.encodings); count != 1 || strings.Contains(healthy.log(), "again") {
		t.Errorf("%d encodings\n%s", count, healthy.log())
	}
}

func TestPushesDoWithoutASpoolThatIsFullOrBroken(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	full := NewPool()
	full.spool.limit = 0
	old, top := r.store.Add(system("1", 2, mb/2)...), r.store.Add(system("2", 2, mb/2)...)
	r.push(r.pooled(full, old))
	if result := r.push(r.pooled(full, top, old)); result.Deltas != 3 || full.spool.used != 0 {
		t.Errorf("%s; the spool has %d bytes", result.Progress, full.spool.used)
	}

	broken := NewPool()
	r.relay.After(mb/4, func() {
		broken.spool.mu.Lock()
		defer broken.spool.mu.Unlock()
		broken.spool.encodings[0].file.Close()
	})
	r.push(r.pooled(broken, r.store.Add(file("large", "", noise("large", 6*mb)))))
	if !strings.Contains(r.log(), "separately") || broken.spool.used != 0 {
		t.Errorf("the spool has %d bytes\n%s", broken.spool.used, r.log())
	}
}

// A simulatedHost takes batches as a transfer's streams do, and imports them when it is told to.
type simulatedHost struct {
	queue    *queue
	streams  []*stream
	underWay map[*stream][]batch
	leave    func()
}

// stoppedPool returns a pool whose encodings are listed but never begin.
func stoppedPool(t *testing.T) *Pool {
	pool := NewPool()
	pool.spool.folders = []string{t.TempDir()}
	pool.spool.keepFor = 0
	testenv.Must(t, pool.sharedBatches.Acquire(t.Context(), maxSharedBatches))
	return pool
}

func newSimulatedHost(pool *Pool, missing []nixstore.Info) *simulatedHost {
	shared := &transfer{pool: pool, queue: newQueue(missing, nil)}
	return &simulatedHost{
		queue:    shared.queue,
		streams:  []*stream{{transfer: shared}, {transfer: shared}},
		underWay: map[*stream][]batch{},
		leave:    shared.queue.share(&pool.spool),
	}
}

// step has a stream take a batch, or else import its oldest. It reports whether it could do either.
func (h *simulatedHost) step(t rapid.TB, s *stream) bool {
	if b, _ := h.queue.assign(s); len(b) > 0 {
		h.underWay[s] = append(h.underWay[s], b)
		return true
	}
	if len(h.underWay[s]) == 0 {
		return false
	}
	for _, it := range h.underWay[s][0] {
		if it.done || slices.ContainsFunc(it.needs, func(need *item) bool { return !need.done }) {
			t.Fatalf("%s came twice, or before one of its references", it.Path)
		}
		h.queue.markDone(it, false)
	}
	h.underWay[s] = h.underWay[s][1:]
	return true
}

func (h *simulatedHost) finish(t rapid.TB) {
	for h.queue.left > 0 {
		if !h.step(t, h.streams[0]) && !h.step(t, h.streams[1]) {
			t.Fatalf("%d paths wait for ever", h.queue.left)
		}
	}
}

func pathInfo(name string, size int64, references ...nixstore.Info) nixstore.Info {
	path := nixstore.Path(testhost.StorePath(name, ""))
	return nixstore.Info{Path: path, NarSize: size, References: nixstore.Paths(references)}
}

func TestHostsWithAnyPathsAndAnyPaceGetEachPathOnceAndAfterItsReferences(t *testing.T) {
	pool := stoppedPool(t)
	rapid.Check(t, func(t *rapid.T) {
		var infos []nixstore.Info
		some := func() []nixstore.Info {
			return slices.DeleteFunc(slices.Clone(infos), func(nixstore.Info) bool {
				return rapid.IntRange(0, 2).Draw(t, "skip") == 2
			})
		}
		for i := range rapid.IntRange(1, 12).Draw(t, "paths") {
			size := rapid.SampledFrom([]int64{100, mb, 3 * mb, 9 * mb}).Draw(t, "size")
			infos = append(infos, pathInfo(fmt.Sprintf("%c-%d", 'a'+i%4, i%3), size, some()...))
		}
		var hosts []*simulatedHost
		for range 4 {
			h := newSimulatedHost(pool, some())
			defer h.leave()
			hosts = append(hosts, h)
			for range rapid.IntRange(0, 8).Draw(t, "steps") {
				h := hosts[rapid.IntRange(0, len(hosts)-1).Draw(t, "host")]
				h.step(t, h.streams[rapid.IntRange(0, 1).Draw(t, "stream")])
			}
		}
		for _, h := range hosts {
			h.finish(t)
		}
	})
}

func TestBatchesThatNeedEachOtherAreFormedAnew(t *testing.T) {
	pool := stoppedPool(t)
	a, b := pathInfo("a", mb), pathInfo("b", mb)
	needsA, needsB := pathInfo("needs-a", mb, a), pathInfo("needs-b", mb, b)
	for _, missing := range [][]nixstore.Info{{a, needsB}, {b, needsA}, {a, b, needsA, needsB}} {
		h := newSimulatedHost(pool, missing)
		defer h.leave()
		h.finish(t)
	}
}

func TestAPackageOfOneHostIsKeptOutOfTheBatchesOfAll(t *testing.T) {
	pool := stoppedPool(t)
	first, last := pathInfo("a", mb), pathInfo("z", mb)
	web := newSimulatedHost(pool, []nixstore.Info{first, pathInfo("nginx", mb), last})
	defer web.leave()
	database := newSimulatedHost(pool, []nixstore.Info{first, pathInfo("postgresql", mb), last})
	defer database.leave()
	web.finish(t)
	database.finish(t)
	var encoded int
	for _, e := range pool.spool.encodings {
		encoded += len(e.keys)
	}
	if encoded != 4 {
		t.Errorf("four paths were encoded %d times", encoded)
	}
}

func TestRelatedPathsGoTogetherWithHugeOnesFirstAndTopOnesLast(t *testing.T) {
	hook, zlib, systemd := pathInfo("setup-hook", 100), pathInfo("zlib-1.3", mb), pathInfo("systemd-257", mb)
	var names []string
	for _, it := range newQueue([]nixstore.Info{
		hook, zlib, systemd, pathInfo("a.service", 100, systemd), pathInfo("linux-6.12", 100*mb),
		pathInfo("libasan-14.2", mb), pathInfo("libtsan-14.2-lib", mb, zlib),
		pathInfo("libgit-1", mb), pathInfo("libgit-2", mb, hook),
	}, nil).waiting {
		names = append(names, it.Path.Name())
	}
	want := "linux-6.12 systemd-257 zlib-1.3 libasan-14.2 libtsan-14.2-lib setup-hook libgit-1 libgit-2 a.service"
	if got := strings.Join(names, " "); got != want {
		t.Error(got)
	}
}

func TestTheStrongerLevelIsUsedWhileTheLinkIsKeptFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var link linkMeter
		expect := func(when string, want zstd.EncoderLevel) {
			if got := link.level(); got != want {
				t.Errorf("%s: got level %s, want %s", when, got, want)
			}
		}
		write := func(busy, idle time.Duration) {
			link.beginWrite()
			time.Sleep(busy)
			link.endWrite()
			time.Sleep(idle)
		}
		expect("at first", zstd.SpeedBetterCompression)
		write(0, bufferFillTime)
		write(time.Second, 0)
		expect("after the buffers have filled", zstd.SpeedBetterCompression)
		write(0, time.Second)
		expect("while the link waits", zstd.SpeedDefault)
		write(time.Minute, 0)
		expect("once it is full again", zstd.SpeedBetterCompression)
	})
}
