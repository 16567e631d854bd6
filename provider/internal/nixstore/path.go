// Package nixstore reads Nix stores through `nix-store --serve`, whose wire
// format, unlike Nix's JSON, is the same in every release.
//
// A Request encodes commands and Replies decodes the answers. Both work on any
// stream, so the package push uses them over SSH. A Store starts nix-store on
// this machine, to list closures, read files and fetch from binary caches; a
// Session is one such process. Roots keep local paths from garbage collection.
package nixstore

import (
	"fmt"
	"regexp"
	"strings"
)

// Dir is the folder that every store path names, wherever the store keeps its files.
const Dir = "/nix/store"

const hashLength = 32

// The hash is in Nix's base 32, which leaves out e, o, t and u.
var pathPattern = regexp.MustCompile(`^` + Dir + `/[0-9a-df-np-sv-z]{32}-[A-Za-z0-9+._?=-]{1,211}$`)

// A Path is a store path: /nix/store/HASH-NAME and nothing below it.
// Its methods need a value that ParsePath accepts.
type Path string

// ParsePath checks that s is a store path.
func ParsePath(s string) (Path, error) {
	if !pathPattern.MatchString(s) {
		return "", fmt.Errorf("%q is not a store path, which looks like %s/HASH-NAME", s, Dir)
	}
	return Path(s), nil
}

// splitPath splits a clean file name into its store path and what lies below that.
func splitPath(file string) (path Path, below string, ok bool) {
	rest, ok := strings.CutPrefix(file, Dir+"/")
	if !ok {
		return "", "", false
	}
	base, below, _ := strings.Cut(rest, "/")
	path, err := ParsePath(Dir + "/" + base)
	return path, below, err == nil
}

// Hash returns the 32 characters that tell paths of one name apart.
func (p Path) Hash() string { return string(p[len(Dir)+1:][:hashLength]) }

// Name returns what follows the hash, such as "openssl-3.4.1-bin".
func (p Path) Name() string { return string(p[len(Dir)+1+hashLength+1:]) }

// Package splits the name as Nix does, at the first dash that no letter follows.
// The name of an output stays in the version: "openssl" and "3.4.1-bin".
func (p Path) Package() (name, version string) {
	full := p.Name()
	for i := range len(full) - 1 {
		if full[i] == '-' && !isLetter(full[i+1]) {
			return full[:i], full[i+1:]
		}
	}
	return full, ""
}

func isLetter(c byte) bool { return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') }

// Info is what a store knows about a valid path.
type Info struct {
	Path       Path
	Deriver    Path // empty when unknown
	References []Path
	// NarHash and NarSize describe the path's archive, the form in which it travels.
	NarHash        string
	NarSize        int64
	ContentAddress string
	Signatures     []string
}

// Paths returns the path of each info.
func Paths(infos []Info) []Path {
	paths := make([]Path, len(infos))
	for i, info := range infos {
		paths[i] = info.Path
	}
	return paths
}

// Size returns the size of all the archives together.
func Size(infos []Info) (size int64) {
	for _, info := range infos {
		size += info.NarSize
	}
	return size
}

// sortByReferences puts every path after those that it refers to, the order in which a store takes them.
func sortByReferences(infos []Info) []Info {
	unvisited := make(map[Path]Info, len(infos))
	for _, info := range infos {
		unvisited[info.Path] = info
	}
	sorted := make([]Info, 0, len(infos))
	var visit func(Path)
	visit = func(path Path) {
		info, ok := unvisited[path]
		if !ok {
			return
		}
		delete(unvisited, path)
		for _, reference := range info.References {
			visit(reference)
		}
		sorted = append(sorted, info)
	}
	for _, info := range infos {
		visit(info.Path)
	}
	return sorted
}
