// Package testflake writes flakes that real Nix builds without nixpkgs or a
// network. Their systems are stand-ins, not NixOS.
package testflake

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

//go:embed nixos-system.nix
var nixosSystem string

// Platform is Nix's name for this machine.
var Platform = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-" + runtime.GOOS

// Write makes dir a flake. configurations is the inside of its nixosConfigurations, such as
//
//	web = nixosSystem ({ terraform }: { page = terraform.greeting; });
//
// A module returns arguments for nix/stand-in, and may add the text of a diskScript.
func Write(t testing.TB, dir, configurations string) {
	t.Helper()
	testenv.WriteFile(t, filepath.Join(dir, "flake.nix"), fmt.Sprintf(
		"{ outputs = inputs: let nixosSystem = import ./nixos-system.nix; in { nixosConfigurations = {\n%s\n}; }; }\n",
		configurations))
	if _, err := os.Stat(filepath.Join(dir, "stand-in")); err == nil {
		return
	}
	testenv.WriteFile(t, filepath.Join(dir, "nixos-system.nix"), nixosSystem)
	testenv.WriteFile(t, filepath.Join(dir, "platform.nix"), fmt.Sprintf("%q\n", Platform))
	testenv.Must(
		t,
		os.CopyFS(filepath.Join(dir, "stand-in"), os.DirFS(filepath.Join(testenv.Root(t), "nix", "stand-in"))),
	)
	busybox, err := os.ReadFile(testenv.Tool(t, "busybox"))
	testenv.Must(t, err)
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, filepath.Join(dir, "busybox", "busybox"), string(busybox)), 0o755))
}

// Track makes dir a git repository, if need be, and adds all that it holds now.
func Track(t testing.TB, dir string) {
	t.Helper()
	testrepo.Git(t, dir, "init")
	testrepo.Git(t, dir, "-c", "core.compression=0", "add", "--force", ".")
}
