package deployment_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestStateMatchesTheHostAfterEachFailure(t *testing.T) {
	f := newFixture(t)
	good := f.store.System(system{Inhibitors: map[string]string{"dbus": "classic"}})
	broken := f.store.System(
		system{
			OnActivate: "echo last words",
			Units:      map[string]testhost.Unit{"web.service": {Script: "false", Oneshot: true}},
		},
	)
	f.host.Switch(f.store, good)
	f.set(broken)
	wantText(t, f.applyFails(), "Units failed: web.service", "last words", "ignore_failed_units",
		"was rolled back, and runs "+good)
	wantEqual(t, "a failed create is in state", f.instance() != nil, false)

	f.set(good)
	f.apply()
	f.set(f.store.System(system{Inhibitors: map[string]string{"dbus": "broker"}}))
	wantText(t, f.applyFails(), `reboot = "if_needed"`, `action = "boot"`, "classic -> broker")
	f.wantOn(good, good)
	wantEqual(t, "system", f.instance().Attributes.System, good)

	f.set(broken, "rollback = false")
	out := f.applyFails()
	wantText(t, out, "was left as it is, and runs "+broken)
	wantEqual(t, "a rollback is claimed", strings.Contains(out, "rolled back"), false)
	f.wantOn(broken, good)

	// A check that fails once the system is installed must fail the next apply too.
	f.set(good, "rollback = false", `health_checks = [{ command = "test -e /var/log/well", timeout = "5s" }]`)
	wantText(t, f.applyFails(), "Health check failed")
	f.wantOn(good, good)
	f.host.Run("touch /var/log/well")
	wantText(t, f.apply(), "1 changed")
	f.wantEmptyPlan()
}

func TestRefreshOnlyWarnsAndApplyRefusesAChangedHostKey(t *testing.T) {
	f := newFixture(t)
	first, second := f.store.System(system{}), f.store.System(system{Version: "2"})
	f.set(first, `instance_id = "vm-1"`, `timeouts { read = "2s" }`)
	f.apply()
	f.relay.Stall(1)
	wantText(t, f.apply(), "Warning: Host does not answer", "No changes")

	f.set(first, `instance_id = "vm-1"`)
	f.apply()
	f.host.ConfigureSSHD("AuthorizedKeysFile none")
	wantText(t, f.apply(), "Warning: SSH login refused", "No changes")

	f.replaceHostKey()
	f.set(second, `instance_id = "vm-1"`)
	wantText(t, f.applyFails(), "Warning: SSH host key changed", "Error: SSH host key changed")
	f.wantOn(first, first)
	wantEqual(t, "host_key", f.instance().Attributes.HostKey, f.host.HostKey)

	f.set(second, `instance_id = "vm-2"`)
	f.apply()
	f.wantOn(second, second)
	wantEqual(t, "host_key", f.instance().Attributes.HostKey, f.host.Read(guest.HostKeyFile+".pub"))
}

func TestPortChangesInOneApply(t *testing.T) {
	f := newFixture(t)
	move := func(arguments ...string) {
		t.Helper()
		port := testhost.FreePort(t, f.host.Address)
		path := f.store.System(system{SSHD: fmt.Sprintf("Port %d", port)})
		f.set(
			path,
			append(arguments, fmt.Sprintf("host = %q", f.host.Address), fmt.Sprintf("ssh = { port = %d }", port))...)
		f.apply()
		f.wantOn(path, path)
	}
	move(fmt.Sprintf("initial_ssh = { port = %d }", f.host.Port))
	move()
	f.wantEmptyPlan()
}

func TestStoppedTerraformLeavesTheOldSystemAndTheNextApplyConverges(t *testing.T) {
	f := newFixture(t)
	old := f.store.System(system{})
	f.set(old)
	f.apply()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		next := f.store.System(
			system{
				Version:    fmt.Sprint(int(signal)),
				OnActivate: "touch /var/log/reached; until [ -e /var/log/open ]; do sleep 0.1; done",
			},
		)
		f.host.Run("rm -f /var/log/reached /var/log/open")
		f.set(next, `confirm_timeout = "5s"`)
		cmd := f.Command("apply", "-auto-approve")
		// The signal goes to the CLI and its provider, as from a terminal.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		testenv.Must(t, cmd.Start())
		testhost.Eventually(t, "activation begins", func() bool {
			_, err := os.Stat(f.host.Path("/var/log/reached"))
			return err == nil
		})
		testenv.Must(t, syscall.Kill(-cmd.Process.Pid, signal))
		if cmd.Wait() == nil {
			t.Fatalf("the apply succeeded in spite of %s", signal)
		}
		f.host.Run("touch /var/log/open; flock -s /run/cloudless/lock true")
		f.wantOn(old, old)

		f.set(next)
		f.apply()
		f.wantOn(next, next)
		old = next
	}
}

func TestInstanceIDThatIsOnlyWrittenDownKeepsTheKeyAndTheFiles(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{})
	f.Write("db.key", "one")
	f.set(path, `secrets = { db = { source_file = "db.key" } }`)
	f.apply()

	other := testhost.Start(t, testhost.Options{})
	f.set(path, `instance_id = "vm-1"`, fmt.Sprintf("host = %q", other.Endpoint()))
	wantText(t, f.applyFails(), "Error: SSH host key changed")

	f.set(path, `instance_id = "vm-1"`)
	f.apply()
	wantEqual(t, "secrets", f.host.Run("ls "+secretsDir), "")
}

func TestReplacedMachineWhoseFirstDeployFailedRaisesNoAlarm(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{})
	const check = `health_checks = [{ command = "test ! -e /var/log/unwell", timeout = "3s" }]`
	f.set(path, `instance_id = "vm-1"`, check)
	f.apply()

	// The new machine has the old address, and was installed with the same system.
	f.replaceHostKey()
	f.host.Run("touch /var/log/unwell")
	f.set(path, `instance_id = "vm-2"`, check)
	wantText(t, f.applyFails(), "If the plan changes instance_id", "Error: Health check failed")
	wantEqual(t, "host_key", f.instance().Attributes.HostKey, f.host.Read(guest.HostKeyFile+".pub"))

	f.host.Run("rm /var/log/unwell")
	out := f.apply()
	wantText(t, out, "1 changed")
	wantEqual(t, "a warning", strings.Contains(out, "Warning"), false)
}

func (f *fixture) replaceHostKey() {
	f.host.Run(`rm "$1" "$1.pub"; ssh-keygen -q -t ed25519 -N '' -C '' -f "$1"`, guest.HostKeyFile)
	f.host.ConfigureSSHD("")
}
