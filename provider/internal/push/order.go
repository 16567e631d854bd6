package push

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// Units, scripts and files of /etc are smaller than this.
	maxTopBytes = 32 << 10
	// A path with more references than this is a tree of links, such as the system's PATH.
	maxPackageReferences = 64
)

// A group is packages that follow one another in the queue and probably have contents in common: the outputs of one
// derivation, or a family of libraries. What they have in common is sent once if they are in the same chunk.
type group struct {
	members batch
	size    int64
}

// canStart reports whether a stream could take all of the members that still wait, as far as references go.
func (g *group) canStart(s *stream) bool {
	blocks := func(need *item) bool { return need.group != g && !need.done && need.stream != s }
	return !slices.ContainsFunc(g.members, func(it *item) bool {
		return it.stream == nil && slices.ContainsFunc(it.needs, blocks)
	})
}

// inSendingOrder returns the items with each after its needs, as they must also come. It sets their top and group.
func inSendingOrder(items []*item, totalSize int64) []*item {
	markTopPaths(items)
	o := &ordering{compare: byUrgency(items, totalSize), related: map[string][]*item{}, chosen: map[*item]bool{}}
	items = slices.SortedStableFunc(slices.Values(items), o.compare)
	for _, it := range slices.SortedStableFunc(slices.Values(items), byName) {
		for _, key := range relationKeys(it) {
			o.related[key] = append(o.related[key], it)
		}
	}
	for _, it := range items {
		o.addWithRelatives(it)
	}
	return o.ordered
}

func markTopPaths(items []*item) {
	for _, it := range items {
		it.top = it.NarSize < maxTopBytes || len(it.References) > maxPackageReferences
	}
	for _, it := range slices.Backward(items) {
		for _, need := range it.needs {
			need.top = need.top && it.top
		}
	}
}

func byName(a, b *item) int { return cmp.Compare(a.Path.Name(), b.Path.Name()) }

// byUrgency puts huge paths first, or one stream would be left to finish alone. Next come the
// packages that most top paths wait for, so that the host can import those while the link is busy.
func byUrgency(items []*item, totalSize int64) func(a, b *item) int {
	waitingTops := map[*item]int{}
	for _, it := range items {
		if it.top {
			for _, need := range it.needs {
				waitingTops[need]++
			}
		}
	}
	weight := func(it *item) int64 {
		if it.top {
			return -1
		}
		return it.NarSize * 32 / totalSize
	}
	return func(a, b *item) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(waitingTops[b], waitingTops[a]), byName(a, b))
	}
}

// relationKeys returns what related packages have in common: the start of the name, or the version.
func relationKeys(it *item) []string {
	const startLength = 3
	if it.top || it.NarSize >= batchBytes {
		return nil
	}
	name, version := it.Path.Package()
	name = strings.TrimPrefix(name, "lib")
	keys := []string{"name " + name[:min(len(name), startLength)]}
	if version, _, _ = strings.Cut(version, "-"); version != "" {
		keys = append(keys, "version "+version)
	}
	return keys
}

// An ordering is the state of inSendingOrder.
type ordering struct {
	compare func(a, b *item) int
	// related holds the packages with each of relationKeys.
	related map[string][]*item
	// chosen holds the items that are in ordered, or will be once their needs are.
	chosen  map[*item]bool
	ordered []*item
}

// addWithRelatives adds the needs of an item and of its relatives, and then all of them in a row.
func (o *ordering) addWithRelatives(it *item) {
	if o.chosen[it] {
		return
	}
	var relatives []*item
	for _, key := range relationKeys(it) {
		relatives = append(relatives, o.related[key]...)
		delete(o.related, key)
	}
	relatives = slices.DeleteFunc(append(relatives, it), func(relative *item) bool {
		known := o.chosen[relative]
		o.chosen[relative] = true
		return known
	})
	for _, relative := range relatives {
		for _, need := range slices.SortedStableFunc(slices.Values(relative.needs), o.compare) {
			o.addWithRelatives(need)
		}
	}
	g := new(group)
	for _, relative := range relatives {
		g = o.add(relative, g)
	}
}

// add adds an item after any of its needs that are not there yet. It returns
// the group for the next item, which is a new one if g would outgrow a batch.
func (o *ordering) add(it *item, g *group) *group {
	if it.group != nil {
		return g
	}
	for _, need := range it.needs {
		g = o.add(need, g)
	}
	if g.size+it.NarSize > batchBytes {
		g = new(group)
	}
	o.chosen[it] = true
	it.group = g
	g.members = append(g.members, it)
	g.size += it.NarSize
	o.ordered = append(o.ordered, it)
	return g
}
