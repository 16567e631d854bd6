package modules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// versioned is a configuration whose values give its version. The version "broken" evaluates, but does not build.
const versioned = `web = nixosSystem ({ terraform }: {
  inherit (terraform) version;
  packages.nginx = terraform.version;
  units."web.service".script = "sleep 600 # ${terraform.version}";
  onBuild = if terraform.version == "broken" then "echo the compiler crashed >&2; exit 1" else "";
  diskScript = "echo erased >>/var/log/erased; mkdir -p /mnt";
});`

// asMac makes Nix take itself for one on a Mac, which refuses to build for Linux.
const asMac = "NIX_CONFIG=" + testenv.NixConfig + "system = aarch64-darwin\nextra-platforms =\n"

// moveToEmptyRunner gives the CLI an empty Nix store, and none of the provider's roots and caches.
// The Nix settings stay as they are.
func (p *project) moveToEmptyRunner() {
	p.t.Helper()
	p.store = testhost.NewStore(p.t, p.store.Nix)
	home := testhost.TempDir(p.t)
	p.Env = append(p.Env, "NIX_REMOTE="+p.store.Root, "XDG_STATE_HOME="+home+"/state", "XDG_CACHE_HOME="+home+"/cache")
}

var builtPath = regexp.MustCompile(`^\w{32}-(disk-script|nixos-system-[\w-]+)$`)

// expectBuilt checks the names of all systems and disk scripts in the deployer's store.
func (p *project) expectBuilt(when string, wanted ...string) {
	p.t.Helper()
	entries, err := os.ReadDir(p.store.Path("/nix/store"))
	testenv.Must(p.t, err)
	var built []string
	for _, entry := range entries {
		if match := builtPath.FindStringSubmatch(entry.Name()); match != nil {
			built = append(built, match[1])
		}
	}
	if slices.Sort(built); !slices.Equal(built, wanted) {
		p.t.Errorf("%s the deployer has built %q, want %q", when, built, wanted)
	}
}

func TestASystemIsBuiltOnlyForAHostThatNeedsIt(t *testing.T) {
	p := newProject(t, asMac)
	host := testhost.Start(t, testhost.Options{})
	p.flake(versioned)
	editFlake := func(old, replacement string) {
		text := testrepo.ReadFile(t, filepath.Join(p.Dir, "flake.nix"))
		p.Write("flake.nix", strings.Replace(text, old, replacement, 1))
	}
	// No build succeeds unless it gets both this setting and the nix_arguments that accept it.
	editFlake("{", fmt.Sprintf("{ nixConfig.extra-platforms = %q;", testflake.Platform))
	p.Configure(fmt.Sprintf(`
		variable "release" { default = "1" }
		variable "peer" { default = "a" }
		variable "rebuild" { default = false }
		module "web" {
		  source            = "./modules/nixos"
		  host              = %q
		  flake             = ".#web"
		  values            = sensitive({ version = var.release })
		  nix_arguments     = ["--accept-flake-config"]
		  runtime_values    = { peer = var.peer }
		  use_nixos_rebuild = var.rebuild
		  ssh               = { private_key_file = %q, config_file = "none" }
		  confirm_timeout   = "2m"
		  timeouts          = { read = "1m" }
		}`, host.Endpoint(), host.Key.File))
	expectText(t, p.Fail("plan", "-var=release=broken"), "Cannot build .#web", "the compiler crashed")
	p.apply()
	first := host.Running()

	p.moveToEmptyRunner()
	p.expectEmptyPlan()
	p.set("peer", "b")
	p.apply()
	p.Run("plan", "-refresh-only", "-var=release=2")
	p.expectBuilt("with no new system for the host")

	p.set("release", "2")
	expectText(t, p.Run("plan", "-out=saved"), `"nginx" = "1" -> "2"`, "restart: web.service")
	p.moveToEmptyRunner()
	p.Run("apply", "saved")
	second := host.Running()
	if !strings.HasSuffix(second, "-2") {
		t.Fatalf("after the saved plan the host runs %s", second)
	}

	// The plan reads the system in the local store, and the apply on the host, which has kept it.
	drift := func() {
		host.Run(`nix-env -p /nix/var/nix/profiles/system --set "$1" && "$1/bin/switch-to-configuration" switch`, first)
	}
	drift()
	expectText(t, p.Run("plan", "-out=saved"), `"nginx" = "1" -> "2"`)
	p.moveToEmptyRunner()
	p.Run("apply", "saved")
	p.expectBuilt("for a host that holds the system")

	drift()
	p.Run("plan", "-var=rebuild=true")
	p.expectBuilt("for nixos-rebuild", "nixos-system-stand-in-2")

	p.moveToEmptyRunner()
	host.Run(`nix-env -p /nix/var/nix/profiles/system --delete-generations old && nix-store --delete "$1"`, second)
	p.Run("plan", "-out=saved")
	p.expectBuilt("for a host that has lost the system", "nixos-system-stand-in-2")
	p.moveToEmptyRunner()
	editFlake("nginx", "caddy")
	expectText(t, p.Fail("apply", "saved"), "Derivation not found", "differs from what was planned")

	p.Run("destroy", "-auto-approve")
	p.expectBuilt("for a destroy")
}

func TestADeployerThatCannotBuildHasTheServerBuild(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	p.Env = append(p.Env, asMac)
	p.Write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	p.Write("variables.tf", `
		variable "release" { default = "1" }
		variable "on_target" { default = true }`)
	p.Write("token", "hunter2")
	p.flake(versioned)
	p.server(testhost.NewKey(t), `
		flake           = ".#web"
		values          = { version = var.release }
		build_on_target = var.on_target
		secrets         = { token = { source_file = "token" } }
		health_checks   = [{ command = "grep -x hunter2 /var/lib/cloudless/secrets/token" }]
		hooks           = { before = [{ command = "echo $CLOUDLESS_HOST >>drained", local = true }] }
		confirm_timeout = "2m"`)
	expectRunning := func(version string) {
		t.Helper()
		if running := p.Output("running"); !strings.HasSuffix(running, "-nixos-system-stand-in-"+version) {
			t.Fatalf("the server runs %s, want version %s", running, version)
		}
	}
	expectText(t, p.Fail("plan", "-var=on_target=false"), "This machine cannot build", "build_on_target = true")

	expectText(t, p.Run("plan", "-out=saved"), "The system will be built on the host")
	p.moveToEmptyRunner()
	p.Run("apply", "saved")
	expectRunning("1")
	disk := cloud.Guests.Disk(cloud.Find(sandbox.KindVM, "web").ID)
	if erased := testrepo.ReadFile(t, filepath.Join(disk, "root/var/log/erased")); erased != "erased\n" {
		t.Errorf("want one erasure, have %q", erased)
	}

	p.set("release", "2")
	expectText(t, p.apply(), "cannot tell whether it builds", `"nginx" = "1"`, "-> (known after apply)")
	expectRunning("2")
	drained := testrepo.ReadFile(t, filepath.Join(p.Dir, "drained"))

	p.Write("token", "changed")
	expectText(t, p.Fail("apply", "-auto-approve", "-var=release=broken"), "the compiler crashed")
	if now := testrepo.ReadFile(t, filepath.Join(p.Dir, "drained")); now != drained {
		t.Error("a server was drained for a system that does not build")
	}
	p.expectBuilt("with build_on_target")

	// The server has kept its system and its secret, and needs no update to stop building.
	p.Write("token", "hunter2")
	expectText(t, p.apply("-var=on_target=false"), "0 added, 0 changed, 0 destroyed")
	expectRunning("2")
}
