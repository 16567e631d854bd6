// Package testenv gives tests the checkout and the real programs that they run.
//
// Isolate, which every TestMain calls, cuts a test off from the network and the user's accounts. Tool finds a
// program on PATH, and Binary builds one of ours.
package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatal("the test does not run inside the checkout")
		}
		dir = filepath.Dir(dir)
	}
}

// Tool returns the path of a program. A missing one fails the test; it never skips it.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%s is not on PATH: run the tests with `make test` or inside `nix develop`", name)
	}
	return path
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output runs a command that must succeed and returns its trimmed standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, exit.Stderr)
	}
	Must(t, err)
	return strings.TrimSpace(string(out))
}

// WriteFile writes a private file, making its folder first, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
