package nixstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	maxLinks = 40
	// MaxFileSize is the most that ReadFile reads.
	MaxFileSize = 16 << 20
)

// Resolve returns the store path that a name stands for: the path itself, or a link
// to it such as ./result. The path need not be valid.
func (s Store) Resolve(ctx context.Context, name string) (Path, error) {
	file, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	// The links of a chroot store dangle on this machine, so each is followed by hand.
	for range maxLinks {
		path, below, inStore := splitPath(file)
		switch {
		case inStore && below == "":
			return path, nil
		case inStore:
			file, _, err = s.find(ctx, path, below, false)
		default:
			file, err = followLinkBelow("/", file)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist) && !strings.HasPrefix(name, Dir+"/"):
			return "", fmt.Errorf("%s: %w", name, fs.ErrNotExist)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return "", err
		case file == "":
			return "", fmt.Errorf("%s is neither a store path (%s/HASH-NAME) nor a link to one", name, Dir)
		}
	}
	return "", fmt.Errorf("%s: %w", name, syscall.ELOOP)
}

// ReadFile returns a file below a valid path, such as "nixos-version". It follows
// links, and reads a store whose files are not under /nix/store just as well.
func (s Store) ReadFile(ctx context.Context, path Path, name string) ([]byte, error) {
	return s.follow(ctx, path, name, true)
}

// Exists reports whether a valid path holds a file or folder of that name, following links.
func (s Store) Exists(ctx context.Context, path Path, name string) (bool, error) {
	_, err := s.follow(ctx, path, name, false)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// follow looks a name up through any links, and returns the file's contents if read is set.
func (s Store) follow(ctx context.Context, path Path, name string, read bool) ([]byte, error) {
	asked := filepath.Join(string(path), name)
	file := asked
	for range maxLinks {
		path, below, ok := splitPath(file)
		if !ok {
			return nil, fmt.Errorf("%s leads out of the store: %w", asked, fs.ErrNotExist)
		}
		next, contents, err := s.find(ctx, path, below, read)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", asked, err)
		}
		if next == "" {
			return contents, nil
		}
		file = next
	}
	return nil, fmt.Errorf("%s: %w", asked, syscall.ELOOP)
}

// find looks a name up in one store path. If the name passes through a link, it returns the name to try next.
func (s Store) find(ctx context.Context, path Path, name string, read bool) (next string, contents []byte, err error) {
	if _, err := os.Lstat(string(path)); err != nil {
		return s.findInArchive(ctx, path, filepath.Clean(name), read)
	}
	file := filepath.Join(string(path), name)
	if next, err = followLinkBelow(Dir, file); next != "" || err != nil || !read {
		return next, nil, err
	}
	opened, err := os.Open(file)
	if err != nil {
		return "", nil, err
	}
	defer opened.Close()
	contents, err = readCapped(opened)
	return "", contents, err
}

// findInArchive is find for a store whose files are not under /nix/store. It reads the path's archive instead.
func (s Store) findInArchive(
	ctx context.Context,
	path Path,
	name string,
	read bool,
) (next string, contents []byte, err error) {
	file := filepath.Join(string(path), name)
	outcome := fs.ErrNotExist
	visit := func(e entry) {
		here := filepath.Join(string(path), e.name)
		switch {
		case e.target != "" && strings.HasPrefix(file+"/", here+"/"):
			next = relink(here, e.target, file)
			outcome = nil
		case e.name != name:
			// Another entry of the archive.
		case !read:
			outcome = nil
		case e.contents == nil:
			outcome = syscall.EISDIR
		default:
			contents, outcome = readCapped(e.contents)
		}
	}
	err = s.query(ctx, func(session *Session) error {
		valid, err := session.Valid([]Path{path})
		if err != nil {
			return err
		}
		if len(valid) == 0 {
			return &MissingError{Path: path}
		}
		session.send(Request{}.Dump(path))
		return session.check(session.replies.walkArchive(visit))
	})
	if err != nil {
		return "", nil, err
	}
	return next, contents, outcome
}

func readCapped(r io.Reader) ([]byte, error) {
	contents, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if len(contents) > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than %d MiB", MaxFileSize>>20)
	}
	return contents, err
}

// followLinkBelow replaces the first link that lies below dir on the way to file. It returns "" when there is none.
func followLinkBelow(dir, file string) (string, error) {
	for part := range strings.SplitSeq(strings.TrimPrefix(file, dir), "/") {
		if part == "" {
			continue
		}
		dir = filepath.Join(dir, part)
		target, err := os.Readlink(dir)
		switch {
		case err == nil:
			return relink(dir, target, file), nil
		case errors.Is(err, syscall.ENOTDIR):
			return "", fs.ErrNotExist
		case !errors.Is(err, syscall.EINVAL):
			return "", err
		}
	}
	return "", nil
}

// relink rewrites file, which passes through link, to pass through the link's target.
func relink(link, target, file string) string {
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(link), target)
	}
	return filepath.Join(target, strings.TrimPrefix(file, link))
}
