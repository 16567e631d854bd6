package push

import (
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A pair is a path that the host lacks, and the one in the host's system that it probably replaces.
type pair struct {
	new, old nixstore.Info
	// renames say which path the old one mentions where the new one mentions itself or a reference.
	renames []delta.Rename
}

// pairPaths returns a pair for each missing path that resembles an old one. The missing paths must each come after
// their references. One wrong pair spoils the renames of all that refer to it, so names alone do not decide.
func pairPaths(missing, old []nixstore.Info) []pair {
	index := newBaseIndex(old)
	matching := pairing{
		oldOf:     map[nixstore.Path]nixstore.Path{},
		taken:     map[nixstore.Path]bool{},
		referrers: map[nixstore.Path][]nixstore.Info{},
	}
	var pairs []pair
	// Going from the top down, the paths that refer to a path are paired before it.
	for _, info := range slices.Backward(missing) {
		if candidates := index.candidatesFor(info); len(candidates) > 0 {
			pairs = append(pairs, matching.add(info, candidates))
		}
	}
	slices.Reverse(pairs)
	for i, p := range pairs {
		pairs[i].renames = matching.renames(p)
	}
	return pairs
}

// A pairing holds the choices so far.
type pairing struct {
	oldOf map[nixstore.Path]nixstore.Path
	// taken has the old paths that are in a pair.
	taken map[nixstore.Path]bool
	// referrers has, for a new path, the old paths of the pairs that refer to it.
	referrers map[nixstore.Path][]nixstore.Info
}

// add pairs a new path with the likeliest of the candidates.
func (m pairing) add(info nixstore.Info, candidates []nixstore.Info) pair {
	old := candidates[0]
	if len(candidates) > 1 {
		var best []int64
		for _, candidate := range candidates {
			if likeness := m.likeness(info, candidate); slices.Compare(likeness, best) > 0 {
				old = candidate
				best = likeness
			}
		}
	}
	m.oldOf[info.Path] = old.Path
	m.taken[old.Path] = true
	for _, reference := range info.References {
		m.referrers[reference] = append(m.referrers[reference], old)
	}
	return pair{new: info, old: old}
}

// likeness returns the evidence that a new path replaces an old one, the strongest first.
func (m pairing) likeness(info, old nixstore.Info) []int64 {
	var sharedReferrers, sharedReferences int64
	for _, referrer := range m.referrers[info.Path] {
		sharedReferrers += oneIf(slices.Contains(referrer.References, old.Path))
	}
	for _, reference := range info.References {
		sharedReferences += oneIf(slices.ContainsFunc(old.References, func(path nixstore.Path) bool {
			return path.Name() == reference.Name()
		}))
	}
	return []int64{
		sharedReferrers,
		oneIf(info.NarHash == old.NarHash),
		oneIf(info.NarSize == old.NarSize),
		sharedReferences,
		oneIf(!m.taken[old.Path]),
		-sizeDistance(info, old),
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// renames matches the references that a new path has gained with those that the old one has lost.
func (m pairing) renames(p pair) []delta.Rename {
	renames := []delta.Rename{rename(p.new.Path, p.old.Path)}
	lost := referencesOnlyOf(p.old, p.new)
	gained := referencesOnlyOf(p.new, p.old)
	match := func(alike func(reference, old nixstore.Path) bool) {
		gained = slices.DeleteFunc(gained, func(reference nixstore.Path) bool {
			i := slices.IndexFunc(lost, func(old nixstore.Path) bool { return alike(reference, old) })
			if i >= 0 {
				renames = append(renames, rename(reference, lost[i]))
				lost = slices.Delete(lost, i, i+1)
			}
			return i >= 0
		})
	}
	match(func(reference, old nixstore.Path) bool { return m.oldOf[reference] == old })
	// A reference is in no pair if the host has it already, as after a copy that was cut short.
	match(func(reference, old nixstore.Path) bool { return reference.Name() == old.Name() })
	match(func(reference, old nixstore.Path) bool { return family(reference) == family(old) })
	return renames
}

// referencesOnlyOf returns the references of a path, except itself, that another does not have.
func referencesOnlyOf(info, other nixstore.Info) []nixstore.Path {
	others := slices.Sorted(slices.Values(other.References))
	return slices.DeleteFunc(slices.Clone(info.References), func(reference nixstore.Path) bool {
		_, shared := slices.BinarySearch(others, reference)
		return shared || reference == info.Path
	})
}

func rename(path, old nixstore.Path) delta.Rename {
	return delta.Rename{New: path.Hash() + "-" + path.Name(), Old: old.Hash() + "-" + old.Name()}
}
