package modules_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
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
		output "identity" {
		  value = jsonencode([module.web.address, module.web.private_address, module.web.host_key])
		}
		output "running" { value = module.web.running_system }`, key.Public, smallSize, key.File, arguments))
}

// installable returns the arguments of a prebuilt system that can be installed over a stock image.
func (p *project) installable() string {
	return fmt.Sprintf("system = %q\ndisk_script = %q\n", p.store.System(testhost.System{}), p.store.DiskScript("disk"))
}

func TestAServerOutlivesChangesToTheCatalog(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true, Strict: true})
	key := testhost.NewKey(t)
	p.Write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	p.flake(`web = nixosSystem (_: { diskScript = "echo erased >>/var/log/erased"; });`)
	erasures := func() int {
		disk := cloud.Guests.Disk(cloud.Find(sandbox.KindVM, "web").ID)
		log, _ := os.ReadFile(filepath.Join(disk, "root/var/log/erased"))
		return strings.Count(string(log), "erased")
	}
	const arguments = `
		flake            = ".#web"
		max_monthly_cost = 40
		data_disks       = { state = { size_gb = 5 } }`
	p.server(key, arguments)
	p.Run("plan", "-out=saved")
	p.expectBuilt("before a VM is rented", "disk-script", "nixos-system-stand-in-1")
	p.moveToEmptyRunner()
	p.Run("apply", "saved")
	if erasures() != 1 {
		t.Fatal("the stock image was not installed over")
	}

	p.moveToEmptyRunner()
	cloud.EditCatalog(func(c *sandbox.Catalog) {
		c.Clusters = slices.Insert(c.Clusters, 0, sandbox.Cluster{
			Name: "de-ber-1", Country: "DE", CityCode: "BER", City: "Berlin", Markup: -50,
		})
		c.Clusters[1].SoldOut = []string{smallSize}
		c.Images[0].Build++
		c.Images = append(c.Images, sandbox.Image{
			Slug: "nixos-26-11-x64", Name: "NixOS", Distribution: "NixOS", User: "root", BootMode: "EFI",
		})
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
	p.expectBuilt("for a server that has its system")

	// Under the strict reading cloud-init runs again on the new VM. The first try fails once the old VM has ended.
	const larger = "-var=size=cpu-regular-4vcpu-8gb"
	identity, disk := p.Output("identity"), cloud.Find(sandbox.KindStorage, "web-state").ID
	cloud.SetBalance("0")
	expectText(t, p.Fail("apply", "-auto-approve", larger), "Cannot relaunch VM web")
	cloud.SetBalance("1000")
	expectText(t, p.apply(larger), "The relaunch of VM web did not finish")
	if now := p.Output("identity"); now != identity || erasures() != 1 {
		t.Errorf("after a resize the server is %s and was erased %d times; it was %s", now, erasures(), identity)
	}

	address := p.Output("address")
	p.apply(larger, "-replace=module.web.cloudless_vm.this")
	if p.Output("address") != address || cloud.Find(sandbox.KindStorage, "web-state").ID != disk {
		t.Error("the new VM lost the address or the data disk")
	}
	if erasures() != 0 {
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

// interfaces describes the interfaces of the VM named web, as in "private public(default)".
func interfaces(cloud *sandboxtest.Cloud) string {
	var kinds []string
	listed := cloud.Do("GET", "/v3/vms/"+cloud.Find(sandbox.KindVM, "web").ID+"/interfaces", "")
	for _, item := range listed["items"].([]any) {
		nic := item.(map[string]any)
		kind := nic["kind"].(string)
		if nic["default"] == true {
			kind += "(default)"
		}
		kinds = append(kinds, kind)
	}
	slices.Sort(kinds)
	return strings.Join(kinds, " ")
}

func expectInterfaces(t *testing.T, cloud *sandboxtest.Cloud, want string) {
	t.Helper()
	if got := interfaces(cloud); got != want {
		t.Errorf("the VM has the interfaces %q, want %q", got, want)
	}
}

// rentOnly is the arguments of a server that needs no guest.
const rentOnly = "deploy = false\nimage_url = \"https://example.org/nixos.qcow2\"\n"

func TestThePublicInterfaceHasTheDefaultRoute(t *testing.T) {
	t.Parallel()
	readings := map[string]sandboxtest.Options{"default": {}, "strict and later": {Strict: true, LaterAPI: true}}
	for name, options := range readings {
		t.Run(name, func(t *testing.T) {
			p, cloud := newCloudProject(t, options)
			key := testhost.NewKey(t)
			p.server(key, rentOnly+"private_network = false")
			p.apply()
			expectInterfaces(t, cloud, "public(default)")
			p.expectEmptyPlan()

			vm := cloud.Find(sandbox.KindVM, "web").ID
			p.server(key, rentOnly)
			p.apply()
			expectInterfaces(t, cloud, "private public(default)")
			p.server(key, rentOnly+"private_network = false")
			p.apply()
			expectInterfaces(t, cloud, "public(default)")
			if cloud.Find(sandbox.KindVM, "web").ID != vm {
				t.Error("a change of private_network replaced the VM")
			}
		})
	}
}

// testdata/0.1.0 holds the modules as that release had them.
func TestAServerOfTheFirstReleasePlansNoChange(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	p.Write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	// The first release falls back to the newest Ubuntu, where this one prefers 22.04.
	cloud.EditCatalog(func(c *sandbox.Catalog) { c.Images[0].Slug = "ubuntu-26-04-x64" })
	modules := filepath.Join(p.root, "modules")
	testenv.Must(t, os.RemoveAll(modules))
	testenv.Must(t, os.CopyFS(modules, os.DirFS("testdata/0.1.0")))
	key := testhost.NewKey(t)
	p.server(key, "deploy = false\ndata_disks = { state = { size_gb = 5 } }\n"+p.installable())
	p.apply()
	expectInterfaces(t, cloud, "private(default) public")

	testenv.Must(t, os.RemoveAll(modules))
	p.copy("modules")
	p.Run("get")
	p.expectEmptyPlan()

	// An update for another reason must not move the route either.
	p.server(key, "deploy = false\ndata_disks = { state = { size_gb = 5 } }\nboot_disk_gb = 30\n"+p.installable())
	p.apply()
	expectInterfaces(t, cloud, "private(default) public")

	// Nor does another size, which keeps the boot disk of such a server too.
	disk := cloud.Find(sandbox.KindStorage, "web-boot").ID
	p.apply("-var=size=cpu-regular-4vcpu-8gb")
	if cloud.Find(sandbox.KindStorage, "web-boot").ID != disk {
		t.Error("another size cost the boot disk")
	}

	p.server(key, rentOnly+"boot_disk_gb = 30")
	p.apply("-replace=module.web.cloudless_vm.this")
	expectInterfaces(t, cloud, "private public(default)")
}

func TestOnlyANewServerNeedsRoomInItsCluster(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{LaterAPI: true})
	cloud.EditCatalog(func(c *sandbox.Catalog) {
		c.Clusters = append(c.Clusters,
			sandbox.Cluster{Name: "de-ber-1", Country: "DE", Markup: -50, OutOfAddresses: true},
			sandbox.Cluster{Name: "de-ham-1", Country: "DE", Markup: -40, MaxVolumeGB: 49})
	})
	key := testhost.NewKey(t)
	p.server(key, rentOnly+fmt.Sprintf("cluster_id = %q", sandbox.Cluster{Name: "de-ber-1"}.ID()))
	expectText(t, p.Fail("plan"), "out of public addresses")

	p.server(key, rentOnly+"data_disks = { state = { size_gb = 50 } }")
	p.apply()
	vm := cloud.Do("GET", "/v3/vms/"+cloud.Find(sandbox.KindVM, "web").ID, "")
	if vm["clusterId"] != (sandbox.Cluster{Name: "de-fra-1"}).ID() {
		t.Errorf("the server is in the cluster %v, not in the only one with room", vm["clusterId"])
	}

	// Another size keeps the address and the data disk, so it needs room for neither.
	cloud.EditCatalog(func(c *sandbox.Catalog) {
		c.Clusters[0].OutOfAddresses = true
		c.Clusters[0].MaxVolumeGB = 25
	})
	p.expectEmptyPlan()
	p.apply("-var=size=cpu-regular-4vcpu-8gb")

	// No disk can follow a VM to another cluster.
	p.server(key, rentOnly+fmt.Sprintf("cluster_id = %q", sandbox.Cluster{Name: "de-ham-1"}.ID()))
	if actions := p.changes()["module.web.cloudless_vm.this"]; !actions.Replace() {
		t.Errorf("another cluster plans to %v the VM", actions)
	}
}

func TestTheStockImageCountsOnlyForANewServer(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{})
	images := sandbox.DefaultCatalog().Images
	cloud.EditCatalog(func(c *sandbox.Catalog) { c.Images[0].Slug = "ubuntu-26-04-x64" })
	key, arguments := testhost.NewKey(t), "deploy = false\n"+p.installable()
	p.server(key, arguments)
	expectText(t, p.Run("plan"), images[1].ID())

	p.server(key, arguments+`stock_slug = " Debian-12-x64"`)
	expectText(t, p.apply("-target=module.web.cloudless_vm.this"), images[2].ID())
	cloud.EditCatalog(func(c *sandbox.Catalog) { c.Images = c.Images[:2] })
	if actions, changes := p.changes()["module.web.cloudless_vm.this"]; changes {
		t.Errorf("a withdrawn image plans to %v the VM", actions)
	}
	expectText(t, p.Fail("plan", "-replace=module.web.cloudless_vm.this"), `"debian-12-x64"`, "ubuntu-22-04-x64")
}

func TestASubnetNeedsAPrivateNetwork(t *testing.T) {
	p, _ := newCloudProject(t, sandboxtest.Options{})
	p.server(testhost.NewKey(t), rentOnly+`
		private_network = false
		subnet          = { id = "a", vpc_id = "b", cluster_id = "c" }`)
	expectText(t, p.Fail("plan"), "Leave out either subnet or private_network")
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

func TestTheInstallerMustHaveTheGivenChecksum(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	key, installer := testhost.NewKey(t), testhost.Installer(t)
	configure := func(checksum [sha256.Size]byte) {
		p.server(key, p.installable()+fmt.Sprintf("deploy = false\nkexec = %q\nkexec_sha256 = \"%x\"", installer, checksum))
	}
	right, wrong := sha256.Sum256([]byte(testrepo.ReadFile(t, installer))), sha256.Sum256(nil)
	configure(wrong)
	expectText(t, p.Fail("apply", "-auto-approve"), fmt.Sprintf("%x", wrong))
	configure(right)
	p.apply()
	disk := cloud.Guests.Disk(cloud.Find(sandbox.KindVM, "web").ID)
	if erased := testrepo.ReadFile(t, filepath.Join(disk, "root/var/log/erased")); erased != "erased\n" {
		t.Errorf("want one erasure, have %q", erased)
	}
	configure(wrong)
	p.expectEmptyPlan()
}
