package deployment_test

import (
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestActionsRebootAndReactivateAHostWithProgress(t *testing.T) {
	if tftest.OpenTofu() {
		t.Skip("OpenTofu has no actions")
	}
	f := newFixture(t)
	path := f.store.System(system{})
	f.Write("actions.tf", `
variable "host_key" { default = null }

action "cloudless_nixos_reboot" "web" {
  config {
    host          = cloudless_nixos_deployment.web.host
    host_key      = coalesce(var.host_key, cloudless_nixos_deployment.web.host_key)
    health_checks = [{ command = "echo check >>/var/log/order" }]
    rollout       = { group = "web" }
    hooks = {
      before = [{ command = "echo drain $CLOUDLESS_GROUP >>/var/log/order" }]
      after  = [{ command = "echo enable >>/var/log/order" }]
    }
  }
}

action "cloudless_nixos_activate" "web" {
  config {
    host            = cloudless_nixos_deployment.web.host
    host_key        = cloudless_nixos_deployment.web.host_key
    confirm_timeout = "2m"
  }
}

resource "terraform_data" "deployed" {
  input = cloudless_nixos_deployment.web.system_path
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.cloudless_nixos_activate.web]
    }
  }
}`)
	f.set(path)
	wantText(t, f.apply(), "action.cloudless_nixos_activate.web", "activating nixos-system-stand-in")
	wantEqual(t, "runs of switch-to-configuration", f.switches(), 3)

	const readBootID = "cat /proc/sys/kernel/random/boot_id"
	booted := f.host.Run(readBootID)
	const reboot = "-invoke=action.cloudless_nixos_reboot.web"
	wantText(t, f.Fail("apply", "-auto-approve", reboot, "-var=host_key="+testhost.NewKey(t).Public), "host key")
	wantEqual(t, "boot ID after a wrong host key", f.host.Run(readBootID), booted)

	wantText(t, f.apply(reboot), "rebooting", "the host is back", "running health_checks[0]")
	wantEqual(t, "rebooted", f.host.Run(readBootID) != booted, true)
	wantEqual(t, "hooks and checks", f.host.Read("/var/log/order"), "drain web\ncheck\nenable")
	f.wantOn(path, path)
}
