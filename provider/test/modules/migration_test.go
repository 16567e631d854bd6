package modules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// inputsOfTerraformNixOSNG is a module block as that project's users have it, but for its source.
const inputsOfTerraformNixOSNG = `
module "nixos" {
  source      = "./modules/nixos"
  host        = "root@%s"
  flake       = ".#web"
  arguments   = %s
  ssh_options = "-o StrictHostKeyChecking=accept-new -p %d -i %s"
}
output "running" { value = module.nixos.running_system }
`

func TestMovingFromTerraformNixOSNGLeavesTheHostAlone(t *testing.T) {
	p := newProject(t)
	host := testhost.Start(t, testhost.Options{})
	p.flake(`web = nixosSystem (_: { });`)
	link := filepath.Join(t.TempDir(), "result")
	p.store.Run("nix", "--extra-experimental-features", "nix-command flakes", "build", "--out-link", link,
		p.root+"#nixosConfigurations.web.config.system.build.toplevel")
	system, err := os.Readlink(link)
	testenv.Must(t, err)
	host.Switch(p.store, system)
	switches := host.Read("/var/log/switch.log")

	state, err := os.ReadFile("testdata/terraform-nixos-ng.json")
	testenv.Must(t, err)
	p.Write("terraform.tfstate", string(state))
	p.Write("main.tf", fmt.Sprintf(inputsOfTerraformNixOSNG, host.Address, "[]", host.Port, host.Key.File))

	// The steps of docs/guides/migrating.md.
	p.Run("get")
	expectText(t, p.Run("state", "rm", "module.nixos"), "module.nixos.null_resource.deploy")
	p.Run("init")
	expectText(t, p.apply(), "1 added, 0 changed, 0 destroyed")
	if p.Output("running") != system || host.Read("/var/log/switch.log") != switches {
		t.Errorf("the host was switched again:\n%s", host.Read("/var/log/switch.log"))
	}
}

func TestABuildHostBuildsNothingHereAndDoesNotDrift(t *testing.T) {
	p := newProject(t, "FLAVOUR=salty")
	host, rebuild := testhost.Start(t, testhost.Options{}), testflake.NewRebuild(t)
	p.onPath(rebuild.Dir)
	p.flake(`web = nixosSystem (_: { name = builtins.getEnv "FLAVOUR"; specialisations.spare = { }; });`)
	arguments := `["--build-host", "root@${terraform_data.builder.output}", "--impure", "-c", "spare"]`
	p.Configure(fmt.Sprintf(`resource "terraform_data" "builder" { input = %q }`, host.Address) +
		fmt.Sprintf(inputsOfTerraformNixOSNG, host.Address, arguments, host.Port, host.Key.File))

	// The build host is unknown, and the system is evaluated all the same.
	expectText(t, p.Run("plan", "-out=saved"), "-nixos-system-salty-1", "Warning", "use_nixos_rebuild")
	p.Run("apply", "saved")
	system := host.Profile()
	if _, err := os.Stat(p.store.Path(system)); err == nil || !strings.Contains(host.Running(), "salty-spare") {
		t.Errorf("the host runs %s; looking for it on the deployer: %v", host.Running(), err)
	}
	p.expectEmptyPlan()

	host.Switch(p.store, p.store.System(testhost.System{Name: "manual"}))
	p.apply()
	if calls := rebuild.Calls(); host.Profile() != system || len(calls) != 2 {
		t.Errorf("after a manual switch the host boots %s; %s called nixos-rebuild %q", host.Profile(), tftest.CLI(), calls)
	}
}
