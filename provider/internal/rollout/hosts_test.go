package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// A server is a real host behind a relay, with a member and a request for it that a test may change.
// Its hooks write a line each to the host's /var/log/hooks.
type server struct {
	*testhost.Host
	t       *testing.T
	store   *testhost.Store
	relay   *testhost.Relay
	old     string
	member  rollout.Member
	request deploy.Request
}

const (
	logBefore = `echo before >>/var/log/hooks`
	logAfter  = `echo "after $CLOUDLESS_OUTCOME" >>/var/log/hooks`
	// gate stops a script until the test opens it.
	gate = `touch /var/log/reached; until [ -e /var/log/open ]; do sleep 0.1; done`
)

func newServer(t *testing.T) *server {
	t.Helper()
	s := &server{t: t, Host: testhost.Start(t, testhost.Options{}), store: testhost.NewStore(t, testhost.Nix{})}
	s.relay = testhost.NewRelay(t, s.Endpoint(), testhost.Link{})
	s.old = s.store.System(testhost.System{Version: "old"})
	s.Switch(s.store, s.old)
	s.member = rollout.Member{
		Name:    s.Address,
		Address: s.Address,
		Timeout: 10 * time.Minute,
		Hooks: rollout.Hooks{
			Before: []deploy.Hook{{Name: "before", Command: logBefore}},
			After:  []deploy.Hook{{Name: "after", Command: logAfter}},
		},
	}
	s.request = deploy.Request{
		Store:  nixstore.Store{Program: s.store.Nix.Program(t, "nix-store"), Env: s.store.Env()},
		System: nixstore.Path(s.old),
		// A loaded machine must not cause a rollback.
		ConfirmTimeout: 2 * time.Minute,
	}
	return s
}

// build makes the request one for a new system.
func (s *server) build(system testhost.System) string {
	path := s.store.System(system)
	s.request.System = nixstore.Path(path)
	return path
}

// join makes the member one of a new group.
func (s *server) join(settings rollout.Settings) {
	var err error
	s.member.Group, err = new(rollout.Groups).Join("app", s.member.Name, settings)
	testenv.Must(s.t, err)
}

// on calls do at the member's first event of that kind.
func (s *server) on(kind deploy.EventKind, do func()) {
	once := sync.OnceFunc(do)
	s.member.Events = func(event deploy.Event) {
		if event.Kind == kind {
			once()
		}
	}
}

func (s *server) deploy(ctx context.Context) rollout.Result {
	routes := target.Routes{Timeout: 2 * time.Minute, Main: remote.Config{
		Host:           "root@" + s.relay.Endpoint(),
		PrivateKeyFile: s.Key.File,
		ConfigFile:     "none",
		HostKey:        s.HostKey,
	}}
	host, err := deploy.Open(ctx, routes, s.member.Observe)
	if err != nil {
		return rollout.Result{Err: err}
	}
	defer host.Close()
	return s.member.Deploy(ctx, host, s.request)
}

func (s *server) mustDeploy() {
	s.t.Helper()
	result := s.deploy(s.t.Context())
	testenv.Must(s.t, errors.Join(result.Err, result.AfterErr))
}

// start deploys in the background.
func (s *server) start(ctx context.Context) (wait func() rollout.Result) {
	done := make(chan rollout.Result, 1)
	go func() { done <- s.deploy(ctx) }()
	return func() rollout.Result { return <-done }
}

func (s *server) awaitGate() {
	s.t.Helper()
	testhost.Eventually(s.t, "the host reaches the gate", func() bool {
		return os.Remove(s.Path("/var/log/reached")) == nil
	})
}

// wantHooks checks the lines that hooks have written since the last call.
func (s *server) wantHooks(want ...string) {
	s.t.Helper()
	wantEqual(s.t, "hooks", s.Read("/var/log/hooks"), strings.Join(want, "\n"))
	testenv.Must(s.t, os.RemoveAll(s.Path("/var/log/hooks")))
}

func (s *server) wantFailure(result rollout.Result, summary string, parts ...string) {
	s.t.Helper()
	if result.Err == nil {
		s.t.Fatalf("the deployment succeeded, want %q", summary)
	}
	gotSummary, detail := result.Explain("web")
	wantEqual(s.t, "summary", gotSummary, summary)
	for _, part := range parts {
		if !strings.Contains(detail, part) {
			s.t.Errorf("%q is missing from:\n%s", part, detail)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func secret(t *testing.T, text string) []deploy.File {
	content, err := deploy.NewContent([]byte(text))
	testenv.Must(t, err)
	return []deploy.File{
		{Path: deploy.SecretsDir + "/db", Owner: "root", Group: "root", Mode: 0o400, Content: content, Secret: true},
	}
}

func TestHooksSurroundWhatDisruptsAHostAndNothingElse(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	testenv.Must(t, s.Restart(t.Context()))
	s.mustDeploy()
	s.wantHooks()

	s.request.Files = secret(t, "one")
	s.mustDeploy()
	s.wantHooks("before", "after applied")

	next := s.build(testhost.System{Kernel: "7.0"})
	s.request.Action = deploy.Boot
	s.mustDeploy()
	s.wantHooks()
	wantEqual(t, "profile", s.Profile(), next)

	// The reboot is all that is left to do. The address shows that a variable's text is never run.
	s.request.Reboot = deploy.RebootIfNeeded
	s.member.Address = `it's $(here) é`
	s.join(rollout.Settings{Soak: time.Millisecond})
	const report = "echo \"$CLOUDLESS_HOST,$CLOUDLESS_GROUP,$CLOUDLESS_OLD_SYSTEM,$CLOUDLESS_NEW_SYSTEM," +
		"${CLOUDLESS_RUNNING_SYSTEM-},$(readlink -f /run/booted-system),é\" >>/var/log/hooks\r\n"
	s.member.Hooks.Before[0].Command = report
	s.member.Hooks.After[0].Command = report
	soaked := false
	s.on(deploy.Soaking, func() { soaked = true })
	s.mustDeploy()
	common := fmt.Sprintf("%s,app,%s,%s,", s.member.Address, s.old, next)
	s.wantHooks(common+","+s.old+",é", common+next+","+next+",é")
	wantEqual(t, "the reboot was followed by a soak", soaked, true)
}

func TestBeforeHookThatFailsOrOverrunsLeavesTheHostAloneAndIsUndone(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.build(testhost.System{})
	s.request.Files = secret(t, "hunter2hunter2")
	for _, local := range []bool{false, true} {
		s.member.Hooks.Before = []deploy.Hook{
			{Name: "first", Command: "echo no token hunter2hunter2 here; exit 3", Local: local},
			{Name: "second", Command: logBefore},
		}
		s.wantFailure(s.deploy(t.Context()), "A before hook failed",
			"first failed: it exited with status 3", "no token (secret) here", "web was not changed")
		s.wantHooks("after unchanged")

		s.member.Hooks.Before[0] = deploy.Hook{
			Name: "first", Command: "sleep 1000", Local: local, Timeout: 100 * time.Millisecond,
		}
		s.wantFailure(s.deploy(t.Context()), "A before hook failed", "stopped at its timeout of 100ms")
		s.wantHooks("after unchanged")
	}
	wantEqual(t, "running system", s.Running(), s.old)
	wantEqual(t, "secret", s.Read(s.request.Files[0].Path), "")
}

func TestOneFailedTryInTheSoakRollsBack(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.build(testhost.System{})
	s.join(rollout.Settings{Soak: time.Hour})
	// Only the third try fails. Before it the link is cut, which must not count as a failure.
	s.request.HealthChecks = []deploy.HealthCheck{
		{Command: `echo >>/var/log/tries; [ "$(wc -l </var/log/tries)" != 3 ] || { echo out of memory; exit 1; }`},
	}
	s.on(deploy.Soaking, s.relay.Cut)
	s.wantFailure(s.deploy(t.Context()), "Health check failed in the soak", "out of memory", "was rolled back")
	wantEqual(t, "running system", s.Running(), s.old)
	s.wantHooks("before", "after rolled-back")
}

func TestInterruptedRunRestoresTheHostOnceItIsBack(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.build(testhost.System{OnActivate: gate})

	// An interrupted drain must be over before the hook that undoes it starts.
	s.member.Hooks.Before[0].Command = "echo $$ >/var/log/drain; " + gate
	s.member.Hooks.After[0].Command = `state=$(cut -d ' ' -f 3 "/proc/$(cat /var/log/drain)/stat")
		[ "${state:-Z}" = Z ] && ` + logAfter
	ctx, interrupt := context.WithCancel(t.Context())
	wait := s.start(ctx)
	s.awaitGate()
	interrupt()
	s.wantFailure(wait(), "Deployment interrupted")
	s.wantHooks("after unchanged")

	s.member.Hooks.Before[0].Command = logBefore
	s.member.Hooks.After[0].Command = logAfter + "; readlink -f /run/current-system >>/var/log/hooks"
	ctx, interrupt = context.WithCancel(t.Context())
	wait = s.start(ctx)
	s.awaitGate()
	connections := s.relay.Connections()
	interrupt()
	testhost.Eventually(t, "the run has left the job, and looks at the host anew", func() bool {
		return s.relay.Connections() > connections
	})
	s.Run("touch /var/log/open")
	result := wait()
	s.wantFailure(result, "Deployment interrupted")
	wantEqual(t, "drained", result.Drained, false)
	s.wantHooks("before", "after rolled-back", s.old)
}

func TestHostThatIsNotWellStaysDrainedUntilALaterRunFindsItWell(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.build(testhost.System{})
	s.request.NoRollback = true
	s.request.HealthChecks = []deploy.HealthCheck{{Command: "test -e /var/log/well", Timeout: 300 * time.Millisecond}}
	wantEqual(t, "drained", s.deploy(t.Context()).Drained, true)
	s.wantHooks("before")

	// The later runs know nothing of the first, as after a kill.
	wantEqual(t, "drained", s.deploy(t.Context()).Drained, true)
	s.wantHooks()

	// A host that is well is restored even though its group has stopped, and it gets no change.
	s.Run("touch /var/log/well")
	s.request.HealthChecks[0].Timeout = time.Minute
	s.request.Files = secret(t, "one")
	s.join(rollout.Settings{})
	s.member.Group.Stop("another")
	s.wantFailure(s.deploy(t.Context()), "Rollout stopped", "stopped at another")
	s.wantHooks("after unchanged")

	s.request.Files = nil
	s.mustDeploy()
	s.wantHooks()
}

func TestWaitingHostHasItsCopyAndOutlastsALostLinkAndACollection(t *testing.T) {
	t.Parallel()
	first := newServer(t)
	second := newServer(t)
	first.join(rollout.Settings{MaxParallel: 2})
	second.member.Group = first.member.Group
	first.request.Files = secret(t, "one")
	opened := filepath.Join(t.TempDir(), "opened")
	first.member.Hooks.After = []deploy.Hook{
		{Command: "touch /var/log/reached"},
		{Command: fmt.Sprintf("until [ -e '%s' ]; do sleep 0.1; done", opened), Local: true},
	}
	waitForFirst := first.start(t.Context())
	first.awaitGate()

	next := second.build(testhost.System{})
	waiting := make(chan struct{})
	second.on(deploy.WaitingForTurn, func() { close(waiting) })
	waitForSecond := second.start(t.Context())
	<-waiting
	second.Run(`nix-store --gc 2>&1; test -e "$1/nixos-version"`, next)
	wantEqual(t, "running system", second.Running(), second.old)
	second.wantHooks()

	// This is the host two minutes after it has lost the link.
	second.relay.Cut()
	second.Run(`rm /nix/var/nix/temproots/*; nix-store --delete --ignore-liveness "$1" 2>&1`, next)
	testenv.WriteFile(t, opened, "")
	testenv.Must(t, errors.Join(waitForFirst().Err, waitForSecond().Err))
	wantEqual(t, "running system", second.Running(), next)
	second.wantHooks("before", "after applied")
}
