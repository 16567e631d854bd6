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

// rebuild is a mass rebuild in which our run takes this many seconds, and the peer's 30.
func rebuild(took float64) bench.Case {
	return bench.Case{Machine: "a machine", Input: "made-up figures", Runs: bench.Runs{
		bench.Apply:             {Seconds: took, Sent: 6e5, Received: 4e5},
		bench.NixCopyCompressed: {Seconds: 30, Sent: 100e6},
	}}
}

func wantRows(t *testing.T, text string, rows ...string) {
	t.Helper()
	for _, want := range rows {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestSeveralPassesGiveARangeThatIsJudgedByItsWorseEnd(t *testing.T) {
	p := passes{bench.MassRebuild: {rebuild(10), rebuild(20)}}
	text := figureTable(p, true)
	wantRows(t, text, "| 100 times | at least 50 times | met |", "| 1.50 to 3 times | at least 2 times | **missed** |")
	if strings.Contains(text, "First deploy") || strings.Contains(text, "empty runner") {
		t.Errorf("what did not run is reported:\n%s", text)
	}
	wantRows(t, runTable(p), "| terraform apply | 10 to 20 s |  | 600 kB | 400 kB |")
}

func TestPassesOnDifferentInputsAreNotMerged(t *testing.T) {
	files := []string{filepath.Join(t.TempDir(), "a.json"), filepath.Join(t.TempDir(), "b.json")}
	for _, file := range files {
		testenv.Must(t, bench.Record(file, bench.MassRebuild, bench.Case{Input: file}))
	}
	if _, err := load(files); err == nil {
		t.Error("the two were merged")
	}
}

func TestAnotherRevisionIsComparedRunByRun(t *testing.T) {
	compared := rebuild(10)
	compared.Against = map[string]bench.Runs{"v0.1.0": {bench.Apply: {Seconds: 8, Sent: 2e6}}}
	text := revisionTable(passes{bench.MassRebuild: {compared}, bench.FirstSlow: {rebuild(10)}})
	const want = "| Mass rebuild | terraform apply | v0.1.0 | 10 s | 8 s | 1.25 | 2 MB |  |\n"
	if !strings.HasSuffix(text, "---|\n"+want) {
		t.Errorf("want only the row %q in:\n%s", want, text)
	}
}

func TestAPageGetsFiguresWithoutTargetsOnceEveryCaseRanInFull(t *testing.T) {
	dir := t.TempDir()
	results := filepath.Join(dir, "results.json")
	chart := filepath.Join(dir, "chart.svg")
	page := testenv.WriteFile(t, filepath.Join(dir, "page.md"), "head\n"+beginMark+"stale\n"+endMark+"tail\n")
	testenv.Must(t, bench.Record(results, bench.MassRebuild, rebuild(10)))
	if err := report([]string{results}, chart, page); err == nil {
		t.Error("one case replaced the whole page")
	}

	all := bench.Case{Runs: bench.Runs{}}
	for _, method := range runOrder {
		all.Runs[method] = bench.Run{Seconds: 1, Sent: 1, RoundTrips: 1, ProviderMemory: 1, HostMemory: 1}
	}
	for _, c := range cases {
		testenv.Must(t, bench.Record(results, c.name, all))
	}
	partial := filepath.Join(dir, "partial.json")
	testenv.Must(t, bench.Record(partial, bench.Fleet, bench.Case{Partial: true}))
	if err := report([]string{results, partial}, chart, page); err == nil {
		t.Error("a run on a part of the corpus reached the page")
	}

	testenv.Must(t, report([]string{results, results}, chart, page))
	written, err := os.ReadFile(page)
	testenv.Must(t, err)
	text := string(written)
	wantRows(t, text, "head\n"+beginMark, "| Ten times the paths | time | 1 times | 2 |", endMark+"tail\n")
	for _, unwanted := range []string{"stale", "Target", "at least", "at most", "missed"} {
		if strings.Contains(text, unwanted) {
			t.Errorf("%q is in the page:\n%s", unwanted, text)
		}
	}
	svg, err := os.ReadFile(chart)
	testenv.Must(t, err)
	testenv.Must(t, xml.Unmarshal(svg, new(struct{})))
}
