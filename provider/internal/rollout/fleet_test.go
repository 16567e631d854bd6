package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// The tests of this file are about order and time, so their hosts are models on the clock of testing/synctest, which
// fails a test in which every goroutine waits for another. hosts_test.go has real hosts.

// A step is a part of a host's deployment that takes time and may fail.
type step int

const (
	noStep step = iota
	login
	copying
	draining
	activating
	restoring
	stepCount
)

var errFault = errors.New("the planned fault")

// A tier is a group, with what its hosts have seen of it.
type tier struct {
	name     string
	settings rollout.Settings

	// out counts the hosts between the start of their first hook and the end of their last. mostOut is its peak.
	out, mostOut int
	// passed counts the hosts that have changed and are back in service.
	passed int
	// failedAt is when the first host failed.
	failedAt time.Time
}

// A modelHost is a resource in the CLI's graph, and the host behind it.
type modelHost struct {
	fleet     *fleet
	name      string
	tier      *tier
	dependsOn []*modelHost
	takes     [stepCount]time.Duration
	failsAt   step
	// upToDate and marked are the state of the host.
	upToDate, marked bool
	// unfinished is what the deployer knows from an earlier run.
	unfinished bool

	member            rollout.Member
	events            []deploy.EventKind
	copiedAt, beganAt time.Time
	drained, restored bool
	// done is closed once result is set. That stays nil if the CLI never starts the resource.
	done   chan struct{}
	result *rollout.Result
}

type fleet struct {
	t     *testing.T
	hosts []*modelHost
	// mu guards the tiers.
	mu sync.Mutex
}

func (f *fleet) add(in *tier) *modelHost {
	host := &modelHost{fleet: f, name: fmt.Sprintf("host-%d", len(f.hosts)), tier: in, done: make(chan struct{})}
	for s := range host.takes {
		host.takes[s] = time.Second
	}
	f.hosts = append(f.hosts, host)
	return host
}

// apply walks the graph as the CLI does: a resource starts when those that it depends on have succeeded and a slot
// is free, and keeps the slot until it ends.
func (f *fleet) apply(ctx context.Context, parallelism int) {
	var (
		groups  rollout.Groups
		running sync.WaitGroup
	)
	slots := make(chan struct{}, parallelism)
	for _, host := range f.hosts {
		running.Go(func() {
			defer close(host.done)
			for _, other := range host.dependsOn {
				<-other.done
				if other.result == nil || other.failed() {
					return
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			if ctx.Err() == nil {
				host.result = new(host.apply(ctx, &groups))
			}
		})
	}
	running.Wait()
}

func (h *modelHost) apply(ctx context.Context, groups *rollout.Groups) rollout.Result {
	group, err := groups.Join(h.tier.name, h.name, h.tier.settings)
	if err != nil {
		return rollout.Result{Err: err}
	}
	h.member = rollout.Member{
		Name:       h.name,
		Group:      group,
		Hooks:      rollout.Hooks{Before: []deploy.Hook{{Name: "drain"}}, After: []deploy.Hook{{Name: "restore"}}},
		Unfinished: h.unfinished,
		// This is enough for any one step, and far less than most hosts wait for their turn.
		Timeout: time.Minute,
		Events:  func(event deploy.Event) { h.events = append(h.events, event.Kind) },
	}
	defer h.member.Begin()()
	if err := h.take(ctx, login); err != nil {
		group.Stop(h.name)
		return rollout.Result{Err: err}
	}
	return h.member.Deploy(ctx, h, deploy.Request{System: "new"})
}

func (h *modelHost) failed() bool { return h.result.Err != nil || h.result.AfterErr != nil }

// take lets the time of a step pass.
func (h *modelHost) take(ctx context.Context, s step) error {
	select {
	case <-time.After(h.takes[s]):
	case <-ctx.Done():
		return ctx.Err()
	}
	if h.failsAt != s {
		return nil
	}
	h.withTier(func(in *tier) {
		if in.failedAt.IsZero() {
			in.failedAt = time.Now()
		}
	})
	return errFault
}

func (h *modelHost) withTier(do func(*tier)) {
	h.fleet.mu.Lock()
	defer h.fleet.mu.Unlock()
	do(h.tier)
}

// touch fails the test if the host's group has had a failure.
func (h *modelHost) touch(what string) {
	h.withTier(func(in *tier) {
		if !in.failedAt.IsZero() && time.Now().After(in.failedAt) {
			h.fleet.t.Errorf("%s was %s after a failure in its group", h.name, what)
		}
	})
}

func (h *modelHost) status() *deploy.Status {
	status := &deploy.Status{Running: "old", Boot: "old", Target: "new", Drained: h.marked}
	if h.upToDate {
		status.Running = "new"
		status.Boot = "new"
	}
	return status
}

func (h *modelHost) Inspect(context.Context, deploy.Query) (*deploy.Status, error) {
	return h.status(), nil
}

func (h *modelHost) AwaitRest(context.Context, deploy.Query, string) (*deploy.Status, error) {
	return h.status(), nil
}

func (*modelHost) CheckHealth(context.Context, deploy.Request) error { return nil }

func (h *modelHost) MarkDrained(_ context.Context, drained bool) error {
	h.marked = drained
	return nil
}

func (h *modelHost) Deploy(ctx context.Context, request deploy.Request) (deploy.Outcome, error) {
	outcome := deploy.Outcome{Status: h.status()}
	if h.upToDate {
		return outcome, nil
	}
	if h.copiedAt.IsZero() {
		if err := h.take(ctx, copying); err != nil {
			return outcome, err
		}
		h.copiedAt = time.Now()
	}
	if request.Pause {
		return outcome, &deploy.PausedError{Changes: deploy.Plan(request, outcome.Status)}
	}

	h.touch("activated")
	if !h.drained || request.Soak != h.tier.settings.Soak {
		h.fleet.t.Errorf("%s was activated with drained = %t and a soak of %s", h.name, h.drained, request.Soak)
	}
	h.takes[activating] += request.Soak
	if err := h.take(ctx, activating); err != nil {
		h.member.Observe(deploy.Event{Kind: deploy.RollingBack, Err: err})
		time.Sleep(time.Minute)
		outcome.Ending = deploy.RolledBack
		return outcome, err
	}
	h.upToDate = true
	return deploy.Outcome{Ending: deploy.Applied, Status: h.status()}, nil
}

func (h *modelHost) RunHook(ctx context.Context, hook deploy.Hook, _ []string, _ []deploy.File) error {
	if hook.Name == "drain" {
		return h.drain(ctx)
	}
	err := h.take(ctx, restoring)
	h.restored = true
	h.withTier(func(in *tier) {
		in.out--
		if err == nil && h.upToDate {
			in.passed++
		}
	})
	return err
}

func (h *modelHost) drain(ctx context.Context) error {
	h.touch("drained")
	h.drained = true
	h.beganAt = time.Now()
	h.withTier(func(in *tier) {
		in.out++
		in.mostOut = max(in.mostOut, in.out)
		if in.out > in.settings.MaxParallel || (in.out > 1 && in.passed == 0) {
			h.fleet.t.Errorf("%d hosts of %s are out, after %d have passed", in.out, in.name, in.passed)
		}
	})
	return h.take(ctx, draining)
}

// randomFleet has 50 hosts in up to four groups, with dependencies within and between those.
func randomFleet(t *testing.T, random *rand.Rand, faults int) *fleet {
	tiers := make([]*tier, 1+random.IntN(4))
	for i := range tiers {
		tiers[i] = &tier{name: fmt.Sprintf("tier-%d", i), settings: rollout.Settings{
			MaxParallel: 1 + random.IntN(12),
			Soak:        time.Duration(random.IntN(3)) * 5 * time.Minute,
		}}
	}
	f := &fleet{t: t}
	for i := range 50 {
		host := f.add(tiers[random.IntN(len(tiers))])
		host.upToDate = random.IntN(6) == 0
		host.unfinished = random.IntN(15) == 0
		for s := range host.takes {
			host.takes[s] = time.Duration(1 + random.Int64N(int64(50*time.Second)))
		}
		for i > 0 && random.IntN(4) == 0 {
			host.dependsOn = append(host.dependsOn, f.hosts[random.IntN(i)])
		}
	}
	for range faults {
		f.hosts[random.IntN(50)].failsAt = step(1 + random.IntN(int(stepCount)-1))
	}
	return f
}

func TestFiftyHostsKeepTheLimitsAndEndAtAnyParallelism(t *testing.T) {
	for seed := range uint64(300) {
		parallelism := 1 + int(seed%50)
		t.Run(fmt.Sprintf("seed %d, parallelism %d", seed, parallelism), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				// Each parallelism meets 0, 1 and 2 faults, each with and without Ctrl-C.
				faults := int(seed / 50 % 3)
				interrupted := seed >= 150
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()
				if interrupted {
					defer time.AfterFunc(time.Duration(random.Int64N(int64(20*time.Minute))), interrupt).Stop()
				}
				f := randomFleet(t, random, faults)
				f.apply(ctx, parallelism)
				for _, host := range f.hosts {
					host.checkEnd(t, faults == 0 && !interrupted)
				}
			})
		})
	}
}

func (h *modelHost) checkEnd(t *testing.T, mustSucceed bool) {
	t.Helper()
	if mustSucceed && (h.result == nil || h.failed() || !h.upToDate) {
		t.Fatalf("%s has not got the system: %+v", h.name, h.result)
	}
	if h.result == nil {
		return
	}
	if h.drained && !h.restored {
		t.Errorf("%s was drained, and its after hook did not run", h.name)
	}
	if owed := h.result.AfterErr != nil; h.marked != owed || h.result.Drained != owed {
		t.Errorf("%s has the mark: %t, and the result %+v", h.name, h.marked, h.result)
	}
	if hadNothingToDo := h.upToDate && !h.drained; hadNothingToDo && len(h.events) > 0 {
		t.Errorf("%s had nothing to do, but asked for a place", h.name)
	}

	err := h.result.Err
	stopped, isStopped := errors.AsType[*rollout.StoppedError](err)
	switch {
	case isStopped:
		named := h.fleet.hosts[slices.IndexFunc(h.fleet.hosts, func(other *modelHost) bool {
			return other.name == stopped.FailedMember
		})]
		_, onlyStopped := errors.AsType[*rollout.StoppedError](named.result.Err)
		if h.upToDate || named.tier != h.tier || !named.failed() || onlyStopped {
			t.Errorf("%s blames %s, whose result is %+v", h.name, named.name, named.result)
		}
	case err != nil && !errors.Is(err, errFault) && !errors.Is(err, context.Canceled):
		t.Errorf("%s failed: %v", h.name, err)
	}
}

func TestCopiesRunAheadAndTheRestFollowTheCanaryAtFullWidth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := &tier{name: "app", settings: rollout.Settings{MaxParallel: 3}}
		f := &fleet{t: t}
		for i := range 7 {
			f.add(app).takes[copying] += time.Duration(i) * time.Millisecond
		}
		start := time.Now()
		f.apply(t.Context(), 10)

		// The login and the copy take two seconds, and each of three rounds takes three.
		wantEqual(t, "time", time.Since(start), 11*time.Second)
		wantEqual(t, "most hosts out", app.mostOut, 3)
		wantEqual(t, "events of the first", fmt.Sprint(f.hosts[0].events),
			fmt.Sprint([]deploy.EventKind{deploy.TakingFirstTurn}))
		wantEqual(t, "events of the last", fmt.Sprint(f.hosts[6].events),
			fmt.Sprint([]deploy.EventKind{deploy.WaitingForTurn, deploy.TakingTurn}))
		wantEqual(t, "time to the last copy", f.hosts[6].copiedAt.Sub(start), 2006*time.Millisecond)
	})
}

func TestHostLeftUnwellGoesFirstAndStopsTheRestIfItIsStillDown(t *testing.T) {
	for _, stillDown := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			app := &tier{name: "app", settings: rollout.Settings{MaxParallel: 2}}
			f := &fleet{t: t}
			well := f.add(app)
			unwell := f.add(app)
			unwell.unfinished = true
			unwell.takes[login] = 2 * time.Minute
			if stillDown {
				unwell.failsAt = login
			}
			f.apply(t.Context(), 10)
			wantEqual(t, "the other host was changed", well.upToDate, !stillDown)
			wantEqual(t, "it came second", well.beganAt.After(unwell.beganAt), !stillDown)
		})
	}
}

func TestMemberThatDisagreesIsRefusedAndStopsTheGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var groups rollout.Groups
		group, err := groups.Join("app", "a", rollout.Settings{})
		testenv.Must(t, err)
		same, err := groups.Join("App", "b", rollout.Settings{MaxParallel: 1})
		testenv.Must(t, err)
		wantEqual(t, "group", same, group)

		_, err = groups.Join("app", "c", rollout.Settings{Soak: time.Second})
		wantEqual(t, "error", fmt.Sprint(err), `in the rollout group "app", a has max_parallel = 1 and soak = "0s", `+
			`but c has max_parallel = 1 and soak = "1s"`)
		host := (&fleet{t: t}).add(&tier{name: "app"})
		wantEqual(t, "error", fmt.Sprint(host.apply(t.Context(), &groups).Err), `the rollout of "app" stopped at c`)
		wantEqual(t, "the system was copied", !host.copiedAt.IsZero(), false)
	})
}
