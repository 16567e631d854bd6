package bench_test

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/textproto"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const (
	corpusPaths = 700
	// A rebuilt program differs about this often from the last build.
	hashEvery = 20_000
)

var (
	notInNames  = regexp.MustCompile(`[^A-Za-z0-9+._-]`)
	dependency  = regexp.MustCompile(`(?:^|, )([a-z0-9][a-z0-9+.-]+)`)
	unitOrSetup = regexp.MustCompile(`^(usr/)?lib/(systemd|udev)/|^etc/`)
)

// A deb is a Debian package that fetch-corpus.sh has unpacked.
type deb struct {
	name, version string
	depends       []string
	tar           string
}

func readDebs(b *testing.B, dir string) map[string]deb {
	controls, err := filepath.Glob(filepath.Join(dir, "*.control"))
	testenv.Must(b, err)
	debs := map[string]deb{}
	for _, control := range controls {
		text, err := os.ReadFile(control)
		testenv.Must(b, err)
		fields, err := textproto.NewReader(bufio.NewReader(strings.NewReader(string(text) + "\n"))).ReadMIMEHeader()
		testenv.Must(b, err)
		d := deb{
			name:    fields.Get("Package"),
			version: fields.Get("Version"),
			tar:     strings.TrimSuffix(control, ".control") + ".tar",
		}
		for _, match := range dependency.FindAllStringSubmatch(fields.Get("Pre-Depends")+", "+fields.Get("Depends"), -1) {
			d.depends = append(d.depends, match[1])
		}
		debs[d.name] = d
	}
	return debs
}

func (d deb) files(b *testing.B) map[string]testhost.File {
	archive, err := os.Open(d.tar)
	testenv.Must(b, err)
	defer archive.Close()
	files := map[string]testhost.File{}
	for entries := tar.NewReader(archive); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Must(b, err)
		switch name := path.Clean(entry.Name); entry.Typeflag {
		case tar.TypeReg:
			contents := make([]byte, entry.Size)
			_, err := io.ReadFull(entries, contents)
			testenv.Must(b, err)
			files[name] = testhost.File{Contents: contents, Executable: entry.Mode&0o100 != 0}
		case tar.TypeSymlink, tar.TypeLink:
			files[name] = testhost.File{Target: entry.Linkname}
		}
	}
}

// packages makes a store path of each deb, after those that it depends on. Nix allows no cycles, so they are cut.
func packages(b *testing.B, debs map[string]deb, build string) iter.Seq[testhost.Package] {
	return func(yield func(testhost.Package) bool) {
		paths, seen := map[string]string{}, map[string]bool{}
		var visit func(string) bool
		visit = func(name string) bool {
			d, ok := debs[name]
			if !ok || seen[name] {
				return true
			}
			seen[name] = true
			p := testhost.Package{Path: testhost.StorePath(notInNames.ReplaceAllString(d.name+"-"+d.version, "_"), build)}
			for _, needed := range d.depends {
				if !visit(needed) {
					return false
				}
				if paths[needed] != "" {
					p.References = append(p.References, paths[needed])
				}
			}
			p.Files, paths[name] = d.files(b), p.Path
			return yield(p)
		}
		for _, name := range slices.Sorted(maps.Keys(debs)) {
			if !visit(name) {
				return
			}
		}
	}
}

// serverCorpus is packages with store hashes written into them, as Nix's builds
// have, and enough of their units and settings as tiny paths to make corpusPaths.
func serverCorpus(b *testing.B, debs map[string]deb, build string) iter.Seq[testhost.Package] {
	return func(yield func(testhost.Package) bool) {
		tiny := corpusPaths - len(debs)
		for p := range packages(b, debs, build) {
			writeHashes(p)
			if !yield(p) {
				return
			}
			for _, name := range slices.Sorted(maps.Keys(p.Files)) {
				file := p.Files[name]
				smallFile := len(file.Contents) < 4000 && file.Target == ""
				if tiny > 0 && smallFile && unitOrSetup.MatchString(name) {
					tiny--
					if !yield(unit(notInNames.ReplaceAllString(name, "-"), build, file.Contents, p.Path)) {
						return
					}
				}
			}
		}
	}
}

// writeHashes overwrites parts of a package's files with the hashes of itself and its references.
func writeHashes(p testhost.Package) {
	mentioned := append([]string{p.Path}, p.References...)
	for _, file := range p.Files {
		for at := hashEvery / 2; at+32 <= len(file.Contents); at += hashEvery {
			copy(file.Contents[at:], nixstore.Path(mentioned[at/hashEvery%len(mentioned)]).Hash())
		}
	}
}

func unit(name, build string, text []byte, reference string) testhost.Package {
	return testhost.Package{
		Path: testhost.StorePath("unit-"+name, build), References: []string{reference},
		Files: map[string]testhost.File{"": {Contents: fmt.Appendf(nil, "# %s\n%s", reference, text)}},
	}
}

// tinyPaths is a tree of paths the size of a unit.
func tinyPaths(count int) iter.Seq[testhost.Package] {
	return func(yield func(testhost.Package) bool) {
		build := fmt.Sprint(count)
		for i := range count {
			parent := testhost.StorePath(fmt.Sprintf("unit-n%d", i/2), build)
			text := fmt.Appendf(nil, "[Service]\nExecStart=%s/bin/serve --id %d\n", parent, i)
			if !yield(unit(fmt.Sprintf("n%d", i), build, text, parent)) {
				return
			}
		}
	}
}

// largePath adds a path of one file that repeats the debs, with the build's hash written into it.
func largePath(b *testing.B, store *testhost.Store, debs map[string]deb, build string, size int) string {
	dir := filepath.Join(b.TempDir(), "large-1.0")
	file, err := os.Create(testenv.WriteFile(b, filepath.Join(dir, "data"), ""))
	testenv.Must(b, err)
	defer os.RemoveAll(dir)
	for size > 0 {
		for _, name := range slices.Sorted(maps.Keys(debs)) {
			contents, err := os.ReadFile(debs[name].tar)
			testenv.Must(b, err)
			contents = contents[:min(len(contents), size)]
			files := map[string]testhost.File{"": {Contents: contents}}
			writeHashes(testhost.Package{Path: testhost.StorePath(name, build), Files: files})
			_, err = file.Write(contents)
			testenv.Must(b, err)
			size -= len(contents)
		}
	}
	testenv.Must(b, file.Close())
	return store.Run("nix-store", "--add", dir)
}
