package deploy

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

type system = testhost.System

// A fixture is a deployer's store and a host, behind a relay, that was switched to a system by hand.
type fixture struct {
	*testing.T
	store *testhost.Store
	host  *testhost.Host
	relay *testhost.Relay
	// old is the system that the host started with.
	old string
}

var fixtures atomic.Int64

// newBareFixture's host runs no system. Fixtures take turns in having the other Nix at either end.
func newBareFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	var deployer, onHost testhost.Nix
	if fixtures.Add(1)%2 == 0 {
		deployer = testhost.OtherNix()
	} else {
		onHost = testhost.OtherNix()
	}
	t.Logf("Nix of the deployer: %q, of the host: %q", deployer.Bin, onHost.Bin)
	f := &fixture{T: t, store: testhost.NewStore(t, deployer), host: testhost.Start(t, testhost.Options{Nix: onHost})}
	f.relay = testhost.NewRelay(t, f.host.Endpoint(), testhost.Link{})
	return f
}

func newFixture(t *testing.T, old system) *fixture {
	t.Helper()
	f := newBareFixture(t)
	old.Version = "old"
	f.old = f.store.System(old)
	f.host.Switch(f.store, f.old)
	f.host.Run("cat /dev/null >/var/log/switch.log; cat /dev/null >/var/log/units.log")
	return f
}

// A deployCall is a request with the rest of what Open and Deploy take.
type deployCall struct {
	Request
	SSH       remote.Config
	FormerSSH *remote.Config
	// Progress hears of each event, in words.
	Progress func(line string)
}

func (c deployCall) open(ctx context.Context) (*Host, error) {
	routes := target.Routes{Main: c.SSH, Former: c.FormerSSH, Timeout: 5 * time.Minute}
	return Open(ctx, routes, func(event Event) {
		if c.Progress != nil {
			c.Progress(event.String())
		}
	})
}

func (c deployCall) run(ctx context.Context) (Outcome, error) {
	host, err := c.open(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer host.Close()
	return host.Deploy(ctx, c.Request)
}

func (f *fixture) request(path string) deployCall {
	return deployCall{
		Request: Request{
			Store:  nixstore.Store{Program: f.store.Nix.Program(f, "nix-store"), Env: f.store.Env()},
			System: nixstore.Path(path),
			// A loaded machine must not cause a rollback.
			ConfirmTimeout: 2 * time.Minute,
		},
		SSH: remote.Config{
			Host:           "root@" + f.relay.Endpoint(),
			PrivateKeyFile: f.host.Key.File,
			ConfigFile:     "none",
			HostKey:        f.host.HostKey,
		},
		Progress: func(line string) { f.Log(line) },
	}
}

// build returns a request for a new system.
func (f *fixture) build(spec system) deployCall { return f.request(f.store.System(spec)) }

func (f *fixture) run(request deployCall) (Outcome, error) {
	ctx, cancel := context.WithTimeout(f.Context(), 6*time.Minute)
	defer cancel()
	return request.run(ctx)
}

func (f *fixture) deploy(request deployCall) Outcome {
	f.Helper()
	result, err := f.run(request)
	if failure, ok := errors.AsType[*Failure](err); ok {
		f.Log(failure.Output)
	}
	testenv.Must(f, err)
	f.wantReported(result)
	return result
}

// A failedCall is how a deployment failed, and where that left the host.
type failedCall struct {
	Failure
	Ending Ending
}

// fail runs a request that must fail for that cause.
func (f *fixture) fail(request deployCall, cause hostjob.Cause) failedCall {
	f.Helper()
	result, err := f.run(request)
	failure := errorAs[*Failure](f, err)
	if failure.Cause != cause {
		f.Fatalf("cause = %s, want %s: %v\n%s", failure.Cause, cause, err, failure.Output)
	}
	f.wantReported(result)
	return failedCall{*failure, result.Ending}
}

// rollBack runs a request that must fail for that cause, and leave the host wholly on its old system.
func (f *fixture) rollBack(request deployCall, cause hostjob.Cause) failedCall {
	f.Helper()
	failure := f.fail(request, cause)
	if failure.Ending != RolledBack {
		f.Errorf("the outcome does not say that the host was rolled back: %+v", failure)
	}
	f.wantOn(f.old)
	return failure
}

// start runs a request in the background.
func (f *fixture) start(ctx context.Context, request deployCall) (wait func() error) {
	done := make(chan error, 1)
	go func() {
		_, err := request.run(ctx)
		done <- err
	}()
	return func() error { return <-done }
}

func (f *fixture) wantReported(result Outcome) {
	f.Helper()
	running, boot, _ := f.systems()
	wantEqual(f, "reported running system", result.Status.Running, running)
	wantEqual(f, "reported boot system", result.Status.Boot, boot)
}

func (f *fixture) systems() (running, profile, bootEntry string) {
	f.Helper()
	found := strings.Split(f.host.Run(`for link in /run/current-system /nix/var/nix/profiles/system /boot/default; do
		printf '%s,' "$([ ! -e $link ] || readlink -f $link)"; done`), ",")
	return found[0], found[1], found[2]
}

func (f *fixture) wantSystems(running, boot string) {
	f.Helper()
	gotRunning, profile, entry := f.systems()
	wantEqual(f, "running system", gotRunning, running)
	wantEqual(f, "profile", profile, boot)
	wantEqual(f, "boot entry", entry, boot)
}

func (f *fixture) wantOn(path string) {
	f.Helper()
	f.wantSystems(path, path)
}

// actions returns what switch-to-configuration was asked since the fixture began, such as "test boot".
func (f *fixture) actions() string {
	var actions []string
	for line := range strings.Lines(f.host.Read("/var/log/switch.log")) {
		actions = append(actions, strings.Fields(line)[0])
	}
	return strings.Join(actions, " ")
}

func (f *fixture) generations() string {
	f.Helper()
	return f.host.Run(`cd /nix/var/nix/profiles; echo system-*-link`)
}

// useTools puts /run/tools first on the PATH of the host's logins.
func (f *fixture) useTools() {
	f.host.ConfigureSSHD("SetEnv PATH=/run/tools:" + f.host.Run(`echo "$PATH"`))
}

// replace gives the host's logins a script in place of a program.
func (f *fixture) replace(program, script string) {
	f.host.Run(`mkdir -p /run/tools; printf '#!/bin/sh\n%s\n' "$2" >"/run/tools/$1"
		chmod +x "/run/tools/$1"`, program, script)
	f.useTools()
}

// gate is a script that stops until the test opens it.
const gate = `touch /var/log/reached; until [ -e /var/log/open ]; do sleep 0.1; done`

func (f *fixture) awaitGate() {
	f.Helper()
	testhost.Eventually(f, "the host reaches the gate", func() bool {
		_, err := os.Stat(f.host.Path("/var/log/reached"))
		return err == nil
	})
}

func (f *fixture) openGate() { f.host.Run("touch /var/log/open") }

// awaitIdle waits until no supervisor holds the host.
func (f *fixture) awaitIdle() {
	f.Helper()
	f.host.Run(`[ ! -e /run/cloudless/lock ] || timeout 120 flock -s /run/cloudless/lock true`)
}

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantText(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}

func errorAs[E error](t testing.TB, err error) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("error = %v, want a %T", err, typed)
	}
	return typed
}

func wantError[E error](t testing.TB, err error) {
	t.Helper()
	_ = errorAs[E](t, err)
}
