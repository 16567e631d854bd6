package push

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// runOnHost makes packages the host's running system, without their passing through the deployer's store.
func (r *rig) runOnHost(packages ...testhost.Package) {
	elsewhere := testhost.NewStore(r.t, testhost.Nix{})
	top := elsewhere.Add(packages...)
	r.host.Copy(elsewhere, top)
	r.host.Run(`ln -sfn "$1" /run/current-system`, top)
}

// mentioning returns a package whose noise is interrupted by its own path and those of its references.
func mentioning(name, build, seed string, size int, references ...string) testhost.Package {
	p := file(name, build, noise(seed, size), references...)
	p.References = append(p.References, p.Path)
	for i, at := 0, 0; at+300 < size; i, at = i+1, at+3000 {
		copy(p.Files["data"].Contents[at:], p.References[i%len(p.References)])
	}
	return p
}

// rebuiltSystem has what makes real systems hard to pair. Two builds of it differ only in store paths.
func rebuiltSystem(build string) []testhost.Package {
	libc := mentioning("libc-2.4"+build, build, "libc", 2*mb)
	// Only the paths that refer to these two tell them apart.
	source := mentioning("source", build+"a", "one", mb, libc.Path)
	otherSource := mentioning("source", build+"b", "other", mb, libc.Path)
	program := mentioning("web-1.0", build, "web", mb, libc.Path, source.Path)
	library := mentioning("web-1.0-lib", build, "lib", mb, otherSource.Path)
	top := file("system", build, nil, program.Path, library.Path)
	top.Files["bin"] = testhost.File{Target: program.Path + "/bin"}
	top.Files[nixstore.Path(library.Path).Hash()+".conf"] = testhost.File{Target: library.Path}
	return []testhost.Package{libc, source, otherSource, program, library, top}
}

func TestARebuildGoesAsDeltasByTheHostsHashesAlone(t *testing.T) {
	inBothMixes(t, func(t *testing.T, r *rig) {
		r.runOnHost(rebuiltSystem("1")...)
		r.host.Hide("cksum")
		result := r.push(r.request(r.store.Add(rebuiltSystem("2")...)))
		if result.Deltas < 5 || result.Sent+r.relay.Received() > 80_000 || strings.Contains(r.log(), "whole") {
			t.Errorf("%s, %d bytes back\n%s", result.Progress, r.relay.Received(), r.log())
		}
	})
}

// release returns a system whose second version has another build ID, more code and other compressed modules.
func release(version string) []testhost.Package {
	libc := mentioning("libc-2.40", version, "libc", mb)
	program := mentioning("web-1."+version, version, "web", 4*mb, libc.Path)
	contents := program.Files["data"].Contents
	copy(contents[1000:], noise("build ID "+version, 20))
	if version != "1" {
		program.Files["data"] = testhost.File{Contents: slices.Insert(contents, mb, noise("code", 10_001)...)}
		program.References = append(program.References, testhost.StorePath("modules", version))
	}
	modules := file("modules", version, noise("modules "+version, mb/4))
	return []testhost.Package{libc, modules, program, file("system", version, nil, program.Path, modules.Path)}
}

const listChecksumFolders = `find /dev/shm /tmp -maxdepth 1 -name 'tmp.*'`

func TestAReleaseGoesAsDeltasByChecksumsThatLeaveNoFiles(t *testing.T) {
	r := newRig(t, otherOnHost, testhost.Link{})
	r.runOnHost(release("1")...)
	// The deployer has an older system that the host lacks, so the host's own is listed only on demand.
	stale := r.store.Add(file("system", "0", nil))
	request := r.request(r.store.Add(release("2")...), stale)
	record := request.Progress
	request.Progress = func(p Progress) {
		record(p)
		// The bases must outlast a garbage collection, even once the old system has no root.
		if strings.HasPrefix(p.Event, "comparing") {
			r.host.Run(`rm /run/current-system; nix-store --gc`)
		}
	}
	result := r.push(request)
	if result.Sent > mb/4+60_000 || r.relay.Received() > 25_000 || strings.Contains(r.log(), "whole") {
		t.Errorf("%s, %d bytes back\n%s", result.Progress, r.relay.Received(), r.log())
	}
	testhost.Eventually(t, "the blocks are deleted", func() bool { return r.host.Run(listChecksumFolders) == "" })
}

func TestPathsGoWholeWhenTheHostsOwnBaseIsOfNoUse(t *testing.T) {
	t.Parallel()
	old := release("1")
	for name, c := range map[string]struct {
		spoil   func(r *rig)
		event   string
		atLeast int64
	}{
		"no cksum": {func(r *rig) { r.host.Hide("cksum") }, "gave no checksums", 4 * mb},
		"no room for the blocks": {
			func(r *rig) { r.host.Run(`mount -t tmpfs -o size=64K none /dev/shm`) }, "gave no checksums", 4 * mb,
		},
		"other contents than its hash says": {
			func(r *rig) { damage(r.t, r.host.Path(old[0].Path), noise("other", mb)) }, "did not apply", mb,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, otherOnDeployer, testhost.Link{})
			r.runOnHost(old...)
			c.spoil(r)
			result := r.push(r.request(r.store.Add(release("2")...)))
			if result.Sent < c.atLeast || !strings.Contains(r.log(), c.event) {
				t.Errorf("%s\n%s", result.Progress, r.log())
			}
			testhost.Eventually(t, "the blocks are deleted", func() bool { return r.host.Run(listChecksumFolders) == "" })
		})
	}
}

func TestNothingIsAskedForASmallChangeOrAnUnlikeSystem(t *testing.T) {
	old := nixstore.Path(testhost.StorePath("etc", "1"))
	// This control has no session, so any question would fail.
	p := &push{control: &control{listed: true, running: []nixstore.Path{old}}}
	for name, size := range map[string]int64{"etc": mb, "database": 100 * mb} {
		missing := []nixstore.Info{{Path: nixstore.Path(testhost.StorePath(name, "2")), NarSize: size}}
		if bases, err := p.findHostBases(t.Context(), missing); len(bases) > 0 || err != nil {
			t.Errorf("%s: got %v, %v", name, bases, err)
		}
	}
}

func TestReferencesAreRenamedThoughSomeCameOrWent(t *testing.T) {
	path := func(name, build string) nixstore.Path { return nixstore.Path(testhost.StorePath(name, build)) }
	old := nixstore.Info{Path: path("web", "1"), References: []nixstore.Path{
		path("dropped", "1"), path("kept", ""), path("ssl-3.1", "1"), path("zlib", "1"),
	}}
	info := nixstore.Info{Path: path("web", "2"), References: []nixstore.Path{
		path("added", "2"), path("kept", ""), path("ssl-3.10", "2"), path("zlib", "2"),
	}}
	got := pairPaths([]nixstore.Info{info}, []nixstore.Info{old})[0].renames
	want := fmt.Sprint([]any{
		rename(info.Path, old.Path),
		rename(path("zlib", "2"), path("zlib", "1")),
		rename(path("ssl-3.10", "2"), path("ssl-3.1", "1")),
	})
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAProofServesEveryHostOfAPool(t *testing.T) {
	t.Parallel()
	store := testhost.NewStore(t, testhost.Nix{})
	local := nixstore.Store{Program: store.Nix.Program(t, "nix-store"), Env: store.Env()}
	closure := func(build string) []nixstore.Info {
		infos, err := local.Closure(t.Context(), nixstore.Path(store.Add(mentioning("web", build, "web", 9000))))
		testenv.Must(t, err)
		return infos
	}
	pairs := pairPaths(closure("2"), closure("1"))
	shared := newProofs()
	for _, from := range []nixstore.Store{local, {Program: "/nonexistent"}} {
		bases := &hostBases{byPath: map[nixstore.Path]deltaBase{}}
		if _, err := shared.prove(t.Context(), from, pairs, bases); err != nil || len(bases.byPath) != 1 {
			t.Errorf("with %s: got %v, %v", from.Program, bases.byPath, err)
		}
	}
}

func TestTheHostsListsAreReadExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var paths []nixstore.Path
		var list, lines bytes.Buffer
		cksums := rapid.SliceOf(rapid.Uint32()).Draw(t, "checksums")
		for _, cksum := range cksums {
			paths = append(paths, nixstore.Path(testhost.StorePath("path", fmt.Sprint(cksum))))
			fmt.Fprintln(&list, paths[len(paths)-1])
			fmt.Fprintln(&lines, cksum)
		}
		list.WriteString("\nnext")
		r := bufio.NewReader(&list)
		if got, err := readPathList(r); err != nil || !slices.Equal(got, paths) || r.Buffered() != len("next") {
			t.Fatalf("got %v, %v", got, err)
		}
		scanner := bufio.NewScanner(&lines)
		if got, err := readChecksums(scanner, len(cksums)); err != nil || !slices.Equal(got, cksums) {
			t.Fatalf("got %v, %v", got, err)
		}
		if _, err := readChecksums(scanner, 1); err == nil {
			t.Fatal("read a checksum after the end")
		}
	})
}

func FuzzHostsLists(f *testing.F) {
	f.Add(testhost.StorePath("path", "") + "\nother\n\n")
	f.Add("4294967295\n4294967296\n")
	f.Fuzz(func(t *testing.T, text string) {
		paths, _ := readPathList(bufio.NewReader(strings.NewReader(text)))
		for _, path := range paths {
			if _, err := nixstore.ParsePath(string(path)); err != nil {
				t.Error(err)
			}
		}
		if cksums, err := readChecksums(bufio.NewScanner(strings.NewReader(text)), 2); err == nil && len(cksums) != 2 {
			t.Errorf("got %v", cksums)
		}
	})
}
