package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

var (
	slowLink = &testhost.Link{RoundTrip: 50 * time.Millisecond, BitsPerSecond: 100e6}
	// loopback has no relay, which would take CPU from what is measured.
	loopback *testhost.Link
)

// A target is a fresh host with an empty store, and the way to it.
type target struct {
	*testhost.Host
	relay *testhost.Relay
}

func (t target) endpoint() (string, int) {
	if t.relay == nil {
		return t.Address, t.Port
	}
	return t.relay.Address, t.relay.Port
}

// A site is some targets, and a workspace that deploys to them.
type site struct {
	*lab
	b         *testing.B
	targets   []target
	workspace *tftest.Workspace
}

func (l *lab) newSite(b *testing.B, hosts int, link *testhost.Link) *site {
	s := &site{lab: l, b: b, workspace: tftest.NewWorkspace(b, l.store.Env()...)}
	for range hosts {
		s.targets = append(s.targets, target{Host: testhost.Start(b, testhost.Options{Nix: l.nix})})
	}
	s.connect(link)
	return s
}

func (s *site) connect(link *testhost.Link) {
	for i := range s.targets {
		if s.targets[i].relay = nil; link != nil {
			s.targets[i].relay = testhost.NewRelay(s.b, s.targets[i].Endpoint(), *link)
		}
	}
}

// finish checks every path on the hosts against its hash, and frees their disks.
func (s *site) finish(system string) {
	for _, t := range s.targets {
		t.Run(`nix-store --check-validity "$1"; nix-store --verify --check-contents`, system)
		testenv.Must(s.b, t.Stop())
		testenv.Must(s.b, guest.Remove(t.Path("/nix/store")))
	}
}

// command prepares one way of getting a system onto the targets. Nix's own take only the first.
func (s *site) command(method, system string) *exec.Cmd {
	if method == bench.Apply || method == bench.SavedPlan {
		var hcl strings.Builder
		for i, t := range s.targets {
			address, port := t.endpoint()
			fmt.Fprintf(&hcl, `
resource "cloudless_nixos_deployment" "host%d" {
  system = %q
  host   = %q
  ssh    = { user = "root", port = %d, private_key_file = %q, host_key = %q }
}
`, i, system, address, port, t.Key.File, t.HostKey)
		}
		s.workspace.Configure(hcl.String())
		if method == bench.SavedPlan {
			s.workspace.Run("plan", "-out=saved")
			return s.workspace.Command("apply", "saved")
		}
		return s.workspace.Command("apply", "-auto-approve")
	}

	t := s.targets[0]
	address, port := t.endpoint()
	cmd := s.store.Command("nix-copy-closure", "--to", "root@"+address, system)
	if method != bench.CopyClosure {
		to := fmt.Sprintf("ssh-ng://root@%s?compress=%t", address, method == bench.NixCopyCompressed)
		cmd = s.store.Command("nix", "--extra-experimental-features", "nix-command", "copy", "--no-check-sigs", "--to", to, system)
	}
	knownHosts := testenv.WriteFile(s.b, s.b.TempDir()+"/known_hosts", fmt.Sprintf("[%s]:%d %s\n", address, port, t.HostKey))
	cmd.Env = append(cmd.Env, fmt.Sprintf("NIX_SSHOPTS=-F /dev/null -p %d -i %s -o UserKnownHostsFile=%s", port, t.Key.File, knownHosts))
	return cmd
}

func (s *site) sent() (bytes int64) {
	for _, t := range s.targets {
		if t.relay != nil {
			bytes += t.relay.Sent()
		}
	}
	return bytes
}

// run times one method from start to exit. watch, if set, runs meanwhile until done is closed.
func (s *site) run(method, system string, watch func(cli int, done <-chan struct{}, run *bench.Run)) (run bench.Run) {
	cmd := s.command(method, system)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	// What earlier runs wrote must not be flushed at this one's cost.
	syscall.Sync()

	sent, start := s.sent(), time.Now()
	testenv.Must(s.b, cmd.Start())
	done := make(chan struct{})
	var err error
	var took time.Duration
	go func() {
		defer close(done)
		err = cmd.Wait()
		took = time.Since(start)
	}()
	if watch != nil {
		watch(cmd.Process.Pid, done, &run)
	}
	if <-done; err != nil {
		s.b.Fatalf("%s: %v\n%s", method, err, &output)
	}
	for _, t := range s.targets {
		if method == bench.Apply && t.Running() != system {
			s.b.Fatalf("the host runs %q, want %s", t.Running(), system)
		}
	}
	run.Seconds, run.Sent = took.Seconds(), s.sent()-sent
	fmt.Fprintf(os.Stdout, "  %-32s %-22s %7.2f s %9.2f MB\n", s.b.Name(), method, run.Seconds, float64(run.Sent)/1e6)
	return run
}

// prepare deploys a system without timing it, which leaves the state that a user has before an update.
func (s *site) prepare(system string) {
	testenv.Output(s.b, s.command(bench.Apply, system))
}
