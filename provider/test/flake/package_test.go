package flake_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

func TestVendorHashIsCurrent(t *testing.T) {
	t.Parallel()
	if out, err := tryNix(t, checkout(t), pinned.flags(t, "build", "--no-link", ".#default.goModules")...); err != nil {
		t.Fatalf("%s\nIf that is a hash mismatch, run `make vendor-hash`.", out)
	}
}

func TestProviderWorksInStockWithPlugins(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		for _, route := range []string{"stock-", "overlay-"} {
			p := c.project(t, pinned.downstream(t, route+c.name), cloudlessOnly)
			p.run("init")
			p.startsProvider()
		}
	})
}

func TestOnlyCodeChangesRebuildPackages(t *testing.T) {
	t.Parallel()
	dir := clone(t)
	edit := func(names ...string) (paths map[string]string) {
		for _, name := range names {
			testenv.WriteFile(t, filepath.Join(dir, name), "edited")
		}
		testrepo.Git(t, dir, "add", "--all")
		out := nix(t, dir, pinned.flags(t, "eval", "--json", ".#packages."+system,
			"--apply", `all: builtins.mapAttrs (_: toString) (removeAttrs all [ "image" ])`)...)
		testenv.Must(t, json.Unmarshal([]byte(out), &paths))
		return paths
	}

	before := edit()
	after := edit("README.md", "docs/new/page.md", "modules/host/README.md", "modules/host/tests/new.tftest.hcl",
		"provider/internal/version/notes/README.md", "provider/internal/version/new_test.go",
		"provider/internal/version/testdata/new.json", "provider/internal/testutil/testenv/new.go",
		"provider/test/new/new.go")
	for name, path := range before {
		equal(t, name+" after editing docs and tests", after[name], path)
	}

	if edit("provider/internal/version/embedded.sh")["default"] == before["default"] {
		t.Error("a file that a package may embed does not reach the provider's source")
	}
	if edit("modules/host/new.tf")["terraform-modules"] == before["terraform-modules"] {
		t.Error("a new file of a module does not reach terraform-modules")
	}
}

func TestOnlyOurTerraformIsExemptFromTheUnfreeCheck(t *testing.T) {
	t.Parallel()
	flake := pinned.downstreamFlake(t)
	out, _ := tryNix(t, flake, "eval", ".#refused.outPath")
	contains(t, out, "unfree license")
	equal(t, "whether the licence is reported as free", nix(t, flake, "eval", ".#terraform.meta.license.free"), "false")
	contains(t, nix(t, checkout(t), pinned.flags(t, "run", ".#terraform", "version")...), "Terraform v")
}

func TestFlakeCLIsTakeFurtherProviders(t *testing.T) {
	t.Parallel()
	equal(t, "packages.terraform.withPlugins",
		resolve(t, pinned.downstream(t, "chained")), resolve(t, pinned.downstream(t, "terraform")))
}

func TestUnknownCLINamesTheChoices(t *testing.T) {
	t.Parallel()
	out, _ := tryNix(t, pinned.downstreamFlake(t), "build", "--no-link", ".#misspelt")
	contains(t, out, `must be "terraform", "opentofu" or a package`)
}

func TestSandboxPackageRunsACommand(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), filepath.Join(pinned.own(t, "cloudless-sandbox"), "bin", "cloudless-sandbox"),
		"run", "--", "/bin/sh", "-c", `echo "$FLUENCE_ENDPOINT"`)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/nowhere"}
	contains(t, testenv.Output(t, cmd), "http://127.0.0.1:")
}

func TestDemoNeedsNothingOnPath(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("guests need Linux namespaces")
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(pinned.own(t, "demo"), "bin", "cloudless-demo"))
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/nowhere"}
	contains(t, testenv.Output(t, cmd), "tofu apply", "version 1", "version 2", "No changes", "Nothing")
}

func TestFlakeLockMatchesTheInputs(t *testing.T) {
	t.Parallel()
	contains(t, nix(t, checkout(t), "flake", "metadata", "--no-update-lock-file"), "github:NixOS/nixpkgs/")
}
