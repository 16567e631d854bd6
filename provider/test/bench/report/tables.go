package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

// cases is in the order of the tables.
var cases = []struct {
	name, title string
	inChart     bool
}{
	{bench.FirstSlow, "First deploy", true},
	{bench.FirstNoKernel, "First deploy, no kernel", false},
	{bench.FirstLibraries, "First deploy, libraries", true},
	{bench.FirstLoopback, "First deploy, loopback", true},
	{bench.InstallSlow, "Install", false},
	{bench.InstallLoopback, "Install, loopback", false},
	{bench.MassRebuild, "Mass rebuild", true},
	{bench.MassRebuildNoKernel, "Mass rebuild, no kernel", false},
	{bench.PointReleases, "Point releases", true},
	{bench.PointReleasesNoKernel, "Point releases, no kernel", true},
	{bench.OwnFirst, "Own closure, first deploy", false},
	{bench.OwnUpdate, "Own closure, update", false},
	{bench.FiveFirst, "Five hosts, first deploy", false},
	{bench.FiveRebuild, "Five hosts, mass rebuild", false},
	{bench.FiveEmptyRunner, "Five hosts, mass rebuild from an empty runner", false},
	{bench.SmallChange, "One small file", false},
	{bench.LargePath, "A 2 GB path", false},
	{bench.ManyPaths, "Ten times the paths", false},
	{bench.Fleet, "Ten hosts", false},
	{bench.PlanRepeated, "Repeated plan", false},
	{bench.PlanEmptyStore, "Unchanged plan on an empty store", false},
}

var runOrder = []string{
	bench.Apply, bench.EmptyRunner, bench.NixCopyCompressed, bench.NixCopy, bench.CopyClosure,
	bench.InstallCopy, bench.DeployCopy, bench.OneHost, bench.FiveHosts,
	bench.Small, bench.Large, bench.Whole, bench.Delta,
	bench.FirstPlan, bench.RepeatedPlan, bench.NixEval, bench.NixBuild,
	bench.NixOSModule, bench.HostModule, bench.EagerBuild,
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// figureTable returns Markdown for the figures that were measured.
func figureTable(p passes, withTargets bool) string {
	var out strings.Builder
	if withTargets {
		out.WriteString("| Case | Figure | Measured | Target | Verdict |\n|---|---|--:|---|---|\n")
	} else {
		out.WriteString("| Case | Figure | Measured | Passes |\n|---|---|--:|--:|\n")
	}
	for _, c := range cases {
		title := c.title
		for _, f := range figures {
			values := p.spread(c.name, f.value)
			if f.caseName != c.name || len(values) == 0 {
				continue
			}
			if withTargets {
				bound, verdict := f.judge(values)
				out.WriteString(row(title, f.what, values.text(f.unit), bound, verdict))
			} else {
				out.WriteString(row(title, f.what, values.text(f.unit), fmt.Sprint(len(values))))
			}
			title = ""
		}
	}
	return out.String()
}

// runTable returns Markdown for each run, and says where they were measured.
func runTable(p passes) string {
	var out strings.Builder
	var machines []string
	out.WriteString("| Case | Run | Time | CPU | Sent | Received | Also |\n|---|---|--:|--:|--:|--:|---|\n")
	for _, c := range cases {
		if len(p[c.name]) == 0 {
			continue
		}
		title := fmt.Sprintf("%s (%s)", c.title, p[c.name][0].Input)
		for _, method := range runOrder {
			if took := p.of(c.name, method, seconds); len(took) > 0 {
				out.WriteString(row(title, method, took.text(" s"), p.of(c.name, method, cpu).text(" s"),
					p.of(c.name, method, sent).bytes(), p.of(c.name, method, received).bytes(), remark(p, c.name, method)))
				title = ""
			}
		}
		for _, pass := range p[c.name] {
			if !slices.Contains(machines, pass.Machine) {
				machines = append(machines, pass.Machine)
			}
		}
	}
	fmt.Fprintf(&out, "\nMeasured on %s.\n", strings.Join(machines, "; and on "))
	return out.String()
}

// revisionTable returns Markdown that compares the checkout with other revisions, or nothing if none was measured.
func revisionTable(p passes) string {
	var rows strings.Builder
	for _, c := range cases {
		for _, pass := range p[c.name] {
			for _, revision := range slices.Sorted(maps.Keys(pass.Against)) {
				theirs := passes{c.name: {{Runs: pass.Against[revision]}}}
				for _, method := range runOrder {
					if other, ok := pass.Against[revision][method]; ok {
						own := pass.Runs[method]
						rows.WriteString(row(c.title, method, revision, number(own.Seconds)+" s", number(other.Seconds)+" s",
							number(own.Seconds/other.Seconds), theirs.of(c.name, method, sent).bytes(),
							remark(theirs, c.name, method)))
					}
				}
			}
		}
	}
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Case | Run | Revision | Our time | Its time | Ours over its | It sent | Also |\n" +
		"|---|---|---|--:|--:|--:|--:|---|\n" + rows.String()
}

// remark words what only some cases measure.
func remark(p passes, caseName, method string) string {
	trips := p.spread(caseName, roundTrips(method))
	provider := p.of(caseName, method, func(r bench.Run) float64 { return float64(r.ProviderMemory) })
	host := p.of(caseName, method, func(r bench.Run) float64 { return float64(r.HostMemory) })
	if len(provider) > 0 {
		return fmt.Sprintf("provider %s, host %s", provider.bytes(), host.bytes())
	}
	if caseName == bench.PlanEmptyStore {
		// Every pass builds the same paths, and a spread would leave out a count of zero.
		return fmt.Sprintf("%d paths built or fetched", p[caseName][0].Runs[method].BuiltPaths)
	}
	return trips.text(" round trips")
}
