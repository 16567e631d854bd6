package operator

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestWhatNeedsAttention(t *testing.T) {
	ours := testhost.StorePath("nixos-system-web-2", "")
	other := testhost.StorePath("nixos-system-web-1", "")
	for name, c := range map[string]struct {
		action string
		change func(*deploy.Status)
		drift  bool
		want   string
	}{
		"well":           {"switch", func(*deploy.Status) {}, false, ""},
		"specialisation": {"switch", func(s *deploy.Status) { s.Running, s.Target = other, other }, false, ""},
		"switched":       {"switch", func(s *deploy.Status) { s.Running = other }, true, "drift: deployed was"},
		"no system":      {"test", func(s *deploy.Status) { *s = deploy.Status{} }, true, "drift: deployed was"},
		"other profile":  {"switch", func(s *deploy.Status) { s.Boot = other }, true, "drift: would boot"},
		"only tested":    {"test", func(s *deploy.Status) { s.Boot = other }, false, ""},
		"only installed": {"boot", func(s *deploy.Status) { s.Running = other }, false, ""},
		"held":           {"switch", func(s *deploy.Status) { s.Running, s.Held = other, ours }, true, "held:"},
		"new kernel":     {"switch", func(s *deploy.Status) { s.RunningNeedsReboot = true }, false, "needs a reboot"},
		"busy":           {"switch", func(s *deploy.Status) { s.Busy, s.Drained = true, true }, false, "under way"},
		"drained":        {"switch", func(s *deploy.Status) { s.Drained = true }, false, "left unfinished"},
		"failed":         {"switch", func(s *deploy.Status) { s.FailedUnits = []string{"a.service"} }, false, "failed: a"},
		"ignored":        {"switch", func(s *deploy.Status) { s.FailedUnits = []string{"acme-a.service"} }, false, ""},
	} {
		h := hostsInState(t, stateWithHosts(stateHost{name: "web", attributes: map[string]any{
			"system_path": ours, "action": c.action, "ignore_failed_units": []string{"acme-*"},
		}}))[0]
		deployed := h.request()
		if deployed.System != nixstore.Path(ours) {
			t.Fatalf("got %s", deployed.System)
		}
		seen := &deploy.Status{Running: ours, Boot: ours, Target: ours}
		c.change(seen)
		status := judgeHost(h, deployed, seen, nil)
		saysJustThat := len(status.Attention) == min(1, len(c.want)) &&
			strings.Contains(strings.Join(status.Attention, ""), c.want)
		if *status.Drift != c.drift || !saysJustThat {
			t.Errorf("%s: drift is %t, and the attention %q", name, *status.Drift, status.Attention)
		}
	}
}

const (
	answeringHosts = 70
	silentHosts    = 30
)

// A patchyFleet has a state in which the silent hosts come first. One real sshd stands for all that answer.
type patchyFleet struct {
	state []byte
	// answering counts the connections to those that answer, and waiting those that are open to the silent ones.
	answering *testhost.Relay
	waiting   atomic.Int64
	// hangUp ends the silence, by closing the silent hosts' connections.
	hangUp func()
}

func newPatchyFleet(t testing.TB) *patchyFleet {
	sshd := testhost.Start(t, testhost.Options{})
	hungUp := make(chan struct{})
	fleet := &patchyFleet{
		answering: testhost.NewRelay(t, sshd.Endpoint(), testhost.Link{}),
		hangUp:    sync.OnceFunc(func() { close(hungUp) }),
	}
	t.Cleanup(fleet.hangUp)
	var hosts []stateHost
	for i := range silentHosts + answeringHosts {
		endpoint := fleet.answering.Endpoint()
		if i < silentHosts {
			endpoint = fleet.listenSilently(t, hungUp)
		}
		hosts = append(hosts, stateHost{name: "node", key: fmt.Sprint("n", i), attributes: map[string]any{
			"host":     endpoint,
			"host_key": sshd.HostKey,
			"ssh":      map[string]any{"private_key_file": sshd.Key.File, "config_file": "none"},
		}})
	}
	fleet.state = stateWithHosts(hosts...)
	return fleet
}

func (f *patchyFleet) listenSilently(t testing.TB, hungUp <-chan struct{}) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				<-hungUp
				conn.Close()
			}()
			go func() {
				f.waiting.Add(1)
				_, _ = io.Copy(io.Discard, conn)
				f.waiting.Add(-1)
			}()
		}
	}()
	return listener.Addr().String()
}

func (f *patchyFleet) status(t testing.TB, args ...string) {
	stdout, stderr, code := runOnState(t, f.state, append([]string{"status", "--json"}, args...)...)
	var statuses []hostStatus
	if err := json.Unmarshal([]byte(stdout), &statuses); err != nil || code != exitAttention {
		t.Errorf("exit status %d, %v: %s", code, err, stderr)
	}
	if len(statuses) != silentHosts+answeringHosts {
		t.Errorf("got %d hosts", len(statuses))
	}
	for i, status := range statuses {
		if status.Name != fmt.Sprint("n", i) || status.Reachable != (i >= silentHosts) {
			described, _ := json.Marshal(status)
			t.Errorf("host %d is %s", i, described)
		}
	}
}

// The timeout is too long to pass, so all the connections that are counted fall within a single one.
func TestStatusAsksEveryHostWhileAllTheSilentOnesKeepItWaiting(t *testing.T) {
	t.Parallel()
	fleet := newPatchyFleet(t)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer fleet.hangUp()
	asking.Go(func() { fleet.status(t, "--timeout", "1h") })
	testhost.Eventually(t, "every host is being asked", func() bool {
		return fleet.waiting.Load() == silentHosts && fleet.answering.Connections() >= answeringHosts
	})
}

// With the default timeout of ten seconds.
func BenchmarkStatusOf100HostsOfWhich30AreSilent(b *testing.B) {
	fleet := newPatchyFleet(b)
	for b.Loop() {
		fleet.status(b)
	}
}
