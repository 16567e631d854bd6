package push

import (
	"cmp"
	"slices"
)

const (
	// Units, scripts and files of /etc are smaller than this.
	maxTopBytes = 32 << 10
	// A path with more references than this is a tree of links, such as the system's PATH.
	maxPackageReferences = 64
)

// inSendingOrder returns the items with each after its needs, and sets their top. They must come that way too.
//
// As far as references allow, the order is by name. That puts the outputs of one package, and the packages of one
// family, into one chunk, where what they have in common is sent once.
func inSendingOrder(items []*item, totalSize int64) []*item {
	for _, it := range items {
		it.top = it.NarSize < maxTopBytes || len(it.References) > maxPackageReferences
	}
	for _, it := range slices.Backward(items) {
		for _, need := range it.needs {
			need.top = need.top && it.top
		}
	}

	// Huge paths start early, or one stream would be left to finish alone.
	urgency := func(it *item) int64 {
		if it.top {
			return -1
		}
		return it.NarSize * 32 / totalSize
	}
	compare := func(a, b *item) int {
		return cmp.Or(cmp.Compare(urgency(b), urgency(a)), cmp.Compare(a.Path.Name(), b.Path.Name()))
	}
	ordered := make([]*item, 0, len(items))
	seen := make(map[*item]bool, len(items))
	var visit func([]*item)
	visit = func(items []*item) {
		for _, it := range slices.SortedStableFunc(slices.Values(items), compare) {
			if !seen[it] {
				seen[it] = true
				visit(it.needs)
				ordered = append(ordered, it)
			}
		}
	}
	visit(items)
	return ordered
}
