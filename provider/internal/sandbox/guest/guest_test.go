package guest_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// login prepares OpenSSH's client to run a command on the host.
func login(t *testing.T, h *testhost.Host, user, command string, flags ...string) *exec.Cmd {
	t.Helper()
	known := testenv.WriteFile(t, filepath.Join(t.TempDir(), "known_hosts"), "guest "+h.HostKey+"\n")
	return exec.CommandContext(t.Context(), testenv.Tool(t, "ssh"), append(flags,
		"-F", os.DevNull, "-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes",
		"-o", "HostKeyAlias=guest", "-o", "UserKnownHostsFile="+known,
		"-i", h.Key.File, "-p", strconv.Itoa(h.Port), "-l", user, h.Address, command)...)
}

func page(h *testhost.Host) string {
	reply, err := http.Get("http://" + h.Address + ":8080/")
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

func TestThisMachineRunsGuests(t *testing.T) {
	testenv.Must(t, guest.Available())
}

func TestLoginGetsRootATerminalAndTheChosenNix(t *testing.T) {
	for name, nix := range testhost.Nixes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := testhost.Start(t, testhost.Options{Nix: nix})
			want := "0\n" + testenv.Output(t, exec.Command(nix.Program(t, "nix-build"), "--version"))
			if got := testenv.Output(t, login(t, h, "root", "id -u; nix-build --version")); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			terminal := testenv.Output(t, login(t, h, testhost.User, "tty", "-tt"))
			if !strings.HasPrefix(terminal, "/dev/pts/") {
				t.Errorf("tty = %q", terminal)
			}
		})
	}
}

func TestOtherKeysAreRefused(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{})
	h.Key = testhost.NewKey(t)
	if out, _ := login(t, h, "root", "true").CombinedOutput(); !strings.Contains(string(out), "Permission denied") {
		t.Errorf("ssh printed %q", out)
	}
}

func TestImageUserHasSudo(t *testing.T) {
	t.Parallel()
	testhost.NeedSeveralUsers(t)
	h := testhost.Start(t, testhost.Options{})
	if got := testenv.Output(t, login(t, h, testhost.User, "id -u; sudo -n id -u 2>&1")); got != "1000\n0" {
		t.Errorf("got %q", got)
	}
}

func TestGuestSeesNoFileProcessOrDiskOfTheMachine(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{})
	outside := testenv.WriteFile(t, filepath.Join(t.TempDir(), "outside"), "")
	for what, script := range map[string]string{
		"the machine's files are hidden":     "test ! -e '" + outside + "'",
		"its first process is its own":       `test "$(cat /proc/1/comm)" = boot`,
		"the machine's programs are fixed":   "test ! -w /usr/bin",
		"the kernel's settings are fixed":    "test ! -w /proc/sys/kernel/hostname",
		"it has no disk device":              `for d in /dev/*; do test ! -b "$d" || exit 1; done`,
		"it cannot mount, even its own /tmp": "command -v mount && ! mount -t tmpfs none /tmp",
	} {
		if out, err := login(t, h, "root", script).CombinedOutput(); err != nil {
			t.Errorf("want that %s: %v %s", what, err, out)
		}
	}
}

func TestRestartKeepsTheStoreAndBootsTheBootEntry(t *testing.T) {
	t.Parallel()
	store := testhost.NewStore(t, testhost.Nix{})
	first := store.System(testhost.System{Page: "first"})
	second := store.System(testhost.System{Version: "2", Page: "second"})
	h := testhost.Start(t, testhost.Options{})
	h.Switch(store, first)
	h.Copy(store, second)
	h.Run(`"$1/bin/switch-to-configuration" test`, second)
	testhost.Eventually(t, "the second page is served", func() bool { return page(h) == "second" })

	const readBootID = "cat /proc/sys/kernel/random/boot_id"
	before := h.Run(readBootID)
	_ = login(t, h, "root", "reboot").Run() // the connection dies with the guest
	testhost.Eventually(t, "the first page is served", func() bool { return page(h) == "first" })
	if h.Running() != first || h.Run(readBootID) == before {
		t.Errorf("runs %s with boot ID %s, want %s and a new ID", h.Running(), before, first)
	}

	testenv.Must(t, h.Restart(t.Context()))
	testenv.Output(t, login(t, h, "root", "nix-store --verify-path "+second))
}

func TestStopEndsEveryProcess(t *testing.T) {
	t.Parallel()
	store := testhost.NewStore(t, testhost.OtherNix())
	h := testhost.Start(t, testhost.Options{Nix: testhost.OtherNix()})
	h.Switch(store, store.System(testhost.System{Page: "up"}))
	testhost.Eventually(t, "the page is served", func() bool { return page(h) == "up" })
	testenv.Must(t, h.Stop())
	if page(h) != "" || login(t, h, "root", "true").Run() == nil {
		t.Error("the guest still answers")
	}
}

func TestBusyPortIsAnErrorWithItsCause(t *testing.T) {
	t.Parallel()
	h := testhost.Start(t, testhost.Options{})
	second := guest.Config{Dir: testhost.TempDir(t), Name: "second", Address: h.Address, Port: h.Port}
	_, err := guest.Start(t.Context(), second)
	if err == nil || !strings.Contains(err.Error(), "Address already in use") {
		t.Errorf("err = %v", err)
	}
}
