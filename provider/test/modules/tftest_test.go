package modules_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const namedByValues = `web = nixosSystem ({ terraform }: { inherit (terraform) name; });`

// newCloudProject returns a project that rents from a sandbox of its own.
func newCloudProject(t *testing.T, options sandboxtest.Options) (*project, *sandboxtest.Cloud) {
	t.Helper()
	p := newProject(t)
	cloud := sandboxtest.Start(t, options)
	p.Env = append(p.Env, cloud.Env()...)
	return p, cloud
}

// test runs the .tftest.hcl files of a module, which must pass and leave nothing billing.
func (p *project) test(module string, cloud *sandboxtest.Cloud) {
	p.t.Helper()
	p.enter(filepath.Join("modules", module))
	p.Run("init")
	if out := p.Run("test"); strings.Contains(out, " 0 passed") || strings.Contains(out, "Deprecated") {
		p.t.Errorf("no test ran, or the module uses something deprecated:\n%s", out)
	}
	expectNothingBilled(p.t, cloud)
}

func expectNothingBilled(t *testing.T, cloud *sandboxtest.Cloud) {
	t.Helper()
	if billed := cloud.Billed(); len(billed) > 0 {
		t.Errorf("still billed: %v", billed)
	}
}

func TestImageModule(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{})
	p.test("image", cloud)
}

func TestNixOSModule(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	key, rebuild := testhost.NewKey(t), testflake.NewRebuild(t)
	p.flake(namedByValues)
	p.onPath(rebuild.Dir)
	p.set("public_key", key.Public)
	p.set("ssh_options", "-o StrictHostKeyChecking=accept-new -i "+key.File)
	p.test("nixos", cloud)
	if calls := rebuild.Calls(); len(calls) != 1 {
		t.Errorf("nixos-rebuild was called for %q, want only use_nixos_rebuild", calls)
	}
}

func TestHostModule(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	key := testhost.NewKey(t)
	p.flake(namedByValues)
	p.set("public_keys", fmt.Sprintf("[%q, %q]", key.Public, testhost.NewKey(t).Public))
	p.set("ssh", fmt.Sprintf("{ private_key_file = %q }", key.File))
	p.test("host", cloud)
}
