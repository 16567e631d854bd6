// Package nixstore knows store paths, speaks the protocol of `nix-store --serve`
// over any stream, and reaches the local store through that program.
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

// splitPath parts a clean file name into its store path and what lies below that.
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

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
