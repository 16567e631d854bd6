package modules_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// keyedPair is a jump host and a server behind it. It takes the settings that both have.
const keyedPair = `
variable "system" {}
variable "own_key" {}
variable "config_file" {}
variable "root_keys" { type = list(string) }
resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file("${var.own_key}.pub")
}
module "bastion" {
  name = "bastion"
  %[1]s
}
module "db" {
  name      = "db"
  public_ip = false
  jump_host = module.bastion
  %[1]s
}
output "bastion" { value = module.bastion.ssh_command }
output "db" { value = module.db.ssh_command }
output "vms" { value = "${module.bastion.id} ${module.db.id}" }
`

const keyedPairMember = `
  source      = "./modules/host"
  region      = "DE"
  size        = "cpu-regular-2vcpu-4gb"
  image_url   = "https://example.org/nixos.qcow2"
  system      = var.system
  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.own_key, config_file = var.config_file }
  root_keys   = var.root_keys
`

func TestOneApplyRotatesKeysAlsoBehindAJumpHost(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	old, own, colleague := testhost.NewKey(t), testhost.NewKey(t), testhost.NewKey(t)
	p.set("system", p.store.System(testhost.System{}))
	p.set("config_file", p.sshConfig(cloud))
	p.set("own_key", old.File)
	p.set("root_keys", "null")
	p.Configure(fmt.Sprintf(keyedPair, keyedPairMember))
	p.apply()
	vms := p.Output("vms")

	p.set("own_key", own.File)
	p.set("root_keys", fmt.Sprintf("[%q, %q]", own.Public+"\r\n", " "+colleague.Public))
	p.apply()
	if now := p.Output("vms"); now != vms {
		t.Errorf("the VMs were %s, and are %s", vms, now)
	}
	commands := map[string]string{"bastion": p.Output("bastion"), "db": p.Output("db")}
	expectAccess := func() {
		t.Helper()
		for _, host := range slices.Sorted(maps.Keys(commands)) {
			// The first key of the command is that for the host itself. The jump host keeps getting one that works.
			with := func(key testhost.Key) string { return strings.Replace(commands[host], own.File, key.File, 1) }
			expectText(t, p.over(with(own), "echo admitted"), "admitted")
			expectText(t, p.over(with(colleague), "echo admitted"), "admitted")
			expectText(t, p.over(with(old), "echo admitted"), "Permission denied")
		}
	}
	expectAccess()
	p.expectEmptyPlan()

	// A list without the deployer's key is taken back.
	p.set("root_keys", fmt.Sprintf("[%q]", old.Public))
	expectText(t, p.Fail("apply", "-auto-approve"), "locked SSH out")
	expectAccess()

	p.set("root_keys", "null")
	p.apply()
	expectAccess()

	// So is a list without the next key, though the system does not run yet and the present key still works.
	p.set("system", p.store.System(testhost.System{Page: "next"}))
	p.set("own_key", old.File)
	p.set("root_keys", fmt.Sprintf("[%q]", own.Public))
	p.Configure(fmt.Sprintf(keyedPair, keyedPairMember+`action = "boot"`))
	expectText(t, p.Fail("apply", "-auto-approve"), "locked SSH out")
	expectAccess()

	p.set("root_keys", `["id_ed25519.pub"]`)
	expectText(t, p.Fail("plan"), "read a .pub file with file()")
	p.set("root_keys", fmt.Sprintf("[%q]", own.Public))
	p.Configure(fmt.Sprintf(keyedPair, keyedPairMember+"rollback = false"))
	expectText(t, p.Fail("plan"), "root_keys needs rollback")
}
