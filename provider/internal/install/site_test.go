package install_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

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
	host     *testhost.Host
	store    *testhost.Store
	anywhere *testhost.Anywhere
	request  install.Request

	t *testing.T
}

func newSite(t *testing.T, system testhost.System) *site {
	t.Helper()
	s := &site{
		host:     testhost.Start(t, testhost.Options{Stock: true, Port: defaultPort}),
		store:    testhost.NewStore(t, testhost.Nix{}),
		anywhere: testhost.NewAnywhere(t),
		t:        t,
	}
	s.request = install.Request{
		Store:      nixstore.Store{Env: s.store.Env()},
		Program:    s.anywhere.Program(),
		System:     s.store.System(system),
		DiskScript: s.store.DiskScript("disko"),
		SSH: remote.Config{
			Host: testhost.User + "@" + s.host.Address, PrivateKey: []byte(s.host.Key.Private),
			ConfigFile: "none", Options: []string{"IdentitiesOnly=yes"}, LoginPatience: time.Minute,
		},
		Log: func(line string) { fmt.Fprintln(t.Output(), line) },
	}
	return s
}

func (s *site) run() (install.Result, error) { return install.Run(s.t.Context(), s.request) }

func (s *site) mustInstall() {
	s.t.Helper()
	result, err := s.run()
	testenv.Must(s.t, err)
	if want := (install.Result{HostKey: s.host.HostKey}); result != want {
		s.t.Errorf("result = %+v, want %+v", result, want)
	}
	if got := s.host.Running(); got != s.request.System {
		s.t.Errorf("the host runs %q, want %q", got, s.request.System)
	}
}

func (s *site) mustFail(want string) error {
	s.t.Helper()
	_, err := s.run()
	if err == nil || !strings.Contains(err.Error(), want) {
		s.t.Fatalf("error = %v, want one with %q", err, want)
	}
	return err
}

func (s *site) wantErasures(want int) {
	s.t.Helper()
	if got := len(strings.Fields(s.host.Read("/var/log/erased"))); got != want {
		s.t.Errorf("the disk was erased %d times, want %d", got, want)
	}
}

func (s *site) wantRuns(want int) {
	s.t.Helper()
	if got := len(s.anywhere.Runs()); got != want {
		s.t.Errorf("nixos-anywhere ran %d times, want %d", got, want)
	}
}

// argument returns the value of a flag in the latest run.
func (s *site) argument(flag string) string {
	runs := s.anywhere.Runs()
	for args, i := runs[len(runs)-1], 0; i+1 < len(args); i++ {
		if args[i] == flag {
			return args[i+1]
		}
	}
	return ""
}
