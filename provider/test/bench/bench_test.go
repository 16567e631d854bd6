package bench_test

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// BenchmarkDeploy takes minutes a pass, and is meant for -benchtime 1x.
func BenchmarkDeploy(b *testing.B) {
	s := newSuite(b)
	if path := os.Getenv("CLOUDLESS_BENCH_SYSTEM"); path != "" {
		s.measureOwn(os.Getenv("CLOUDLESS_BENCH_OLD"), path)
		return
	}
	first := change{to: s.server("2")}
	libraries := change{to: s.libraries()}
	rebuild := change{from: s.server("1"), to: s.server("2")}
	releases := change{from: s.release("old"), to: s.release("new")}

	// Plain `nix copy` and nix-copy-closure send every byte, so more cases with them would only repeat these ratios.
	s.measure(bench.FirstSlow, compare(first, bench.Apply, bench.NixCopyCompressed, bench.NixCopy, bench.CopyClosure))
	s.measure(bench.FirstNoKernel, compare(first.noKernel(), bench.Apply, bench.NixCopyCompressed, bench.NixCopy))
	s.measure(bench.FirstLibraries, compare(libraries, bench.Apply, bench.NixCopyCompressed, bench.NixCopy))
	s.measure(bench.FirstLoopback, compareOnLoopback(first, bench.Apply, bench.NixCopy))
	s.measure(bench.InstallSlow, compare(libraries, bench.InstallCopy, bench.DeployCopy))
	s.measure(bench.InstallLoopback, compareOnLoopback(libraries, bench.InstallCopy, bench.DeployCopy))
	s.measure(bench.MassRebuild, compareUpdates(rebuild))
	s.measure(bench.MassRebuildNoKernel, compareUpdates(rebuild.noKernel()))
	s.measure(bench.PointReleases, compareUpdates(releases))
	s.measure(bench.PointReleasesNoKernel, compareUpdates(releases.noKernel()))
	s.measure(bench.FiveFirst, fiveHosts(first, bench.Apply))
	s.measure(bench.FiveRebuild, fiveHosts(rebuild, bench.Apply))
	s.measure(bench.FiveEmptyRunner, fiveHosts(rebuild, bench.EmptyRunner))
	s.measure(bench.SmallChange, smallChange)
	s.measure(bench.ManyPaths, manyPaths)
	s.measure(bench.LargePath, large)
	s.measure(bench.Fleet, fleet)
	s.measure(bench.PlanRepeated, repeatedPlan)
	s.measure(bench.PlanEmptyStore, planOnEmptyStore)
}

// measureOwn measures a system of the user's, and the update to it from an old one unless that is "".
func (s *suite) measureOwn(old, path string) {
	c := change{to: s.own(s.b, path)}
	s.measure(bench.OwnFirst, compare(c, bench.Apply, bench.NixCopyCompressed, bench.NixCopy))
	if old != "" {
		c.from = s.own(s.b, old)
		s.measure(bench.OwnUpdate, compareUpdates(c))
	}
}

// A change takes hosts from one closure to another. A first deploy has the zero closure in from.
type change struct{ from, to closure }

func (c change) isUpdate() bool { return c.from.name != "" }

func (c change) noKernel() change {
	if c.isUpdate() {
		c.from = c.from.noKernel()
	}
	c.to = c.to.noKernel()
	return c
}

// systems returns both ends of a change, in one store if the deployer holds the old system and else in two.
func (s *suite) systems(b *testing.B, c change, holdsOld bool) (old, wanted system) {
	switch {
	case !c.isUpdate():
		return system{}, s.system(b, c.to)
	case holdsOld:
		return s.system(b, c.from, c.to), s.system(b, c.to, c.from)
	default:
		return s.system(b, c.from), s.system(b, c.to)
	}
}

func (s *suite) newCase(b *testing.B, c change) bench.Case {
	old, wanted := s.systems(b, c, false)
	return bench.Case{Input: s.describe(b, old, wanted), Runs: bench.Runs{}}
}

// deploy measures one way of making a change on fresh hosts.
func (s *suite) deploy(b *testing.B, c change, method string, count int, link *testhost.Link) bench.Run {
	old, wanted := s.systems(b, c, method == bench.Apply)
	h := s.newHosts(b, count, testhost.Options{Stock: method == bench.InstallCopy})
	if c.isUpdate() {
		h.prepare(old)
	}
	h.connect(link)
	if c.isUpdate() && !bench.IsPeer(method) {
		// The state learns the relay's address before the clock starts.
		h.prepare(old)
	}
	if method == bench.EmptyRunner {
		h.forget()
	}
	run := h.run(method, wanted, nil)
	h.verifyAndRemove(wanted)
	return run
}

// deployOnce is deploy over the slow link, but returns what an earlier case measured if that was the same.
func (s *suite) deployOnce(b *testing.B, c change, method string, count int) bench.Run {
	key := fmt.Sprint(s.otherProvider, method, count, c.from.tops, c.to.tops)
	if bench.IsPeer(method) {
		// Nix sends each missing path whole, whatever else the host has. For it, a mass rebuild is a first deploy.
		old, wanted := s.systems(b, c, false)
		paths, _ := s.missing(b, old, wanted)
		key = fmt.Sprint(method, paths)
	}
	if _, known := s.measured[key]; !known {
		s.measured[key] = s.deploy(b, c, method, count, slowLink)
	}
	return s.measured[key]
}

// compare makes a change over the slow link in each of some ways.
func compare(c change, methods ...string) func(*suite, *testing.B) bench.Case {
	return func(s *suite, b *testing.B) bench.Case {
		result := s.newCase(b, c)
		for _, method := range s.chosen(methods...) {
			result.Runs[method] = s.deployOnce(b, c, method, 1)
		}
		return result
	}
}

func compareUpdates(c change) func(*suite, *testing.B) bench.Case {
	return compare(c, bench.Apply, bench.EmptyRunner, bench.NixCopyCompressed)
}

// compareOnLoopback takes medians, since a copy lasts only seconds and the state of the disk and the page cache
// shows. The order of the methods alternates.
func compareOnLoopback(c change, methods ...string) func(*suite, *testing.B) bench.Case {
	const repeats = 3
	return func(s *suite, b *testing.B) bench.Case {
		all := map[string][]bench.Run{}
		order := s.chosen(methods...)
		for range repeats {
			for _, method := range order {
				all[method] = append(all[method], s.deploy(b, c, method, 1, loopback))
			}
			slices.Reverse(order)
		}
		result := s.newCase(b, c)
		for method, runs := range all {
			slices.SortFunc(runs, func(x, y bench.Run) int { return cmp.Compare(x.Seconds, y.Seconds) })
			result.Runs[method] = runs[len(runs)/2]
		}
		return result
	}
}

func fiveHosts(c change, method string) func(*suite, *testing.B) bench.Case {
	return func(s *suite, b *testing.B) bench.Case {
		result := s.newCase(b, c)
		result.Runs[bench.OneHost] = s.deployOnce(b, c, method, 1)
		result.Runs[bench.FiveHosts] = s.deployOnce(b, c, method, 5)
		return result
	}
}

// smallChange changes one small file, and sees how much longer that takes when each round trip does.
// Both links for that are so long that no work hides behind a wait on one of them only.
func smallChange(s *suite, b *testing.B) bench.Case {
	const long = 250 * time.Millisecond
	server := s.server("2")
	current := s.system(b, server)
	result := bench.Case{Input: "in a system of " + s.describe(b, system{}, current), Runs: bench.Runs{}}
	h := s.newHosts(b, 1, testhost.Options{})
	h.prepare(current)
	h.connect(slowLink)
	h.prepare(current)
	for _, method := range s.chosen(bench.Apply, bench.NixCopy) {
		update := func(roundTrip time.Duration) bench.Run {
			files := map[string]string{"etc/motd": fmt.Sprint(method, roundTrip)}
			current.path = current.store.System(testhost.System{References: server.tops, Files: files})
			h.targets[0].relay.SetRoundTrip(roundTrip)
			return h.run(method, current, nil)
		}
		run := update(slowLink.RoundTrip)
		run.RoundTrips = (update(2*long).Seconds - update(long).Seconds) / long.Seconds()
		result.Runs[method] = run
	}
	h.verifyAndRemove(current)
	return result
}

func manyPaths(s *suite, b *testing.B) bench.Case {
	few := corpusPaths / s.part
	result := bench.Case{Input: fmt.Sprintf("%d and %d tiny paths", few, 10*few), Runs: bench.Runs{}}
	for run, count := range map[string]int{bench.Small: few, bench.Large: 10 * few} {
		name := fmt.Sprint("tiny-", count)
		top := testhost.StorePath("system-path", name)
		add := func(_ *testing.B, store *testhost.Store) { addBelow(store, top, tinyPaths(count)) }
		result.Runs[run] = s.deployOnce(b, change{to: closure{name: name, add: add, tops: []string{top}}}, bench.Apply, 1)
	}
	return result
}

// memory measures a first deploy, and then an update that goes as deltas.
func (s *suite) memory(b *testing.B, count int, link *testhost.Link, first, second system) bench.Case {
	h := s.newHosts(b, count, testhost.Options{})
	h.connect(link)
	result := bench.Case{Input: s.describe(b, system{}, first), Runs: bench.Runs{}}
	result.Runs[bench.Whole] = h.run(bench.Apply, first, h.watchMemory)
	result.Runs[bench.Delta] = h.run(bench.Apply, second, h.watchMemory)
	h.verifyAndRemove(second)
	return result
}

// large uses a link that is slow enough to call for compression, and fast enough to finish soon.
// Its store is too large to keep between runs.
func large(s *suite, b *testing.B) bench.Case {
	store := testhost.NewStore(b, s.nix)
	debs := s.debs(b, "new")
	build := func(name string) system {
		path := largePath(b, store, debs, name, 2e9/s.part)
		return system{store, store.System(testhost.System{References: []string{path}})}
	}
	link := &testhost.Link{RoundTrip: 10 * time.Millisecond, BitsPerSecond: 400e6}
	return s.memory(b, 1, link, build("1"), build("2"))
}

func fleet(s *suite, b *testing.B) bench.Case {
	first, second := s.systems(b, change{from: s.server("1"), to: s.server("2")}.noKernel(), true)
	return s.memory(b, 10, slowLink, first, second)
}
