package push

import (
	"context"
	"errors"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// maxOldSystems bounds the closures that are read in search of bases.
	maxOldSystems = 3
	// Below this many bytes, the programs that apply deltas take longer to start than the bytes to send.
	leastForDeltas = 128 << 10
)

// inventory is what the local store says about a push.
type inventory struct {
	// wanted is the closure to copy, each path after its references.
	wanted []nixstore.Info
	// absent are paths that the deployer lacks, and leaves to the host's binary caches.
	absent []nixstore.Path
	// oldSystems may be on the host too, the likeliest first.
	oldSystems []nixstore.Path
	closures   map[nixstore.Path][]nixstore.Info
}

func takeInventory(local *nixstore.Session, request Request, hints []nixstore.Path) (*inventory, error) {
	present, err := local.Valid(request.Paths)
	if err != nil {
		return nil, err
	}
	v := &inventory{closures: map[nixstore.Path][]nixstore.Info{}}
	v.absent = slices.DeleteFunc(slices.Clone(request.Paths), func(path nixstore.Path) bool { return slices.Contains(present, path) })
	if len(v.absent) > 0 && !request.Substitute {
		return nil, &nixstore.MissingError{Path: v.absent[0]}
	}
	if v.wanted, err = local.Closure(present...); err != nil {
		return nil, err
	}
	for _, hint := range hints {
		if len(v.oldSystems) < maxOldSystems {
			err = errors.Join(err, v.addOldSystem(local, hint))
		}
	}
	return v, err
}

// addOldSystem ignores a system that it knows already or that the deployer lacks.
func (v *inventory) addOldSystem(local *nixstore.Session, system nixstore.Path) error {
	if _, err := nixstore.ParsePath(string(system)); err != nil || v.closures[system] != nil {
		return nil //nolint:nilerr // a hint may be anything that a host once pointed to
	}
	closure, err := local.Closure(system)
	if _, missing := errors.AsType[*nixstore.MissingError](err); missing {
		return nil
	}
	if err == nil {
		v.oldSystems, v.closures[system] = append(v.oldSystems, system), closure
	}
	return err
}

func (v *inventory) pathsOf(systems []nixstore.Path) (infos []nixstore.Info) {
	for _, system := range systems {
		infos = append(infos, v.closures[system]...)
	}
	return infos
}

// A survey learns what a host lacks, and which bases both ends hold with the same contents.
type survey struct {
	*inventory
	hold *hold
	// has holds the host's answers, and hashes its records of the bases that were asked about.
	has    map[nixstore.Path]bool
	hashes map[nixstore.Path]string
}

// begin asks about the wanted paths. If the host has the likeliest old system it has all of
// its closure, so unless thorough is set only the difference is named, however large the system.
func (s *survey) begin(ctx context.Context, thorough bool) error {
	likeliest := s.oldSystems[:min(len(s.oldSystems), 1)]
	old := s.pathsOf(likeliest)
	inOld := make(map[nixstore.Path]bool, len(old))
	for _, info := range old {
		inOld[info.Path] = true
	}
	changed := slices.DeleteFunc(slices.Clone(s.wanted), func(info nixstore.Info) bool { return inOld[info.Path] })
	if err := s.learn(ctx, slices.Concat(s.oldSystems, s.absent, nixstore.Paths(changed)), chooseBases(changed, old)); err != nil {
		return err
	}
	if len(likeliest) == 1 && s.has[likeliest[0]] && !thorough {
		for path := range inOld {
			s.has[path] = true
		}
	}
	return s.learn(ctx, nixstore.Paths(s.wanted), nil)
}

// learn asks about the paths and bases that it has no answer for, if there are any.
func (s *survey) learn(ctx context.Context, paths []nixstore.Path, bases map[nixstore.Path]nixstore.Info) error {
	var asked, described []nixstore.Path
	for _, base := range bases {
		if _, known := s.hashes[base.Path]; !known {
			s.hashes[base.Path] = ""
			described, paths = append(described, base.Path), append(paths, base.Path)
		}
	}
	for _, path := range paths {
		if _, known := s.has[path]; !known {
			s.has[path] = false
			asked = append(asked, path)
		}
	}
	if len(asked)+len(described) == 0 && s.hold.greeted {
		return nil
	}
	valid, infos, err := s.hold.ask(ctx, asked, described)
	for _, path := range valid {
		s.has[path] = true
	}
	for _, info := range infos {
		s.hashes[info.Path] = info.NarHash
	}
	return err
}

// askAgain forgets that the host lacked these paths, and finds out anew.
func (s *survey) askAgain(ctx context.Context, paths []nixstore.Path) error {
	for _, path := range paths {
		delete(s.has, path)
	}
	return s.learn(ctx, paths, nil)
}

func (s *survey) missing() []nixstore.Info {
	return slices.DeleteFunc(slices.Clone(s.wanted), func(info nixstore.Info) bool { return s.has[info.Path] })
}

func (s *survey) stillAbsent() []nixstore.Path {
	return slices.DeleteFunc(slices.Clone(s.absent), func(path nixstore.Path) bool { return s.has[path] })
}

// shared returns the old systems that the host has too.
func (s *survey) shared() []nixstore.Path {
	return slices.DeleteFunc(slices.Clone(s.oldSystems), func(system nixstore.Path) bool { return !s.has[system] })
}

// bases returns the base of each missing path that has one.
func (s *survey) bases(ctx context.Context, missing []nixstore.Info) (map[nixstore.Path]nixstore.Info, error) {
	systems := s.shared()
	if len(systems) == 0 {
		// A garbage collection may have spared parts of them.
		systems = s.oldSystems
	}
	// One system is enough, and keeps the choice to the bases that begin asked about.
	bases := chooseBases(missing, s.pathsOf(systems[:min(len(systems), 1)]))
	if err := s.learn(ctx, nil, bases); err != nil {
		return nil, err
	}
	for path, base := range bases {
		// Two builds of one path may differ.
		if s.hashes[base.Path] != base.NarHash {
			delete(bases, path)
		}
	}
	return bases, nil
}

func chooseBases(paths, old []nixstore.Info) map[nixstore.Path]nixstore.Info {
	bases := map[nixstore.Path]nixstore.Info{}
	catalog := newCatalog(old)
	var size int64
	for _, info := range paths {
		if base, found := catalog.baseFor(info); found {
			bases[info.Path] = base
			size += min(info.NarSize, base.NarSize)
		}
	}
	if size < leastForDeltas {
		return nil
	}
	return bases
}
