package nixeval

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
)

// A folder is a flake source on this machine.
type folder struct {
	// root is what Nix copies into the store: all of it, or with git its tracked files.
	root string
	git  bool
	// dir holds flake.nix, at or below root.
	dir string
	// scheme and query are as the user wrote them.
	scheme, query string
}

// locate finds the folder that Nix will copy for a source, by Nix's own rules.
// It returns nil for a source that is fetched from elsewhere.
func locate(source string) (*folder, error) {
	scheme, rest := cutLocalScheme(source)
	if scheme == "" && !looksLikePath(source) {
		return nil, nil
	}
	path, query, _ := strings.Cut(rest, "?")
	if decoded, err := url.PathUnescape(path); scheme != "" && err == nil {
		path = decoded
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if filepath.Base(path) == "flake.nix" {
		path = filepath.Dir(path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the flake folder %s does not exist; a relative one starts from where Terraform runs", path)
	} else if err != nil {
		return nil, err
	}

	f := &folder{root: resolved, dir: resolved, git: scheme == gitScheme, scheme: scheme, query: query}
	if scheme != "" {
		parameters, _ := url.ParseQuery(query) // Nix reports a malformed query.
		f.dir = filepath.Join(f.root, parameters.Get("dir"))
		return f, nil
	}
	repository := findUp(resolved, ".git")
	if dir := findUp(resolved, "flake.nix"); len(dir) >= len(repository) && dir != "" {
		f.root, f.dir = dir, dir
	}
	if repository != "" {
		f.root, f.git = repository, true
	}
	return f, nil
}

// findUp returns the nearest folder at or above dir that holds name, or "".
func findUp(dir, name string) string {
	for !exists(filepath.Join(dir, name)) {
		if dir == filepath.Dir(dir) {
			return ""
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// reference spells the folder for Nix.
func (f *folder) reference() string {
	reference := f.dir
	if f.scheme != "" {
		reference = f.scheme + "//" + (&url.URL{Path: f.root}).EscapedPath()
	}
	if f.query != "" {
		reference += "?" + f.query
	}
	return reference
}

// untracked reports whether a file of the work tree is hidden from Nix.
func (f *folder) untracked(ctx context.Context, name string) bool {
	if !f.git || !exists(filepath.Join(f.root, name)) {
		return false
	}
	tracked, err := gitFiles(ctx, f.root, "--", ":(literal)"+name)
	return err == nil && len(tracked) == 0
}
