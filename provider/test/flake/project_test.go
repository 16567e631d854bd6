package flake_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

const (
	lockFile = ".terraform.lock.hcl"

	cloudlessOnly = `terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
  }
}
`
	wholeSet = `terraform {
  required_providers {
    cloudless = { source = "cloudless/cloudless" }
    null      = { source = "hashicorp/null" }
    widget    = { source = "providers.example.org/acme/widget" }
  }
}
`
)

// A cli is a program's name, its package in the flake, and the registry that short addresses mean.
type cli struct{ name, attribute, registry string }

var (
	terraform = cli{"terraform", "terraform", "registry.terraform.io"}
	tofu      = cli{"tofu", "opentofu", "registry.opentofu.org"}
)

// onBothCLIs runs a test for each CLI, in parallel with the other tests.
func onBothCLIs(t *testing.T, test func(*testing.T, cli)) {
	t.Parallel()
	for _, c := range []cli{terraform, tofu} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// A project is a configuration in a folder with a space in its name, and a user with an empty
// home and nothing on PATH.
type project struct {
	dir, home string
	// build is the package whose CLI runs.
	build string
	env   []string

	cli cli
	t   *testing.T
}

func (c cli) project(t *testing.T, build, hcl string) *project {
	t.Helper()
	p := &project{dir: filepath.Join(t.TempDir(), "my infra"), home: t.TempDir(), build: build, cli: c, t: t}
	p.write("main.tf", hcl)
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, content string) string {
	p.t.Helper()
	return testenv.WriteFile(p.t, p.path(name), content)
}

func (p *project) lock() string {
	p.t.Helper()
	return testrepo.ReadFile(p.t, p.path(lockFile))
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), filepath.Join(p.build, "bin", p.cli.name), args...)
	cmd.Dir = p.dir
	cmd.Env = append([]string{
		"HOME=" + p.home, "PATH=" + filepath.Join(p.home, "bin"), "TMPDIR=" + os.TempDir(),
		"CHECKPOINT_DISABLE=1", "FLUENCE_ENDPOINT=http://127.0.0.1:1", "HTTPS_PROXY=http://127.0.0.1:1",
	}, p.env...)
	return cmd
}

// expect runs the CLI, checks its exit code and returns what it printed, unwrapped to one line.
func (p *project) expect(code int, args ...string) string {
	p.t.Helper()
	cmd := p.command(args...)
	out, err := cmd.CombinedOutput()
	if exit := (*exec.ExitError)(nil); !errors.As(err, &exit) {
		testenv.Must(p.t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%s %s: exit %d, want %d\n%s", p.cli.name, strings.Join(args, " "), got, code, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (p *project) run(args ...string) string {
	p.t.Helper()
	return p.expect(0, args...)
}

func (p *project) fail(args ...string) string {
	p.t.Helper()
	return p.expect(1, args...)
}

// startsProvider checks that the CLI gets a schema out of the real provider.
func (p *project) startsProvider(options ...string) {
	p.t.Helper()
	contains(p.t, p.run(append(options, "providers", "schema", "-json")...), `"api_key"`)
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func lacks(t *testing.T, got, unwanted string) {
	t.Helper()
	if strings.Contains(got, unwanted) {
		t.Errorf("%q is in:\n%s", unwanted, got)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is:\n%s\nwant:\n%s", what, got, want)
	}
}
