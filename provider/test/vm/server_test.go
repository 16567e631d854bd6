//go:build vm

package vm

import (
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

// A server is examples/sandbox-vm in a workspace, with a sandbox of its own.
type server struct {
	*tftest.Workspace
	cloud *sandboxtest.Cloud
	// address is the VM's public IP, once it is rented.
	address string

	rig        string
	store      *testhost.Store
	key        testhost.Key
	knownHosts string
	start      time.Time
	t          *testing.T
}

// newServer prepares a server whose VM will boot the stock stand-in as the catalog's image of that slug.
func newServer(t *testing.T, slug string) *server {
	t.Helper()
	s := &server{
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
	s.cloud = sandboxtest.Start(t, sandboxtest.Options{
		Machines: &machine.Options{
			Images: map[string]string{slug: filepath.Join(s.rig, "stock.qcow2")},
			Accel:  os.Getenv("CLOUDLESS_SANDBOX_ACCEL"),
		},
	})
	s.Workspace = tftest.NewWorkspace(t, append(s.cloud.Env(), s.store.Env()...)...)
	s.set("image", slug)
	s.set("private_key_file", s.key.File)
	s.set("installer", filepath.Join(s.rig, "installer.tar.gz"))
	s.set("disk_script", s.build("diskScript"))

	configuration, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "sandbox-vm", "main.tf"))
	testenv.Must(t, err)
	s.Write("main.tf", string(configuration))
	s.Run("init")
	return s
}

// step names what the test does next. Each step needs those before it, so they cannot be subtests.
func (s *server) step(name string) {
	s.t.Helper()
	s.t.Logf("%4.0fs  %s", time.Since(s.start).Seconds(), name)
}

func (s *server) set(variable, value string) { s.Env = append(s.Env, "TF_VAR_"+variable+"="+value) }

// build returns the store path of an attribute of scripts/vm-rig/system.
func (s *server) build(attribute string) string {
	s.t.Helper()
	return s.store.Run("nix-build", filepath.Join(testenv.Root(s.t), "scripts", "vm-rig", "system"),
		"--no-out-link", "--attr", attribute, "--argstr", "rig", s.rig, "--argstr", "authorizedKey", s.key.Public)
}

// choose builds a system, puts it in the configuration and returns its store path.
func (s *server) choose(variant string) string {
	s.t.Helper()
	system := s.build(variant)
	s.set("system", system)
	return system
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
