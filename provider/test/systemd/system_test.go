//go:build linux

package systemd

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// A system describes a stand-in for a NixOS system. Each has sshd, D-Bus and the journal.
type system struct {
	name   string
	kernel string
	// units maps names to unit files. Each is pulled in by the target that would do so on NixOS.
	units map[string]string
	users []string
	// keyless leaves root without an authorised key.
	keyless bool
	// sshd holds more lines for its unit, which the switch restarts when they change.
	sshd string
	// settle is shell that the switch runs before it looks for failed units.
	settle string
	// logind adds that service. The switch then has each user's manager start userUnits.
	logind    bool
	userUnits map[string]string
}

// service returns a unit that notes each of its starts in /var/log/NAME, with what a command prints.
func service(name, user, command string) string {
	return fmt.Sprintf(`[Service]
Type=oneshot
RemainAfterExit=yes
User=%s
Environment=PATH=/usr/bin
StandardOutput=append:/var/log/%s
ExecStart=/bin/sh -c '%s'
`, user, name, command)
}

// build adds a system to the deployer's store and returns its path.
func (h *host) build(s system) string {
	h.t.Helper()
	dir := filepath.Join(h.t.TempDir(), "nixos-system-"+s.name)
	write := func(name, content string) string { return testenv.WriteFile(h.t, filepath.Join(dir, name), content) }
	link := func(name, target string) {
		testenv.Must(h.t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testenv.Must(h.t, os.Symlink(target, filepath.Join(dir, name)))
	}
	const units = "etc/systemd/system/"

	write("nixos-version", s.name)
	write("system", strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(runtime.GOARCH)+"-linux")
	write("init-interface-version", "systemd 2")
	write("kernel-params", "console=ttyS0")
	link("kernel", "/boot/linux-"+cmp.Or(s.kernel, "old"))
	link("sw", "/usr")
	testenv.Must(h.t, os.Chmod(write("activate", h.script("activate.sh")), 0o755))
	testenv.Must(h.t, os.Chmod(write("bin/switch-to-configuration", h.script("switch-to-configuration.sh")), 0o755))
	write("etc/settle", s.settle)
	write("etc/users", strings.Join(append(s.users, "sshd", "messagebus", ""), "\n"))
	if !s.keyless {
		write("etc/authorized_keys", h.key.Public+"\n")
	}

	write(units+"sysinit-reactivation.target", "[Unit]\n")
	link(units+"sockets.target.wants/dbus.socket", "/usr/lib/systemd/system/dbus.socket")
	link(units+"sysinit.target.wants/systemd-journald.service", "/usr/lib/systemd/system/systemd-journald.service")
	if s.logind {
		link(units+"multi-user.target.wants/systemd-logind.service", "/usr/lib/systemd/system/systemd-logind.service")
		// The host has no PAM, which would set this.
		write(units+"user@.service.d/pam.conf", "[Service]\nPAMName=\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n")
		write("etc/systemd/user/default.target", "[Unit]\n")
		for name, unit := range s.userUnits {
			write("etc/systemd/user/"+name, unit)
		}
	}
	// Like NixOS's, it waits at a console that nobody watches.
	write(units+"emergency.service.d/wait.conf",
		"[Service]\nExecStartPre=\nExecStart=\nExecStart=/usr/bin/sleep infinity\nStandardInput=null\n")

	// Stopping this sshd kills every session and all that they started: only a unit of its own survives.
	write(units+"sshd.service", `[Service]
X-StopIfChanged=false
Type=notify
RuntimeDirectory=sshd
ExecStart=/usr/sbin/sshd -D
KillMode=control-group
KillSignal=SIGKILL
SuccessExitStatus=SIGKILL
`+s.sshd)
	link(units+"multi-user.target.wants/sshd.service", "../sshd.service")
	for name, unit := range s.units {
		write(units+name, unit)
		wantedBy := "multi-user.target.wants/"
		if strings.HasSuffix(name, ".mount") {
			wantedBy = "local-fs.target.requires/"
		} else if strings.Contains(unit, "Before=sysinit-reactivation.target") {
			wantedBy = "sysinit-reactivation.target.requires/"
		}
		link(units+wantedBy+name, "../"+name)
	}
	return h.store.Run("nix-store", "--add", dir)
}
