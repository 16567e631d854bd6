package rebuild

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

// useDeployer gives this process a home, a private store and the stand-in for nixos-rebuild.
func useDeployer(t *testing.T) (*testhost.Store, testflake.Rebuild) {
	store, program := testhost.NewStore(t, testhost.Nix{}), testflake.NewRebuild(t)
	t.Setenv("HOME", testhost.TempDir(t))
	t.Setenv("NIX_REMOTE", store.Root)
	t.Setenv("PATH", program.Dir+":"+os.Getenv("PATH"))
	return store, program
}

func dial(t *testing.T, host *testhost.Host, config remote.Config) *remote.Conn {
	config.Host, config.Port, config.PrivateKey = host.Address, host.Port, []byte(host.Key.Private)
	conn, err := remote.Dial(t.Context(), config)
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestABuiltSystemGoesByItsStorePath(t *testing.T) {
	store, program := useDeployer(t)
	host := testhost.Start(t, testhost.Options{})
	system := store.System(testhost.System{Specialisations: map[string]testhost.System{"spare": {}}})
	// The user's own options must not lead ssh away from the checked route.
	t.Setenv("NIX_SSHOPTS", "-p 1")

	testenv.Must(t, Run(t.Context(), Request{
		Conn: dial(t, host, remote.Config{}), System: system, Built: true, Flake: ".#web",
		Specialisation: "spare", Substitute: true, Arguments: []string{"--show-trace"},
	}))
	wanted := fmt.Sprintf("switch --no-reexec --target-host root@%s --store-path %s "+
		"--specialisation spare --use-substitutes --show-trace", host.Address, system)
	if calls := program.Calls(); !slices.Equal(calls, []string{wanted}) {
		t.Errorf("called %q, want %q", calls, wanted)
	}
	if host.Profile() != system || !strings.Contains(host.Running(), "spare") {
		t.Errorf("the host boots %s and runs %s", host.Profile(), host.Running())
	}
}

func TestAUserWithSudoNeedsNoTrustFromNix(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	store, _ := useDeployer(t)
	host, system := testhost.Start(t, testhost.Options{}), store.System(testhost.System{})
	conn := dial(t, host, remote.Config{User: testhost.User})
	testenv.Must(t, Run(t.Context(), Request{Conn: conn, System: system, Built: true, Action: "boot"}))
	if host.BootEntry() != system || host.Running() != "" {
		t.Errorf("the host boots %q and runs %q", host.BootEntry(), host.Running())
	}
}

func TestABuildHostKeepsItsOwnRoute(t *testing.T) {
	store, _ := useDeployer(t)
	host, builder := testhost.Start(t, testhost.Options{}), testhost.Start(t, testhost.Options{})
	dir := testhost.TempDir(t)
	testflake.Write(t, dir, `here = nixosSystem (_: { name = "here"; }); there = nixosSystem (_: { name = "there"; });`)
	sshDir := t.TempDir()
	known := fmt.Sprintf("[%s]:%d %s\n", builder.Address, builder.Port, builder.HostKey)
	knownHosts := testenv.WriteFile(t, filepath.Join(sshDir, "known_hosts"), known)
	alias := fmt.Sprintf("Host builder\nHostName %s\nPort %d\nIdentityFile %s\n",
		builder.Address, builder.Port, builder.Key.File)
	conn := dial(t, host, remote.Config{
		Options:    []string{"UserKnownHostsFile=" + knownHosts},
		ConfigFile: testenv.WriteFile(t, filepath.Join(sshDir, "my config"), alias),
	})

	// ssh -F takes a file that others may write to, as in a CI checkout.
	testenv.Must(t, os.Chmod(conn.Config().ConfigFile, 0o666))

	for name, buildHost := range map[string]string{"there": "root@builder", "here": "ssh://admin@" + host.Address} {
		req := Request{Conn: conn, Flake: dir + "#" + name, Arguments: []string{"--build-host", buildHost}}
		testenv.Must(t, Run(t.Context(), req))
		system := host.Running()
		_, onBuilder := os.Stat(builder.Path(system))
		_, onDeployer := os.Stat(store.Path(system))
		if !strings.Contains(system, "-"+name+"-") || (onBuilder == nil) != (name == "there") || onDeployer == nil {
			t.Errorf(
				"%s: the host runs %q; on the builder: %v; on the deployer: %v",
				name,
				system,
				onBuilder,
				onDeployer,
			)
		}
	}
}

func TestAChangedHostKeyStopsIt(t *testing.T) {
	store, _ := useDeployer(t)
	host, system := testhost.Start(t, testhost.Options{}), store.System(testhost.System{})
	conn := dial(t, host, remote.Config{Options: []string{"StrictHostKeyChecking=no"}})
	host.Run(`cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -N '' -t ed25519 -f ssh_host_ed25519_key; sshd-service restart`)
	testhost.Eventually(t, "sshd shows its new key", func() bool {
		_, err := remote.Dial(t.Context(), conn.Config())
		return errors.As(err, new(*remote.HostKeyError))
	})

	err := Run(t.Context(), Request{Conn: conn, System: system, Built: true})
	if _, copied := os.Stat(host.Path(system)); !errors.As(err, new(*remote.HostKeyError)) || copied == nil {
		t.Errorf("got %v; looking for the system on the host: %v", err, copied)
	}
}

func TestFailuresAreTyped(t *testing.T) {
	store, _ := useDeployer(t)
	host := testhost.Start(t, testhost.Options{})
	system := store.System(testhost.System{OnSwitch: "echo no space left >&2; exit 4"})
	req := Request{Conn: dial(t, host, remote.Config{}), System: system, Built: true}

	var exit *ExitError
	err := Run(t.Context(), req)
	if !errors.As(err, &exit) || exit.Code != 4 || !strings.Contains(exit.Output, "no space left") {
		t.Errorf("a failed activation gave %v", err)
	}
	t.Setenv("PATH", t.TempDir())
	if err := Run(t.Context(), req); !errors.Is(err, ErrNotInstalled) {
		t.Errorf("without the program: %v", err)
	}
}
