package push

import (
	"sync"
	"testing"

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
