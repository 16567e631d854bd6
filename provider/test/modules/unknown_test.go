package modules_test

import (
	"fmt"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
)

func TestBothModulesPlanWithAFlakeOrSystemThatIsNotKnownYet(t *testing.T) {
	p, _ := newCloudProject(t, sandboxtest.Options{})
	config := `resource "terraform_data" "later" { input = ".#web" }`
	for name, arguments := range map[string]string{
		"flake":  "flake = terraform_data.later.output",
		"system": "system = terraform_data.later.output\ndisk_script = terraform_data.later.output",
	} {
		config += fmt.Sprintf(`
			module "host_%[1]s" {
			  source      = "./modules/host"
			  name        = %[1]q
			  region      = "DE"
			  size        = %[2]q
			  ssh_key_ids = [terraform_data.later.id]
			  %[3]s
			}
			module "nixos_%[1]s" {
			  source = "./modules/nixos"
			  host   = terraform_data.later.id
			  %[1]s  = terraform_data.later.output
			}`, name, smallSize, arguments)
	}
	p.Configure(config)
	expectText(t, p.Run("plan"),
		"module.nixos_flake.data.cloudless_nixos_system.this[0] will be read during apply",
		"module.host_flake.data.cloudless_nixos_system.this[0] will be read during apply",
		"module.host_flake.cloudless_nixos_install.this[0] will be created",
		"module.host_system.cloudless_nixos_install.this[0] will be created",
		"module.nixos_system.cloudless_nixos_deployment.this will be created")
}
