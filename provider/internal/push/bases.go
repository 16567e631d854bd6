package push

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// Below this many bytes, the programs that apply deltas take longer to start than the bytes to send.
const minDeltaBytes = 128 << 10

// A deltaBase is a path on the host that a missing one is sent as changes to.
type deltaBase struct {
	nixstore.Info
	// copies is what the two share, if only the host has the base. It is nil if the deployer has it too.
	copies []delta.Copy
}

// findBases returns the base of each missing path that has one. The deployer has either all of them or none.
func (p *push) findBases(ctx context.Context, q *query, missing []nixstore.Info) (map[nixstore.Path]deltaBase, error) {
	local, err := q.bases(ctx, missing)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(local, func(_ nixstore.Path, base nixstore.Info) bool {
		return slices.Contains(p.retries.badBases, base.Path)
	})
	bases := map[nixstore.Path]deltaBase{}
	var covered int64
	for _, info := range missing {
		if base, found := local[info.Path]; found {
			bases[info.Path] = deltaBase{Info: base}
			covered += info.NarSize
		}
	}
	// A base that both ends have gives the smaller delta, and costs the host less.
	if len(q.sharedSystems()) > 0 || covered > nixstore.Size(missing)/2 {
		return bases, nil
	}
	onHost, err := p.findHostBases(ctx, missing)
	if len(onHost) > len(bases) {
		return onHost, err
	}
	return bases, err
}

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

// baseFor returns the candidate of the nearest size.
func (x baseIndex) baseFor(path nixstore.Info) (base nixstore.Info, found bool) {
	candidates := x.candidatesFor(path)
	if len(candidates) == 0 {
		return nixstore.Info{}, false
	}
	return slices.MinFunc(candidates, func(a, b nixstore.Info) int {
		return cmp.Compare(sizeDistance(a, path), sizeDistance(b, path))
	}), true
}

// candidatesFor returns the possible bases of the same name, or else those of other versions.
func (x baseIndex) candidatesFor(path nixstore.Info) (candidates []nixstore.Info) {
	for _, alike := range [][]nixstore.Info{x.byName[path.Path.Name()], x.byFamily[family(path.Path)]} {
		for _, old := range alike {
			// The host reads all of a base, which a much smaller path does not repay.
			worthReading := old.NarSize <= 4*path.NarSize+1<<16
			if worthReading && old.Path != path.Path {
				candidates = append(candidates, old)
			}
		}
		if len(candidates) > 0 {
			break
		}
	}
	return candidates
}

func sizeDistance(a, b nixstore.Info) int64 { return max(a.NarSize-b.NarSize, b.NarSize-a.NarSize) }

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
