//go:build linux

package systemd

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// A host is a booted container, with the store of the deployer beside it.
type host struct {
	t    *testing.T
	root string
	// network is the file of the container's network namespace, which has only loopback.
	network string
	key     testhost.Key
	store   *testhost.Store
	// first is the system that the host booted.
	first string
}

// boot starts a host on a system that the provider never deployed.
func boot(t *testing.T, first system) *host {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("systemd-nspawn takes root")
	}
	for _, program := range []string{"bin/systemd-nspawn", "bin/dbus-daemon", "bin/nix-store", "sbin/sshd"} {
		if _, err := os.Stat("/usr/" + program); err != nil {
			t.Fatalf("the host is made of this machine's /usr, which lacks %s: `make test` installs it", program)
		}
	}

	dir := testhost.TempDir(t)
	h := &host{t: t, root: filepath.Join(dir, "root"), key: testhost.NewKey(t)}
	h.store = testhost.NewStore(t, testhost.Nix{})
	h.first = h.build(first)
	h.install()

	console, err := os.Create(filepath.Join(dir, "console"))
	testenv.Must(t, err)
	defer console.Close()
	container := exec.CommandContext(context.WithoutCancel(t.Context()),
		"sh", "testdata/run-container.sh", h.root, filepath.Base(dir))
	container.Stdout, container.Stderr = console, console
	container.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET,
		Pdeathsig:    syscall.SIGTERM,
	}
	testenv.Must(t, container.Start())
	h.network = fmt.Sprintf("/proc/%d/ns/net", container.Process.Pid)
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := h.try("journalctl --no-pager --lines 80 --output short-precise")
			printed, _ := os.ReadFile(console.Name())
			t.Logf("console:\n%s\njournal:\n%s\nswitches:\n%s", printed, journal, h.read("/var/log/switch.log"))
		}
		testenv.Must(t, container.Process.Signal(syscall.SIGTERM))
		// A container that is taken down has no status worth reading.
		_ = container.Wait()
	})

	h.await("systemctl is-active multi-user.target")
	h.run(`nix-env --profile /nix/var/nix/profiles/system --set "$1"`, h.first)
	return h
}

func (h *host) script(name string) string {
	h.t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	testenv.Must(h.t, err)
	return string(content)
}

// install fills the host's disk.
func (h *host) install() {
	h.t.Helper()
	for folder := range strings.FieldsSeq("usr root var/log var/tmp etc/ssh etc/systemd etc/nix opt/systemd boot") {
		testenv.Must(h.t, os.MkdirAll(filepath.Join(h.root, folder), 0o755))
	}
	for name, content := range map[string]string{
		"boot/loader":         h.script("loader.sh"),
		"boot/linux-old":      "",
		"boot/linux-new":      "",
		"etc/NIXOS":           "",
		"etc/os-release":      "ID=nixos\n",
		"etc/machine-id":      strings.Repeat("c1", 16) + "\n",
		"etc/passwd":          "root:*:0:0::/root:/bin/sh\n",
		"etc/group":           "root:x:0:\n",
		"etc/nix/nix.conf":    testenv.NixConfig,
		"etc/ssh/host_key":    testhost.NewKey(h.t).Private,
		"etc/ssh/sshd_config": "HostKey /etc/ssh/host_key\nAuthorizedKeysFile /etc/authorized_keys\nStrictModes no\n",
		// On NixOS a unit's PATH holds systemd's own programs and nothing else.
		"etc/systemd/system.conf": "[Manager]\nDefaultEnvironment=PATH=/opt/systemd\n",
	} {
		file := testenv.WriteFile(h.t, filepath.Join(h.root, name), content)
		if name != "etc/ssh/host_key" {
			testenv.Must(h.t, os.Chmod(file, 0o644))
		}
	}
	for name, target := range map[string]string{
		"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64",
		"opt/systemd/systemctl": "/usr/bin/systemctl", "boot/default": h.first,
	} {
		testenv.Must(h.t, os.Symlink(target, filepath.Join(h.root, name)))
	}
	h.store.Run("nix-store", "--store", h.root, "--add", h.source(h.first))
}

// source copies a system out of the deployer's store, under the name that gives it the same path again.
func (h *host) source(system string) string {
	h.t.Helper()
	_, name, _ := strings.Cut(filepath.Base(system), "-")
	path := filepath.Join(testhost.TempDir(h.t), name)
	testenv.Output(h.t, exec.CommandContext(h.t.Context(), "cp", "-a", h.store.Path(system), path))
	return path
}

// try runs a script as root inside the host, without SSH.
func (h *host) try(script string, args ...string) (string, error) {
	nspawn, _ := os.ReadFile(h.root + ".pid")
	pid := strings.TrimSpace(string(nspawn))
	children, _ := os.ReadFile(filepath.Join("/proc", pid, "task", pid, "children"))
	for _, child := range strings.Fields(string(children)) {
		// Until it has become systemd, the child may still be in the machine's own namespaces.
		if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "systemd\n" {
			cmd := exec.CommandContext(context.WithoutCancel(h.t.Context()), "nsenter",
				append([]string{"--target", child, "--all", "/bin/sh", "-ec", script, "sh"}, args...)...)
			cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=/root"}
			output, err := cmd.CombinedOutput()
			return strings.TrimSpace(string(output)), err
		}
	}
	return "", fmt.Errorf("systemd is not running in %s", h.root)
}

// run is try for a script that must succeed.
func (h *host) run(script string, args ...string) string {
	h.t.Helper()
	output, err := h.try(script, args...)
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// await waits until a script succeeds, through reboots too.
func (h *host) await(script string) {
	h.t.Helper()
	testhost.Eventually(h.t, script+" succeeds", func() bool {
		_, err := h.try(script)
		return err == nil
	})
}

// read returns the trimmed text of a file on the host's disk, or "".
func (h *host) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(h.root, name))
	return strings.TrimSpace(string(content))
}

// expectSystem checks what the host runs, what its profile names and what it would boot.
func (h *host) expectSystem(want string) {
	h.t.Helper()
	got := h.run("readlink -e /run/current-system /nix/var/nix/profiles/system /boot/default")
	if got != want+"\n"+want+"\n"+want {
		h.t.Errorf("the running system, the profile and the boot entry are\n%s\nwant each to be\n%s", got, want)
	}
}

func (h *host) bootID() string {
	h.t.Helper()
	return h.run("cat /proc/sys/kernel/random/boot_id")
}

// expectLog checks the words that a service has noted so far.
func (h *host) expectLog(name, want string) {
	h.t.Helper()
	if got := strings.Join(strings.Fields(h.read("/var/log/"+name)), " "); got != want {
		h.t.Errorf("%s noted %q, want %q", name, got, want)
	}
}
