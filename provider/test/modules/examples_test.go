package modules_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// example returns a project that runs in a copy of an example. Where that has
// a flake, which needs nixpkgs, the test puts a stand-in in its place;
// examples/check.nix evaluates the real ones.
func example(t *testing.T, name string) (*project, *sandboxtest.Cloud) {
	t.Helper()
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	p.copy(filepath.Join("examples", name))
	p.enter(filepath.Join("examples", name))
	p.set("private_key_file", testhost.NewKey(t).File)
	return p, cloud
}

// live applies the example, runs the checks, and destroys it.
func (p *project) live(cloud *sandboxtest.Cloud, check func()) {
	p.t.Helper()
	p.Run("init")
	p.apply()
	check()
	p.expectEmptyPlan()
	p.Run("destroy", "-auto-approve")
	expectNothingBilled(p.t, cloud)
}

func TestPlainResourcesExample(t *testing.T) {
	p, cloud := example(t, "plain-resources")
	p.live(cloud, func() {
		if command := p.Output("ssh_command"); !strings.Contains(command, " ubuntu@127.") || len(cloud.Billed()) != 3 {
			t.Errorf("the command is %q and the bill %v", command, cloud.Billed())
		}
	})
}

func TestWebServerExample(t *testing.T) {
	p, cloud := example(t, "web-server")
	p.Write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	p.flake(`web = nixosSystem ({ terraform }: {
	  page = terraform.greeting; units."nginx.service".script = "exec sleep 1000"; diskScript = "true";
	});`)
	p.live(cloud, func() {
		url := strings.TrimSuffix(p.Output("url"), "/") + ":8080/"
		testhost.Eventually(t, "the page is served", func() bool {
			reply, err := http.Get(url)
			if err != nil {
				return false
			}
			defer reply.Body.Close()
			page, _ := io.ReadAll(reply.Body)
			return string(page) == "Hello from NixOS on Fluence"
		})
	})
}

func TestFleetExample(t *testing.T) {
	p, cloud := example(t, "fleet")
	p.set("image_url", "https://example.org/nixos.qcow2")
	p.flake(`node = nixosSystem ({ terraform }: { onActivate = "echo '${builtins.toJSON terraform}' >/etc/peers"; });`)
	p.live(cloud, func() {
		peers := testenv.Output(t, p.Command("output", "-json", "private_addresses"))
		var addresses map[string]string
		err := json.Unmarshal([]byte(peers), &addresses)
		if err != nil || len(addresses) != 2 || addresses["app"] == addresses["db"] {
			t.Fatalf("the addresses are %s (%v)", peers, err)
		}
		for name, address := range addresses {
			disk := cloud.Guests.Disk(cloud.Find(sandbox.KindVM, name).ID)
			learnt, err := os.ReadFile(filepath.Join(disk, "root", "etc", "peers"))
			wanted := `{"name":"` + name + `","peers":` + peers + "}\n"
			if string(learnt) != wanted || !strings.HasPrefix(address, "10.20.0.") {
				t.Errorf("%s at %s learnt %s (%v), want %s", name, address, learnt, err, wanted)
			}
		}
	})
}

func TestPrebuiltExample(t *testing.T) {
	p, cloud := example(t, "prebuilt")
	p.Write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	system := p.store.System(testhost.System{})
	p.set("system", system)
	p.set("disk_script", p.store.DiskScript("disk"))
	p.live(cloud, func() {
		if running := p.Output("running_system"); running != system {
			t.Errorf("the server runs %s, want %s", running, system)
		}
	})
}
