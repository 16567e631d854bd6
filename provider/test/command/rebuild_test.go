package command_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
)

// nixos-rebuild is a stand-in here, which takes the real one's steps with real Nix and OpenSSH.
func TestRebuildGivesTheFlakeTheValuesOfTheLastApply(t *testing.T) {
	f := newFixture(t, "a")
	host := f.hosts["a"]
	program := testflake.NewRebuild(t)
	f.Env = append(f.Env, "PATH="+program.Dir+":"+os.Getenv("PATH"))
	modules := filepath.Join(testenv.Root(t), "modules")
	testenv.Must(t, os.CopyFS(filepath.Join(f.Dir, "modules", "nixos"), os.DirFS(filepath.Join(modules, "nixos"))))
	flake := t.TempDir()
	write := func(version string) {
		testflake.Write(t, flake, fmt.Sprintf(
			`node = nixosSystem ({ terraform }: { version = %q; files.values = builtins.toJSON terraform; });`, version))
	}
	write("1")
	f.Configure(fmt.Sprintf(`
module "node" {
  source   = "./modules/nixos"
  for_each = toset(["a"])

  host            = %q
  ssh             = { private_key_file = %q, config_file = "none" }
  confirm_timeout = "2m"
  flake           = "%s#node"
  values = {
    name  = each.key
    peers = tomap({ db = "10.20.0.5" })
    other = [null, 0.1, 9007199254740993, toset(["b", "a"]), "<$${x}> \"é\"\n"]
  }
}
`, host.Endpoint(), f.key.File, flake))
	f.Run("apply", "-auto-approve")
	deployed := host.Running()
	values := host.Run("cat /run/current-system/values")
	wantText(t, values, `"peers":{"db":"10.20.0.5"}`)

	wantText(t, f.cloudless(t, 2, stateFile, "rebuild", "a", "switch").stderr, "then --")
	wantText(t, f.cloudless(t, 2, stateFile, "rebuild", "a", "--", "switch").stderr, "Give --yes")
	dry := f.cloudless(t, 0, "rebuild", "a", "--", "dry-activate")
	wantText(t, dry.stderr, `with the values of module.node["a"].data.cloudless_nixos_system.this[0]`)
	wantText(t, strings.Join(program.Calls(), "\n"), "dry-activate", "--store-path "+deployed)

	// The host builds this one itself.
	write("2")
	f.cloudless(t, 0, stateFile, "rebuild", "a", "--yes", "--", "test", "--build-host", host.Address)
	wantText(t, host.Running(), "nixos-system-stand-in-2")
	if got := host.Run("cat /run/current-system/values"); got != values || host.Profile() != deployed {
		t.Errorf("the host has the values %s and the profile %s, want %s and %s", got, host.Profile(), values, deployed)
	}
}
