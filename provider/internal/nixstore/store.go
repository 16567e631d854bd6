package nixstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A Store is a Nix store on this machine. The zero value is the one that
// `nix-store` on PATH opens, which may be the daemon or whatever NIX_REMOTE names.
type Store struct {
	// Program replaces nix-store.
	Program string
	// Env holds NAME=value pairs added to its environment.
	Env []string

	shared *sharedSession
}

// ErrNoNix says that this machine has no Nix.
var ErrNoNix = errors.New("nix-store is not on PATH; install Nix 2.8 or newer on the machine that deploys")

// A MissingError names a path that the local store lacks.
type MissingError struct {
	Path Path
	// Detail is Nix's own account of a search in the binary caches, if there was one.
	Detail string
}

func (e *MissingError) Error() string {
	if e.Detail == "" {
		return fmt.Sprintf("%s is not in the local Nix store", e.Path)
	}
	return fmt.Sprintf("%s is neither in the local Nix store nor in its binary caches: %s", e.Path, e.Detail)
}

// ImpatientOptions make nix-store give up on a dead or silent binary cache within
// seconds, and go on to the next one. Its defaults wait for 25 minutes.
func ImpatientOptions() []string {
	return []string{
		"--option", "connect-timeout", "5",
		"--option", "stalled-download-timeout", "5",
		"--option", "download-attempts", "1",
		"--option", "fallback", "true",
		// A path that was missing a minute ago may have been uploaded since.
		"--option", "narinfo-cache-negative-ttl", "0",
	}
}

// Has reports whether a path is valid in the store.
func (s Store) Has(ctx context.Context, path Path) (has bool, err error) {
	err = s.ask(ctx, func(session *Session) error {
		valid, err := session.Valid([]Path{path})
		has = len(valid) == 1
		return err
	})
	return has, err
}

// Closure is Session.Closure for a caller without a session.
func (s Store) Closure(ctx context.Context, paths ...Path) (closure []Info, err error) {
	err = s.ask(ctx, func(session *Session) (err error) {
		closure, err = session.Closure(paths...)
		return err
	})
	return closure, err
}

// Fetch makes a path valid by taking it from the store's binary caches, unless it is valid already.
// It never builds. A path that no cache has gives a *MissingError.
func (s Store) Fetch(ctx context.Context, path Path) error {
	if has, err := s.Has(ctx, path); has || err != nil {
		return err
	}
	// Realising a derivation would build it.
	if strings.HasSuffix(path.Name(), ".drv") {
		return &MissingError{Path: path}
	}
	// The session would go on saying that the path is missing.
	s.shared.close()
	if err := s.run(ctx, append(ImpatientOptions(), "--realise", string(path))...); err != nil {
		return cmp.Or[error](ctx.Err(), &MissingError{Path: path, Detail: err.Error()})
	}
	return nil
}

// AddRoot makes link point to a valid path, and keeps the path from garbage collection for as long as it does.
func (s Store) AddRoot(ctx context.Context, link string, path Path) error {
	return s.run(ctx, "--add-root", link, "--realise", string(path), "--option", "substitute", "false")
}

func (s Store) command(ctx context.Context, args ...string) (*exec.Cmd, *bytes.Buffer) {
	cmd := exec.CommandContext(ctx, cmp.Or(s.Program, "nix-store"), args...)
	cmd.Env = append(os.Environ(), s.Env...)
	cmd.WaitDelay = time.Second
	stderr := new(bytes.Buffer)
	cmd.Stderr = stderr
	return cmd, stderr
}

func (s Store) run(ctx context.Context, args ...string) error {
	cmd, stderr := s.command(ctx, args...)
	if err := cmd.Run(); err != nil {
		return explain(ctx, err, stderr)
	}
	return nil
}

// explain prefers Nix's own words to an exit status or a broken pipe.
func explain(ctx context.Context, err error, stderr *bytes.Buffer) error {
	text := strings.TrimSpace(stderr.String())
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return ErrNoNix
	case strings.Contains(text, "error:"):
		return errors.New("nix-store: " + text)
	default:
		return fmt.Errorf("nix-store: %w", errors.Join(err, errorOrNil(text)))
	}
}

func errorOrNil(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(text)
}
