package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

var rebuild = bench.Case{Machine: "a machine", Input: "made-up figures", Runs: map[string]bench.Run{
	bench.Apply:             {Seconds: 10, Sent: 1e6},
	bench.NixCopy:           {Seconds: 15, Sent: 400e6},
	bench.NixCopyCompressed: {Seconds: 30, Sent: 100e6},
}}

func TestEachFigureIsJudgedAgainstItsOwnBestPeer(t *testing.T) {
	text, complete := tables(bench.Results{bench.MassRebuild: rebuild})
	for _, want := range []string{
		"| at least 50 times | 100 times | met |",
		"| at least 2 times | 1.50 times | **missed** |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if complete || strings.Contains(text, "First deploy") {
		t.Errorf("cases that did not run are reported:\n%s", text)
	}
}

func TestAnotherRevisionIsComparedRunByRun(t *testing.T) {
	compared := rebuild
	compared.Against = map[string]bench.Runs{"v0.1.0": {bench.Apply: {Seconds: 8, Sent: 2e6}}}
	text := revisionTable(bench.Results{bench.MassRebuild: compared, bench.FirstSlow: rebuild})
	const want = "| Mass rebuild, slow link | terraform apply | v0.1.0 | 10 s | 8 s | 1.25 | 2 MB |  |\n"
	if !strings.HasSuffix(text, "---|\n"+want) {
		t.Errorf("want only the row %q in:\n%s", want, text)
	}
}

func TestAPageIsLeftAloneUnlessEveryTargetWasMeasured(t *testing.T) {
	dir := t.TempDir()
	results, chart := filepath.Join(dir, "results.json"), filepath.Join(dir, "chart.svg")
	page := testenv.WriteFile(t, filepath.Join(dir, "page.md"), "head\n"+beginMark+"stale\n"+endMark+"tail\n")
	testenv.Must(t, bench.Record(results, bench.MassRebuild, rebuild))
	if err := report(results, chart, page); err == nil {
		t.Error("one case replaced the whole page")
	}

	all := bench.Case{Runs: map[string]bench.Run{}}
	for _, method := range runOrder {
		all.Runs[method] = bench.Run{Seconds: 1, Sent: 1, RoundTrips: 1, ProviderMemory: 1, HostMemory: 1}
	}
	for _, name := range caseOrder {
		testenv.Must(t, bench.Record(results, name, all))
	}
	testenv.Must(t, report(results, chart, page))
	text, err := os.ReadFile(page)
	testenv.Must(t, err)
	s := string(text)
	if strings.Contains(s, "stale") || !strings.HasPrefix(s, "head\n") || !strings.HasSuffix(s, endMark+"tail\n") {
		t.Errorf("the page is now:\n%s", s)
	}
	svg, err := os.ReadFile(chart)
	testenv.Must(t, err)
	testenv.Must(t, xml.Unmarshal(svg, new(struct{})))
}
