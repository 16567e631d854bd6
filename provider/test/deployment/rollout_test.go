package deployment_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// balancerHooks write to the file balancer. While the file broken exists, the after hook fails.
const balancerHooks = `hooks = {
  before = [{ local = true, command = "echo out $CLOUDLESS_HOST $CLOUDLESS_FIRST_DEPLOY >>balancer" }]
  after  = [{ local = true, command = "test ! -e broken && echo in $CLOUDLESS_HOST $CLOUDLESS_OUTCOME >>balancer" }]
}`

// takeBalancerLog returns the lines that the hooks have written since the last call.
func (f *fixture) takeBalancerLog() []string {
	name := filepath.Join(f.Dir, "balancer")
	text, _ := os.ReadFile(name)
	testenv.Must(f.t, os.RemoveAll(name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func TestTierRollsUnderForEachAndABadSystemReachesOneHost(t *testing.T) {
	f := newFixture(t)
	hosts := []*testhost.Host{f.host}
	for range 2 {
		hosts = append(hosts, testhost.Start(t, testhost.Options{Key: f.host.Key}))
	}
	setTier := func(path, maxParallel string) {
		f.Configure(fmt.Sprintf(`resource "cloudless_nixos_deployment" "app" {
  for_each        = { a = %q, b = %q, c = %q }
  host            = each.value
  system          = %q
  confirm_timeout = "2m"
  rollout         = { group = "app", max_parallel = %s, soak = "1ms" }
  %s
  timeouts { read = "1m" }
}`, hosts[0].Endpoint(), hosts[1].Endpoint(), hosts[2].Endpoint(), path, maxParallel, balancerHooks))
	}

	good := f.store.System(system{})
	setTier(good, "1")
	f.apply()
	log := f.takeBalancerLog()
	wantEqual(t, "hooks that ran", len(log), 6)
	for turn := range slices.Chunk(log, 2) {
		address := strings.Fields(turn[0])[1]
		wantEqual(t, "a turn", strings.Join(turn, ", "), fmt.Sprintf("out %s true, in %[1]s applied", address))
	}

	setTier(good, `each.key == "c" ? 2 : 1`)
	wantText(t, f.Fail("plan", "-refresh=false"), "The members of a rollout group disagree",
		hosts[2].Endpoint()+" has max_parallel = 2")

	// With two slots, one host waits while the first fails, and the third starts only after that.
	setTier(f.store.System(system{OnActivate: "false"}), "2")
	out := f.Fail("apply", "-auto-approve", "-parallelism=2")
	log = f.takeBalancerLog()
	address := strings.Fields(log[0])[1]
	wantEqual(t, "hooks", strings.Join(log, ", "), fmt.Sprintf("out %s false, in %[1]s rolled-back", address))
	wantEqual(t, "hosts that failed", strings.Count(out, "Error: Activation failed"), 1)
	wantEqual(t, "hosts that name it", strings.Count(out, `the rollout of "app" stopped at `+address+":"), 2)
	for _, host := range hosts {
		wantEqual(t, "running system", host.Running(), good)
	}
}

func TestNextApplyMakesUpForAnAfterHookThatFailedOrWasKilled(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{})
	address := f.relay.Address
	wantHooks := func(want ...string) {
		t.Helper()
		wantEqual(t, "hooks", strings.Join(f.takeBalancerLog(), ", "), strings.Join(want, ", "))
	}

	broken := f.Write("broken", "")
	f.set(path, balancerHooks)
	wantText(t, f.applyFails(), "An after hook failed", "hooks.after[0] failed: it exited with status 1")
	wantEqual(t, "a failed create is in state", f.instance() != nil, false)
	testenv.Must(t, os.Remove(broken))
	f.apply()
	wantHooks("out "+address+" true", "in "+address+" unchanged")
	wantEqual(t, "runs of switch-to-configuration", f.switches(), 2)

	// The run is stopped in its second before hook. After a kill only the host knows that it is drained.
	const stuck = `>>balancer" }, { command = "touch /var/log/reached; sleep 1000" }]`
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		f.set(path, strings.Replace(balancerHooks, `>>balancer" }]`, stuck, 1), "runtime_values = { a = 1 }")
		cmd := f.Command("apply", "-auto-approve")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		testenv.Must(t, cmd.Start())
		testhost.Eventually(t, "the hook runs", func() bool { return os.Remove(f.host.Path("/var/log/reached")) == nil })
		testenv.Must(t, syscall.Kill(-cmd.Process.Pid, signal))
		if cmd.Wait() == nil {
			t.Fatalf("the apply succeeded in spite of %s", signal)
		}
	}
	wantHooks("out "+address+" false", "in "+address+" unchanged", "out "+address+" false")

	f.set(path, balancerHooks)
	wantText(t, f.apply(), "A host is still drained", "1 changed")
	wantHooks("in " + address + " unchanged")
	f.wantEmptyPlan()
}
