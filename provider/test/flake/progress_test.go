package flake_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// applyCommand prepares an apply without a terminal, as in CI.
func (p *project) applyCommand(options ...string) *exec.Cmd {
	cmd := p.command(append([]string{"apply", "-auto-approve", "-no-color"}, options...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// With this, a process that keeps the output open after the CLI has ended fails the test instead of hanging it.
	cmd.WaitDelay = time.Minute
	return cmd
}

// capture runs a command that must succeed, with a pipe for each of its outputs.
func capture(t *testing.T, cmd *exec.Cmd) (stdout, stderr string) {
	t.Helper()
	var out, diagnostics strings.Builder
	cmd.Stdout = &out
	cmd.Stderr = &diagnostics
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v\n%s%s", err, &out, &diagnostics)
	}
	return out.String(), diagnostics.String()
}

func isJSONLines(t *testing.T, output string) {
	t.Helper()
	contains(t, output, `"change_summary"`)
	for line := range strings.Lines(output) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this line is not JSON: %s", line)
		}
	}
}

// provisions returns a project whose every apply runs a bash script. Like a provider, the script is a child of the CLI.
func provisions(t *testing.T, c cli, script string) *project {
	t.Helper()
	p := c.project(t, pinned.own(t, c.attribute), fmt.Sprintf(`resource "terraform_data" "a" {
  triggers_replace = timestamp()
  provisioner "local-exec" {
    interpreter = [%q]
    command     = "script.sh"
  }
}`, testenv.Tool(t, "bash")))
	p.write("script.sh", script)
	return p
}

const report = `echo reported >&"$CLOUDLESS_PROGRESS_FD"` + "\n"

func TestProgressDescriptorLeadsToStandardError(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := provisions(t, c, report)
		log, err := os.Create(p.path("log"))
		testenv.Must(t, err)
		defer log.Close()

		toFile := p.applyCommand()
		toFile.Stderr = log
		testenv.Must(t, toFile.Run())
		equal(t, "the file on standard error", testrepo.ReadFile(t, log.Name()), "reported\n")

		p.env = []string{"CLOUDLESS_PROGRESS_FD=3"}
		chosen := p.applyCommand()
		chosen.ExtraFiles = []*os.File{log}
		_, stderr := capture(t, chosen)
		equal(t, "standard error, when the user names a descriptor", stderr, "")
		equal(t, "the user's file", testrepo.ReadFile(t, log.Name()), "reported\nreported\n")
	})
}

func TestProgressStaysOutOfJSONThatSharesStandardError(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := provisions(t, c, "if [[ -v CLOUDLESS_PROGRESS_FD ]]; then "+report+"fi")
		merged := func(options ...string) string {
			out, err := p.applyCommand(options...).CombinedOutput()
			testenv.Must(t, err)
			return string(out)
		}
		contains(t, merged(), "reported")
		isJSONLines(t, merged("-json"))
		p.env = []string{"TF_CLI_ARGS_apply=-json"}
		isJSONLines(t, merged())
	})
}

func TestNestedCLIReportsToItsOwnStandardError(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		inner := provisions(t, c, report)
		outer := provisions(t, c, `"$INNER_CLI" -chdir="$INNER_FOLDER" apply -auto-approve 2>inner.log`)
		outer.env = []string{"INNER_CLI=" + inner.command().Path, "INNER_FOLDER=" + inner.dir}
		_, stderr := capture(t, outer.applyCommand())
		equal(t, "the outer standard error", stderr, "")
		equal(t, "the inner standard error", testrepo.ReadFile(t, outer.path("inner.log")), "reported\n")
	})
}

func TestDaemonOfAProvisionerDoesNotHoldStandardErrorOpen(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := provisions(t, c, testenv.Tool(t, "sleep")+" 600 >/dev/null 2>&1 &\nprintf $! >daemon.pid\n"+report)
		t.Cleanup(func() {
			daemon, err := strconv.Atoi(testrepo.ReadFile(t, p.path("daemon.pid")))
			testenv.Must(t, err)
			testenv.Must(t, syscall.Kill(daemon, syscall.SIGKILL))
		})
		_, stderr := capture(t, p.applyCommand())
		equal(t, "standard error", stderr, "reported\n")
	})
}

func TestProviderShowsProgressWithoutATerminal(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		host := testhost.Start(t, testhost.Options{})
		store := testhost.NewStore(t, testhost.Nix{})
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly+fmt.Sprintf(`
variable "system" {}
resource "cloudless_nixos_deployment" "a" {
  system = var.system
  host   = %q
  ssh    = { port = %d, private_key_file = %q }
}`, host.Address, host.Port, host.Key.File))
		p.env = store.Env()
		p.run("init")
		deploy := func(name string, options ...string) (stdout, stderr string) {
			system := store.System(testhost.System{Name: name, OnSwitch: "echo switching to " + name})
			stdout, stderr = capture(t, p.applyCommand(append(options, "-var=system="+system)...))
			equal(t, "the running system", host.Running(), system)
			return stdout, stderr
		}

		stdout, stderr := deploy("first", "-json")
		contains(t, stderr, "| switching to first", "done in")
		lacks(t, stdout, "switching to first")
		isJSONLines(t, stdout)

		p.env = append(p.env, "CLOUDLESS_PROGRESS=off")
		_, stderr = deploy("second")
		equal(t, "standard error with CLOUDLESS_PROGRESS=off", stderr, "")
	})
}
