//go:build vm

package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// bootTimeout allows for software emulation on a busy machine.
const bootTimeout = 10 * time.Minute

func TestMain(m *testing.M) { tftest.Main(m) }

// A server is a workspace that rents one VM, named "web", from a sandbox of its own.
type server struct {
	*tftest.Workspace
	cloud *sandboxtest.Cloud
	// address is the VM's public IP, once it is rented.
	address string
	// loader is the boot loader of the systems that choose builds.
	loader loader
	// first is the store path of version 1.
	first string

	rig        string
	store      *testhost.Store
	key        testhost.Key
	knownHosts string
	start      time.Time
	t          *testing.T
}

// A loader is a boot loader, with the firmware and the disk layout that it is tested on.
type loader struct {
	name string
	// slug names an image of the catalog, which decides the firmware.
	slug string
	// program and esp are the arguments `loader` and `esp` of system.nix.
	program string
	esp     bool
}

const (
	biosSlug = "ubuntu-22-04-x64"
	efiSlug  = "ubuntu-24-04-x64"
)

// A system holds arguments of scripts/vm-rig/system/system.nix, which describes each.
type system struct {
	Version       int               `json:"version,string"`
	KernelParams  []string          `json:"kernelParams,omitempty"`
	InitrdPadding int               `json:"initrdPadding,omitempty"`
	Fault         fault             `json:"fault,omitempty"`
	NeedsKey      bool              `json:"needsKey,omitempty"`
	SSHD          string            `json:"sshd,omitempty"`
	Units         map[string]string `json:"units,omitempty"`
	Etc           map[string]string `json:"etc,omitempty"`
	OnActivate    string            `json:"onActivate,omitempty"`
}

// A fault is a way in which a system's boot fails: "panic", "no-root", "no-network" or "hang".
type fault string

// newServer prepares what it takes to build systems. The caller then starts the sandbox with startCloud.
func newServer(t *testing.T, l loader) *server {
	t.Helper()
	s := &server{
		loader:     l,
		rig:        filepath.Join(testenv.Root(t), ".tools", "vm-rig"),
		store:      testhost.NewStore(t, testhost.Nix{}),
		key:        testhost.NewKey(t),
		knownHosts: filepath.Join(t.TempDir(), "known_hosts"),
		start:      time.Now(),
		t:          t,
	}
	if _, err := os.Stat(s.rig); err != nil {
		t.Fatalf("the rig is not built: run the tests with `make test-vm` (%v)", err)
	}
	return s
}

// startCloud starts a sandbox whose VMs boot a disk image, and makes an empty workspace that uses it.
func (s *server) startCloud(image string) {
	s.t.Helper()
	s.cloud = sandboxtest.Start(s.t, sandboxtest.Options{
		Machines: &machine.Options{Images: map[string]string{s.loader.slug: image}},
	})
	s.Workspace = tftest.NewWorkspace(s.t, append(s.cloud.Env(), s.store.Env()...)...)
	s.set("image", s.loader.slug)
	s.set("private_key_file", s.key.File)
}

// step names what the test does next. Each step needs those before it, so they cannot be subtests.
func (s *server) step(name string) {
	s.t.Helper()
	s.t.Logf("%4.0fs  %s", time.Since(s.start).Seconds(), name)
}

func (s *server) set(variable, value string) { s.Env = append(s.Env, "TF_VAR_"+variable+"="+value) }

// buildAttribute returns the store path of an attribute of scripts/vm-rig/system.
func (s *server) buildAttribute(attribute string, arguments ...string) string {
	s.t.Helper()
	return s.store.Run("nix-build", append(arguments,
		filepath.Join(testenv.Root(s.t), "scripts", "vm-rig", "system"),
		"--no-out-link", "--attr", attribute, "--argstr", "rig", s.rig, "--argstr", "authorizedKey", s.key.Public)...)
}

// build returns the store path of a system with the server's boot loader.
func (s *server) build(wanted system) string {
	s.t.Helper()
	settings, err := json.Marshal(struct {
		system
		Loader string `json:"loader"`
		ESP    bool   `json:"esp"`
	}{wanted, s.loader.program, s.loader.esp})
	testenv.Must(s.t, err)
	return s.buildAttribute("custom", "--argstr", "settings", string(settings))
}

// choose builds a system, puts it in the configuration and returns its store path.
func (s *server) choose(wanted system) string {
	s.t.Helper()
	path := s.build(wanted)
	s.set("system", path)
	return path
}

// console returns what the VM has written to its serial port, over all its boots.
func (s *server) console() string { return s.cloud.Console("web") }

// awaitConsole returns once the serial console has shown a text that many times.
func (s *server) awaitConsole(text string, times int) {
	s.t.Helper()
	for deadline := time.Now().Add(bootTimeout); strings.Count(s.console(), text) < times; {
		if time.Now().After(deadline) {
			s.t.Fatalf("the console has not shown %q %d times", text, times)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// ssh prepares a login with OpenSSH. The first one records the host key, and later ones fail if the host shows another.
func (s *server) ssh(user, script string) *exec.Cmd {
	s.t.Helper()
	return exec.CommandContext(s.t.Context(), testenv.Tool(s.t, "ssh"),
		"-F", "none", "-i", s.key.File, "-p", strconv.Itoa(s.cloud.Guests.Port()),
		"-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+s.knownHosts,
		"-o", "ConnectTimeout=20", "-o", "ServerAliveInterval=20", user+"@"+s.address, "set -e\n"+script)
}

// run runs a script on the VM, which must succeed, and returns its trimmed output.
func (s *server) run(user, script string) string {
	s.t.Helper()
	return testenv.Output(s.t, s.ssh(user, script))
}

// await returns once the VM takes a login and the script succeeds there.
func (s *server) await(user, script string) {
	s.t.Helper()
	for deadline := time.Now().Add(bootTimeout); ; time.Sleep(2 * time.Second) {
		out, err := s.ssh(user, script).CombinedOutput()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || strings.Contains(string(out), "Host key verification failed") {
			s.t.Fatalf("waiting for %q as %s: %v\n%s", script, user, err, out)
		}
	}
}

// expect checks that what a script prints as root holds each of the texts.
func (s *server) expect(script string, texts ...string) {
	s.t.Helper()
	expectText(s.t, s.run("root", script), texts...)
}

// expectSystem checks that the VM runs a system, serves that version's page, and has it in its profile.
func (s *server) expectSystem(system string, version int) {
	s.t.Helper()
	s.expect("readlink -f /run/current-system /nix/var/nix/profiles/system", system+"\n"+system)
	s.expect("systemctl is-system-running --wait || { systemctl --failed; false; }", "running")

	client := http.Client{Timeout: time.Minute}
	url := "http://" + net.JoinHostPort(s.address, "8080")
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, url, nil)
	testenv.Must(s.t, err)
	reply, err := client.Do(request)
	testenv.Must(s.t, err)
	page, err := io.ReadAll(reply.Body)
	testenv.Must(s.t, errors.Join(err, reply.Body.Close()))
	expectText(s.t, string(page), fmt.Sprint("Hello from version ", version))
}

// leftOnThisMachine lists the disk files of the sandbox's guests, and the processes that name one.
func (s *server) leftOnThisMachine() []string {
	s.t.Helper()
	folder := s.cloud.Guests.Disk("")
	left, err := filepath.Glob(filepath.Join(folder, "*.qcow2"))
	testenv.Must(s.t, err)
	disk := regexp.MustCompile(regexp.QuoteMeta(folder) + `/[^/]*\.qcow2`)
	commandLines, err := filepath.Glob("/proc/[0-9]*/cmdline")
	testenv.Must(s.t, err)
	for _, file := range commandLines {
		// A process that has ended since the listing is not left.
		if line, err := os.ReadFile(file); err == nil && disk.Match(line) {
			left = append(left, filepath.Dir(file))
		}
	}
	return left
}

func expectText(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}
