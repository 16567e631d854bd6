package push

import (
	"context"
	"io"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Below this many bytes of archives, sending them whole takes less time than the round trips that deltas would need.
const minHostBaseBytes = 4 << 20

// hostBases collects bases that only the host has.
type hostBases struct {
	byPath map[nixstore.Path]deltaBase
	copies int
}

// add leaves out a base that would save too little for the host to read it, or take too much memory here.
func (h *hostBases) add(p pair, copies []delta.Copy) {
	var saved int64
	for _, c := range copies {
		saved += c.Size
	}
	if saved > p.old.NarSize/32 && h.copies+len(copies) <= 2*delta.MaxCopies {
		h.byPath[p.new.Path] = deltaBase{Info: p.old, copies: copies}
		h.copies += len(copies)
	}
}

// findHostBases is for a deployer that lacks the host's system, as an empty CI runner does. It pairs the missing
// paths with those of that system (pairs.go), and works out what each pair shares without the old archive:
// from its hash where that is enough (proofs.go), and otherwise from checksums of its blocks (checksums.go).
func (p *push) findHostBases(ctx context.Context, missing []nixstore.Info) (map[nixstore.Path]deltaBase, error) {
	old, err := p.describeOldPaths(ctx, missing)
	if err != nil || len(old) == 0 {
		return nil, err
	}
	pairs := pairPaths(missing, old)
	p.progress.announce("comparing %d paths with the host's system, which is not in the local store", len(pairs))
	bases := &hostBases{byPath: map[nixstore.Path]deltaBase{}}
	unproved, err := p.Pool.proofs.prove(ctx, p.Store, pairs, bases)
	if err != nil {
		return nil, err
	}
	err = p.searchByChecksums(ctx, unproved, bases)
	if ctx.Err() != nil || remote.Disconnected(err) {
		return nil, err
	}
	if err != nil {
		p.progress.announce("the host gave no checksums, so more paths go whole: %v", err)
	}
	return bases.byPath, nil
}

// describeOldPaths returns the host's records of the paths in its system that resemble missing ones,
// which keeps them from its garbage collector. Where there are too few, it asks nothing and returns none.
func (p *push) describeOldPaths(ctx context.Context, missing []nixstore.Info) ([]nixstore.Info, error) {
	if nixstore.Size(missing) < minHostBaseBytes {
		return nil, nil
	}
	running, err := p.control.runningClosure(ctx)
	if err != nil {
		return nil, err
	}
	byFamily := map[string][]nixstore.Path{}
	for _, path := range running {
		if !slices.Contains(p.retries.badBases, path) {
			byFamily[family(path)] = append(byFamily[family(path)], path)
		}
	}
	var candidates []nixstore.Path
	var size int64
	seen := map[string]bool{}
	for _, info := range missing {
		name := family(info.Path)
		if len(byFamily[name]) > 0 {
			size += info.NarSize
		}
		if !seen[name] {
			seen[name] = true
			candidates = append(candidates, byFamily[name]...)
		}
	}
	if size < minHostBaseBytes {
		return nil, nil
	}
	_, old, err := p.control.ask(ctx, candidates, candidates)
	return old, err
}

// readNewArchives passes on the new archive of each pair, which need not be read to its end.
func readNewArchives(
	ctx context.Context, store nixstore.Store, pairs []pair, read func(i int, archive io.Reader) error,
) error {
	if len(pairs) == 0 {
		return nil
	}
	session, err := store.Open(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	paths := make([]nixstore.Path, len(pairs))
	for i, p := range pairs {
		paths[i] = p.new.Path
	}
	next := session.Dump(paths)
	for i := range pairs {
		archive := next()
		if err := read(i, archive); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, archive); err != nil {
			return err
		}
	}
	return nil
}
