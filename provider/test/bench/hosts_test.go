package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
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

// hosts is some targets, and a workspace that deploys to them.
type hosts struct {
	*suite
	b         *testing.B
	targets   []target
	link      *testhost.Link
	workspace *tftest.Workspace
}

// newHosts starts hosts that are reached over loopback.
func (s *suite) newHosts(b *testing.B, count int, options testhost.Options) *hosts {
	h := &hosts{suite: s, b: b, workspace: tftest.NewWorkspace(b)}
	if s.otherProvider != "" {
		h.workspace.Env = append(h.workspace.Env, "CLOUDLESS_TEST_PROVIDER="+s.otherProvider)
	}
	options.Nix = s.nix
	for range count {
		h.targets = append(h.targets, target{Host: testhost.Start(b, options)})
	}
	return h
}

// forget leaves the deployer nothing of earlier applies but their state, like a new CI runner.
func (h *hosts) forget() {
	h.workspace.Env = append(h.workspace.Env, "XDG_CACHE_HOME="+h.b.TempDir(), "XDG_STATE_HOME="+h.b.TempDir())
}

func (h *hosts) connect(link *testhost.Link) {
	h.link = link
	for i := range h.targets {
		h.targets[i].relay = nil
		if link != nil {
			h.targets[i].relay = testhost.NewRelay(h.b, h.targets[i].Endpoint(), *link)
		}
	}
}

// verifyAndRemove checks every path of a system on the hosts against its hash, and frees their disks.
func (h *hosts) verifyAndRemove(system system) {
	for _, t := range h.targets {
		t.Run(`paths=$(nix-store --query --requisites "$1"); nix-store --verify-path $paths`, system.path)
		testenv.Must(h.b, t.Stop())
		testenv.Must(h.b, guest.Remove(t.Path("/nix/store")))
	}
}

// command prepares one way of getting a system onto the targets. Nix's own take only the first.
func (h *hosts) command(method string, system system) *exec.Cmd {
	h.workspace.Env = append(h.workspace.Env, system.store.Env()...)
	if !bench.IsPeer(method) && method != bench.InstallCopy {
		var hcl strings.Builder
		for i, t := range h.targets {
			address, port := t.endpoint()
			fmt.Fprintf(&hcl, `
resource "cloudless_nixos_deployment" "host%d" {
  system = %q
  host   = %q
  ssh    = { user = "root", port = %d, private_key_file = %q, host_key = %q }
}
`, i, system.path, address, port, t.Key.File, t.HostKey)
		}
		h.workspace.Configure(hcl.String())
		return h.workspace.Command("apply", "-auto-approve")
	}

	t := h.targets[0]
	address, port := t.endpoint()
	if method == bench.InstallCopy {
		// Without this, the install would also look for its installer on port 22 of this machine.
		h.workspace.Env = append(h.workspace.Env, fmt.Sprint("CLOUDLESS_SSH_PORT=", port))
		h.workspace.Configure(fmt.Sprintf(`
resource "cloudless_nixos_install" "host" {
  system      = %q
  disk_script = %q
  kexec       = %q
  host        = %q
  ssh         = { user = "root", private_key_file = %q, host_key = %q }
}
`, system.path, system.store.DiskScript("disko"), testhost.Installer(h.b), address, t.Key.File, t.HostKey))
		return h.workspace.Command("apply", "-auto-approve")
	}
	cmd := system.store.Command("nix-copy-closure", "--to", "root@"+address, system.path)
	if method != bench.CopyClosure {
		to := fmt.Sprintf("ssh-ng://root@%s?compress=%t", address, method == bench.NixCopyCompressed)
		cmd = system.store.Command("nix", "--extra-experimental-features", "nix-command",
			"copy", "--no-check-sigs", "--to", to, system.path)
	}
	knownHost := fmt.Sprintf("[%s]:%d %s\n", address, port, t.HostKey)
	knownHosts := testenv.WriteFile(h.b, h.b.TempDir()+"/known_hosts", knownHost)
	options := fmt.Sprintf("-F /dev/null -p %d -i %s -o UserKnownHostsFile=%s", port, t.Key.File, knownHosts)
	cmd.Env = append(cmd.Env, "NIX_SSHOPTS="+options)
	return cmd
}

// traffic returns the bytes that have gone to and come from each target's relay.
func (h *hosts) traffic() (sent, received []int64) {
	for _, t := range h.targets {
		if t.relay != nil {
			sent = append(sent, t.relay.Sent())
			received = append(received, t.relay.Received())
		}
	}
	return sent, received
}

func largestGrowth(before, after []int64) (bytes int64) {
	for i := range before {
		bytes = max(bytes, after[i]-before[i])
	}
	return bytes
}

// A watcher adds to a run what it sees of the CLI with this process ID, until done is closed.
type watcher func(cli int, done <-chan struct{}, run *bench.Run)

// run times one method from start to exit, or for the two that say so its copy alone. watch may be nil.
func (h *hosts) run(method string, system system, watch watcher) (run bench.Run) {
	cmd := h.command(method, system)
	onlyCopy := method == bench.InstallCopy || method == bench.DeployCopy
	if onlyCopy {
		cmd.Env = append(cmd.Env, "TF_LOG_PROVIDER=info")
	}
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	// What earlier runs wrote must not be flushed at this one's cost.
	syscall.Sync()

	sentBefore, receivedBefore := h.traffic()
	earlierChildren := children()
	start := time.Now()
	testenv.Must(h.b, cmd.Start())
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
		h.b.Fatalf("%s: %v\n%s", method, err, &output)
	}
	// A process's CPU time includes that of the children that it waited for: the provider, and Nix's programs.
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime() + waitForOrphans(h.b, earlierChildren)
	for _, t := range h.targets {
		if !bench.IsPeer(method) && t.Running() != system.path {
			h.b.Fatalf("the host runs %q, want %s", t.Running(), system.path)
		}
	}
	if onlyCopy {
		took = copyTime(h.b, output.String())
	}
	run.Seconds = took.Seconds()
	run.CPUSeconds = cpu.Seconds()
	sent, received := h.traffic()
	run.Sent = largestGrowth(sentBefore, sent)
	run.Received = largestGrowth(receivedBefore, received)
	if h.link != nil {
		run.WireSeconds = float64(run.Sent) * 8 / float64(h.link.BitsPerSecond)
	}
	fmt.Fprintf(os.Stdout, "  %-24s %2d x %-30s %7.2f s %7.2f s CPU %9.3f MB sent %7.3f MB received\n",
		path.Base(h.b.Name()), len(h.targets), method,
		run.Seconds, run.CPUSeconds, float64(run.Sent)/1e6, float64(run.Received)/1e6)
	return run
}

var copyProgress = regexp.MustCompile(`copied \d+ of \d+ paths, .*?, in (\S+): sent`)

// copyTime returns how long the last copy took, by the provider's log. An install copies its system last.
func copyTime(b *testing.B, log string) time.Duration {
	reports := copyProgress.FindAllStringSubmatch(log, -1)
	if len(reports) == 0 {
		b.Fatalf("the log tells of no copy:\n%s", log)
	}
	took, err := time.ParseDuration(reports[len(reports)-1][1])
	testenv.Must(b, err)
	return took
}

// prepare deploys a system without timing it, which leaves the state that a user has before an update.
func (h *hosts) prepare(system system) {
	testenv.Output(h.b, h.command(bench.Apply, system))
}
