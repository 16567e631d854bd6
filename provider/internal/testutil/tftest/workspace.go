package tftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// RequiredProviders is the block that makes a configuration use this provider.
const RequiredProviders = `
terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}
`

// A Workspace is a folder in which the CLI runs the built provider as it does for
// a user. It suits what Run cannot show: signals, logs, modules, exit codes and
// an environment of the test's own.
type Workspace struct {
	Dir string
	// Env holds NAME=value pairs added to every command.
	Env []string

	t testing.TB
}

// NewWorkspace returns an empty folder with its own HOME and a mirror that holds only this provider.
func NewWorkspace(t testing.TB, env ...string) *Workspace {
	t.Helper()
	home := t.TempDir()
	mirror := filepath.Join(home, "mirror")
	plugin := filepath.Join(
		mirror,
		registryHost(),
		"cloudless",
		"cloudless",
		version.String(),
		runtime.GOOS+"_"+runtime.GOARCH,
	)
	// A launcher spares every command from hashing the whole binary.
	launcher := testenv.WriteFile(
		t,
		filepath.Join(plugin, "terraform-provider-cloudless"),
		"#!/bin/sh\nexec \"$CLOUDLESS_TEST_PROVIDER\"\n",
	)
	testenv.Must(t, os.Chmod(launcher, 0o755))
	config := testenv.WriteFile(t, filepath.Join(home, "cli.tfrc"),
		fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror))

	return &Workspace{
		Dir: t.TempDir(),
		Env: append([]string{
			"HOME=" + home,
			"XDG_CACHE_HOME=" + filepath.Join(home, ".cache"),
			"XDG_STATE_HOME=" + filepath.Join(home, ".local", "state"),
			"TF_CLI_CONFIG_FILE=" + config,
			"TF_IN_AUTOMATION=1",
			"TF_INPUT=0",
			"CLOUDLESS_TEST_PROVIDER=" + testenv.Binary(t, "terraform-provider-cloudless"),
		}, env...),
		t: t,
	}
}

// Write puts a file in the workspace and returns its path.
func (w *Workspace) Write(name, content string) string {
	w.t.Helper()
	return testenv.WriteFile(w.t, filepath.Join(w.Dir, name), content)
}

// Configure replaces main.tf, and runs init the first time.
func (w *Workspace) Configure(hcl string) {
	w.t.Helper()
	w.Write("main.tf", RequiredProviders+hcl)
	if _, err := os.Stat(filepath.Join(w.Dir, ".terraform")); err != nil {
		w.Run("init")
	}
}

// Command prepares a CLI call, for a test that starts or signals it itself.
func (w *Workspace) Command(args ...string) *exec.Cmd {
	// The context outlives the test, so that a clean-up can still destroy.
	cmd := exec.CommandContext(context.WithoutCancel(w.t.Context()), testenv.Tool(w.t, CLI()), args...)
	cmd.Dir = w.Dir
	cmd.Env = append(append(os.Environ(), "TF_CLI_ARGS=-no-color"), w.Env...)
	return cmd
}

// Try runs the CLI and returns all that it printed, and its exit code.
func (w *Workspace) Try(args ...string) (string, int) {
	w.t.Helper()
	out, err := w.Command(args...).CombinedOutput()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		return string(out), exit.ExitCode()
	}
	testenv.Must(w.t, err)
	return string(out), 0
}

// Run runs a CLI call that must succeed and returns all that it printed.
func (w *Workspace) Run(args ...string) string {
	w.t.Helper()
	out, code := w.Try(args...)
	if code != 0 {
		w.t.Fatalf("%s %s: exit %d\n%s", CLI(), strings.Join(args, " "), code, out)
	}
	return out
}

// Fail runs a CLI call that must fail and returns what it printed, unwrapped to one line.
func (w *Workspace) Fail(args ...string) string {
	w.t.Helper()
	out, code := w.Try(args...)
	if code == 0 {
		w.t.Fatalf("%s %s succeeded, want an error\n%s", CLI(), strings.Join(args, " "), out)
	}
	return strings.Join(strings.Fields(out), " ")
}

// Output returns a string output of the configuration.
func (w *Workspace) Output(name string) string {
	w.t.Helper()
	return testenv.Output(w.t, w.Command("output", "-raw", name))
}
