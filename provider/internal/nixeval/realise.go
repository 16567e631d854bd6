package nixeval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// Built is the output of a derivation.
type Built struct {
	Path nixstore.Path
	// Warnings are about settings that did not apply, and about the root.
	Warnings []string
}

// An origin is the evaluation that gave a derivation, which says how to build it.
// For a derivation from elsewhere only release is set.
type origin struct {
	req     Request
	release *version.Version
	local   *folder
	out     output
}

func (b *Builder) remember(derivation nixstore.Path, from origin) {
	from.req.Values = nil
	// Two requests can give one derivation. Arguments may name the only builder for it, so those are not lost.
	if _, known := b.origins.LoadOrStore(derivation, from); known && len(from.req.Arguments) > 0 {
		b.origins.Store(derivation, from)
	}
}

// Evaluated reports whether System of this Builder has returned a derivation.
func (b *Builder) Evaluated(derivation nixstore.Path) bool {
	_, known := b.origins.Load(derivation)
	return known
}

// Realise builds a derivation and protects its output from garbage collection. Concurrent calls for one
// derivation share the work, and log, which may be nil, gets Nix's lines only in the first of them.
//
// If System of this Builder returned the derivation, it is built as that request would have built it: with
// its arguments, and with what the user accepts of its flake's nixConfig. Any other is built by nix.conf alone.
func (b *Builder) Realise(ctx context.Context, derivation nixstore.Path, log func(line string)) (Built, error) {
	if !strings.HasSuffix(derivation.Name(), ".drv") {
		return Built{}, fmt.Errorf("%s is not a derivation, whose name ends in .drv", derivation)
	}
	return b.builds.do(ctx, string(derivation), func(ctx context.Context) (Built, error) {
		stored, _ := b.origins.Load(derivation)
		from, known := stored.(origin)
		if !known {
			nix, err := findNix(ctx)
			if err != nil {
				return Built{}, err
			}
			from.release = nix.release
		}
		from.req.Log = log
		return b.build(ctx, derivation, from)
	})
}

// build runs nix build, unless the output is in the store already, and roots the result.
func (b *Builder) build(ctx context.Context, derivation nixstore.Path, from origin) (Built, error) {
	req := from.req
	// Only a valid path can be rooted, so a new root shows that there is nothing to build.
	if path, err := nixstore.ParsePath(from.out.Path); err == nil && allowsReuse(req.Arguments) {
		if b.keep(ctx, req.Flake, path) == nil {
			return Built{Path: path}, nil
		}
	}
	var built Built
	if req.Flake.Source != "" {
		settings, err := flakeSettings(ctx, req, from.release, from.local)
		if err != nil {
			// Without the flake's caches the build only takes longer.
			built.warn("The flake's nixConfig could not be read, so its caches are not used: " + err.Error())
		}
		// Nix too applies the flake's settings after those of its command line.
		req.Arguments = slices.Concat(req.Arguments, settings)
	}
	scratch, err := os.MkdirTemp("", "cloudless-build-")
	if err != nil {
		return Built{}, err
	}
	defer os.RemoveAll(scratch)

	installable := string(derivation)
	if !from.release.LessThan(hasOutputSyntax) {
		installable += "^out"
	}
	// The link holds the result until it has its lasting root, and tells the path of a content-addressed one.
	link := filepath.Join(scratch, "result")
	args := slices.Concat([]string{"build", installable, "--out-link", link}, req.Arguments)
	var ignored string
	log := func(line string) {
		req.log(line)
		if untrustedUser.MatchString(line) {
			ignored = line
		}
	}
	if _, err := runNix(ctx, log, args...); err != nil {
		return Built{}, explainBuild(err, req, from.out.Platform, ignored != "")
	}
	if ignored != "" {
		built.warn(strings.TrimPrefix(ignored, "warning: ") + "\n" + untrustedUserHint)
	}
	store, otherStore := settingIn(req.Arguments, "store")
	target, err := os.Readlink(link)
	if err != nil && otherStore {
		// Nix makes no link to a path in a store on another machine.
		return Built{}, errors.New(storeHint(store))
	}
	if err != nil {
		return Built{}, err
	}
	if built.Path, err = nixstore.ParsePath(target); err != nil {
		return Built{}, err
	}
	// These are only warnings: a runner without a writable home can still deploy,
	// and the host may be able to fetch from the other store.
	if err := b.keep(ctx, req.Flake, built.Path); err != nil && otherStore {
		built.warn(storeHint(store))
	} else if err != nil {
		built.warn(unrootedWarning(built.Path, err))
	}
	return built, nil
}

func (b *Built) warn(text string) { b.Warnings = append(b.Warnings, text) }

func unrootedWarning(path nixstore.Path, err error) string {
	return fmt.Sprintf("%s is not protected from garbage collection, so a saved plan may not apply: %v. "+
		"Set XDG_STATE_HOME to a writable folder.", path, err)
}

const (
	// keptRuns is how many runs' systems stay rooted for each configuration.
	// Counting runs, not systems, keeps a whole fleet that shares one name.
	keptRuns = 5
	// rootLifetime frees the systems of a configuration that is no longer planned.
	rootLifetime = 30 * 24 * time.Hour
)

// keep protects a path from garbage collection, so that a saved plan still applies.
func (b *Builder) keep(ctx context.Context, flake Flake, path nixstore.Path) error {
	workspace, err := os.Getwd()
	if err != nil {
		return err
	}
	roots := nixstore.Roots{
		Kind:   "plans",
		Owner:  workspace + "\n" + flake.String(),
		Limit:  keptRuns,
		Batch:  b.started,
		MaxAge: rootLifetime,
	}
	b.rooting.Lock()
	defer b.rooting.Unlock()
	return roots.Keep(ctx, path)
}
