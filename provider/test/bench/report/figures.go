package main

import (
	"fmt"
	"math"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

// A figure is a number that follows from the runs of one case.
type figure struct {
	caseName string
	what     string
	unit     string
	value    formula
	// target is the zero target for a figure that has none.
	target target
}

// A formula returns zero, an infinity or not a number where the runs that it needs are missing.
type formula func(bench.Runs) float64

// A target is a bound on a figure. Only the report in the terminal shows it.
type target struct {
	isMinimum bool
	bound     float64
}

func atLeast(bound float64) target { return target{isMinimum: true, bound: bound} }
func atMost(bound float64) target  { return target{bound: bound} }

const times = " times"

var figures = func() []figure {
	var all []figure
	add := func(caseName, what, unit string, value formula, t target) {
		all = append(all, figure{caseName, what, unit, value, t})
	}
	var none target

	firstDeploy := func(name string, speed, beyondWire target) {
		add(name, "speed, against the best `nix copy`", times, speedOverNixCopy, speed)
		add(name, "time beyond that of its bytes on the wire", " s", secondsBeyondWire, beyondWire)
	}
	add(bench.FirstSlow, "speed, against `nix-copy-closure`", times, ratio(seconds, bench.CopyClosure, bench.Apply), none)
	firstDeploy(bench.FirstSlow, atLeast(1.5), atMost(1))
	firstDeploy(bench.FirstNoKernel, atLeast(1.5), atMost(1))
	firstDeploy(bench.FirstLibraries, atLeast(1.5), atMost(1))
	firstDeploy(bench.OwnFirst, none, none)
	add(bench.FirstLoopback, "time, against `nix copy`", times, ratio(seconds, bench.Apply, bench.NixCopy), atMost(1.25))

	install := ratio(seconds, bench.InstallCopy, bench.DeployCopy)
	add(bench.InstallSlow, "time of the copy, against a first deploy's", times, install, atMost(1.1))
	add(bench.InstallLoopback, "time of the copy, against a first deploy's", times, install, atMost(1.25))

	update := func(name, method string, fewerBytes, speed target) {
		runner := ""
		if method == bench.EmptyRunner {
			runner = ", from an empty runner"
		}
		const peer = bench.NixCopyCompressed
		add(name, "fewer bytes than compressed `nix copy`"+runner, times, ratio(bothWays, peer, method), fewerBytes)
		add(name, "speed, against compressed `nix copy`"+runner, times, ratio(seconds, peer, method), speed)
	}
	for _, name := range []string{bench.MassRebuild, bench.MassRebuildNoKernel} {
		update(name, bench.Apply, atLeast(50), atLeast(2))
		update(name, bench.EmptyRunner, atLeast(20), atLeast(1))
	}
	for _, name := range []string{bench.PointReleases, bench.PointReleasesNoKernel} {
		update(name, bench.Apply, atLeast(3), none)
		update(name, bench.EmptyRunner, atLeast(3), none)
	}
	update(bench.OwnUpdate, bench.Apply, none, none)
	update(bench.OwnUpdate, bench.EmptyRunner, none, none)

	fiveOverOne := func(measure func(bench.Run) float64) formula { return ratio(measure, bench.FiveHosts, bench.OneHost) }
	for _, name := range []string{bench.FiveFirst, bench.FiveRebuild, bench.FiveEmptyRunner} {
		add(name, "CPU time of the deployer, against one host", times, fiveOverOne(cpu), atMost(1.5))
		// SSH's own traffic makes the same copy vary by up to a hundredth.
		add(name, "bytes for each, against one host", times, fiveOverOne(bothWays), atMost(1.01))
	}

	add(bench.SmallChange, "round trips of the whole apply", "", roundTrips(bench.Apply), atMost(22))
	add(bench.SmallChange, "round trips of `nix copy`, which only copies", "", roundTrips(bench.NixCopy), none)
	add(bench.LargePath, "memory of the provider", " MB", providerMemory, atMost(300))
	add(bench.LargePath, "memory of the host's processes", " MB", hostMemory, atMost(300))
	add(bench.ManyPaths, "time", times, ratio(seconds, bench.Large, bench.Small), atMost(10))
	add(bench.Fleet, "memory of the provider", " MB", providerMemory, atMost(1000))

	lessCPU := func(than string) formula { return ratio(cpu, than, bench.RepeatedPlan) }
	add(bench.PlanRepeated, "less CPU time than the first plan", times, lessCPU(bench.FirstPlan), atLeast(10))
	add(bench.PlanRepeated, "less CPU time than `nix eval`, which only evaluates", times, lessCPU(bench.NixEval), none)
	for _, module := range []string{bench.NixOSModule, bench.HostModule} {
		add(bench.PlanEmptyStore, "paths neither built nor fetched, through "+module, "%", spared(module), atLeast(100))
	}
	return all
}()

func seconds(r bench.Run) float64  { return r.Seconds }
func cpu(r bench.Run) float64      { return r.CPUSeconds }
func sent(r bench.Run) float64     { return float64(r.Sent) }
func received(r bench.Run) float64 { return float64(r.Received) }
func bothWays(r bench.Run) float64 { return float64(r.Sent + r.Received) }

func ratio(measure func(bench.Run) float64, numerator, denominator string) formula {
	return func(r bench.Runs) float64 { return measure(r[numerator]) / measure(r[denominator]) }
}

func roundTrips(method string) formula {
	return func(r bench.Runs) float64 { return math.Round(r[method].RoundTrips) }
}

// spared gives the percentage of the paths that a plan with build = true needs, and a method does without.
func spared(method string) formula {
	return func(r bench.Runs) float64 {
		return 100 * (1 - float64(r[method].BuiltPaths)/float64(r[bench.EagerBuild].BuiltPaths))
	}
}

func speedOverNixCopy(r bench.Runs) float64 {
	return min(r[bench.NixCopy].Seconds, r[bench.NixCopyCompressed].Seconds) / r[bench.Apply].Seconds
}

func secondsBeyondWire(r bench.Runs) float64 {
	return r[bench.Apply].Seconds - r[bench.Apply].WireSeconds
}

func providerMemory(r bench.Runs) float64 {
	return float64(max(r[bench.Whole].ProviderMemory, r[bench.Delta].ProviderMemory)) / 1e6
}

func hostMemory(r bench.Runs) float64 {
	return float64(max(r[bench.Whole].HostMemory, r[bench.Delta].HostMemory)) / 1e6
}

// judge words the bound and the verdict. A target is met only if every pass met it.
func (f figure) judge(values spread) (bound, verdict string) {
	if f.target == (target{}) {
		return "", ""
	}
	direction := "at most"
	met := values.highest() <= f.target.bound
	if f.target.isMinimum {
		direction = "at least"
		met = values.lowest() >= f.target.bound
	}
	verdict = "met"
	if !met {
		verdict = "**missed**"
	}
	return fmt.Sprintf("%s %g%s", direction, f.target.bound, f.unit), verdict
}
