package modules_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const smallSize = "cpu-regular-2vcpu-4gb"

// server configures one modules/host named web, with further arguments.
func (p *project) server(key testhost.Key, arguments string) {
	p.t.Helper()
	p.Configure(fmt.Sprintf(`
		resource "cloudless_ssh_key" "operator" {
		  name       = "operator"
		  public_key = %q
		}
		variable "size" { default = %q }
		variable "port" { default = null }
		module "web" {
		  source      = "./modules/host"
		  name        = "web"
		  region      = "DE"
		  size        = var.size
		  ssh_key_ids = [cloudless_ssh_key.operator.id]
		  ssh         = { private_key_file = %q, port = var.port }
		  %s
		}
		output "address" { value = module.web.address }
		output "running" { value = module.web.running_system }`, key.Public, smallSize, key.File, arguments))
}

func TestAServerOutlivesChangesToTheCatalog(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true, Strict: true})
	key, anywhere := testhost.NewKey(t), testhost.NewAnywhere(t)
	p.onPath(anywhere.Bin)
	p.flake(`web = nixosSystem (_: { diskScript = "true"; });`)
	const arguments = `
		flake            = ".#web"
		max_monthly_cost = 40
		data_disks       = { state = { size_gb = 5 } }`
	p.server(key, arguments)
	p.apply()
	installs := len(anywhere.Runs())
	if installs == 0 {
		t.Fatal("the stock image was not installed over")
	}

	cloud.EditCatalog(func(c *sandbox.Catalog) {
		c.Clusters = slices.Insert(c.Clusters, 0, sandbox.Cluster{Name: "de-ber-1", Country: "DE", CityCode: "BER", City: "Berlin", Markup: -50})
		c.Clusters[1].SoldOut = []string{smallSize}
		c.Images[0].Build++
		c.Images = append(c.Images, sandbox.Image{Slug: "nixos-26-11-x64", Name: "NixOS", Distribution: "NixOS", User: "root", BootMode: "EFI"})
	})
	p.expectEmptyPlan()
	cloud.EditCatalog(func(c *sandbox.Catalog) { c.Sizes, c.Images = c.Sizes[1:], c.Images[1:] })
	p.expectEmptyPlan()

	p.server(testhost.NewKey(t), arguments)
	for address, actions := range p.changes() {
		if strings.HasPrefix(address, "module.web.") && !actions.Update() {
			t.Errorf("a rotated key plans to %v %s", actions, address)
		}
	}

	p.server(key, arguments)
	expectText(t, p.Fail("plan", "-var=size=cpu-tiny"), "does not have the size cpu-tiny", "cpu-regular-4vcpu-8gb")
	expectText(t, p.Fail("plan", "-var=size=cpu-regular-8vcpu-16gb"), "over its max_monthly_cost of 40")

	address, disk := p.Output("address"), cloud.Find(sandbox.KindStorage, "web-state").ID
	p.apply("-var=size=cpu-regular-4vcpu-8gb")
	if p.Output("address") != address || cloud.Find(sandbox.KindStorage, "web-state").ID != disk {
		t.Error("the new VM lost the address or the data disk")
	}
	if len(anywhere.Runs()) != installs {
		t.Error("the catalog's NixOS image was installed over")
	}

	// A limit that stops the plan must not keep the bill running.
	p.Run("destroy", "-auto-approve", "-var=size=cpu-regular-8vcpu-16gb")
	expectNothingBilled(t, cloud)
}

func TestMovingSSHKeepsTheOldPortOpenUntilTheNewOneAnswers(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	first, second := testhost.FreePort(t, "127.0.0.1"), testhost.FreePort(t, "127.0.0.1")
	p.flake(`web = nixosSystem ({ terraform }: { sshd = "Port ${toString terraform.port}"; });`)
	p.server(testhost.NewKey(t), `
		flake         = ".#web"
		values        = { port = tonumber(var.port) }
		image_url     = "https://example.org/nixos.qcow2"`)
	move := func(port int) string { return fmt.Sprint("-var=port=", port) }
	expectOpen := func(when string, wanted ...int) {
		t.Helper()
		open := map[int]bool{}
		for _, port := range []int{22, first, second} {
			if strings.Contains(fmt.Sprint(cloud.Do("GET", "/v3/security-groups", "")), fmt.Sprintf(":%d]", port)) {
				open[port] = true
			}
		}
		if got := slices.Sorted(maps.Keys(open)); !slices.Equal(got, slices.Sorted(slices.Values(wanted))) {
			t.Errorf("%s the firewall opens %v, want %v", when, got, wanted)
		}
	}

	p.apply(move(first))
	expectOpen("on a new VM", 22, first)
	p.apply(move(second))
	expectOpen("during the move", 22, first, second)
	p.apply(move(second))
	expectOpen("after the move", 22, second)
}

func TestAnUnknownRegionListsTheRegions(t *testing.T) {
	p, _ := newCloudProject(t, sandboxtest.Options{})
	// The absolute path is how a generated configuration calls the modules in the Nix store.
	p.Configure(`
		module "web" {
		  source      = "` + p.root + `/modules/host"
		  name        = "web"
		  region      = "dx"
		  size        = "cpu-regular-2vcpu-4gb"
		  ssh_key_ids = ["00000000-0000-4000-8000-000000000000"]
		  deploy      = false
		}`)
	expectText(t, p.Fail("plan"), "No cluster in the region DX", "The regions are: DE, PL, US.")
}

func TestAStockImageWithNoWayToNixOSIsNotRented(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{})
	p.server(testhost.NewKey(t), fmt.Sprintf("system = %q", p.store.System(testhost.System{})))
	expectText(t, p.Fail("apply", "-auto-approve"), "NixOS must be installed", "disk_script")
	expectNothingBilled(t, cloud)
}
