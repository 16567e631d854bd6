package remote_test

import (
	"errors"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == passSocket {
		if err := passSocketTo(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	if len(os.Args) == 3 && os.Args[1] == keeperOf {
		if err := serveKeeperOf(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	testenv.Isolate()
	remote.UseKeeper(os.Getpid(), keeperOf, strconv.Itoa(os.Getpid()))
	os.Exit(m.Run())
}

// start boots a host and returns settings that reach it and owe nothing to the user's own.
func start(t testing.TB, options ...string) (*testhost.Host, remote.Config) {
	t.Helper()
	host := testhost.Start(t, testhost.Options{})
	return host, reach(host, options...)
}

func reach(host *testhost.Host, options ...string) remote.Config {
	return remote.Config{
		Host: host.Endpoint(), PrivateKeyFile: host.Key.File, ConfigFile: "none",
		Options: append(options, "IdentityFile=/nonexistent", "ConnectTimeout=120", "UserKnownHostsFile=/dev/null"),
	}
}

// through puts a relay between config and its host.
func through(t testing.TB, config *remote.Config, link testhost.Link) *testhost.Relay {
	relay := testhost.NewRelay(t, config.Host, link)
	config.Host = relay.Endpoint()
	return relay
}

func dial(t testing.TB, config remote.Config) *remote.Conn {
	t.Helper()
	conn, err := remote.Dial(t.Context(), config)
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func dialError(t testing.TB, config remote.Config) error {
	conn, err := remote.Dial(t.Context(), config)
	if err == nil {
		conn.Close()
	}
	return err
}

func run(t testing.TB, conn *remote.Conn, script string) string {
	t.Helper()
	out, err := conn.Run(t.Context(), remote.Command{Script: script}, nil)
	testenv.Must(t, err)
	return strings.TrimSpace(string(out))
}

// wantError requires an E in err, and each of the parts in its message.
func wantError[E error](t testing.TB, err error, parts ...string) {
	t.Helper()
	_ = errorOf[E](t, err, parts...)
}

// errorOf is wantError for a test that looks at the E.
func errorOf[E error](t testing.TB, err error, parts ...string) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("error = %v (%[1]T), want a %T", err, found)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error = %v, want %q in it", err, part)
		}
	}
	return found
}

func writeTemp(t testing.TB, content string) string {
	t.Helper()
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "file"), content)
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(data)
}

func keygen(t testing.TB, args ...string) {
	t.Helper()
	args = append([]string{"-q"}, args...)
	testenv.Output(t, exec.CommandContext(t.Context(), testenv.Tool(t, "ssh-keygen"), args...))
}

// startAgent runs a real ssh-agent with the keys and returns its socket.
func startAgent(t testing.TB, keyFiles ...string) string {
	t.Helper()
	socket := filepath.Join(testhost.TempDir(t), "agent")
	agent := exec.CommandContext(t.Context(), testenv.Tool(t, "ssh-agent"), "-D", "-a", socket)
	testenv.Must(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	testhost.Eventually(t, "the agent listens", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	add := exec.CommandContext(t.Context(), testenv.Tool(t, "ssh-add"), keyFiles...)
	add.Env = append(os.Environ(), "SSH_AUTH_SOCK="+socket)
	testenv.Output(t, add)
	return socket
}
