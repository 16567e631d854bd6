package push

import (
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A catalog finds, among the paths of older systems, the one that a new path most likely resembles.
type catalog struct {
	byName, byFamily map[string][]nixstore.Info
}

func newCatalog(old []nixstore.Info) catalog {
	c := catalog{byName: map[string][]nixstore.Info{}, byFamily: map[string][]nixstore.Info{}}
	for _, info := range old {
		name, family := info.Path.Name(), family(info.Path)
		c.byName[name] = append(c.byName[name], info)
		c.byFamily[family] = append(c.byFamily[family], info)
	}
	return c
}

// baseFor prefers the same name to another version, and then the nearest size.
func (c catalog) baseFor(path nixstore.Info) (base nixstore.Info, found bool) {
	distance := func(old nixstore.Info) int64 { return max(old.NarSize-path.NarSize, path.NarSize-old.NarSize) }
	for _, candidates := range [][]nixstore.Info{c.byName[path.Path.Name()], c.byFamily[family(path.Path)]} {
		for _, old := range candidates {
			// Both ends read all of a base, which a much smaller path does not repay.
			worthReading := old.NarSize <= 4*path.NarSize+1<<16
			if worthReading && old.Path != path.Path && (!found || distance(old) < distance(base)) {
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
