package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

var (
	caseOrder = []string{
		bench.FirstSlow, bench.FirstLoopback, bench.InstallSlow, bench.InstallLoopback,
		bench.MassRebuild, bench.PointReleases, bench.SmallChange, bench.LargePath, bench.ManyPaths, bench.Fleet,
	}
	titles = map[string]string{
		bench.FirstSlow:       "First deploy, slow link",
		bench.FirstLoopback:   "First deploy, loopback",
		bench.InstallSlow:     "Install, slow link",
		bench.InstallLoopback: "Install, loopback",
		bench.MassRebuild:     "Mass rebuild, slow link",
		bench.PointReleases:   "Point releases, slow link",
		bench.SmallChange:     "One small file, slow link",
		bench.LargePath:       "A 2 GB path",
		bench.ManyPaths:       "Ten times the paths",
		bench.Fleet:           "Ten hosts",
	}
	runOrder = []string{
		bench.Apply, bench.NixCopyCompressed, bench.NixCopy, bench.CopyClosure, bench.InstallCopy, bench.DeployCopy,
		bench.Small, bench.Large, bench.SavedPlan, bench.Whole, bench.Delta,
	}
)

// tables returns Markdown for what was measured, and whether that covers every target.
func tables(results bench.Results) (text string, complete bool) {
	var out strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&out, "| %s |\n", strings.Join(cells, " | ")) }

	complete = true
	out.WriteString("| Case | Figure | Target | Measured | Verdict |\n|---|---|---|--:|---|\n")
	for _, t := range targets {
		bound, figure, verdict, measured := t.judge(runs(results[t.caseName].Runs))
		complete = complete && measured
		if measured {
			row(titles[t.caseName], t.what, bound, figure, verdict)
		}
	}

	var machines []string
	out.WriteString("\n| Case | Run | Time | Sent | Also |\n|---|---|--:|--:|---|\n")
	for _, name := range caseOrder {
		c := results[name]
		title := fmt.Sprintf("%s (%s)", titles[name], c.Input)
		for _, method := range runOrder {
			if run, ok := c.Runs[method]; ok {
				row(title, method, number(run.Seconds)+" s", size(run.Sent), remark(run))
				title = ""
			}
		}
		if c.Machine != "" && !slices.Contains(machines, c.Machine) {
			machines = append(machines, c.Machine)
		}
	}
	fmt.Fprintf(&out, "\nMeasured on %s.\n", strings.Join(machines, "; and on "))
	return out.String(), complete
}

// revisionTable returns Markdown that compares the checkout with other revisions, or nothing if none was measured.
func revisionTable(results bench.Results) string {
	var rows strings.Builder
	for _, name := range caseOrder {
		c := results[name]
		for _, revision := range slices.Sorted(maps.Keys(c.Against)) {
			for _, method := range runOrder {
				if other, ok := c.Against[revision][method]; ok {
					own := c.Runs[method]
					fmt.Fprintf(&rows, "| %s | %s | %s | %s s | %s s | %.2f | %s | %s |\n",
						titles[name], method, revision, number(own.Seconds), number(other.Seconds),
						own.Seconds/other.Seconds, size(other.Sent), remark(other))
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

func size(bytes int64) string {
	switch {
	case bytes == 0:
		return ""
	case bytes < 1e6:
		return number(float64(bytes)/1e3) + " kB"
	default:
		return number(float64(bytes)/1e6) + " MB"
	}
}

func remark(run bench.Run) string {
	switch {
	case run.RoundTrips > 0:
		return fmt.Sprintf("%.1f round trips", run.RoundTrips)
	case run.ProviderMemory > 0:
		return fmt.Sprintf("provider %s, host %s", size(run.ProviderMemory), size(run.HostMemory))
	}
	return ""
}
