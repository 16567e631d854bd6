// Package flake_test builds the flake with real Nix and a test double for
// nixpkgs, and uses the results as their users do.
package flake_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// scratch holds what the tests share: the Nix store and the flakes built in it.
var scratch string

func TestMain(m *testing.M) {
	testenv.Isolate()
	dir, err := os.MkdirTemp("", "cloudless-flake-")
	if err == nil {
		// Nix refuses a store behind a symbolic link, which macOS's /tmp is.
		scratch, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
	if err := guest.Remove(scratch); err != nil {
		panic(err)
	}
}

var system = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH] + "-" + runtime.GOOS

// nixCommand runs on a store with a prefix of its own, whose programs start without namespaces or root.
func nixCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	store := filepath.Join(scratch, "store")
	cmd := exec.CommandContext(t.Context(), testhost.OtherNix().Program(t, "nix"), args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(),
		"HOME="+scratch,
		"XDG_CACHE_HOME="+filepath.Join(scratch, "cache"),
		"NIX_STORE_DIR="+store,
		fmt.Sprintf("NIX_REMOTE=local?store=%s&state=%[2]s/state&log=%[2]s/log", store, scratch),
		"NIX_CONFIG="+testenv.NixConfig+"experimental-features = nix-command flakes\nsandbox = false\nmax-jobs = 4\n",
	)
	return cmd
}

// nixLock keeps Nix processes apart, because old ones race on their fetcher cache.
var nixLock sync.Mutex

func nix(t *testing.T, dir string, args ...string) string {
	t.Helper()
	nixLock.Lock()
	defer nixLock.Unlock()
	return testenv.Output(t, nixCommand(t, dir, args...))
}

func tryNix(t *testing.T, dir string, args ...string) (string, error) {
	t.Helper()
	nixLock.Lock()
	defer nixLock.Unlock()
	out, err := nixCommand(t, dir, args...).CombinedOutput()
	return string(out), err
}

var made sync.Map

// shared returns a path in scratch, which the first test to ask for it creates.
func shared(t *testing.T, name string, create func(path string)) string {
	t.Helper()
	path := filepath.Join(scratch, name)
	entry, _ := made.LoadOrStore(name, new(sync.Once))
	entry.(*sync.Once).Do(func() {
		create(path)
		made.Store(name+" is ready", true)
	})
	if _, ready := made.Load(name + " is ready"); !ready {
		t.Fatalf("another test failed to make %s", name)
	}
	return path
}

// checkout is a repository with the working tree as it is now, new files included.
func checkout(t *testing.T) string {
	t.Helper()
	return shared(t, "checkout", func(dir string) {
		testrepo.CopyCheckout(t, dir)
		testrepo.Commit(t, dir)
	})
}

// clone returns a copy of the checkout for a test to change.
func clone(t *testing.T) string {
	t.Helper()
	dir := testhost.TempDir(t)
	testrepo.Git(t, dir, "clone", checkout(t), ".")
	return dir
}

func gitURL(dir string) string { return (&url.URL{Scheme: "git+file", Path: dir}).String() }

// A nixpkgs is one revision of the double. Between two revisions every store path differs.
type nixpkgs struct{ revision, nullVersion string }

var (
	pinned  = nixpkgs{"pinned", "3.9.0"}
	rebuilt = nixpkgs{"rebuilt", "3.9.0"}
	// upgraded differs from pinned only in that provider, which spares building ours again.
	upgraded = nixpkgs{"pinned", "3.10.0"}
)

func (n nixpkgs) String() string { return n.revision + "-" + n.nullVersion }

func (n nixpkgs) url(t *testing.T) string {
	t.Helper()
	return "path:" + shared(t, "nixpkgs-"+n.String(), func(dir string) {
		testenv.Must(t, os.CopyFS(dir, os.DirFS("testdata/nixpkgs-double")))
		goEnv := testenv.Output(t, exec.CommandContext(t.Context(), testenv.Tool(t, "go"),
			"env", "-json", "GOCACHE", "GOMODCACHE", "GOPROXY", "GOFLAGS", "GONOSUMDB", "GOSUMDB", "GOTOOLCHAIN"))
		var environment map[string]string
		testenv.Must(t, json.Unmarshal([]byte(goEnv), &environment))
		// Vendoring downloads the modules that only other platforms import.
		for _, name := range []string{"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
			if value := os.Getenv(name); value != "" {
				environment[name] = value
			}
		}
		machine, err := json.Marshal(map[string]any{
			"system": system, "path": os.Getenv("PATH") + ":/usr/sbin", "bash": testenv.Tool(t, "bash"),
			"go": environment, "revision": n.revision, "nullVersion": n.nullVersion,
		})
		testenv.Must(t, err)
		testenv.WriteFile(t, filepath.Join(dir, "machine.json"), string(machine))
	})
}

// flags make a command on the checkout use this nixpkgs.
func (n nixpkgs) flags(t *testing.T, args ...string) []string {
	t.Helper()
	return append(args, "--override-input", "nixpkgs", n.url(t), "--no-write-lock-file")
}

// point edits the inputs of the flake in dir, as the docs tell the owner of a clone to.
func (n nixpkgs) point(t *testing.T, dir, cloudless string) {
	t.Helper()
	path := filepath.Join(dir, "flake.nix")
	testenv.WriteFile(t, path, strings.NewReplacer(
		"github:NixOS/nixpkgs/nixos-26.11", n.url(t),
		"git+file:///path/to/terraform-provider-cloudless", gitURL(cloudless),
	).Replace(testrepo.ReadFile(t, path)))
}

// own builds an output of the checkout, and returns a link to it that is a GC root.
func (n nixpkgs) own(t *testing.T, attribute string) string {
	t.Helper()
	return shared(t, "own-"+n.String()+"-"+attribute, func(link string) {
		nix(t, checkout(t), n.flags(t, "build", ".#"+attribute, "--out-link", link)...)
	})
}

func (n nixpkgs) downstreamFlake(t *testing.T) string {
	t.Helper()
	return shared(t, "downstream-"+n.String(), func(dir string) {
		testenv.Must(t, os.CopyFS(dir, os.DirFS("testdata/downstream")))
		n.point(t, dir, checkout(t))
	})
}

// downstream is like own for testdata/downstream.
func (n nixpkgs) downstream(t *testing.T, attribute string) string {
	t.Helper()
	return shared(t, "downstream-"+n.String()+"-"+attribute, func(link string) {
		nix(t, n.downstreamFlake(t), "build", ".#"+attribute, "--out-link", link)
	})
}

func resolve(t *testing.T, link string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(link)
	testenv.Must(t, err)
	return path
}
