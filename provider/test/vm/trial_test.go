//go:build vm

package vm

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const (
	rebootIfNeeded = `reboot = "if_needed"`
	secretsFolder  = "/var/lib/cloudless/secrets"
	// systemdStarts is what the console shows once for each boot that gets so far.
	systemdStarts = "Welcome to \x1b"
)

// newParameter makes a system that needs a reboot.
var newParameter = []string{"cloudless.test=1"}

// waitAtMost sets the limit of a boot that is not meant to be confirmed.
func waitAtMost(limit string) string { return fmt.Sprintf("boot_timeout = %q", limit) }

// failToBoot applies a system whose trial must end in version 1, and returns what the apply printed.
func (s *server) failToBoot(wanted system, arguments ...string) string {
	s.t.Helper()
	s.choose(wanted)
	s.configure(append(arguments, rebootIfNeeded)...)
	output := strings.Join(strings.Fields(s.Fail("apply", "-auto-approve")), " ")
	expectText(s.t, output, "was rolled back, and runs "+s.first)
	s.expectSystem(s.first, 1)
	s.expectNoTrial()
	return output
}

// boot applies a system whose trial must succeed. The host boots it once, and has it as its default from then on.
func (s *server) boot(wanted system, arguments ...string) {
	s.t.Helper()
	path := s.choose(wanted)
	s.configure(append(arguments, rebootIfNeeded)...)
	boots := strings.Count(s.console(), systemdStarts)
	if output := s.Run("apply", "-auto-approve"); strings.Contains(output, "no rollback") {
		s.t.Errorf("the apply made no trial:\n%s", output)
	}
	if count := strings.Count(s.console(), systemdStarts) - boots; count != 1 {
		s.t.Errorf("the host booted %d times", count)
	}
	s.expectSystem(path, wanted.Version)
	s.expect("readlink /run/booted-system; cat /proc/cmdline", path, "cloudless.trial=")
	s.expect(defaultEntry, "init="+path+"/init")
	s.expectNoTrial()
	s.Run("plan", "-detailed-exitcode")
}

// defaultEntry prints the kernel's command line in the entry that the boot loader starts by itself.
const defaultEntry = `
if [ -e /boot/loader/loader.conf ]; then
  grep ^options "/boot/loader/entries/$(sed -n 's/^default //p' /boot/loader/loader.conf)"
else
  grep -m 1 ' init=' /boot/grub/grub.cfg
fi`

// expectNoTrial checks that nothing of a trial boot is left on the host.
func (s *server) expectNoTrial() {
	s.t.Helper()
	left := s.run("root", `set +e
		grep -rsl -e cloudless_trial -e cloudless.trial -e '^next_entry=.' /boot/grub/grub.cfg /boot/grub/grubenv /boot/loader
		ls -d /nix/var/nix/profiles/system-profiles /nix/var/cloudless/trial /nix/var/cloudless/journal \
			/nix/var/nix/gcroots/cloudless/trial /etc/systemd/system.control /boot/.cloudless-* /boot/kernels/*.tmp \
			/boot/EFI/nixos/*.tmp /sys/firmware/efi/efivars/LoaderEntryOneShot-* `+secretsFolder+`/.cloudless-* 2>/dev/null
		grep cloudless- /proc/mounts
		systemctl is-active cloudless-trial.service | grep -x active
		true`)
	if left != "" {
		s.t.Errorf("the trial has left:\n%s", left)
	}
}

// refuseFullBoot applies a system whose initrd does not fit into /boot, which must not cost a reboot.
func (s *server) refuseFullBoot() {
	s.t.Helper()
	s.step("/boot is full")
	const state = "cat /proc/sys/kernel/random/boot_id; find /boot -type f | sort"
	before := s.run("root", state)
	output := s.failToBoot(system{Version: 2, InitrdPadding: 60})
	expectText(s.t, output, "Cannot prepare the trial boot", "No space left on device", "keep_generations")
	if after := s.run("root", state); after != before {
		s.t.Errorf("the boot and the files in /boot were\n%s\nand are\n%s", before, after)
	}
}

func TestTrialBootWithGRUBByBIOS(t *testing.T) {
	t.Parallel()
	s := newInstalledServer(t, grubBIOS)

	s.step("the kernel panics")
	expectText(t, s.failToBoot(system{Version: 2, Fault: "panic"}), "The new system did not boot", "kernel panicked")
	expectText(t, s.console(), "Kernel panic")

	s.step("the network is lost")
	output := s.failToBoot(system{Version: 2, Fault: "no-network"}, waitAtMost("20s"))
	expectText(t, output, "The new system has no network")

	s.step("the boot hangs, and Fluence restarts the VM")
	output = s.failToBoot(system{Version: 2, Fault: "hang"}, waitAtMost("1s"), "instance_id = cloudless_vm.web.id")
	expectText(t, output, "The new system hung")

	s.step("a kernel that a switch has installed, but that has never booted, is tried too")
	next := system{Version: 2, KernelParams: newParameter}
	s.choose(next)
	s.configure()
	s.Run("apply", "-auto-approve")
	s.boot(next)
}

func TestTrialBootWithGRUBByEFI(t *testing.T) {
	t.Parallel()
	s := newInstalledServer(t, grubEFI)
	s.refuseFullBoot()

	s.Write("old", "old")
	s.Write("new", "new secret")
	s.choose(system{Version: 1})
	s.configure(`secrets = { token = { source_file = "old" }, retired = { source_file = "old" } }`)
	s.Run("apply", "-auto-approve")
	const newSecrets = `secrets = {
	  token    = { source_file = "new" }
	  added    = { source_file = "new", owner = "app" }
	  volatile = { source_file = "new", path = "/run/keys/volatile" }
	}`
	// Its activation reads a secret, and makes the owner of another.
	next := system{
		Version: 2, KernelParams: newParameter,
		OnActivate: "cat " + secretsFolder + "/token >>/run/seen-by-activation\n" +
			"grep -q ^app: /etc/passwd || echo app:x:900:900::/:/bin/false >>/etc/passwd",
	}
	expectOldSecrets := func() {
		t.Helper()
		s.expect("cd "+secretsFolder+"; echo $(grep . *).", "retired:old token:old.")
	}

	s.step("the initrd finds no root")
	output := s.failToBoot(system{Version: 2, Fault: "no-root"}, newSecrets)
	expectText(t, output, "The new system did not boot", "its initrd failed")
	expectOldSecrets()

	s.step("a health check fails")
	output = s.failToBoot(next, newSecrets,
		`health_checks = [{ command = "echo it sees $(cat `+secretsFolder+`/token | wc -c) bytes; false", timeout = "5s" }]`)
	expectText(t, output, "Health check failed", "it sees 10 bytes")
	expectOldSecrets()

	s.step("a system boots with its new secrets, between its hooks and with a soak")
	s.boot(next, newSecrets,
		`health_checks = [{ command = "grep new /run/keys/volatile && echo >>/run/passed" }]`,
		`rollout = { group = "web", soak = "5s" }`,
		`hooks = {
			before = [{ command = "echo drained >>/root/hooks" }]
			after  = [{ command = "test $(wc -l </run/passed) -gt 1 && echo $CLOUDLESS_OUTCOME >>/root/hooks" }]
		}`)
	s.expect("echo $(cat /root/hooks)", "drained applied")
	s.expect("cd "+secretsFolder+"; echo $(grep . *) $(stat -c %U added) $(cat /run/seen-by-activation).",
		"added:new secret token:new secret app new secret.")
}

func TestTrialBootWithSystemdBoot(t *testing.T) {
	t.Parallel()
	s := newInstalledServer(t, systemdBoot)
	s.refuseFullBoot()

	s.step("the kernel panics")
	expectText(t, s.failToBoot(system{Version: 2, Fault: "panic"}), "The new system did not boot")

	s.step("the deployer is killed, so no confirmation comes")
	s.choose(system{Version: 2, KernelParams: newParameter})
	s.configure(rebootIfNeeded, waitAtMost("60s"), `secrets = { added = { source_file = "main.tf" } }`)
	boots := strings.Count(s.console(), systemdStarts)
	apply := s.Command("apply", "-auto-approve")
	apply.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testenv.Must(t, apply.Start())
	s.awaitConsole(systemdStarts, boots+1)
	testenv.Must(t, syscall.Kill(-apply.Process.Pid, syscall.SIGKILL))
	if err := apply.Wait(); err == nil {
		t.Fatal("the apply ended before it was killed")
	}
	s.awaitConsole(systemdStarts, boots+2)
	s.await("root", "test ! -e /nix/var/cloudless/trial")
	s.expectSystem(s.first, 1)
	s.expectNoTrial()
	s.expect("test ! -e "+secretsFolder+"/added; grep -h ^cause /nix/var/cloudless/history/* | tail -n 1", "boot-timeout")

	s.step("a system boots once keep_generations has made room for it")
	s.choose(system{Version: 2, InitrdPadding: 20})
	s.configure(`action = "boot"`)
	s.Run("apply", "-auto-approve")
	s.boot(system{Version: 3, InitrdPadding: 21}, "keep_generations = 2")
}
