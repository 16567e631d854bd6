package testhost

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

//go:embed nixos-anywhere.sh
var anywhereScript string

// Anywhere is a recording stand-in for nixos-anywhere. Over the logins that it is
// given, it turns a stock guest into an installer and then into NixOS.
type Anywhere struct {
	// Bin is the folder to put on PATH.
	Bin string

	t testing.TB
}

// NewAnywhere writes the stand-in to a folder of its own.
func NewAnywhere(t testing.TB) *Anywhere {
	t.Helper()
	a := &Anywhere{Bin: t.TempDir(), t: t}
	testenv.Must(t, os.Chmod(testenv.WriteFile(t, a.Program(), anywhereScript), 0o755))
	return a
}

// Program returns the path of the stand-in.
func (a *Anywhere) Program() string { return filepath.Join(a.Bin, "nixos-anywhere") }

// Runs returns the arguments of each run so far.
func (a *Anywhere) Runs() [][]string {
	record, _ := os.ReadFile(filepath.Join(a.Bin, "runs"))
	var runs [][]string
	for run := range strings.SplitSeq(string(record), "\n\n") {
		if run != "" {
			runs = append(runs, strings.Split(run, "\n"))
		}
	}
	return runs
}

// Before sets shell commands for the start of a phase: kexec, disko, install or
// reboot. "exit 1" interrupts the run there, and on_host runs a command on the host.
func (a *Anywhere) Before(phase, script string) {
	a.t.Helper()
	testenv.WriteFile(a.t, filepath.Join(a.Bin, "before-"+phase), script+"\n")
}

// DiskScript adds a stand-in disk script to the store. Each run of it adds a line to the host's /var/log/erased.
func (s *Store) DiskScript(name string) string {
	s.t.Helper()
	file := testenv.WriteFile(s.t, filepath.Join(s.t.TempDir(), name), "#!/bin/sh\necho erased >>/var/log/erased\n")
	testenv.Must(s.t, os.Chmod(file, 0o755))
	return s.Run("nix-store", "--add", file)
}
