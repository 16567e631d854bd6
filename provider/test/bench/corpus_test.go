package bench_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"maps"
	"math"
	"math/rand/v2"
	"net/textproto"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const (
	// corpusVersion names the stores that are kept between runs. Raise it when this file makes other paths.
	corpusVersion = 1

	corpusPaths = 700
	// A program mentions a store path about once in this many bytes.
	pathEvery = 20_000
	// One package in this many has build IDs. In nixpkgs, those with separate debug information do.
	buildIDEvery = 3
)

var (
	notInNames  = regexp.MustCompile(`[^A-Za-z0-9+._-]`)
	dependency  = regexp.MustCompile(`(?:^|, )([a-z0-9][a-z0-9+.-]+)`)
	unitOrSetup = regexp.MustCompile(`^(usr/)?lib/(systemd|udev)/|^etc/`)

	// The initrd has the programs and libraries of these packages, as NixOS's initrd with systemd does.
	initrdPackages = []string{
		"bash", "coreutils", "e2fsprogs", "kmod", "libc6", "libgcrypt20", "libssl3", "libssl3t64", "libsystemd-shared",
		"lvm2", "mount", "systemd", "udev", "util-linux",
	}
	notInInitrd = regexp.MustCompile(`^usr/share/|/gconv/|/hwdb\.d/`)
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

// storePath makes up a path with the deb's version.
func (d deb) storePath(name, suffix, build string) string {
	return testhost.StorePath(notInNames.ReplaceAllString(name+"-"+d.version+suffix, "_"), build)
}

func checksum(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

// keepPart deletes all but about one entry in part. Its choice depends only on the last element of each name.
func keepPart[V any](entries map[string]V, part int) {
	maps.DeleteFunc(entries, func(name string, _ V) bool {
		return checksum(path.Base(name))/buildIDEvery%uint32(part) != 0
	})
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
			p := testhost.Package{Path: d.storePath(d.name, "", build)}
			for _, needed := range d.depends {
				if !visit(needed) {
					return false
				}
				if paths[needed] != "" && !slices.Contains(p.References, paths[needed]) {
					p.References = append(p.References, paths[needed])
				}
			}
			paths[name] = p.Path
			p.Files = d.files(b)
			mentionReferences(&p)
			if checksum(name)%buildIDEvery == 0 {
				renewBuildIDs(p)
			}
			return yield(p)
		}
		for _, name := range slices.Sorted(maps.Keys(debs)) {
			if !visit(name) {
				return
			}
		}
	}
}

// mentionReferences makes a package's files and references agree, as they do after a build by Nix: it mentions
// each of its references, and it refers to itself if it mentions itself.
func mentionReferences(p *testhost.Package) {
	candidates := append([]string{p.Path}, p.References...)
	mentionsItself := false
	for _, file := range p.Files {
		writePaths(file.Contents, candidates)
		mentionsItself = mentionsItself || bytes.Contains(file.Contents, []byte(p.Path))
	}
	if len(p.References) > 0 {
		p.Files["nix-support/propagated-build-inputs"] = testhost.File{Contents: []byte(strings.Join(p.References, " "))}
	}
	if mentionsItself {
		p.References = candidates
	}
}

// gear holds the constants of writePaths's rolling hash.
var gear = func() (table [256]uint64) {
	random := rand.NewPCG(1, 2)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// writePaths overwrites parts of a file with store paths. The 64 bytes before a place decide whether it gets one
// and which, so two versions of a program mention a path at the same places in their code, however it has moved.
func writePaths(contents []byte, paths []string) {
	const longestPath = 256
	var rolling uint64
	for at := 0; at+longestPath < len(contents); at++ {
		rolling = rolling<<1 + gear[contents[at]]
		if rolling < math.MaxUint64/pathEvery {
			copy(contents[at+1:], paths[rolling%uint64(len(paths))])
			at += longestPath
		}
	}
}

// renewBuildIDs gives each program a build ID that depends on the package's path. No rewriting of store hashes
// then turns one build into another.
func renewBuildIDs(p testhost.Package) {
	const idSize = 20
	// The head of a little-endian ELF note: the sizes of its name and its content, its type, and its name.
	note := []byte("\x04\x00\x00\x00\x14\x00\x00\x00\x03\x00\x00\x00GNU\x00")
	for name, file := range p.Files {
		if _, id, found := bytes.Cut(file.Contents, note); found {
			renewed := sha256.Sum256([]byte(p.Path + name))
			copy(id, renewed[:idSize])
		}
	}
}

// withUnits adds up to count of the packages' units and settings, as tiny paths.
func withUnits(packages iter.Seq[testhost.Package], build string, count int) iter.Seq[testhost.Package] {
	return func(yield func(testhost.Package) bool) {
		left := count
		for p := range packages {
			if !yield(p) {
				return
			}
			for _, name := range slices.Sorted(maps.Keys(p.Files)) {
				file := p.Files[name]
				smallFile := len(file.Contents) < 4000 && file.Target == ""
				if left > 0 && smallFile && unitOrSetup.MatchString(name) {
					left--
					if !yield(unit(notInNames.ReplaceAllString(name, "-"), build, file.Contents, p.Path)) {
						return
					}
				}
			}
		}
	}
}

// kernelPackages makes the three paths that boot a server: a kernel, its compressed modules and an initrd.
//
// nixpkgs builds the kernel reproducibly and without store paths inside, so the first two have the same contents
// in every build of one release. The initrd holds programs of the build, and is compressed as a whole.
func kernelPackages(b *testing.B, kernel deb, debs map[string]deb, build string, part int) []testhost.Package {
	image := map[string]testhost.File{}
	modules := map[string]testhost.File{}
	for name, file := range kernel.files(b) {
		if strings.HasPrefix(name, "boot/vmlinuz") {
			image["bzImage"] = testhost.File{Contents: file.Contents[:len(file.Contents)/part]}
		} else if strings.HasSuffix(name, ".ko.xz") {
			modules[strings.TrimPrefix(name, "usr/")] = file
		}
	}
	if len(image) == 0 || len(modules) == 0 {
		b.Fatalf("%s lacks a kernel or modules that are compressed with xz", kernel.tar)
	}
	keepPart(modules, part)
	initrd := map[string]testhost.File{"initrd": {Contents: makeInitrd(b, debs, build)}}
	return []testhost.Package{
		{Path: kernel.storePath("linux", "", build), Files: image},
		{Path: kernel.storePath("linux", "-modules", build), Files: modules},
		{Path: kernel.storePath("initrd-linux", "", build), Files: initrd},
	}
}

// makeInitrd returns programs and their names as one zstd stream.
func makeInitrd(b *testing.B, debs map[string]deb, build string) []byte {
	chosen := maps.Clone(debs)
	maps.DeleteFunc(chosen, func(name string, _ deb) bool { return !slices.Contains(initrdPackages, name) })
	var archive []byte
	for p := range packages(b, chosen, build) {
		for _, name := range slices.Sorted(maps.Keys(p.Files)) {
			if !notInInitrd.MatchString(name) {
				archive = fmt.Appendf(archive, "%s/%s\x00", p.Path, name)
				archive = append(archive, p.Files[name].Contents...)
			}
		}
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	testenv.Must(b, err)
	return encoder.EncodeAll(archive, nil)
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
			writePaths(contents, []string{testhost.StorePath(name, build)})
			_, err = file.Write(contents)
			testenv.Must(b, err)
			size -= len(contents)
		}
	}
	testenv.Must(b, file.Close())
	return store.Run("nix-store", "--add", dir)
}
