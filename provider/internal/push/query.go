package push

import (
	"context"
	"errors"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// maxOldSystems bounds the closures that are read in search of bases.
const maxOldSystems = 3

// localPaths is what the local store says about a push.
type localPaths struct {
	// wanted is the closure to copy, each path after its references.
	wanted []nixstore.Info
	// absent are paths that the deployer lacks, and leaves to the host's binary caches.
	absent []nixstore.Path
	// oldSystems may be on the host too, the likeliest first.
	oldSystems []nixstore.Path
	closures   map[nixstore.Path][]nixstore.Info
}

func readLocalPaths(store *localStore, request Request, hints []nixstore.Path) (*localPaths, error) {
	present, err := store.Valid(request.Paths)
	if err != nil {
		return nil, err
	}
	l := &localPaths{closures: map[nixstore.Path][]nixstore.Info{}}
	l.absent = slices.DeleteFunc(slices.Clone(request.Paths), func(path nixstore.Path) bool {
		return slices.Contains(present, path)
	})
	if len(l.absent) > 0 && !request.Substitute {
		return nil, &nixstore.MissingError{Path: l.absent[0]}
	}
	if l.wanted, err = store.Closure(present...); err != nil {
		return nil, err
	}
	for _, hint := range hints {
		if len(l.oldSystems) < maxOldSystems {
			err = errors.Join(err, l.addOldSystem(store, hint))
		}
	}
	return l, err
}

// addOldSystem ignores a system that it knows already or that the deployer lacks.
func (l *localPaths) addOldSystem(store *localStore, system nixstore.Path) error {
	if _, err := nixstore.ParsePath(string(system)); err != nil || l.closures[system] != nil {
		return nil //nolint:nilerr // a hint may be anything that a host once pointed to
	}
	closure, err := store.Closure(system)
	if _, missing := errors.AsType[*nixstore.MissingError](err); missing {
		return nil
	}
	if err == nil {
		l.oldSystems = append(l.oldSystems, system)
		l.closures[system] = closure
	}
	return err
}

func (l *localPaths) pathsOf(systems []nixstore.Path) (infos []nixstore.Info) {
	for _, system := range systems {
		infos = append(infos, l.closures[system]...)
	}
	return infos
}

// A query learns what a host lacks, and which bases both ends hold with the same contents.
type query struct {
	*localPaths
	control *control
	// has holds the host's answers, and hashes its records of the bases that were asked about.
	has    map[nixstore.Path]bool
	hashes map[nixstore.Path]string
}

func newQuery(local *localPaths, c *control) *query {
	return &query{localPaths: local, control: c, has: map[nixstore.Path]bool{}, hashes: map[nixstore.Path]string{}}
}

// askWanted asks about the wanted paths. A host that has the likeliest old system should have all of its
// closure, so only the difference is named, however large the system. The host may have built that system
// with other references, though, so after a failure every path is named.
func (q *query) askWanted(ctx context.Context, afterFailure bool) error {
	likeliest := firstOf(q.oldSystems)
	old := q.pathsOf(likeliest)
	inOld := make(map[nixstore.Path]bool, len(old))
	for _, info := range old {
		inOld[info.Path] = true
	}
	changed := slices.DeleteFunc(slices.Clone(q.wanted), func(info nixstore.Info) bool { return inOld[info.Path] })
	paths := slices.Concat(q.oldSystems, q.absent, nixstore.Paths(changed))
	if err := q.ask(ctx, paths, chooseBases(changed, old)); err != nil {
		return err
	}
	if len(likeliest) == 1 && q.has[likeliest[0]] && !afterFailure {
		for path := range inOld {
			q.has[path] = true
		}
	}
	return q.ask(ctx, nixstore.Paths(q.wanted), nil)
}

// ask asks about the paths and bases that it has no answer for, if there are any.
func (q *query) ask(ctx context.Context, paths []nixstore.Path, bases map[nixstore.Path]nixstore.Info) error {
	var asked, described []nixstore.Path
	for _, base := range bases {
		if _, known := q.hashes[base.Path]; !known {
			q.hashes[base.Path] = ""
			described = append(described, base.Path)
			paths = append(paths, base.Path)
		}
	}
	for _, path := range paths {
		if _, known := q.has[path]; !known {
			q.has[path] = false
			asked = append(asked, path)
		}
	}
	if len(asked)+len(described) == 0 && q.control.greeted {
		return nil
	}
	valid, infos, err := q.control.ask(ctx, asked, described)
	for _, path := range valid {
		q.has[path] = true
	}
	for _, info := range infos {
		q.hashes[info.Path] = info.NarHash
	}
	return err
}

// askAgain forgets that the host lacked these paths, and finds out anew.
func (q *query) askAgain(ctx context.Context, paths []nixstore.Path) error {
	for _, path := range paths {
		delete(q.has, path)
	}
	return q.ask(ctx, paths, nil)
}

func (q *query) missing() []nixstore.Info {
	return slices.DeleteFunc(slices.Clone(q.wanted), func(info nixstore.Info) bool { return q.has[info.Path] })
}

func (q *query) stillAbsent() []nixstore.Path {
	return slices.DeleteFunc(slices.Clone(q.absent), func(path nixstore.Path) bool { return q.has[path] })
}

// sharedSystems returns the old systems that the host has too.
func (q *query) sharedSystems() []nixstore.Path {
	return slices.DeleteFunc(slices.Clone(q.oldSystems), func(system nixstore.Path) bool { return !q.has[system] })
}

// bases returns the base of each missing path that has one.
func (q *query) bases(ctx context.Context, missing []nixstore.Info) (map[nixstore.Path]nixstore.Info, error) {
	systems := q.sharedSystems()
	if len(systems) == 0 {
		// The host has no old system whole, but its garbage collector may have spared parts of one.
		systems = q.oldSystems
	}
	// One system is enough, and keeps the choice to the bases that askWanted asked about.
	bases := chooseBases(missing, q.pathsOf(firstOf(systems)))
	if err := q.ask(ctx, nil, bases); err != nil {
		return nil, err
	}
	for path, base := range bases {
		// Two builds of one path may differ, and a delta needs the same bytes at both ends.
		if q.hashes[base.Path] != base.NarHash {
			delete(bases, path)
		}
	}
	return bases, nil
}
