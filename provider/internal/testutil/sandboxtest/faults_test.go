package sandboxtest

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// send returns the status of a call over HTTP, or 0 when the connection is dropped.
func send(t *testing.T, c *Cloud, method, path, body string) int {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, c.URL+path, strings.NewReader(body))
	testenv.Must(t, err)
	r.Header = newRequest(method, path, body, nil).Header
	r.Close = true
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestOnlySomeFaultsLetTheRequestTakeEffect(t *testing.T) {
	body := `{"name":"a","clusterId":"` + sandbox.DefaultCatalog().Clusters[0].ID() + `"}`
	for kind, want := range map[FaultKind]struct{ status, objects int }{
		Pass: {200, 1}, TooManyRequests: {429, 0}, Unavailable: {503, 0},
		NotFound: {404, 0}, DropRequest: {0, 0}, DropReply: {0, 1},
	} {
		c := Start(t, Options{})
		seen := make(chan int, 2)
		count := func() { seen <- len(c.Objects()) }
		c.Inject(Fault{Kind: kind, Before: count, After: count})
		status := send(t, c, http.MethodPost, "/v3/vpcs", body)
		if before, after := <-seen, <-seen; status != want.status || before != 0 || after != want.objects {
			t.Errorf("%q: status %d with %d objects before and %d after, want %+v", kind, status, before, after, want)
		}
		if log := c.Requests(); !slices.Equal(log, []Request{{"POST /v3/vpcs", "/v3/vpcs", "", body, want.status}}) {
			t.Errorf("%q: log %+v", kind, log)
		}
	}
}

func TestAFaultStrikesTheNthRequestsOfItsOperation(t *testing.T) {
	c := Start(t, Options{})
	struck := c.Inject(Fault{Kind: Unavailable, Operation: "GET /v3/images", Nth: 2, Times: 2})
	var got []int
	for i, path := range []string{"images", "clusters", "images", "images", "images"} {
		if struck() != (i > 2) {
			t.Errorf("before request %d, struck is %v", i, struck())
		}
		got = append(got, send(t, c, http.MethodGet, "/v3/"+path, ""))
	}
	want := []int{200, 200, 503, 503, 200}
	if !slices.Equal(got, want) || c.Count("GET /v3/images") != 4 || c.Count("") != 5 {
		t.Errorf("statuses %v, want %v; log %v", got, want, c.Requests())
	}
}

func TestRefusalsLastUntilHealed(t *testing.T) {
	c := Start(t, Options{})
	expect := func(path string, want int) {
		t.Helper()
		if got := send(t, c, http.MethodGet, path, ""); got != want {
			t.Errorf("%s: %d, want %d", path, got, want)
		}
	}
	c.RefuseScope("vms:read")
	expect("/v3/vms", 403)
	expect("/v3/vpcs", 200)
	c.RefuseKey()
	expect("/v3/vpcs", 401)
	c.Heal()
	expect("/v3/vms", 200)

	c.RateLimit(1)
	for tries := 0; send(t, c, http.MethodGet, "/v3/vms", "") != 429; tries++ {
		if tries == 100 {
			t.Fatal("the rate limit never struck")
		}
	}
}
