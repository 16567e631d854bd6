package testflake

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

//go:embed nixos-rebuild.sh
var rebuildScript string

// Rebuild is a recording stand-in for nixos-rebuild.
type Rebuild struct {
	// Dir holds the program, and belongs on PATH.
	Dir string
}

// NewRebuild writes the stand-in.
func NewRebuild(t testing.TB) Rebuild {
	t.Helper()
	r := Rebuild{Dir: t.TempDir()}
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, filepath.Join(r.Dir, "nixos-rebuild"), rebuildScript), 0o755))
	return r
}

// Calls returns the arguments of each call so far, joined by spaces.
func (r Rebuild) Calls() []string {
	calls, _ := os.ReadFile(filepath.Join(r.Dir, "nixos-rebuild.calls"))
	return strings.FieldsFunc(string(calls), func(r rune) bool { return r == '\n' })
}
