package testhost

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// A Package is a store path that is added as it stands, which is far quicker than building one.
type Package struct {
	Path string
	// Files are named from the top of the path. The name "" makes the path itself a file.
	Files      map[string]File
	References []string
}

// A File is a link if it has a Target.
type File struct {
	Contents   []byte
	Executable bool
	Target     string
}

// StorePath makes up a store path, whose hash depends on the name and the seed.
func StorePath(name, seed string) string {
	const base32 = "0123456789abcdfghijklmnpqrsvwxyz"
	hash := sha256.Sum256([]byte(seed + "/" + name))
	for i, b := range hash {
		hash[i] = base32[b%32]
	}
	return "/nix/store/" + string(hash[:]) + "-" + name
}

// Add makes packages valid in the store, each after its references, and returns the path of the last.
func (s *Store) Add(packages ...Package) string {
	s.t.Helper()
	s.AddEach(slices.Values(packages))
	return packages[len(packages)-1].Path
}

// AddEach is Add for more packages than should be in memory at once.
func (s *Store) AddEach(packages iter.Seq[Package]) {
	s.t.Helper()
	cmd := s.Command("nix-store", "--import")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	testenv.Must(s.t, err)
	testenv.Must(s.t, cmd.Start())

	const exportMagic = 0x4558494e
	w := exporter{bufio.NewWriter(stdin)}
	for p := range packages {
		w.number(1)
		w.words("nix-archive-1")
		w.node(p.Files)
		w.number(exportMagic)
		w.words(p.Path)
		w.number(len(p.References))
		w.words(p.References...)
		w.words("") // the deriver
		w.number(0) // no signature
	}
	w.number(0)
	_ = w.Flush() // Nix says why it stopped reading
	stdin.Close()
	if err := cmd.Wait(); err != nil {
		s.t.Fatalf("nix-store --import: %v\n%s", err, &stderr)
	}
}

// An exporter writes the format of `nix-store --export`. Errors show when it is flushed.
type exporter struct{ *bufio.Writer }

func (w exporter) number(n int) { _ = binary.Write(w, binary.LittleEndian, uint64(n)) }

func (w exporter) words(words ...string) {
	for _, word := range words {
		w.number(len(word))
		_, _ = io.WriteString(w, word)
		_, _ = w.Write(make([]byte, -len(word)&7))
	}
}

func (w exporter) node(files map[string]File) {
	w.words("(", "type")
	defer w.words(")")
	file, isFile := files[""]
	switch {
	case isFile && file.Target != "":
		w.words("symlink", "target", file.Target)
	case isFile && file.Executable:
		w.words("regular", "executable", "", "contents", string(file.Contents))
	case isFile:
		w.words("regular", "contents", string(file.Contents))
	default:
		w.words("directory")
		children := map[string]map[string]File{}
		for name, file := range files {
			child, below, _ := strings.Cut(name, "/")
			if children[child] == nil {
				children[child] = map[string]File{}
			}
			children[child][below] = file
		}
		for _, child := range slices.Sorted(maps.Keys(children)) {
			w.words("entry", "(", "name", child, "node")
			w.node(children[child])
			w.words(")")
		}
	}
}
