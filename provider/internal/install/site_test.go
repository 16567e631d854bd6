package install_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// defaultPort is where every guest of these tests listens unless told otherwise, and so its installer.
var defaultPort = 20000 + os.Getpid()%10000

func TestMain(m *testing.M) {
	testenv.Isolate()
	testenv.Setenv(remote.PortVariable, strconv.Itoa(defaultPort))
	os.Exit(m.Run())
}

// A site is a host with a stock image and a deployer that is ready to install it.
type site struct {
	host    *testhost.Host
	store   *testhost.Store
	request install.Request
	// onLog, if set, hears each line of the log.
	onLog func(line string)

	t   *testing.T
	mu  sync.Mutex
	log string
}

func newSite(t *testing.T, system testhost.System) *site {
	t.Helper()
	s := newEmptySite(t)
	s.request.System = s.store.System(system)
	s.request.DiskScript = s.store.DiskScript("disko")
	return s
}

// newEmptySite's request names neither a system nor a disk script.
func newEmptySite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{
		host:  testhost.Start(t, testhost.Options{Stock: true, Port: defaultPort}),
		store: testhost.NewStore(t, testhost.Nix{}),
		t:     t,
	}
	s.request = install.Request{
		Store: nixstore.Store{Env: s.store.Env()},
		Kexec: testhost.Installer(t),
		SSH: remote.Config{
			Host:         testhost.User + "@" + s.host.Address,
			PrivateKey:   []byte(s.host.Key.Private),
			ConfigFile:   "none",
			Options:      []string{"IdentitiesOnly=yes"},
			LoginTimeout: time.Minute,
		},
		Events: func(event deploy.Event) { s.record(event.String()) },
	}
	return s
}

func (s *site) record(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintln(s.t.Output(), line)
	s.log += line + "\n"
	if s.onLog != nil {
		s.onLog(line)
	}
}

func (s *site) run() (install.Result, error) { return install.Run(s.t.Context(), s.request) }

func (s *site) mustInstall() (warnings []string) {
	s.t.Helper()
	result, err := s.run()
	testenv.Must(s.t, err)
	if result.HostKey != s.host.HostKey || result.Adopted {
		s.t.Errorf("result = %+v, want an install with the key %s", result, s.host.HostKey)
	}
	if got := s.host.Running(); got != s.request.System {
		s.t.Errorf("the host runs %q, want %q", got, s.request.System)
	}
	s.wantErasures(1)
	return result.Warnings
}

func (s *site) mustFail(want string) error {
	s.t.Helper()
	_, err := s.run()
	if err == nil || !strings.Contains(err.Error(), want) {
		s.t.Fatalf("error = %v, want one with %q", err, want)
	}
	return err
}

// interruptAt runs the install until it logs a line with the text, as if Ctrl-C were pressed then.
func (s *site) interruptAt(text string) error {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	s.onLog = func(line string) {
		if strings.Contains(line, text) {
			cancel()
		}
	}
	defer func() { s.onLog = nil }()
	_, err := install.Run(ctx, s.request)
	return err
}

func (s *site) wantErasures(want int) {
	s.t.Helper()
	if got := len(strings.Fields(s.host.Read("/var/log/erased"))); got != want {
		s.t.Errorf("the disk was erased %d times, want %d", got, want)
	}
}

// wantStock checks that the host still runs its stock image.
func (s *site) wantStock() {
	s.t.Helper()
	s.wantErasures(0)
	if release := s.host.Read("/etc/os-release"); !strings.Contains(release, "ID=ubuntu") {
		s.t.Errorf("the host runs:\n%s", release)
	}
}

// kernelFile gives the host a file that its kernel would provide, until the host's next boot at least.
func (s *site) kernelFile(name, content string) {
	s.t.Helper()
	s.host.Run(`case $1 in
		/proc/*) file=$(mktemp); printf '%s\n' "$2" >$file; chmod 644 $file; mount --bind $file "$1" ;;
		*) mkdir -p "${1%/*}"; printf '%s\n' "$2" >"$1" ;;
		esac`, name, content)
}
