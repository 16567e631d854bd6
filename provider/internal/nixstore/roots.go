package nixstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Roots keep the last few paths of one owner from garbage collection on this machine.
// They are links in $XDG_STATE_HOME/cloudless/roots-v1/KIND, and deleting them is always safe.
type Roots struct {
	Store Store
	// Kind names the use, and is a folder's name.
	Kind string
	// Owner is any text that tells the owners of one kind apart.
	Owner string
	// Limit is the number of paths that an owner keeps.
	Limit int
	// MaxAge is how long an owner of this kind may go unused before it loses its roots.
	MaxAge time.Duration
	// Batch, if set, is the time that new roots are given. All roots of one batch count as one towards Limit.
	Batch time.Time
}

// Keep roots valid paths, the last as the newest, and removes the roots that are over the limits.
// A derivation is kept with all that it is built from, and is not built.
func (r Roots) Keep(ctx context.Context, paths ...Path) error {
	dir, err := r.dir()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, path := range paths {
		link := filepath.Join(dir, path.Hash())
		if err := r.add(ctx, link, path); err != nil {
			return err
		}
		stamp := unix.NsecToTimeval(cmp.Or(r.Batch, time.Now()).UnixNano())
		if err := unix.Lutimes(link, []unix.Timeval{stamp, stamp}); err != nil {
			return &os.PathError{Op: "lutimes", Path: link, Err: err}
		}
	}
	var errs []error
	var batches []time.Time
	for _, link := range newestFirst(dir) {
		if !slices.ContainsFunc(batches, link.ModTime().Equal) {
			batches = append(batches, link.ModTime())
		}
		if len(batches) > r.Limit {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, link.Name())))
		}
	}
	for _, owner := range newestFirst(filepath.Dir(dir)) {
		if time.Since(owner.ModTime()) > r.MaxAge {
			errs = append(errs, os.RemoveAll(filepath.Join(filepath.Dir(dir), owner.Name())))
		}
	}
	return errors.Join(errs...)
}

func (r Roots) add(ctx context.Context, link string, path Path) error {
	if !strings.HasSuffix(path.Name(), ".drv") {
		return r.Store.AddRoot(ctx, link, path)
	}
	// nix-store roots only what it has realised, which for a derivation means building it.
	// nix-instantiate roots the drvPath of any value that looks like a derivation.
	instantiate := r.Store
	instantiate.Program = filepath.Join(filepath.Dir(r.Store.Program), "nix-instantiate")
	const function = `{ path }: { type = "derivation"; name = "root"; outputName = "out"; drvPath = path; }`
	return instantiate.run(ctx, "--add-root", link, "--expr", function, "--argstr", "path", string(path))
}

// Paths returns what the owner keeps, the newest first.
func (r Roots) Paths() []Path {
	dir, err := r.dir()
	if err != nil {
		return nil
	}
	var paths []Path
	for _, link := range newestFirst(dir) {
		target, _ := os.Readlink(filepath.Join(dir, link.Name()))
		if path, err := ParsePath(target); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// Release removes all of the owner's roots.
func (r Roots) Release() error {
	dir, err := r.dir()
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func (r Roots) dir() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("no folder for garbage collector roots: %w", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	owner := sha256.Sum256([]byte(r.Owner))
	return filepath.Join(state, "cloudless", "roots-v1", r.Kind, hex.EncodeToString(owner[:16])), nil
}

// newestFirst lists what can be read of a folder, which other processes may be trimming too.
func newestFirst(dir string) []os.FileInfo {
	entries, _ := os.ReadDir(dir)
	var files []os.FileInfo
	for _, entry := range entries {
		if file, err := entry.Info(); err == nil {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}
