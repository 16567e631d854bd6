package modules_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestSystemTakesAnyValueAndWaitsForUnknownOnes(t *testing.T) {
	p := newProject(t)
	p.flake(`web = nixosSystem ({ terraform }: { files.values = builtins.toJSON terraform; diskScript = "true"; });`)
	p.Configure(`
		resource "terraform_data" "later" { input = "10.0.0.7" }
		data "cloudless_nixos_system" "now" {
		  flake     = ".#web"
		  installer = true
		  values = {
		    text = sensitive("\"$${a}\"\r\né"), numbers = [9007199254740993, -1.5], none = null
		    set = toset([true]), map = tomap({ "a b" = [] }), tuple = [1, "a", {}]
		  }
		}
		data "cloudless_nixos_system" "later" {
		  flake  = ".#web"
		  values = terraform_data.later.output
		}
		output "now" { value = data.cloudless_nixos_system.now.path }
		output "disk_script" { value = data.cloudless_nixos_system.now.disk_script }
		output "later" { value = data.cloudless_nixos_system.later.path }`)

	expectText(t, p.Run("plan", "-out=saved"),
		`now = "/nix/store/`, `disk_script = "/nix/store/`, "later = (known after apply)")
	p.store.CollectGarbage()
	p.Run("apply", "saved")
	for output, wanted := range map[string]string{
		"now": `{"map":{"a b":[]},"none":null,"numbers":[9007199254740993,-1.5],"set":[true],` +
			`"text":"\"${a}\"\r\né","tuple":[1,"a",{}]}`,
		"later": `"10.0.0.7"`,
	} {
		got, err := os.ReadFile(filepath.Join(p.store.Path(p.Output(output)), "values"))
		if err != nil || string(got) != wanted {
			t.Errorf("%s received %s (%v), want %s", output, got, err, wanted)
		}
	}
}

func TestABrokenSystemFailsThePlanButNotDestroyWithoutRefresh(t *testing.T) {
	p := newProject(t)
	p.flake(`web = nixosSystem (_: import ./web.nix);`)
	p.Configure(`
		data "cloudless_nixos_system" "web" { flake = ".#web" }
		resource "terraform_data" "web" { input = data.cloudless_nixos_system.web.path }`)
	p.Write("web.nix", "{ }")
	expectText(t, p.Fail("plan"), "Cannot build .#web", "Run `git add web.nix`")

	p.flake(`web = nixosSystem (_: import ./web.nix);`)
	p.apply()
	p.Write("web.nix", `throw "nginx needs a certificate"`)
	expectText(t, p.Fail("plan"), "error: nginx needs a certificate")
	expectText(t, p.Run("destroy", "-auto-approve", "-refresh=false"), "1 destroyed")
}

func TestAFlakeOutsideGitBesideItsStateIsRefused(t *testing.T) {
	p := newProject(t)
	p.flake(`web = nixosSystem (_: { });`)
	testenv.Must(t, os.RemoveAll(filepath.Join(p.root, ".git")))
	p.Write("terraform.tfvars", "")
	p.Configure(`data "cloudless_nixos_system" "web" { flake = ".#web" }`)
	expectText(t, p.Fail("plan"), "into its store", "git init")
}
