package push

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const mb = 1 << 20

func TestMain(m *testing.M) {
	testenv.Isolate()
	home, err := os.MkdirTemp("", "cloudless-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	testenv.Setenv("HOME", home)
	testenv.Setenv("XDG_STATE_HOME", home)
	m.Run()
}

// A mix is the Nix of each end.
type mix struct{ deployer, host testhost.Nix }

var (
	otherOnHost     = mix{host: testhost.OtherNix()}
	otherOnDeployer = mix{deployer: testhost.OtherNix()}
)

func inBothMixes(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	mixes := map[string]mix{"other-nix-on-host": otherOnHost, "other-nix-on-deployer": otherOnDeployer}
	for name, m := range mixes {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, m, testhost.Link{})) })
	}
}

// A rig is a deployer's store and a host, with a relay between them.
type rig struct {
	store  *testhost.Store
	host   *testhost.Host
	relay  *testhost.Relay
	config remote.Config
	// tune changes the limits of each push, if it is set.
	tune func(*push)

	t      *testing.T
	mu     sync.Mutex
	events []string
}

func newRig(t *testing.T, m mix, link testhost.Link) *rig {
	t.Parallel()
	return startRig(t, testhost.NewStore(t, m.deployer), m.host, link)
}

// withAnotherHost returns a rig with the same deployer.
func (r *rig) withAnotherHost() *rig { return startRig(r.t, r.store, testhost.Nix{}, testhost.Link{}) }

func startRig(t *testing.T, store *testhost.Store, nix testhost.Nix, link testhost.Link) *rig {
	r := &rig{t: t, store: store}
	r.host = testhost.Start(t, testhost.Options{Nix: nix})
	r.relay = testhost.NewRelay(t, r.host.Endpoint(), link)
	r.config = remote.Config{
		Host: r.relay.Address, Port: r.relay.Port, User: "root",
		PrivateKeyFile: r.host.Key.File, HostKey: r.host.HostKey, ConfigFile: os.DevNull,
	}
	return r
}

func (r *rig) dial(ctx context.Context) (*remote.Conn, error) { return remote.Await(ctx, r.config) }

// request returns a request for a path over a new connection.
func (r *rig) request(path string, bases ...string) Request {
	r.t.Helper()
	conn, err := r.dial(r.t.Context())
	testenv.Must(r.t, err)
	request := Request{
		Store: nixstore.Store{Program: r.store.Nix.Program(r.t, "nix-store"), Env: r.store.Env()},
		Paths: []nixstore.Path{nixstore.Path(path)}, Conn: conn, Redial: r.dial,
		Progress: func(p Progress) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, p.String())
		},
	}
	for _, base := range bases {
		request.Bases = append(request.Bases, nixstore.Path(base))
	}
	return request
}

func (r *rig) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.events, "\n")
}

func (r *rig) try(request Request) (Result, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 4*time.Minute)
	defer cancel()
	p := newPush(request)
	if r.tune != nil {
		r.tune(p)
	}
	result, err := p.run(ctx)
	r.t.Cleanup(func() { result.Conn.Close() })
	return result, err
}

const verifyClosure = `closure=$(nix-store --query --requisites "$1"); nix-store --verify-path $closure`

// push must succeed, and leave the whole closure intact on the host. Its Sent is the relay's count.
func (r *rig) push(request Request) Result {
	r.t.Helper()
	before := r.relay.Sent()
	result, err := r.try(request)
	if err != nil {
		r.t.Fatalf("%v\n%s", err, r.log())
	}
	result.Sent = r.relay.Sent() - before
	r.host.Run(verifyClosure, string(request.Paths[0]))
	return result
}

// refused returns the error of a push that must fail in one way.
func refused[E error](r *rig, request Request) E {
	r.t.Helper()
	_, err := r.try(request)
	typed, ok := errors.AsType[E](err)
	if !ok {
		r.t.Fatalf("got %v, want a %T\n%s", err, typed, r.log())
	}
	return typed
}

func (r *rig) hostHas(path string) bool {
	return r.host.Run(`nix-store --check-validity --print-invalid "$1"`, path) == ""
}

// The host's /tmp may also hold the folders that lead to its Nix.
const listTemporaryFiles = `find /tmp /run/small -maxdepth 1 -type f || true`

func (r *rig) limitTemporaryFiles(size string) {
	r.host.Run(`mkdir /run/small; mount -t tmpfs -o "size=$1" none /run/small`, size)
	r.host.ConfigureSSHD("SetEnv TMPDIR=/run/small PATH=" + r.host.Run(`echo "$PATH"`))
}

// awaitQuiet waits until none of our programs runs on the host.
func (r *rig) awaitQuiet() {
	r.t.Helper()
	testhost.Eventually(r.t, "our sessions on the host have ended", func() bool {
		const ours = `cat /proc/[0-9]*/comm 2>/dev/null | grep -x -e nix-store -e dd -e zstd -e timeout || true`
		return r.host.Run(ours) == ""
	})
}

// noise returns bytes that do not compress.
func noise(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data)
	return data
}

func file(name, build string, contents []byte, references ...string) testhost.Package {
	return testhost.Package{
		Path: testhost.StorePath(name, build), References: references,
		Files: map[string]testhost.File{"data": {Contents: contents}},
	}
}

// system returns libraries that refer to earlier ones, and last a path that refers to them all.
// Two builds differ as after a mass rebuild, in the store paths that the files mention.
func system(build string, libraries, size int) []testhost.Package {
	var packages []testhost.Package
	var paths []string
	for i := range libraries {
		name := fmt.Sprintf("lib%c%c-1.0", 'a'+i/26%26, 'a'+i%26)
		contents := noise(name, size)
		for at := 0; at+100 < size; at += 20_000 {
			copy(contents[at:], testhost.StorePath(name, build))
		}
		library := file(name, build, contents)
		if i >= 4 {
			library.References = []string{paths[i/2], paths[i/3-1], library.Path}
		}
		packages, paths = append(packages, library), append(paths, library.Path)
	}
	return append(packages, file("system", build, []byte(strings.Join(paths, "\n")), paths...))
}
