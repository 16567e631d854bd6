// Package command_test runs the built cloudless command on a real CLI's state, against real hosts.
// What needs no host to be seen is tested in provider/internal/operator.
package command_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// A fixture is a Terraform folder and the hosts that it deploys to, by their keys in the for_each of
// cloudless_nixos_deployment.node. One key logs in to all of them.
type fixture struct {
	*tftest.Workspace
	t     *testing.T
	store *testhost.Store
	key   testhost.Key
	hosts map[string]*testhost.Host
}

// newFixture starts a host for each name. Nothing is deployed yet.
func newFixture(t *testing.T, names ...string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{
		t:     t,
		store: testhost.NewStore(t, testhost.Nix{}),
		key:   testhost.NewKey(t),
		hosts: map[string]*testhost.Host{},
	}
	for _, name := range names {
		f.hosts[name] = testhost.Start(t, testhost.Options{Key: f.key})
	}
	f.Workspace = tftest.NewWorkspace(t, f.store.Env()...)
	return f
}

// configure gives every host a system, and further arguments in which each.key is the host's name.
// The limits are long, since a loaded machine must not cause a rollback or a warning.
func (f *fixture) configure(system string, arguments ...string) {
	f.t.Helper()
	var endpoints strings.Builder
	for name, host := range f.hosts {
		fmt.Fprintf(&endpoints, "%q = %q\n", name, host.Endpoint())
	}
	f.Configure(fmt.Sprintf(`
resource "cloudless_nixos_deployment" "node" {
  for_each = {
    %s
  }
  host            = each.value
  system          = %q
  ssh             = { private_key_file = %q, config_file = "none" }
  confirm_timeout = "2m"
  timeouts { read = "1m" }
  %s
}
`, &endpoints, system, f.key.File, strings.Join(arguments, "\n")))
}

// deploy builds a system, applies it to every host, and returns its path.
func (f *fixture) deploy(system testhost.System, arguments ...string) string {
	f.t.Helper()
	path := f.store.System(system)
	f.configure(path, arguments...)
	f.Run("apply", "-auto-approve")
	return path
}

// A result is how a run of the command ended.
type result struct {
	stdout, stderr string
	code           int
}

func (r result) String() string {
	return fmt.Sprintf("exit status %d\nstandard output:\n%s\nstandard error:\n%s", r.code, r.stdout, r.stderr)
}

// command prepares a run of cloudless in the folder. Nothing tells it which CLI the folder is used with.
func (f *fixture) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "cloudless"), args...)
	cmd.Dir = f.Dir
	cmd.Env = append(os.Environ(), f.Env...)
	return cmd
}

// cloudless runs the command, which must end with that exit status. t may be a subtest.
func (f *fixture) cloudless(t *testing.T, code int, args ...string) result {
	t.Helper()
	return finish(t, code, f.command(t, args...))
}

// finish runs a prepared program, which must end with that exit status.
func finish(t *testing.T, code int, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		testenv.Must(t, err)
	}
	ended := result{stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
	if ended.code != code {
		t.Fatalf("%q should end with %d, but has %s", cmd.Args, code, ended)
	}
	return ended
}

// wantText checks that a text has each of the parts, taking any run of white space for one space.
func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), strings.Join(strings.Fields(part), " ")) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
