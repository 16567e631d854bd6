package bench_test

import (
	"fmt"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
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

// A lab is what the cases share: the corpus, and a deployer's store that holds it.
type lab struct {
	b       *testing.B
	dir     string
	nix     testhost.Nix
	machine string
	store   *testhost.Store
	debs    map[string]deb
	servers map[string]string
}

func newLab(b *testing.B) *lab {
	l := &lab{b: b, dir: filepath.Join(testenv.Root(b), ".tools", "bench"), servers: map[string]string{}}
	var nixVersion *version.Version
	l.nix, nixVersion = recentNix(b)
	l.machine = describeMachine(b, nixVersion)

	fetch := exec.CommandContext(b.Context(), "./fetch-corpus.sh", filepath.Join(l.dir, "corpus"))
	fetch.Stdout, fetch.Stderr = os.Stdout, os.Stderr
	testenv.Must(b, fetch.Run())
	l.debs = readDebs(b, filepath.Join(l.dir, "corpus", "new"))
	l.store = testhost.NewStore(b, l.nix)
	return l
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
	b.Fatalf("The benchmark needs Nix %s or newer, and found %q. Put one on PATH, as `nix develop` does, or name its bin folder in CLOUDLESS_TEST_NIX.",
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
	machine := fmt.Sprintf("%d cores (%s), Nix %s, %s, %s", runtime.NumCPU(), processor, nix, cli, strings.ReplaceAll(strings.Fields(string(ssh))[0], "_", " "))

	var load float64
	loadavg, _ := os.ReadFile("/proc/loadavg")
	if _, err := fmt.Sscan(string(loadavg), &load); err == nil && load > float64(runtime.NumCPU()) {
		machine += busyNote
	}
	return machine
}

// gather adds packages to the store, and a path that refers to them all, which it returns.
func (l *lab) gather(build string, packages iter.Seq[testhost.Package]) string {
	all := testhost.Package{Path: testhost.StorePath("system-path", build), Files: map[string]testhost.File{}}
	l.store.AddEach(func(yield func(testhost.Package) bool) {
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
func (l *lab) server(build string) string {
	if l.servers[build] == "" {
		l.servers[build] = l.gather(build, serverCorpus(l.b, l.debs, build))
	}
	return l.servers[build]
}

// system builds a stand-in system around a path.
func (l *lab) system(path string) string {
	return l.store.System(testhost.System{References: []string{path}})
}

func (l *lab) describe(system string) string {
	store := nixstore.Store{Program: l.nix.Program(l.b, "nix-store"), Env: l.store.Env()}
	closure, err := store.Closure(l.b.Context(), nixstore.Path(system))
	testenv.Must(l.b, err)
	return fmt.Sprintf("%d paths, %.0f MB", len(closure), float64(nixstore.Size(closure))/1e6)
}

// measure runs one case, if it was asked for, and records it.
func (l *lab) measure(name string, run func(*lab, *testing.B) bench.Case) {
	l.b.Run(name, func(b *testing.B) {
		c := run(l, b)
		c.Machine = l.machine
		if !b.Failed() {
			testenv.Must(b, bench.Record(filepath.Join(l.dir, "results.json"), name, c))
		}
	})
}
