package testhost

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// Nix is an installation of Nix. The zero value is the one on PATH.
type Nix struct {
	// Bin is the folder of its programs.
	Bin string
}

// OtherNix is the second installation that CLOUDLESS_TEST_NIX names, or else the one on PATH.
func OtherNix() Nix { return Nix{Bin: os.Getenv("CLOUDLESS_TEST_NIX")} }

// Nixes returns each installation under test once, by a name that suits a subtest.
func Nixes() map[string]Nix {
	all := map[string]Nix{"path-nix": {}}
	if other := OtherNix(); other.Bin != "" {
		all["other-nix"] = other
	}
	return all
}

// Program returns the path of one of the installation's programs.
func (n Nix) Program(t testing.TB, name string) string {
	t.Helper()
	return testenv.Tool(t, filepath.Join(n.Bin, name))
}
