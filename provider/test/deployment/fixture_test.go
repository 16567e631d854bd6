// Package deployment_test drives cloudless_nixos_deployment through the real CLI, against real hosts.
// What needs no Terraform to be seen is tested in provider/internal/deploy.
package deployment_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

const address = "cloudless_nixos_deployment.web"

type system = testhost.System

type fixture struct {
	*tftest.Workspace
	t     *testing.T
	store *testhost.Store
	host  *testhost.Host
	relay *testhost.Relay
}

// newFixture puts the other Nix on the deployer under Terraform, and on the host under OpenTofu.
func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	deployer, target := testhost.OtherNix(), testhost.Nix{}
	if tftest.OpenTofu() {
		deployer, target = target, deployer
	}
	f := &fixture{t: t, store: testhost.NewStore(t, deployer), host: testhost.Start(t, testhost.Options{Nix: target})}
	f.relay = testhost.NewRelay(t, f.host.Endpoint(), testhost.Link{})
	f.Workspace = tftest.NewWorkspace(t, f.store.Env()...)
	f.Write("provider.tf", fmt.Sprintf(`provider "cloudless" {
  ssh = { private_key = %q, config_file = "none" }
}`, f.host.Key.Private))
	return f
}

// set configures the deployment with a system and further arguments.
// The limits are long, since a loaded machine must not cause a rollback or a warning.
func (f *fixture) set(path string, arguments ...string) {
	f.t.Helper()
	body := strings.Join(arguments, "\n")
	for name, rest := range map[string]string{
		"host": fmt.Sprintf("= %q", f.relay.Endpoint()), "confirm_timeout": `= "2m"`, "timeouts": `{ read = "1m" }`,
	} {
		if !strings.Contains("\n"+body, "\n"+name+" ") {
			body += "\n" + name + " " + rest
		}
	}
	f.Configure(fmt.Sprintf("resource \"cloudless_nixos_deployment\" \"web\" {\nsystem = %q\n%s\n}\n", path, body))
}

func (f *fixture) apply(args ...string) string {
	f.t.Helper()
	return f.Run(append([]string{"apply", "-auto-approve"}, args...)...)
}

// applyFails returns the output on one line.
func (f *fixture) applyFails() string {
	f.t.Helper()
	return f.Fail("apply", "-auto-approve")
}

func (f *fixture) wantEmptyPlan() {
	f.t.Helper()
	if out, code := f.Try("plan", "-detailed-exitcode"); code != 0 || strings.Contains(out, "Warning") {
		f.t.Fatalf("the plan is not empty and quiet:\n%s", out)
	}
}

// linkResult points ./result at a store path, as nix build does.
func (f *fixture) linkResult(path string) {
	f.t.Helper()
	link := filepath.Join(f.Dir, "result")
	testenv.Must(f.t, os.RemoveAll(link))
	testenv.Must(f.t, os.Symlink(path, link))
}

type attributes struct {
	System         string            `json:"system"`
	RunningSystem  string            `json:"running_system"`
	BootSystem     string            `json:"boot_system"`
	HostKey        string            `json:"host_key"`
	Generation     int               `json:"generation"`
	RebootRequired bool              `json:"reboot_required"`
	Packages       map[string]string `json:"packages"`
}

type instance struct {
	Status     string     `json:"status"`
	Attributes attributes `json:"attributes"`
	Private    []byte     `json:"private"`
}

// instance reads the state file itself, which is quicker than asking the CLI. It is nil if there is no deployment.
func (f *fixture) instance() *instance {
	f.t.Helper()
	var state struct {
		Resources []struct {
			Type      string     `json:"type"`
			Instances []instance `json:"instances"`
		} `json:"resources"`
	}
	text, err := os.ReadFile(filepath.Join(f.Dir, "terraform.tfstate"))
	testenv.Must(f.t, err)
	testenv.Must(f.t, json.Unmarshal(text, &state))
	for _, resource := range state.Resources {
		if resource.Type == "cloudless_nixos_deployment" && len(resource.Instances) > 0 {
			return &resource.Instances[0]
		}
	}
	return nil
}

// wantOn checks the host, and that state says the same.
func (f *fixture) wantOn(running, boot string) {
	f.t.Helper()
	state := f.instance()
	wantEqual(f.t, "running system", f.host.Running(), running)
	wantEqual(f.t, "profile", f.host.Profile(), boot)
	wantEqual(f.t, "running_system", state.Attributes.RunningSystem, running)
	wantEqual(f.t, "boot_system", state.Attributes.BootSystem, boot)
	wantEqual(f.t, "status", state.Status, "")
}

func (f *fixture) switches() int {
	return strings.Count(f.host.Read("/var/log/switch.log"), "/nix/store")
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// wantText ignores how the CLI wraps and aligns its output.
func wantText(t *testing.T, output string, parts ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(output), " ")
	for _, part := range parts {
		if !strings.Contains(flat, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}
