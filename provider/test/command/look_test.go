package command_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// standInJournalctl takes the place of journalctl on hosts that have no systemd. It prints its arguments.
const standInJournalctl = `#!/bin/sh
printf 'journalctl %s\n' "$*"
case $* in *--follow*) exec sleep 3600 ;; esac
`

// An httpBackend keeps a state for the CLI's http backend, and counts all requests but those that read it.
type httpBackend struct {
	lock   sync.Mutex
	state  []byte
	writes int
}

func (b *httpBackend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.lock.Lock()
	defer b.lock.Unlock()
	if r.Method == http.MethodGet {
		_, _ = w.Write(b.state)
		return
	}
	b.writes++
	if r.Method == http.MethodPost {
		b.state, _ = io.ReadAll(r.Body)
	}
}

func (b *httpBackend) contents() (state string, writes int) {
	b.lock.Lock()
	defer b.lock.Unlock()
	return string(b.state), b.writes
}

// A lookFixture has two hosts that run the second of two systems.
type lookFixture struct {
	*fixture
	first, second string
	// stateFile is a copy of the state, which is quicker to read than the backend.
	stateFile string
}

const lookArguments = `
  rollout = { group = "all", max_parallel = 2 }
  secrets = { token = { source_file = "token" } }`

func TestLookingAtHosts(t *testing.T) {
	f := lookFixture{fixture: newFixture(t, "web", "db")}
	backend := &httpBackend{}
	server := httptest.NewServer(backend)
	defer server.Close()
	f.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "http" {
    address        = %q
    lock_address   = %[1]q
    unlock_address = %[1]q
  }
}`, server.URL))
	f.deployTwice()
	state, writes := backend.contents()
	f.stateFile = f.Write("copy.json", state)

	// From here on nothing can be planned or built: the flake is broken, and the provider and the store are gone.
	working := slices.Clone(f.Env)
	f.Write("flake.nix", "{ outputs = ")
	f.Write("system.tf", `data "cloudless_nixos_system" "broken" { flake = ".#web" }`)
	f.Env = append(f.Env, "CLOUDLESS_TEST_PROVIDER=/nonexistent", "NIX_REMOTE=unix:///nonexistent")

	t.Run("status reads the backend", func(t *testing.T) {
		wantText(t, f.cloudless(t, 0, "status").stdout,
			"NAME HOST GENERATION SYSTEM STATUS db "+f.hosts["db"].Endpoint()+" 2", shown(f.second)+" ok web")
		if _, now := backend.contents(); now != writes {
			t.Error("the command has locked or written the state")
		}
	})
	t.Run("exec", f.testExec)
	t.Run("ssh", f.testSSH)
	t.Run("logs", f.testLogs)
	t.Run("generations", f.testGenerations)
	t.Run("another host key", f.testAnotherHostKey)
	t.Run("following a deployment that fails", func(t *testing.T) { f.testFollow(t, working) })
	t.Run("status of hosts in trouble", f.testTrouble)
}

func (f *lookFixture) deployTwice() {
	f.Write("token", "correct-horse-battery")
	system := testhost.System{Name: "site", Version: "1", Packages: map[string]string{"nginx": "1.26", "curl": "8"}}
	f.first = f.deploy(system, lookArguments)

	system.Version = "2"
	system.Packages = map[string]string{"nginx": "1.28", "jq": "1.7"}
	system.Files = map[string]string{"sw/bin/journalctl": standInJournalctl}
	system.OnActivate = `echo "the token is $(cat /var/lib/cloudless/secrets/token)"`
	f.second = f.deploy(system, lookArguments)
	// Only the hosts have the secret now, as when CI deploys.
	testenv.Must(f.t, os.Remove(filepath.Join(f.Dir, "token")))
}

// run is cloudless on the copy of the state.
func (f *lookFixture) run(t *testing.T, code int, args ...string) result {
	t.Helper()
	return f.cloudless(t, code, append([]string{"--state", f.stateFile}, args...)...)
}

// interrupt runs the command until it has printed a text, and then presses Ctrl-C. started runs after its first line.
func (f *lookFixture) interrupt(t *testing.T, started func(), text string, args ...string) {
	t.Helper()
	cmd := f.command(t, append([]string{"--state", f.stateFile}, args...)...)
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	started = sync.OnceFunc(started)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		started()
		if strings.Contains(lines.Text(), text) {
			testenv.Must(t, cmd.Process.Signal(os.Interrupt))
			break
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("%q should print %q and be interrupted: %v", args, text, err)
	}
}

func (f *lookFixture) testExec(t *testing.T) {
	words := f.run(t, 0, "exec", "all", "--", "printf", `%s,%s`, "$HOME; 'x'", "\x1b]0;title\a\b")
	for _, line := range []string{"web | $HOME; 'x',\uFFFD\n", "db  | $HOME; 'x',"} {
		if !strings.Contains(words.stdout, line) {
			t.Errorf("%q is missing: %s", line, words)
		}
	}

	f.hosts["db"].Run("touch /run/refuse")
	script := f.run(t, 1, "exec", "--all", "--", "cat; if [ -e /run/refuse ]; then echo no >&2; exit 7; fi; id -un")
	wantText(t, script.stdout, "web | root")
	wantText(t, script.stderr, "db | no", "db: exit status 7", "failed on 1 of 2 hosts")
	wantText(t, f.run(t, 1, "exec", "web", "--", "nonesuch", "x").stderr, "not found", "web: exit status 127")

	f.interrupt(t, func() {}, "locked", "exec", "web", "--", "flock /run/busy sh -c 'echo locked; sleep 3600'; true")
	testhost.Eventually(t, "the command has ended on the host", func() bool {
		return f.hosts["web"].Command("flock -n /run/busy true").Run() == nil
	})
}

func (f *lookFixture) testSSH(t *testing.T) {
	ssh := f.command(t, "--state", f.stateFile, "ssh", "web", "--", "-T", "cat >/run/sent; exit 9")
	ssh.Stdin = strings.NewReader("through ssh")
	finish(t, 9, ssh)

	config := f.Write("hosts.ssh", f.run(t, 0, "ssh-config", "--prefix", "prod-").stdout)
	fetched := finish(t, 0, exec.CommandContext(t.Context(), "ssh", "-F", config, "prod-web", "cat /run/sent"))
	wantText(t, fetched.stdout, "through ssh")
	finish(t, 1, exec.CommandContext(t.Context(), "ssh", "-F", config, "prod-db", "cat /run/sent"))
}

func (f *lookFixture) testLogs(t *testing.T) {
	logs := f.run(t, 0, "logs", "web").stdout
	wantText(t, logs, shown(f.first)+" succeeded", shown(f.second)+" succeeded", "| the token is (secret)")
	if last := f.run(t, 0, "logs", "web", "--last", "1").stdout; strings.Contains(last, shown(f.first)) {
		t.Errorf("--last 1 shows more:\n%s", last)
	}

	wantText(t, f.run(t, 0, "logs", "web", "--unit", "nginx").stdout, "--lines=100 --unit=nginx")
	f.interrupt(t, func() {}, "--unit=a.timer --follow", "logs", "web", "-u", "a.timer", "-f")
}

// testFollow applies again, and so needs the environment in which that works.
func (f *lookFixture) testFollow(t *testing.T, working []string) {
	f.Env = working
	f.Write("system.tf", "")
	f.configure(f.store.System(testhost.System{Name: "site", Version: "3", OnActivate: "echo no such user; false"}))
	apply := func() { f.Fail("apply", "-auto-approve", `-target=cloudless_nixos_deployment.node["db"]`) }
	f.interrupt(t, apply, "rolled back: activation failed with exit status 2", "logs", "db", "--follow")
	wantText(t, f.run(t, 0, "logs", "db", "-n1").stdout, "| no such user", "Going back to")
}

func (f *lookFixture) testGenerations(t *testing.T) {
	wantText(t, f.run(t, 0, "generations", "db", "--last", "1", "--changes").stdout,
		"2 6.18", "running, boots -curl 8; +jq 1.7; nginx 1.26 -> 1.28", "older generations", "Generation 2: -curl 8")

	f.hosts["db"].Run("touch -h -d @1700000000 /nix/var/nix/profiles/system-1-link")
	var generations []map[string]any
	f.Env = append(f.Env, "TZ=UTC")
	testenv.Must(t, json.Unmarshal([]byte(f.run(t, 0, "generations", "db", "--json").stdout), &generations))
	if len(generations) != 2 {
		t.Fatalf("got %v", generations)
	}
	wantFields(t, generations[0], map[string]any{"generation": 2, "system": f.second, "running": true})
	wantFields(t, generations[1], map[string]any{
		"generation": 1, "system": f.first, "created": "2023-11-14T22:13:20Z", "nixos_version": "1",
		"running": false, "boots": false, "changes": nil,
	})
}

func (f *lookFixture) testAnotherHostKey(t *testing.T) {
	state, err := os.ReadFile(f.stateFile)
	testenv.Must(t, err)
	blob := func(key string) string { return strings.Fields(key)[1] }
	swapped := f.Write("swapped.json",
		strings.ReplaceAll(string(state), blob(f.hosts["web"].HostKey), blob(f.hosts["db"].HostKey)))

	wantText(t, f.cloudless(t, 1, "--state", swapped, "exec", "web", "--", "touch /run/reached").stderr,
		"Nothing was sent to the host")
	wantText(t, f.cloudless(t, 255, "--state", swapped, "ssh", "web", "--", "touch /run/reached").stderr,
		"Host key verification failed")
	f.hosts["web"].Run("test ! -e /run/reached")
	wantText(t, f.cloudless(t, 3, "--state", swapped, "status", "web").stdout, "not reachable: host key refused")
}

func (f *lookFixture) testTrouble(t *testing.T) {
	f.hosts["web"].Switch(f.store, f.first)
	testenv.Must(t, f.hosts["db"].Stop())

	table := f.run(t, 3, "status")
	wantText(t, table.stdout, "- - not reachable", shown(f.first)+" drift: deployed was "+shown(f.second))
	wantText(t, table.stderr, "db: ", "connection refused", "Check the address and the port")

	var statuses []map[string]any
	testenv.Must(t, json.Unmarshal([]byte(f.run(t, 3, "status", "--json", "web", "db").stdout), &statuses))
	wantFields(t, statuses[0], map[string]any{
		"address": `cloudless_nixos_deployment.node["web"]`, "host": f.hosts["web"].Endpoint(), "group": "all",
		"reachable": true, "running_system": f.first, "deployed_system": f.second, "drift": true,
		"failed_units": []string{}, "reboot_required": false, "hold": nil,
	})
	wantFields(t, statuses[1], map[string]any{"name": "db", "reachable": false, "running_system": nil, "drift": nil})
}

// shown returns what the command calls a system.
func shown(system string) string {
	hash, name, _ := strings.Cut(filepath.Base(system), "-")
	return fmt.Sprintf("%s (%s)", name, hash[:7])
}

// wantFields checks some of the fields of a JSON object.
func wantFields(t *testing.T, object, want map[string]any) {
	t.Helper()
	for name, value := range want {
		if got, present := object[name]; !present || fmt.Sprint(got) != fmt.Sprint(value) {
			t.Errorf("%s is %v, want %v in %v", name, got, value, object)
		}
	}
}
