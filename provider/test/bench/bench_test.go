package bench_test

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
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
	s.measure(bench.FirstSlow, firstSlow)
	s.measure(bench.FirstLoopback, firstLoopback)
	s.measure(bench.InstallSlow, installSlow)
	s.measure(bench.InstallLoopback, installLoopback)
	s.measure(bench.MassRebuild, massRebuild)
	s.measure(bench.PointReleases, pointReleases)
	s.measure(bench.SmallChange, smallChange)
	s.measure(bench.ManyPaths, manyPaths)
	s.measure(bench.LargePath, large)
	s.measure(bench.Fleet, fleet)
}

// compare gives each method a fresh host, which runs the old system if there is one.
func (s *suite) compare(b *testing.B, link *testhost.Link, old, system string, methods ...string) bench.Runs {
	runs := bench.Runs{}
	for _, method := range methods {
		isPeer := method == bench.CopyClosure || method == bench.NixCopy || method == bench.NixCopyCompressed
		if isPeer && !s.withPeers() {
			continue
		}
		h := s.newHostsWith(b, 1, loopback, testhost.Options{Stock: method == bench.InstallCopy})
		if old != "" {
			h.prepare(old)
		}
		h.connect(link)
		if old != "" && method == bench.Apply {
			// The state learns the relay's address before the clock starts.
			h.prepare(old)
		}
		runs[method] = h.run(method, system, nil)
		h.verifyAndRemove(system)
	}
	return runs
}

func firstSlow(s *suite, b *testing.B) bench.Case {
	system := s.system(s.server("1"))
	runs := s.compare(b, slowLink, "", system, bench.Apply, bench.CopyClosure, bench.NixCopy, bench.NixCopyCompressed)
	return bench.Case{Input: s.describe(system), Runs: runs}
}

func firstLoopback(s *suite, b *testing.B) bench.Case {
	system := s.system(s.server("1"))
	runs := s.loopbackMedians(b, 7, system, bench.Apply, bench.CopyClosure, bench.NixCopy)
	maps.Copy(runs, s.compare(b, loopback, "", system, bench.NixCopyCompressed))
	return bench.Case{Input: s.describe(system), Runs: runs}
}

// loopbackMedians repeats first copies, since each lasts only seconds and the state
// of the disk and the page cache shows. The order of the methods alternates.
func (s *suite) loopbackMedians(b *testing.B, repeats int, system string, methods ...string) bench.Runs {
	all := map[string][]bench.Run{}
	for range repeats {
		for method, run := range s.compare(b, loopback, "", system, methods...) {
			all[method] = append(all[method], run)
		}
		slices.Reverse(methods)
	}
	medians := bench.Runs{}
	for method, runs := range all {
		slices.SortFunc(runs, func(x, y bench.Run) int { return cmp.Compare(x.Seconds, y.Seconds) })
		medians[method] = runs[len(runs)/2]
	}
	return medians
}

func installSlow(s *suite, b *testing.B) bench.Case {
	system := s.system(s.server("1"))
	runs := s.compare(b, slowLink, "", system, bench.InstallCopy, bench.DeployCopy)
	return bench.Case{Input: s.describe(system), Runs: runs}
}

func installLoopback(s *suite, b *testing.B) bench.Case {
	system := s.system(s.server("1"))
	runs := s.loopbackMedians(b, 3, system, bench.InstallCopy, bench.DeployCopy)
	return bench.Case{Input: s.describe(system), Runs: runs}
}

// massRebuild leaves out nix-copy-closure, which would repeat the minutes of its first deploy.
func massRebuild(s *suite, b *testing.B) bench.Case {
	old, system := s.system(s.server("1")), s.system(s.server("2"))
	runs := s.compare(b, slowLink, old, system, bench.Apply, bench.NixCopy, bench.NixCopyCompressed)
	return bench.Case{Input: s.describe(system), Runs: runs}
}

func pointReleases(s *suite, b *testing.B) bench.Case {
	earlier := readDebs(b, filepath.Join(s.dir, "corpus", "old"))
	if len(earlier) == 0 {
		b.Fatal("apt offers each package in one version only. " +
			"Add Debian's security suite to its sources, and delete .tools/bench/corpus.")
	}
	later := maps.Clone(s.debs)
	maps.DeleteFunc(later, func(name string, _ deb) bool { return earlier[name].name == "" })
	old := s.system(s.addClosure("old", packages(b, earlier, "old")))
	system := s.system(s.addClosure("new", packages(b, later, "new")))
	return bench.Case{
		Input: fmt.Sprintf("%d updated packages; %s", len(later), s.describe(system)),
		Runs:  s.compare(b, slowLink, old, system, bench.Apply, bench.NixCopy, bench.NixCopyCompressed),
	}
}

func smallChange(s *suite, b *testing.B) bench.Case {
	c := bench.Case{Input: s.describe(s.system(s.server("1"))), Runs: bench.Runs{}}
	c.Runs[bench.Small] = s.countRoundTrips(b, bench.Apply)
	c.Runs[bench.Large] = s.countRoundTrips(b, bench.Apply, s.server("1"))
	c.Runs[bench.SavedPlan] = s.countRoundTrips(b, bench.SavedPlan, s.server("1"))
	return c
}

// countRoundTrips changes one small file, and sees how much longer that takes when each round trip does.
// Both links for that are so long that no work hides behind a wait on one of them only.
func (s *suite) countRoundTrips(b *testing.B, method string, references ...string) bench.Run {
	const long = 250 * time.Millisecond
	h := s.newHosts(b, 1, loopback)
	edited := func(text string) string {
		return s.store.System(testhost.System{References: references, Files: map[string]string{"etc/motd": text}})
	}
	system := edited("first")
	h.prepare(system)
	h.connect(slowLink)
	h.prepare(system)
	update := func(roundTrip time.Duration) bench.Run {
		system = edited(roundTrip.String())
		h.targets[0].relay.SetRoundTrip(roundTrip)
		return h.run(method, system, nil)
	}
	run := update(slowLink.RoundTrip)
	run.RoundTrips = (update(2*long).Seconds - update(long).Seconds) / long.Seconds()
	h.verifyAndRemove(system)
	return run
}

func manyPaths(s *suite, b *testing.B) bench.Case {
	c := bench.Case{Input: fmt.Sprintf("%d and %d tiny paths", corpusPaths, 10*corpusPaths), Runs: bench.Runs{}}
	for name, count := range map[string]int{bench.Small: corpusPaths, bench.Large: 10 * corpusPaths} {
		c.Runs[name] = s.compare(b, slowLink, "", s.system(s.addClosure(name, tinyPaths(count))), bench.Apply)[bench.Apply]
	}
	return c
}

// memory measures a first deploy, and then an update that goes as deltas.
func (s *suite) memory(b *testing.B, count int, link *testhost.Link, first, second string) bench.Runs {
	h := s.newHosts(b, count, link)
	defer h.verifyAndRemove(second)
	whole := h.run(bench.Apply, first, h.watchMemory)
	return bench.Runs{bench.Whole: whole, bench.Delta: h.run(bench.Apply, second, h.watchMemory)}
}

// large uses a link that is slow enough to call for compression, and fast enough to finish soon.
func large(s *suite, b *testing.B) bench.Case {
	const size = 2e9
	first := s.system(largePath(b, s.store, s.debs, "1", size))
	second := s.system(largePath(b, s.store, s.debs, "2", size))
	link := &testhost.Link{RoundTrip: 10 * time.Millisecond, BitsPerSecond: 400e6}
	return bench.Case{Input: s.describe(first), Runs: s.memory(b, 1, link, first, second)}
}

func fleet(s *suite, b *testing.B) bench.Case {
	first, second := s.system(s.server("1")), s.system(s.server("2"))
	return bench.Case{Input: "10 hosts, each " + s.describe(first), Runs: s.memory(b, 10, slowLink, first, second)}
}
