package main

import (
	"fmt"
	"math"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

type runs bench.Runs

// A target is a bound on one figure of a case.
type target struct {
	caseName string
	what     string
	unit     string
	atLeast  bool
	bound    float64
	// figure is zero, infinite or not a number where the runs for it are missing.
	figure func(runs) float64
}

const times = " times"

var targets = []target{
	{bench.FirstSlow, "speed, against `nix-copy-closure`", times, true, 8, func(r runs) float64 {
		return seconds(r[bench.CopyClosure]) / seconds(r[bench.Apply])
	}},
	{bench.FirstSlow, "speed, against the best `nix copy`", times, true, 1.5, func(r runs) float64 {
		return min(seconds(r[bench.NixCopy]), seconds(r[bench.NixCopyCompressed])) / seconds(r[bench.Apply])
	}},
	{bench.FirstLoopback, "time, against the best peer", times, false, 1.25, func(r runs) float64 {
		return seconds(r[bench.Apply]) / r.bestPeer(seconds)
	}},
	{bench.InstallSlow, "time of the copy, against a first deploy's", times, false, 1.1, installOverDeploy},
	{bench.InstallLoopback, "time of the copy, against a first deploy's", times, false, 1.25, installOverDeploy},
	{bench.MassRebuild, "fewer bytes than the best peer", times, true, 50, func(r runs) float64 {
		return r.bestPeer(sent) / sent(r[bench.Apply])
	}},
	{bench.MassRebuild, "speed, against the best peer", times, true, 2, func(r runs) float64 {
		return r.bestPeer(seconds) / seconds(r[bench.Apply])
	}},
	{bench.PointReleases, "fewer bytes than compressed `nix copy`", times, true, 3, func(r runs) float64 {
		return sent(r[bench.NixCopyCompressed]) / sent(r[bench.Apply])
	}},
	{bench.SmallChange, "round trips of the whole apply", "", false, 25, func(r runs) float64 {
		return math.Round(max(r[bench.Small].RoundTrips, r[bench.Large].RoundTrips))
	}},
	{bench.LargePath, "memory of the provider", " MB", false, 300, providerMemory},
	{bench.LargePath, "memory of the host's processes", " MB", false, 300, func(r runs) float64 {
		return float64(max(r[bench.Whole].HostMemory, r[bench.Delta].HostMemory)) / 1e6
	}},
	{bench.ManyPaths, "time", times, false, 10, func(r runs) float64 {
		return seconds(r[bench.Large]) / seconds(r[bench.Small])
	}},
	{bench.Fleet, "memory of the provider", " MB", false, 1000, providerMemory},
}

func seconds(r bench.Run) float64 { return r.Seconds }
func sent(r bench.Run) float64    { return float64(r.Sent) }

func installOverDeploy(r runs) float64 {
	return seconds(r[bench.InstallCopy]) / seconds(r[bench.DeployCopy])
}

func providerMemory(r runs) float64 {
	return float64(max(r[bench.Whole].ProviderMemory, r[bench.Delta].ProviderMemory)) / 1e6
}

func (r runs) bestPeer(measure func(bench.Run) float64) float64 {
	best := math.Inf(1)
	for method, run := range r {
		if method != bench.Apply {
			best = min(best, measure(run))
		}
	}
	return best
}

// judge describes the bound, the figure and the verdict. It returns false for a target that was not measured.
func (t target) judge(r runs) (bound, figure, verdict string, measured bool) {
	value := t.figure(r)
	if value == 0 || math.IsNaN(value) || math.IsInf(value, 0) {
		return "", "", "", false
	}
	bound, met := "at most", value <= t.bound
	if t.atLeast {
		bound, met = "at least", value >= t.bound
	}
	verdict = "met"
	if !met {
		verdict = "**missed**"
	}
	return fmt.Sprintf("%s %g%s", bound, t.bound, t.unit), number(value) + t.unit, verdict, true
}

// number gives three significant digits, and never an exponent.
func number(value float64) string {
	switch {
	case value >= 99.95 || value == math.Round(value):
		return fmt.Sprintf("%.0f", value)
	case value >= 9.995:
		return fmt.Sprintf("%.1f", value)
	default:
		return fmt.Sprintf("%.2f", value)
	}
}
