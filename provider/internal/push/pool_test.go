package push

import (
	"sync"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestPushesFinishWhileOthersHaveAllTheExtraStreamsOfTheirPool(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	pool := NewPool()
	testenv.Must(t, pool.extraStreams.Acquire(t.Context(), maxExtraStreams))
	var pushes sync.WaitGroup
	for _, build := range []string{"1", "2"} {
		request := r.request(r.store.Add(system(build, 7, mb)...))
		request.Pool = pool
		pushes.Go(func() {
			if result, err := r.try(request); err != nil || result.Paths != 8 {
				t.Errorf("%v; %s", err, result.Progress)
			}
		})
	}
	pushes.Wait()
	if len(pool.compressors.objects) == 0 {
		t.Error("the pushes did not use the pool's compressors")
	}
}

func TestOnlyPushesThatQueueBehindOthersCompressAtTheFastestLevel(t *testing.T) {
	for name, c := range map[string]struct {
		transfers int64
		busy      bool
		want      zstd.EncoderLevel
	}{
		"one push that waits":         {1, true, zstd.SpeedDefault},
		"ten pushes that do not wait": {10, false, zstd.SpeedDefault},
		"ten pushes that wait":        {10, true, zstd.SpeedFastest},
	} {
		synctest.Test(t, func(t *testing.T) {
			pool := NewPool()
			pool.transfers.Store(c.transfers)
			pool.compressions = semaphore.NewWeighted(1)
			if c.busy {
				testenv.Must(t, pool.compressions.Acquire(t.Context(), 1))
			}
			level := make(chan zstd.EncoderLevel)
			go func() { level <- pool.awaitWorker() }()
			synctest.Wait()
			pool.compressions.Release(1)
			if got := <-level; got != c.want {
				t.Errorf("%s: got level %s, want %s", name, got, c.want)
			}
		})
	}
}
