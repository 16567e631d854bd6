package modules_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// privateFleet has a jump host, a tier of two that names itself, and a database behind one of those two.
const privateFleet = `
variable "system" {}
variable "disk_script" {}
variable "public_key" {}
variable "ssh" { type = any }
locals {
  size  = "cpu-regular-2vcpu-4gb"
  image = "https://example.org/nixos.qcow2"
}
data "cloudless_cluster" "main" { region = "DE" }
resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = var.public_key
}
resource "cloudless_vpc" "fleet" {
  name       = "fleet"
  cluster_id = data.cloudless_cluster.main.id
}
resource "cloudless_subnet" "fleet" {
  name       = "fleet"
  vpc_id     = cloudless_vpc.fleet.id
  cluster_id = cloudless_vpc.fleet.cluster_id
  ipv4_cidr  = "10.20.0.0/24"
}
resource "cloudless_security_group" "app" {
  name         = "app"
  vpc_id       = cloudless_vpc.fleet.id
  ingress_mode = "external"
}
module "lb" {
  source          = "./modules/host"
  name            = "lb"
  ingress         = [{ protocol = " UDP", ports = 51820, cidrs = ["198.51.100.7 "] }]
  private_ingress = []
  image_url       = local.image
  %[1]s
}
module "app" {
  source          = "./modules/host"
  for_each        = { a = "10.20.0.11", b = " 10.20.0.12" }
  name            = "app-${each.key}"
  public_ip       = false
  jump_host       = module.lb
  private_ip      = each.value
  private_group   = cloudless_security_group.app
  private_ingress = [{ ports = 8080, groups = ["self"] }]
  image_url       = local.image
  %[1]s
}
module "db" {
  source           = "./modules/host"
  name             = "db"
  public_ip        = false
  jump_host        = module.app["a"]
  private_ingress  = [{ ports = "8000-8099", cidrs = ["10.20.0.12"], groups = [module.lb.private_group_id] }]
  disk_script      = var.disk_script
  max_monthly_cost = 13
  %[1]s
}
output "lb" { value = module.lb.ssh_command }
output "a" { value = module.app["a"].ssh_command }
output "b" { value = module.app["b"].ssh_command }
output "db" { value = module.db.ssh_command }
output "db_address" { value = module.db.address }
output "pinned" {
  value = tostring(module.db.ssh.jump_host_key == "${module.lb.host_key}\n${module.app["a"].host_key}")
}
`

const privateFleetMember = `
  region      = "DE"
  size        = local.size
  subnet      = cloudless_subnet.fleet
  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = var.ssh
  system      = var.system`

// sshConfig writes an ssh_config with which OpenSSH finds the sandbox's guests, and returns its path.
func (p *project) sshConfig(cloud *sandboxtest.Cloud) string {
	const settings = "Port %d\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel error\nBatchMode yes\n"
	p.Write("ssh 100% config", fmt.Sprintf(settings, cloud.Guests.Port()))
	return p.Dir + "/ssh 100% config"
}

// over runs a script by way of a module's ssh_command, and returns all that was printed.
func (p *project) over(sshCommand, script string) string {
	out, _ := exec.CommandContext(p.t.Context(), "sh", "-c", sshCommand+` "$1"`, "sh", script).CombinedOutput()
	return strings.TrimSpace(string(out))
}

func TestPrivateHostsAreReachedThroughTheirJumpHostsAndAdmitOnlyTheirSources(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true, Strict: true})
	key := testhost.NewKey(t)
	p.set("system", p.store.System(testhost.System{Page: "served"}))
	p.set("disk_script", p.store.DiskScript("disk"))
	p.set("public_key", key.Public)
	p.set("ssh", fmt.Sprintf("{ private_key_file = %q, config_file = %q }", key.File, p.sshConfig(cloud)))
	p.Write("override.tf", testhost.InstallerOverride(t, `module "db"`))
	p.Configure(fmt.Sprintf(privateFleet, privateFleetMember))
	p.apply()
	p.expectEmptyPlan()

	addresses := 0
	for _, object := range cloud.Objects() {
		if object.Kind == sandbox.KindPublicIP {
			addresses++
		}
	}
	if addresses != 1 {
		t.Errorf("want one public IP, have %v", cloud.Objects())
	}
	if p.Output("pinned") != "true" {
		t.Error("the database does not pin the keys of both its jump hosts")
	}
	expectText(t, fmt.Sprint(cloud.Do("GET", "/v3/security-groups", "")), "198.51.100.7/32", "51820")
	expectText(t, p.over(p.Output("db"), "uname -n; cat /var/log/erased"), "db erased")

	// Each host tries the page of app-b, the database's page, and the database's SSH.
	const probe = `for target in 10.20.0.12/8080 %[1]s/8080 %[1]s/22; do
		bash -c ": </dev/tcp/$target" 2>/dev/null && printf 'open ' || printf 'closed '
	done`
	script := fmt.Sprintf(probe, p.Output("db_address"))
	wanted := map[string]string{"lb": "closed open closed", "a": "open closed open", "b": "open open closed"}
	for host, want := range wanted {
		if got := p.over(p.Output(host), script); got != want {
			t.Errorf("%s finds the ports %q, want %q", host, got, want)
		}
	}

	p.Run("destroy", "-auto-approve")
	expectNothingBilled(t, cloud)
}

func TestARunningServerJoinsItsPrivateGroupOnlyOnceThatHasRules(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{})
	key := testhost.NewKey(t)
	const arguments = "deploy = false\nimage_url = \"https://example.org/nixos.qcow2\"\n"
	p.server(key, arguments)
	p.apply()

	// The target stops the apply as soon as the VM is in the group.
	p.server(key, arguments+`private_ingress = [{ ports = 5432, cidrs = ["10.255.0.0/16"] }]`)
	p.apply("-target=module.web.cloudless_vm.this")
	expectText(t, fmt.Sprint(cloud.Do("GET", "/v3/security-groups", "")), "5432")
}
