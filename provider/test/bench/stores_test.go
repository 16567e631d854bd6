package bench_test

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// A closure is a set of store paths to deploy.
type closure struct {
	// name tells apart what add adds.
	name string
	add  func(*testing.B, *testhost.Store)
	// tops are those of the added paths that the system refers to.
	tops []string
	// toolbox, if two closures differ in it, makes every path of the stand-in systems around them differ too.
	toolbox string
}

// A system is a stand-in system, and a deployer's store that holds it.
type system struct {
	store *testhost.Store
	path  string
}

// debs reads one of the folders that fetch-corpus.sh fills.
func (s *suite) debs(b *testing.B, folder string) map[string]deb {
	fetch := exec.CommandContext(b.Context(), "./fetch-corpus.sh", filepath.Join(s.dir, "corpus"))
	fetch.Stdout = os.Stdout
	fetch.Stderr = os.Stderr
	testenv.Must(b, fetch.Run())
	debs := readDebs(b, filepath.Join(s.dir, "corpus", folder))
	if !strings.HasPrefix(folder, "kernel") {
		keepPart(debs, s.part)
	}
	return debs
}

// server is one build of the main corpus.
func (s *suite) server(build string) closure {
	all := func(b *testing.B) map[string]deb { return s.debs(b, "new") }
	c := s.withKernel("server-"+build, "kernel-new", corpusPaths/s.part, all)
	c.toolbox = build
	return c
}

// release is those packages of the server that come in two versions, in the version that is "old" or "new".
func (s *suite) release(age string) closure {
	return s.withKernel("release-"+age, "kernel-"+age, 0, func(b *testing.B) map[string]deb {
		earlier := s.debs(b, "old")
		if len(earlier) == 0 {
			b.Fatal("apt offers each package in one version only. " +
				"Add Debian's security suite to its sources, and delete .tools/bench/corpus.")
		}
		debs := s.debs(b, age)
		maps.DeleteFunc(debs, func(name string, _ deb) bool { return earlier[name].name == "" })
		return debs
	})
}

// withKernel is a closure of packages and the kernel in a folder of the corpus.
// Units bring the number of its paths up to about paths.
func (s *suite) withKernel(name, kernelFolder string, paths int, choose func(*testing.B) map[string]deb) closure {
	programs := testhost.StorePath("system-path", name)
	boot := testhost.StorePath("boot", name)
	add := func(b *testing.B, store *testhost.Store) {
		debs := choose(b)
		addBelow(store, programs, withUnits(packages(b, debs, name), name, paths-len(debs)))
		for _, kernel := range s.debs(b, kernelFolder) {
			addBelow(store, boot, slices.Values(kernelPackages(b, kernel, debs, name, s.part)))
		}
	}
	return closure{name: name, add: add, tops: []string{programs, boot}}
}

// noKernel leaves the kernel, its modules and the initrd out of what withKernel returned.
func (c closure) noKernel() closure {
	c.tops = c.tops[:1]
	return c
}

// libraries is the second corpus.
func (s *suite) libraries() closure {
	const name = "libraries"
	top := testhost.StorePath("system-path", name)
	add := func(b *testing.B, store *testhost.Store) { addBelow(store, top, packages(b, s.debs(b, name), name)) }
	return closure{name: name, add: add, tops: []string{top}}
}

// own is the closure of a path in the user's store, or of a link to one.
func (s *suite) own(b *testing.B, path string) closure {
	if !strings.HasPrefix(path, "/nix/store/") {
		target, err := filepath.EvalSymlinks(path)
		if err != nil || !strings.HasPrefix(target, "/nix/store/") {
			b.Fatalf("%q is neither a store path nor a link to one. Name a system such as ./result.", path)
		}
		path = target
	}
	add := func(b *testing.B, store *testhost.Store) {
		from := cmp.Or(os.Getenv("CLOUDLESS_BENCH_STORE"), "auto")
		testenv.Output(b, exec.CommandContext(b.Context(), s.nix.Program(b, "nix"),
			"--extra-experimental-features", "nix-command",
			"copy", "--no-check-sigs", "--from", from, "--to", store.Root, path))
	}
	return closure{name: filepath.Base(path), add: add, tops: []string{path}}
}

// addBelow adds packages to a store, and then the path top, which links to them all.
func addBelow(store *testhost.Store, top string, packages iter.Seq[testhost.Package]) {
	all := testhost.Package{Path: top, Files: map[string]testhost.File{}}
	store.AddEach(func(yield func(testhost.Package) bool) {
		for p := range packages {
			all.References = append(all.References, p.Path)
			all.Files[nixstore.Path(p.Path).Name()] = testhost.File{Target: p.Path}
			if !yield(p) {
				return
			}
		}
		yield(all)
	})
}

// openStore returns a store that holds these closures and no other. It is filled once, and kept for later runs.
func (s *suite) openStore(b *testing.B, closures ...closure) *testhost.Store {
	var names []string
	for _, c := range closures {
		names = append(names, c.name)
	}
	slices.Sort(names)
	dir := filepath.Join(s.dir, "corpus", fmt.Sprintf("stores-v%d-part%d", corpusVersion, s.part))
	testenv.Must(b, os.MkdirAll(dir, 0o755))
	store := testhost.NewStore(b, s.nix)
	store.Root = filepath.Join(dir, strings.Join(names, "_"))

	// Another run of the benchmark may be filling the same store.
	lock, err := os.Create(store.Root + ".lock")
	testenv.Must(b, err)
	defer lock.Close()
	testenv.Must(b, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	complete := filepath.Join(store.Root, "complete")
	if _, err := os.Stat(complete); err != nil {
		fmt.Fprintf(os.Stdout, "  Filling %s.\n", store.Root)
		testenv.Must(b, guest.Remove(store.Root))
		for _, c := range closures {
			c.add(b, store)
		}
		testenv.WriteFile(b, complete, "")
	}
	return store
}

// system returns the system of a closure, in a store that also holds the others.
func (s *suite) system(b *testing.B, c closure, others ...closure) system {
	store := s.openStore(b, append(others, c)...)
	testenv.WriteFile(b, filepath.Join(store.Busybox, "build"), c.toolbox)
	key := fmt.Sprint(store.Root, c.tops)
	if s.built[key] == "" {
		s.built[key] = store.System(testhost.System{References: c.tops})
		// Otherwise the first way of copying would fill the page cache for the others.
		paths := strings.Fields(store.Run("nix-store", "--query", "--requisites", s.built[key]))
		read := store.Command("nix-store", append([]string{"--export"}, paths...)...)
		read.Stdout = io.Discard
		testenv.Must(b, read.Run())
	}
	return system{store, s.built[key]}
}

// missing returns the paths of a system that a host lacks if it has only old, which may be the zero system.
func (s *suite) missing(b *testing.B, old, wanted system) (paths []string, bytes int64) {
	has := map[string]bool{}
	if old.path != "" {
		for path := range strings.FieldsSeq(old.store.Run("nix-store", "--query", "--requisites", old.path)) {
			has[path] = true
		}
	}
	store := nixstore.Store{Program: s.nix.Program(b, "nix-store"), Env: wanted.store.Env()}
	infos, err := store.Closure(b.Context(), nixstore.Path(wanted.path))
	testenv.Must(b, err)
	for _, info := range infos {
		if !has[string(info.Path)] {
			paths = append(paths, string(info.Path))
			bytes += info.NarSize
		}
	}
	slices.Sort(paths)
	return paths, bytes
}

// describe says how much a host with the old system lacks.
func (s *suite) describe(b *testing.B, old, wanted system) string {
	paths, bytes := s.missing(b, old, wanted)
	return fmt.Sprintf("%d paths, %.1f MB", len(paths), float64(bytes)/1e6)
}
