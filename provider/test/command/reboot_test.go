package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const readBootID = "cat /proc/sys/kernel/random/boot_id"

func TestActivateAndRebootTakeOneHostAtATimeAndStopAtAFailure(t *testing.T) {
	f := newFixture(t, "a", "b")
	a, b := f.hosts["a"], f.hosts["b"]
	f.Env = append(f.Env, "CLOUDLESS_PROGRESS=on")
	f.Write("token", "token")
	units := map[string]testhost.Unit{"job.service": {Script: "[ ! -e /var/log/broken ]", Oneshot: true}}
	system := f.deploy(testhost.System{Units: units}, guarded)
	f.takeHooks()

	b.Run("/run/current-system/sw/bin/systemctl stop job")
	f.cloudless(t, 0, stateFile, "activate", "b", "a", "--yes")
	b.Run("/run/current-system/sw/bin/systemctl is-active job")
	f.wantHeld("b", system, "")
	f.wantHooks("drain b of app", "enable b applied", "drain a of app", "enable a applied")

	wantText(t, f.cloudless(t, 1, stateFile, "reboot", "a", "--hard").stderr, "no instance_id of a Fluence VM")
	bootOfA, bootOfB := a.Run(readBootID), b.Run(readBootID)
	a.Run("touch /var/log/broken")
	failed := f.cloudless(t, 1, stateFile, "reboot", "app", "--yes")
	wantText(t, failed.stderr, "a: Units failed", "job.service", "its after hooks have not run", "not changed: b")
	if a.Run(readBootID) == bootOfA || b.Run(readBootID) != bootOfB {
		t.Error("only the first host should have rebooted")
	}
	f.wantHooks("drain a of app")

	a.Run("rm /var/log/broken")
	rebooted := f.cloudless(t, 0, stateFile, "reboot", "app", "--yes")
	wantText(t, rebooted.stderr, "[b] rebooting", "[b] running health_checks[0]")
	if b.Run(readBootID) == bootOfB {
		t.Error("the second host has not rebooted")
	}
	f.wantHooks("drain a of app", "enable a applied", "drain b of app", "enable b applied")
}

func TestAHardRebootBringsBackAHostThatNoLongerAnswers(t *testing.T) {
	f := newFixture(t)
	cloud := sandboxtest.Start(t, sandboxtest.Options{Guests: true})
	f.Env = append(f.Env, cloud.Env()...)
	f.Configure(fmt.Sprintf(`
data "cloudless_cluster" "main" { region = "DE" }
data "cloudless_vm_configuration" "small" { slug = "cpu-regular-2vcpu-4gb" }
data "cloudless_default_image" "stock" { slug = "ubuntu-24-04-x64" }

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = %q
}

resource "cloudless_vm" "web" {
  name             = "web"
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]
  boot_disk {
    volume_gb = 25
    image_id  = data.cloudless_default_image.stock.id
  }
  network_interface { type = "public" }
}

resource "cloudless_nixos_deployment" "web" {
  system          = %q
  host            = cloudless_vm.web.public_ip_address
  instance_id     = cloudless_vm.web.instance_id
  ssh             = { private_key_file = %q, config_file = "none" }
  confirm_timeout = "2m"
  health_checks   = [{ command = "echo healthy >>/var/log/console.log" }]
  hooks           = { after = [{ command = "/sandbox/bin/sshd-service stop" }] }
}
`, f.key.Public, f.store.System(testhost.System{}), f.key.File))
	f.Run("apply", "-auto-approve")

	wantText(t, f.cloudless(t, 1, stateFile, "reboot", "web", "-y", "--timeout=100ms").stderr, "nothing was changed")
	withoutKey := f.command(t, stateFile, "reboot", "web", "--hard", "--yes")
	withoutKey.Env = append(withoutKey.Env, "FLUENCE_API_KEY=")
	wantText(t, finish(t, 1, withoutKey).stderr, "FLUENCE_API_KEY")

	ended := f.cloudless(t, 0, stateFile, "reboot", "web", "--hard", "--yes")
	wantText(t, ended.stderr, "Fluence restarts the VM web")
	if console := cloud.Console("web"); strings.Count(console, "healthy") != 2 {
		t.Errorf("the health check should have passed in the apply and after the reboot:\n%s", console)
	}
}
