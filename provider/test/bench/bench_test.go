package bench_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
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
	l := newLab(b)
	l.measure(bench.FirstSlow, firstSlow)
	l.measure(bench.FirstLoopback, firstLoopback)
	l.measure(bench.MassRebuild, massRebuild)
	l.measure(bench.PointReleases, pointReleases)
	l.measure(bench.SmallChange, smallChange)
	l.measure(bench.ManyPaths, manyPaths)
	l.measure(bench.LargePath, large)
	l.measure(bench.Fleet, fleet)
}

// compare gives each method a fresh host, which runs the old system if there is one.
func (l *lab) compare(b *testing.B, link *testhost.Link, old, system string, methods ...string) map[string]bench.Run {
	runs := map[string]bench.Run{}
	for _, method := range methods {
		if method != bench.Apply && os.Getenv("CLOUDLESS_BENCH_PEERS") == "no" {
			continue
		}
		s := l.newSite(b, 1, loopback)
		if old != "" {
			s.prepare(old)
		}
		s.connect(link)
		if old != "" && method == bench.Apply {
			// The state learns the relay's address before the clock starts.
			s.prepare(old)
		}
		runs[method] = s.run(method, system, nil)
		s.finish(system)
	}
	return runs
}

func firstSlow(l *lab, b *testing.B) bench.Case {
	system := l.system(l.server("1"))
	return bench.Case{Input: l.describe(system), Runs: l.compare(b, slowLink, "", system, bench.Apply, bench.CopyClosure, bench.NixCopy, bench.NixCopyCompressed)}
}

// firstLoopback takes medians, since a run lasts seconds and the state of the disk and the page cache shows.
// The order of the methods alternates.
func firstLoopback(l *lab, b *testing.B) bench.Case {
	system := l.system(l.server("1"))
	all := map[string][]bench.Run{}
	methods := []string{bench.Apply, bench.CopyClosure, bench.NixCopy}
	for range 7 {
		for method, run := range l.compare(b, loopback, "", system, methods...) {
			all[method] = append(all[method], run)
		}
		slices.Reverse(methods)
	}
	medians := l.compare(b, loopback, "", system, bench.NixCopyCompressed)
	for method, runs := range all {
		slices.SortFunc(runs, func(x, y bench.Run) int { return cmp.Compare(x.Seconds, y.Seconds) })
		medians[method] = runs[len(runs)/2]
	}
	return bench.Case{Input: l.describe(system), Runs: medians}
}

// massRebuild leaves out nix-copy-closure, which would repeat the minutes of its first deploy.
func massRebuild(l *lab, b *testing.B) bench.Case {
	old, system := l.system(l.server("1")), l.system(l.server("2"))
	return bench.Case{Input: l.describe(system), Runs: l.compare(b, slowLink, old, system, bench.Apply, bench.NixCopy, bench.NixCopyCompressed)}
}

func pointReleases(l *lab, b *testing.B) bench.Case {
	earlier := readDebs(b, filepath.Join(l.dir, "corpus", "old"))
	if len(earlier) == 0 {
		b.Fatal("apt offers each package in one version only. Add Debian's security suite to its sources, and delete .tools/bench/corpus.")
	}
	later := maps.Clone(l.debs)
	maps.DeleteFunc(later, func(name string, _ deb) bool { return earlier[name].name == "" })
	old, system := l.system(l.gather("old", packages(b, earlier, "old"))), l.system(l.gather("new", packages(b, later, "new")))
	return bench.Case{
		Input: fmt.Sprintf("%d updated packages; %s", len(later), l.describe(system)),
		Runs:  l.compare(b, slowLink, old, system, bench.Apply, bench.NixCopy, bench.NixCopyCompressed),
	}
}

func smallChange(l *lab, b *testing.B) bench.Case {
	c := bench.Case{Input: l.describe(l.system(l.server("1"))), Runs: map[string]bench.Run{}}
	c.Runs[bench.Small] = l.countRoundTrips(b, bench.Apply)
	c.Runs[bench.Large] = l.countRoundTrips(b, bench.Apply, l.server("1"))
	c.Runs[bench.SavedPlan] = l.countRoundTrips(b, bench.SavedPlan, l.server("1"))
	return c
}

// countRoundTrips changes one small file, and sees how much longer that takes when each round trip does.
// Both links for that are so long that no work hides behind a wait on one of them only.
func (l *lab) countRoundTrips(b *testing.B, method string, references ...string) bench.Run {
	const long = 250 * time.Millisecond
	s := l.newSite(b, 1, loopback)
	edited := func(text string) string {
		return l.store.System(testhost.System{References: references, Files: map[string]string{"etc/motd": text}})
	}
	system := edited("first")
	s.prepare(system)
	s.connect(slowLink)
	s.prepare(system)
	update := func(roundTrip time.Duration) bench.Run {
		system = edited(roundTrip.String())
		s.targets[0].relay.SetRoundTrip(roundTrip)
		return s.run(method, system, nil)
	}
	run := update(slowLink.RoundTrip)
	run.RoundTrips = (update(2*long).Seconds - update(long).Seconds) / long.Seconds()
	s.finish(system)
	return run
}

func manyPaths(l *lab, b *testing.B) bench.Case {
	c := bench.Case{Input: fmt.Sprintf("%d and %d tiny paths", corpusPaths, 10*corpusPaths), Runs: map[string]bench.Run{}}
	for name, count := range map[string]int{bench.Small: corpusPaths, bench.Large: 10 * corpusPaths} {
		c.Runs[name] = l.compare(b, slowLink, "", l.system(l.gather(name, tinyPaths(count))), bench.Apply)[bench.Apply]
	}
	return c
}

// memory measures a first deploy, and then an update that goes as deltas.
func (l *lab) memory(b *testing.B, hosts int, link *testhost.Link, first, second string) map[string]bench.Run {
	s := l.newSite(b, hosts, link)
	defer s.finish(second)
	return map[string]bench.Run{bench.Whole: s.run(bench.Apply, first, s.watchMemory), bench.Delta: s.run(bench.Apply, second, s.watchMemory)}
}

// large uses a link that is slow enough to call for compression, and fast enough to finish soon.
func large(l *lab, b *testing.B) bench.Case {
	const size = 2e9
	first, second := l.system(largePath(b, l.store, l.debs, "1", size)), l.system(largePath(b, l.store, l.debs, "2", size))
	link := &testhost.Link{RoundTrip: 10 * time.Millisecond, BitsPerSecond: 400e6}
	return bench.Case{Input: l.describe(first), Runs: l.memory(b, 1, link, first, second)}
}

func fleet(l *lab, b *testing.B) bench.Case {
	first, second := l.system(l.server("1")), l.system(l.server("2"))
	return bench.Case{Input: "10 hosts, each " + l.describe(first), Runs: l.memory(b, 10, slowLink, first, second)}
}
