package command_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// guarded gives a deployment a secret, a health check that fails while its host has /var/log/sick, and hooks that
// write to the file hooks.log in the folder.
const guarded = `
  secrets       = { token = { source_file = "token" } }
  rollout       = { group = "app", max_parallel = 2 }
  health_checks = [{ command = "cat /var/lib/cloudless/secrets/token; [ ! -e /var/log/sick ]", timeout = "3s" }]
  hooks = {
    before = [{ command = "echo drain ${each.key} of $CLOUDLESS_GROUP >>hooks.log", local = true }]
    after  = [{ command = "echo enable ${each.key} $CLOUDLESS_OUTCOME >>hooks.log", local = true }]
  }`

// wantHooks checks the hooks that have run since the last call.
func (f *fixture) wantHooks(lines ...string) {
	f.t.Helper()
	if got, want := f.takeHooks(), strings.Join(lines, "\n"); got != want {
		f.t.Errorf("the hooks ran as:\n%s\nwant:\n%s", got, want)
	}
}

func (f *fixture) takeHooks() string {
	file := filepath.Join(f.Dir, "hooks.log")
	text, _ := os.ReadFile(file)
	testenv.Must(f.t, os.RemoveAll(file))
	return strings.TrimSpace(string(text))
}

// wantHeld checks the system that a host runs and boots, and the one that its hold names.
func (f *fixture) wantHeld(name, system, held string) {
	f.t.Helper()
	got := f.hosts[name].Run(`readlink -f /run/current-system; readlink -f /boot/default
		cat /nix/var/cloudless/hold 2>/dev/null || true`)
	if want := strings.TrimSpace(strings.Join([]string{system, system, held}, "\n")); got != want {
		f.t.Fatalf("the running system, the boot entry and the hold of %s are:\n%s\nwant:\n%s", name, got, want)
	}
}

// answer runs the command with a terminal for its input, on which the text has been typed.
func (f *fixture) answer(text string, code int, args ...string) result {
	f.t.Helper()
	keyboard, terminal, err := pty.Open()
	testenv.Must(f.t, err)
	defer keyboard.Close()
	defer terminal.Close()
	_, err = io.WriteString(keyboard, text)
	testenv.Must(f.t, err)
	cmd := f.command(f.t, args...)
	cmd.Stdin = terminal
	return finish(f.t, code, cmd)
}

// stateFile spares a run of the command the start of the CLI.
const stateFile = "--state=terraform.tfstate"

func TestARollbackIsHeldAgainstAppliesUntilItIsReleasedOrReplaced(t *testing.T) {
	f := newFixture(t, "a", "b")
	good := f.store.System(testhost.System{Version: "good"})
	for _, host := range f.hosts {
		host.Switch(f.store, good)
	}
	f.Write("token", "first-token")
	bad := f.deploy(testhost.System{Version: "bad"}, guarded)
	f.takeHooks()

	asked := f.cloudless(t, 2, "rollback", "app")
	wantText(t, asked.stderr, "a: from nixos-system-stand-in-bad", "to nixos-system-stand-in-good", "of generation 1",
		"Secrets and runtime values stay as they are", "no terminal to ask on. Give --yes")
	wantText(t, f.answer("\n", 1, stateFile, "rollback", "app").stderr, "Roll back these 2 hosts", "nothing was changed")
	wantText(t, f.cloudless(t, 1, stateFile, "rollback", "a", "--to", "7", "-y").stderr, "no generation 7, only [1 2]")
	wantText(t, f.cloudless(t, 2, "rollback", "a", "-i", "absent").stderr, "absent, which does not exist")
	f.cloudless(t, 2, "completion", "csh")
	f.wantHeld("a", bad, "")

	// The machine has no Nix, and no Terraform.
	alone := f.command(t, stateFile, "rollback", "a", "--yes")
	alone.Env = append(alone.Env, "PATH="+t.TempDir())
	wantText(t, finish(t, 0, alone).stdout, "a: runs nixos-system-stand-in-good", "until `cloudless release a`")
	f.wantHeld("a", good, bad)
	wantText(t, f.answer(" Yes\n", 0, stateFile, "rollback", "app").stderr, "a: is held already", "Roll back b?")
	f.wantHeld("b", good, bad)
	f.wantHooks("drain a of app", "enable a applied", "drain b of app", "enable b applied")

	plan, code := f.Try("plan", "-detailed-exitcode")
	wantText(t, plan, "Warning: The host is held", "was rolled back from "+bad)
	if code != 0 {
		t.Errorf("the plan for held hosts is not empty:\n%s", plan)
	}

	replace := `-replace=cloudless_nixos_deployment.node["a"]`
	wantText(t, f.Fail("plan", replace), "Error: The host is held", "cloudless release")

	// One apply brings the system back to the released host, and only the new secret to the other.
	wantText(t, f.cloudless(t, 0, stateFile, "release", "a", "--yes").stdout, "a: is no longer held")
	f.wantHeld("a", good, "")
	f.Write("token", "second-token")
	f.Run("apply", "-auto-approve")
	f.wantHeld("a", bad, "")
	f.wantHeld("b", good, bad)
	wantText(t, f.hosts["b"].Read("/var/lib/cloudless/secrets/token"), "second-token")

	mended := f.deploy(testhost.System{Version: "mended"}, guarded)
	f.wantHeld("b", mended, "")
	wantText(t, f.cloudless(t, 0, stateFile, "release", "--all").stderr, "a: is not held", "b: is not held")
}

func TestARollbackThatFailsOrIsInterruptedIsUndoneWithItsHold(t *testing.T) {
	f := newFixture(t, "a", "b")
	// Activating the old system prints the secret, and leaves its host sick. It stops while there is a gate.
	old := f.store.System(testhost.System{Version: "old", OnActivate: `
		cat /var/lib/cloudless/secrets/token || exit 0
		touch /var/log/sick /var/log/reached
		while [ -e /var/log/gate ]; do sleep 0.1; done`})
	for _, host := range f.hosts {
		host.Switch(f.store, old)
	}
	f.Write("token", "the-hidden-token")
	current := f.deploy(testhost.System{Version: "current", OnActivate: "rm -f /var/log/sick"}, guarded)
	f.takeHooks()

	failed := f.cloudless(t, 1, stateFile, "rollback", "--all", "--yes")
	wantText(t, failed.stderr, "a: Health check failed", "(secret)", "--skip-checks", "These hosts were not changed: b")
	if strings.Contains(failed.String(), "hidden") {
		t.Errorf("the secret shows in %s", failed)
	}
	f.wantHeld("a", current, "")
	f.wantHooks("drain a of app", "enable a rolled-back")

	b := f.hosts["b"]
	b.Run("touch /var/log/gate")
	cmd := f.command(t, stateFile, "rollback", "b", "--yes", "--skip-checks")
	log := filepath.Join(t.TempDir(), "log")
	output, err := os.Create(log)
	testenv.Must(t, err)
	defer output.Close()
	cmd.Stderr = output
	testenv.Must(t, cmd.Start())
	testhost.Eventually(t, "the activation begins", func() bool {
		_, err := os.Stat(b.Path("/var/log/reached"))
		return err == nil
	})
	testenv.Must(t, cmd.Process.Signal(os.Interrupt))
	printed := func() string { text, _ := os.ReadFile(log); return string(text) }
	testhost.Eventually(t, "the signal is noticed", func() bool { return strings.Contains(printed(), "Interrupted") })
	b.Run("rm /var/log/gate")
	wantText(t, fmt.Sprint(cmd.Wait(), printed()), "exit status 130", "b: interrupted")
	f.wantHeld("b", current, "")
	f.wantHooks("drain b of app", "enable b rolled-back")

	// A host that is out of reach does not keep the others on their system.
	f.hosts["a"].Run("sshd-service stop")
	partly := f.cloudless(t, 1, stateFile, "rollback", "--all", "-y", "--skip-checks", "--skip-hooks", "--timeout=3s")
	wantText(t, partly.stderr, "left out, for the reasons above: a")
	f.wantHeld("b", old, current)
	f.wantHooks()

	// The command finishes although its terminal hangs up and its output has no reader any more.
	reader, writer, err := os.Pipe()
	testenv.Must(t, err)
	cmd = f.command(t, stateFile, "rollback", "b", "--to=2", "--yes", "--skip-checks")
	cmd.Env = append(cmd.Env, "CLOUDLESS_PROGRESS=on")
	cmd.Stdout = writer
	cmd.Stderr = writer
	testenv.Must(t, cmd.Start())
	testenv.Must(t, writer.Close())
	for lines := bufio.NewScanner(reader); lines.Scan() && !strings.Contains(lines.Text(), "running hooks.before"); {
		t.Log(lines.Text())
	}
	testenv.Must(t, reader.Close())
	testenv.Must(t, cmd.Process.Signal(syscall.SIGHUP))
	testenv.Must(t, cmd.Wait())
	f.wantHeld("b", current, "")
	f.wantHooks("drain b of app", "enable b applied")
}
