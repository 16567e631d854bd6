package nixeval

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// keptRuns is how many runs' systems stay rooted for each configuration.
	// Counting runs, not systems, keeps a whole fleet that shares one name.
	keptRuns = 5
	// rootLifetime frees the systems of a configuration that is no longer planned.
	rootLifetime = 30 * 24 * time.Hour
)

// realise returns the path of an output, built and rooted if the request wants that.
func (b *Builder) realise(ctx context.Context, req Request, release *version.Version, out *output, warn func(string)) (nixstore.Path, error) {
	if !req.Build {
		return nixstore.ParsePath(out.Path)
	}
	scratch, err := os.MkdirTemp("", "cloudless-build-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)

	installable := out.Derivation
	if !release.LessThan(hasOutputSyntax) {
		installable += "^out"
	}
	// The link holds the result until it has its lasting root, and tells the path of a content-addressed one.
	link := filepath.Join(scratch, "result")
	if _, err := b.nix.command(ctx, req.log, slices.Concat([]string{"build", installable, "--out-link", link}, req.Arguments)...); err != nil {
		return "", explainBuild(err, out.Platform)
	}
	target, err := os.Readlink(link)
	if err != nil {
		return "", err
	}
	path, err := nixstore.ParsePath(target)
	if err != nil {
		return "", err
	}
	// The build is good all the same, and a runner without a home should get it.
	if err := b.keep(ctx, req.Flake, path); err != nil {
		warn(fmt.Sprintf("%s is not protected from garbage collection, so a saved plan may not apply: %v. "+
			"Set XDG_STATE_HOME to a writable folder.", path, err))
	}
	return path, nil
}

// keep protects a path from garbage collection, so that a saved plan still applies.
func (b *Builder) keep(ctx context.Context, flake Flake, path nixstore.Path) error {
	workspace, err := os.Getwd()
	if err != nil {
		return err
	}
	roots := nixstore.Roots{
		Store:  nixstore.Store{Program: filepath.Join(b.nix.Bin, "nix-store"), Env: b.nix.Env},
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
