package push

import (
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// Below this many bytes, the programs that apply deltas take longer to start than the bytes to send.
const minDeltaBytes = 128 << 10

// chooseBases returns a base for each path that has one among the old paths.
func chooseBases(paths, old []nixstore.Info) map[nixstore.Path]nixstore.Info {
	bases := map[nixstore.Path]nixstore.Info{}
	index := newBaseIndex(old)
	var size int64
	for _, info := range paths {
		if base, found := index.baseFor(info); found {
			bases[info.Path] = base
			size += min(info.NarSize, base.NarSize)
		}
	}
	if size < minDeltaBytes {
		return nil
	}
	return bases
}

// A baseIndex finds, among the paths of older systems, the one that a new path most likely resembles.
type baseIndex struct {
	byName, byFamily map[string][]nixstore.Info
}

func newBaseIndex(old []nixstore.Info) baseIndex {
	x := baseIndex{byName: map[string][]nixstore.Info{}, byFamily: map[string][]nixstore.Info{}}
	for _, info := range old {
		name, family := info.Path.Name(), family(info.Path)
		x.byName[name] = append(x.byName[name], info)
		x.byFamily[family] = append(x.byFamily[family], info)
	}
	return x
}

// baseFor prefers the same name to another version, and then the nearest size.
func (x baseIndex) baseFor(path nixstore.Info) (base nixstore.Info, found bool) {
	distance := func(old nixstore.Info) int64 { return max(old.NarSize-path.NarSize, path.NarSize-old.NarSize) }
	for _, candidates := range [][]nixstore.Info{x.byName[path.Path.Name()], x.byFamily[family(path.Path)]} {
		for _, old := range candidates {
			// Both ends read all of a base, which a much smaller path does not repay.
			worthReading := old.NarSize <= 4*path.NarSize+1<<16
			nearest := !found || distance(old) < distance(base)
			if worthReading && nearest && old.Path != path.Path {
				base, found = old, true
			}
		}
		if found {
			break
		}
	}
	return base, found
}

// family is a name without its versions: "python3.13-requests-2.32.3-dist" gives "python-requests-dist".
func family(path nixstore.Path) string {
	name, version := path.Package()
	var words []string
	for word := range strings.SplitSeq(name, "-") {
		words = append(words, strings.TrimRight(word, "0123456789."))
	}
	for word := range strings.SplitSeq(version, "-") {
		if !strings.ContainsAny(word, "0123456789") {
			words = append(words, word)
		}
	}
	return strings.TrimSuffix(strings.Join(words, "-"), "-")
}
