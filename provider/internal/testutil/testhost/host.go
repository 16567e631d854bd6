// Package testhost gives tests real hosts to deploy to, private Nix stores to deploy from, and a relay that
// slows or breaks the link between them.
//
// A Host is a sandbox guest: real OpenSSH and Nix in namespaces of their own, with a console that works while SSH
// does not. A Store builds stand-in systems from nix/stand-in, whose hooks let a test fail or pause an activation.
package testhost

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// User is every host's login beside root.
const User = "ubuntu"

// Options describes a host. The zero value is a NixOS stand-in that runs no system yet.
type Options struct {
	Nix Nix
	// Key may log in; the default is a new one.
	Key Key
	// Address and Port default to free ones. Address may be "::1".
	Address string
	Port    int
	// Stock makes the host call itself Ubuntu.
	Stock bool
}

// Host is a guest that lives as long as its test.
type Host struct {
	*guest.Guest
	Address string
	Port    int
	Key     Key
	// HostKey is the host's public key, as "type base64".
	HostKey string

	t testing.TB
}

// Start boots a host.
func Start(t testing.TB, options Options) *Host {
	t.Helper()
	h := &Host{Address: cmp.Or(options.Address, FreeAddress()), Port: options.Port, Key: options.Key, t: t}
	if h.Port == 0 {
		h.Port = FreePort(t, h.Address)
	}
	if h.Key == (Key{}) {
		h.Key = NewKey(t)
	}
	var err error
	h.Guest, err = guest.Start(t.Context(), guest.Config{
		Dir: TempDir(t), Name: "host", Address: h.Address, Port: h.Port,
		AuthorizedKeys: []string{h.Key.Public}, User: User, NixOS: !options.Stock, NixBin: options.Nix.Bin,
	})
	testenv.Must(t, err)
	t.Cleanup(func() {
		testenv.Must(t, h.Stop())
		if t.Failed() {
			t.Logf("console of %s:\n%s", h.Endpoint(), h.Log())
		}
	})
	h.HostKey = h.Read(guest.HostKeyFile + ".pub")
	return h
}

// NeedSeveralUsers skips a test of users and sudo where all logins share one user ID.
func NeedSeveralUsers(t testing.TB) {
	t.Helper()
	if os.Geteuid() == 0 {
		testenv.Tool(t, "sudo")
	}
	if !guest.SeveralUsers() {
		t.Skip("a host with several users takes root")
	}
}

// FreeAddress returns a loopback address that no other host is likely to have.
func FreeAddress() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
}

// FreePort returns a port on which nothing listens at the address.
func FreePort(t testing.TB, address string) int {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	testenv.Must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// Endpoint returns "address:port".
func (h *Host) Endpoint() string { return net.JoinHostPort(h.Address, strconv.Itoa(h.Port)) }

// Command prepares a script for the host's console, which works also while SSH does not.
func (h *Host) Command(script string, args ...string) *exec.Cmd {
	h.t.Helper()
	cmd, err := h.Console(h.t.Context(), script, args...)
	testenv.Must(h.t, err)
	return cmd
}

// Run runs a script as root on the console. It must succeed; the result is its trimmed output.
func (h *Host) Run(script string, args ...string) string {
	h.t.Helper()
	return testenv.Output(h.t, h.Command("set -e\n"+script, args...))
}

// Read returns the trimmed text of a file on the host's disk, or "" if there is none.
// It follows no link into the store; Run does.
func (h *Host) Read(name string) string {
	content, _ := os.ReadFile(h.Path(name))
	return strings.TrimSpace(string(content))
}

// Running returns the system that the host runs, or "".
func (h *Host) Running() string { return h.resolve("/run/current-system") }

// Profile returns the system that the system profile names, or "".
func (h *Host) Profile() string { return h.resolve("/nix/var/nix/profiles/system") }

// BootEntry returns the system that the stand-in boot loader would start, or "".
func (h *Host) BootEntry() string { return h.resolve("/boot/default") }

func (h *Host) resolve(link string) string {
	h.t.Helper()
	return h.Run(`if [ -e "$1" ]; then readlink -f "$1"; fi`, link)
}

// Copy puts the closure of a path on the host without the product's help.
func (h *Host) Copy(from *Store, path string) {
	h.t.Helper()
	closure := strings.Fields(from.Run("nix-store", "--query", "--requisites", path))
	archive, err := from.Command("nix-store", append([]string{"--export"}, closure...)...).Output()
	testenv.Must(h.t, err)
	cmd := h.Command("nix-store --import")
	cmd.Stdin = bytes.NewReader(archive)
	testenv.Output(h.t, cmd)
}

// Switch puts a system on the host as a manual nixos-rebuild would.
func (h *Host) Switch(from *Store, system string) {
	h.t.Helper()
	h.Copy(from, system)
	h.Run(`nix-env -p /nix/var/nix/profiles/system --set "$1"; "$1/bin/switch-to-configuration" switch`, system)
}

// ConfigureSSHD adds settings to the host's sshd and restarts it.
func (h *Host) ConfigureSSHD(settings string) {
	h.t.Helper()
	h.Run(`printf '%s\n' "$1" >/etc/ssh/sshd_config.d/test.conf; sshd-service restart`, settings)
}

// Hide takes programs away from the host until its next boot.
func (h *Host) Hide(programs ...string) {
	h.t.Helper()
	h.Run(`IFS=:; for name; do for dir in $PATH; do
		if [ -f "$dir/$name" ]; then mount --bind /dev/null "$dir/$name"; fi
	done; done`, programs...)
}

// Eventually waits for a condition, long enough for a loaded machine.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
