package push

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// serveCache serves the closures of some paths as a binary cache, and counts its requests.
func serveCache(t *testing.T, store *testhost.Store, paths ...string) (url string, requests *atomic.Int64) {
	dir, requests := t.TempDir(), new(atomic.Int64)
	cache := "file://" + dir + "?compression=none"
	args := []string{"--extra-experimental-features", "nix-command", "copy", "--to", cache}
	store.Run("nix", append(args, paths...)...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func (r *rig) useCaches(urls ...string) {
	r.host.Run(`printf 'substituters = %s\nrequire-sigs = false\n' "$*" >>/etc/nix/nix.conf`, urls...)
}

func (r *rig) substituting(path string) Request {
	request := r.request(path)
	request.Substitute = true
	return request
}

func TestTheHostPullsFromItsCacheOnlyWhenToldAndGetsTheRestFromUs(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		cached := r.store.Add(system("1", 3, mb/2)...)
		small := r.store.Add(file("small", "", nil))
		url, requests := serveCache(t, r.store, cached, small)
		r.useCaches(url)

		if r.push(r.request(small)); requests.Load() > 0 {
			t.Errorf("the host sent its cache %d requests unasked", requests.Load())
		}
		result := r.push(r.substituting(r.store.Add(file("top", "", nil, cached))))
		if result.Substituted != 4 || result.Paths != 1 || result.Sent > mb/4 {
			t.Errorf("%s\n%s", result.Progress, r.log())
		}
	})
}

func TestDeadAndSilentCachesFallBackToPushing(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		// The kernel accepts its connections, and nobody answers them.
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		defer silent.Close()
		dead := httptest.NewServer(nil)
		dead.Close()
		r.useCaches(dead.URL, "http://"+silent.Addr().String())

		if result := r.push(r.substituting(r.store.Add(system("1", 30, 10)...))); result.Paths != 31 {
			t.Errorf("%s\n%s", result.Progress, r.log())
		}
	})
}

func TestADeployerWithoutTheClosureDeploysWhatTheCacheHas(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		builder := testhost.NewStore(t, testhost.Nix{})
		top, uncached := builder.Add(system("1", 3, 1000)...), builder.Add(file("uncached", "", nil))
		url, _ := serveCache(t, builder, top)
		r.useCaches(url)

		r.push(r.substituting(top))
		if r.host.Run(`nix-store --gc`); !r.hostHas(top) {
			t.Error("the fetched closure is not held")
		}
		err := refused[*nixstore.MissingError](r, r.substituting(uncached))
		if !strings.Contains(err.Error(), "host's caches") {
			t.Error(err)
		}
	})
}
