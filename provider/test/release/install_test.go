package release_test

import (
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

// A user has an empty home with a space in its name, and no way to reach a registry.
type user struct{ home, dataHome string }

func newUser(t *testing.T) user { return user{home: filepath.Join(t.TempDir(), "my home")} }

func (u user) env() []string {
	return []string{
		"HOME=" + u.home, "XDG_DATA_HOME=" + u.dataHome, "XDG_CONFIG_HOME=", "TF_CLI_CONFIG_FILE=", "MAKEFLAGS=",
		"BINDIR=",
	}
}

// install runs `make install` with some make variables, and returns the binary that Terraform gets.
func (u user) install(t *testing.T, variables ...string) string {
	t.Helper()
	// Go keeps its caches and settings under the real home.
	settings, err := os.UserConfigDir()
	testenv.Must(t, err)
	env := append(u.env(), "XDG_CONFIG_HOME="+settings)
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		env = append(env, name+"="+testenv.Output(t, command(t, "", nil, "go", "env", name)))
	}
	args := append([]string{"--no-print-directory", "install"}, variables...)
	out := testenv.Output(t, command(t, testenv.Root(t), env, "make", args...))
	_, mirror, _ := strings.Cut(out, "OpenTofu in ")
	return filepath.Join(mirror, "registry.terraform.io/cloudless/cloudless", version.String(),
		runtime.GOOS+"_"+runtime.GOARCH, project+"_v"+version.String())
}

// usesProvider checks that a plain init finds the provider under both CLIs, and that it starts.
func (u user) usesProvider(t *testing.T, source, version string) {
	t.Helper()
	env := append(u.env(), "HTTPS_PROXY=http://127.0.0.1:1", "NO_PROXY=", "no_proxy=")
	for _, cli := range []string{"terraform", "tofu"} {
		dir := filepath.Dir(testenv.WriteFile(t, filepath.Join(t.TempDir(), "main.tf"), fmt.Sprintf(`terraform {
  required_providers {
    cloudless = { source = %q, version = %q }
  }
}`, source, version)))
		testenv.Output(t, command(t, dir, env, cli, "init"))
		schema := testenv.Output(t, command(t, dir, env, cli, "providers", "schema", "-json"))
		if !strings.Contains(schema, `"api_key"`) {
			t.Errorf("%s got the schema %s", cli, schema)
		}
	}
}

// hasCommand checks that the cloudless command runs from a folder of the home.
func (u user) hasCommand(t *testing.T, folder string) {
	t.Helper()
	out := testenv.Output(t, exec.CommandContext(t.Context(), filepath.Join(u.home, folder, "cloudless"), "--version"))
	if out != "cloudless version "+version.String() {
		t.Errorf("cloudless --version printed %q", out)
	}
}

func TestPlainInitFindsWhatMakeInstalled(t *testing.T) {
	t.Parallel()
	// The release flags would compile every dependency again.
	const quickly = "INSTALL_FLAGS=-ldflags=-s"

	u := newUser(t)
	u.install(t, quickly)
	u.usesProvider(t, "cloudless/cloudless", version.String())
	u.hasCommand(t, ".local/bin")
	if _, err := os.Stat(filepath.Join(u.home, ".terraform.d", "plugins")); err == nil {
		t.Error("make install made ~/.terraform.d, which hides OpenTofu's XDG configuration")
	}

	u = newUser(t)
	u.dataHome = filepath.Join(u.home, "data")
	u.install(t, quickly, "BINDIR=~/my programs")
	u.install(t, quickly, "BINDIR=~/my programs")
	u.hasCommand(t, "my programs")
	u.usesProvider(t, "registry.terraform.io/cloudless/cloudless", version.String())
}
