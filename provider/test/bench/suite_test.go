package bench_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

const busyNote = ", while other work kept the machine busy, which distorts the times"

var oldestNix = version.Must(version.NewVersion("2.26"))

// A suite is what the cases share.
type suite struct {
	b       *testing.B
	dir     string
	results string
	nix     testhost.Nix
	machine string
	// part is 1 for the whole corpus, and 10 for about a tenth of it.
	part int

	// built and measured keep what several cases need.
	built    map[string]string
	measured map[string]bench.Run

	// revisions holds the provider of each git revision that the checkout is compared with.
	revisions map[string]string
	// otherProvider is one of those while a case is repeated with it.
	otherProvider string
}

func newSuite(b *testing.B) *suite {
	testenv.Must(b, adoptOrphans())
	// Nix refuses a store below a symbolic link, which .tools may be.
	dir := filepath.Join(testenv.Root(b), ".tools", "bench")
	testenv.Must(b, os.MkdirAll(dir, 0o755))
	dir, err := filepath.EvalSymlinks(dir)
	testenv.Must(b, err)
	part, err := strconv.Atoi(cmp.Or(os.Getenv("CLOUDLESS_BENCH_PART"), "1"))
	if err != nil || part < 1 {
		b.Fatal("PART must be a whole number, such as 10 for a tenth of the corpus.")
	}
	s := &suite{
		b:        b,
		dir:      dir,
		results:  cmp.Or(os.Getenv("CLOUDLESS_BENCH_RESULTS"), filepath.Join(dir, "results.json")),
		part:     part,
		built:    map[string]string{},
		measured: map[string]bench.Run{},
	}
	var nixVersion *version.Version
	s.nix, nixVersion = recentNix(b)
	s.machine = describeMachine(b, nixVersion)

	s.revisions = map[string]string{}
	for revision := range strings.FieldsSeq(os.Getenv("CLOUDLESS_BENCH_AGAINST")) {
		s.revisions[revision] = s.buildProvider(revision)
	}
	return s
}

// buildProvider returns the provider of a git revision, which is kept for the next run.
func (s *suite) buildProvider(revision string) string {
	run := func(dir, program string, args ...string) string {
		cmd := exec.CommandContext(s.b.Context(), program, args...)
		cmd.Dir = dir
		return testenv.Output(s.b, cmd)
	}
	root := testenv.Root(s.b)
	commit := run(root, "git", "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	binary := filepath.Join(s.dir, "providers", commit)
	if _, err := os.Stat(binary); err != nil {
		fmt.Fprintf(os.Stdout, "Building the provider of %s.\n", revision)
		source := s.b.TempDir()
		run(root, "git", "archive", "--output", filepath.Join(source, "source.tar"), commit)
		run(source, "tar", "-xf", "source.tar")
		run(source, "go", "build", "-o", binary, "./provider/cmd/terraform-provider-cloudless")
	}
	return binary
}

// withPeers reports whether Nix's own commands are to be timed too.
func (s *suite) withPeers() bool {
	return s.otherProvider == "" && os.Getenv("CLOUDLESS_BENCH_PEERS") != "no"
}

// chosen returns those of some methods that are to be timed.
func (s *suite) chosen(methods ...string) []string {
	return slices.DeleteFunc(slices.Clone(methods), func(method string) bool {
		only := os.Getenv("CLOUDLESS_BENCH_ONLY")
		return (bench.IsPeer(method) && !s.withPeers()) || !strings.Contains(method, only)
	})
}

func recentNix(b *testing.B) (testhost.Nix, *version.Version) {
	var found []string
	for _, nix := range []testhost.Nix{testhost.OtherNix(), {}} {
		out, err := exec.CommandContext(b.Context(), filepath.Join(nix.Bin, "nix-build"), "--version").Output()
		if err != nil {
			continue
		}
		v, err := version.NewVersion(regexp.MustCompile(`\d+(\.\d+)+`).FindString(string(out)))
		if err == nil && v.GreaterThanOrEqual(oldestNix) {
			return nix, v
		}
		found = append(found, strings.TrimSpace(string(out)))
	}
	b.Fatalf("The benchmark needs Nix %s or newer, and found %q. "+
		"Put one on PATH, as `nix develop` does, or name its bin folder in CLOUDLESS_TEST_NIX.",
		oldestNix.Original(), found)
	return testhost.Nix{}, nil
}

func describeMachine(b *testing.B, nix *version.Version) string {
	processor := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		processor = string(match[1])
	}
	cli, _, _ := strings.Cut(testenv.Output(b, exec.CommandContext(b.Context(), tftest.CLI(), "version")), "\n")
	ssh, err := exec.CommandContext(b.Context(), testenv.Tool(b, "ssh"), "-V").CombinedOutput()
	testenv.Must(b, err)
	openSSH := strings.ReplaceAll(strings.Fields(string(ssh))[0], "_", " ")
	machine := fmt.Sprintf("%d cores (%s), Nix %s, %s, %s", runtime.NumCPU(), processor, nix, cli, openSSH)

	if idleCores(b) < float64(runtime.NumCPU())/2 {
		machine += busyNote
	}
	return machine
}

// idleCores returns how many cores have nothing to do in the next two seconds.
// The load average would still show the benchmark's own last pass.
func idleCores(b *testing.B) float64 {
	const period = 2 * time.Second
	idleSeconds := func() float64 {
		uptime, err := os.ReadFile("/proc/uptime")
		testenv.Must(b, err)
		var up, idle float64
		_, err = fmt.Sscan(string(uptime), &up, &idle)
		testenv.Must(b, err)
		return idle
	}
	before := idleSeconds()
	time.Sleep(period)
	return (idleSeconds() - before) / period.Seconds()
}

// measure runs one case, if it was asked for, and records it.
func (s *suite) measure(name string, run func(*suite, *testing.B) bench.Case) {
	s.b.Run(name, func(b *testing.B) {
		c := run(s, b)
		c.Machine = s.machine
		c.Partial = s.part > 1 || !s.withPeers() || os.Getenv("CLOUDLESS_BENCH_ONLY") != ""
		// The install's cases compare it with a deploy already, and 0.1.0 installed in another way.
		_, installs := c.Runs[bench.InstallCopy]
		// The checkout's modules need the checkout's provider.
		usesModules := name == bench.PlanRepeated || name == bench.PlanEmptyStore
		if !installs && !usesModules {
			c.Against = s.repeatWithRevisions(b, run)
		}
		if !b.Failed() {
			testenv.Must(b, bench.Record(s.results, name, c))
		}
	})
}

func (s *suite) repeatWithRevisions(b *testing.B, run func(*suite, *testing.B) bench.Case) map[string]bench.Runs {
	defer func() { s.otherProvider = "" }()
	runs := map[string]bench.Runs{}
	for _, revision := range slices.Sorted(maps.Keys(s.revisions)) {
		fmt.Fprintf(os.Stdout, "  The same with the provider of %s:\n", revision)
		s.otherProvider = s.revisions[revision]
		runs[revision] = run(s, b).Runs
	}
	return runs
}
