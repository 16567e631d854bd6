package bench_test

import (
	"fmt"
	"iter"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-version"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

const busyNote = ", while other work kept every core busy, which distorts the times"

var oldestNix = version.Must(version.NewVersion("2.26"))

// A suite is what the cases share: the corpus, and a deployer's store that holds it.
type suite struct {
	b       *testing.B
	dir     string
	nix     testhost.Nix
	machine string
	store   *testhost.Store
	debs    map[string]deb
	servers map[string]string

	// revisions holds the provider of each git revision that the checkout is compared with.
	revisions map[string]string
	// otherProvider is one of those while a case is repeated with it.
	otherProvider string
}

func newSuite(b *testing.B) *suite {
	s := &suite{b: b, dir: filepath.Join(testenv.Root(b), ".tools", "bench"), servers: map[string]string{}}
	var nixVersion *version.Version
	s.nix, nixVersion = recentNix(b)
	s.machine = describeMachine(b, nixVersion)

	fetch := exec.CommandContext(b.Context(), "./fetch-corpus.sh", filepath.Join(s.dir, "corpus"))
	fetch.Stdout, fetch.Stderr = os.Stdout, os.Stderr
	testenv.Must(b, fetch.Run())
	s.debs = readDebs(b, filepath.Join(s.dir, "corpus", "new"))
	s.store = testhost.NewStore(b, s.nix)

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

	var load float64
	loadavg, _ := os.ReadFile("/proc/loadavg")
	if _, err := fmt.Sscan(string(loadavg), &load); err == nil && load > float64(runtime.NumCPU()) {
		machine += busyNote
	}
	return machine
}

// addClosure adds packages to the store, and a path that refers to them all, which it returns.
func (s *suite) addClosure(build string, packages iter.Seq[testhost.Package]) string {
	all := testhost.Package{Path: testhost.StorePath("system-path", build), Files: map[string]testhost.File{}}
	s.store.AddEach(func(yield func(testhost.Package) bool) {
		for p := range packages {
			all.References = append(all.References, p.Path)
			all.Files[nixstore.Path(p.Path).Name()] = testhost.File{Target: p.Path}
			if !yield(p) {
				return
			}
		}
		yield(all)
	})
	return all.Path
}

// server returns a path that refers to one build of the corpus.
func (s *suite) server(build string) string {
	if s.servers[build] == "" {
		s.servers[build] = s.addClosure(build, serverCorpus(s.b, s.debs, build))
	}
	return s.servers[build]
}

// system builds a stand-in system around a path.
func (s *suite) system(path string) string {
	return s.store.System(testhost.System{References: []string{path}})
}

func (s *suite) describe(system string) string {
	store := nixstore.Store{Program: s.nix.Program(s.b, "nix-store"), Env: s.store.Env()}
	closure, err := store.Closure(s.b.Context(), nixstore.Path(system))
	testenv.Must(s.b, err)
	return fmt.Sprintf("%d paths, %.0f MB", len(closure), float64(nixstore.Size(closure))/1e6)
}

// measure runs one case, if it was asked for, and records it.
func (s *suite) measure(name string, run func(*suite, *testing.B) bench.Case) {
	s.b.Run(name, func(b *testing.B) {
		c := run(s, b)
		c.Machine = s.machine
		// The install's cases compare it with a deploy already, and 0.1.0 installed in another way.
		if _, installs := c.Runs[bench.InstallCopy]; !installs {
			c.Against = s.repeatWithRevisions(b, run)
		}
		if !b.Failed() {
			testenv.Must(b, bench.Record(filepath.Join(s.dir, "results.json"), name, c))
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
