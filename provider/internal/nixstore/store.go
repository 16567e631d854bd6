package nixstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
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

// FailFastOptions make nix-store give up on a dead or silent binary cache within
// seconds, and go on to the next one. Its defaults wait for 25 minutes.
func FailFastOptions() []string {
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
	err = s.query(ctx, func(session *Session) error {
		valid, err := session.Valid([]Path{path})
		has = len(valid) == 1
		return err
	})
	return has, err
}

// Closure is Session.Closure for a caller without a session.
func (s Store) Closure(ctx context.Context, paths ...Path) (closure []Info, err error) {
	err = s.query(ctx, func(session *Session) (err error) {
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
	// The shared session has cached that the path is missing, so later queries need a new one.
	s.shared.close()
	if err := s.substitute(ctx, path, stallTimeout); err != nil {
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

// A sharedSession is opened by the first query that needs it.
type sharedSession struct{ session *Session }

// Shared returns the same store, for one goroutine, with all its queries sent to one nix-store,
// since starting that takes longer than most queries. That process caches its answers and so
// misses later changes to the store: call done soon.
func (s Store) Shared() (store Store, done func()) {
	s.shared = &sharedSession{}
	return s, s.shared.close
}

func (s *sharedSession) close() {
	if s != nil && s.session != nil {
		s.session.Close()
		s.session = nil
	}
}

// query runs a function in the shared session, or else in one of its own.
func (s Store) query(ctx context.Context, run func(*Session) error) (err error) {
	if s.shared == nil {
		var done func()
		s, done = s.Shared()
		defer done()
	}
	if s.shared.session == nil {
		if s.shared.session, err = s.Open(ctx); err != nil {
			return err
		}
	}
	if err = run(s.shared.session); err != nil {
		s.shared.close()
	}
	return err
}

// A Session is one running `nix-store --serve` on this machine, for use by one goroutine.
type Session struct {
	ctx     context.Context
	cmd     *exec.Cmd
	stdin   io.Writer
	stderr  *bytes.Buffer
	replies *Replies
	stop    sync.Once
}

// Open starts a session, which ends with Close or with ctx.
func (s Store) Open(ctx context.Context) (*Session, error) {
	cmd, stderr := s.command(ctx, "--serve")
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, explain(ctx, err, stderr)
	}
	widenPipe(stdout)
	session := &Session{ctx: ctx, cmd: cmd, stdin: stdin, stderr: stderr, replies: NewReplies(stdout)}
	session.send(Request{}.Hello())
	if err := session.check(session.replies.Hello()); err != nil {
		return nil, err
	}
	return session, nil
}

// Close ends the session. A session never writes to the store, so its process can safely be killed.
func (s *Session) Close() {
	s.stop.Do(func() {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	})
}

// Valid returns those of the paths that are in the store.
func (s *Session) Valid(paths []Path) ([]Path, error) {
	s.send(Request{}.Valid(paths))
	valid, err := s.replies.Paths()
	return valid, s.check(err)
}

// Closure describes the paths and all that they refer to, each after its references.
// A path that is not in the store gives a *MissingError, and the session stays usable.
func (s *Session) Closure(paths ...Path) ([]Info, error) {
	valid, err := s.Valid(paths)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		if !slices.Contains(valid, path) {
			return nil, &MissingError{Path: path}
		}
	}
	s.send(Request{}.Closure(paths))
	closure, err := s.replies.Paths()
	if err != nil {
		return nil, s.check(err)
	}
	s.send(Request{}.Infos(closure))
	infos, err := s.replies.Infos()
	return sortByReferences(infos), s.check(err)
}

// Dump returns the archives of valid paths one after another. Each must be read to its end before next is called again.
func (s *Session) Dump(paths []Path) (next func() io.Reader) {
	var request Request
	for _, path := range paths {
		request = request.Dump(path)
	}
	// The server stops reading commands while nobody reads its archives, so sending them here could block.
	go s.send(request)
	return func() io.Reader { return &checkedReader{s, s.replies.Archive()} }
}

// send ignores a failure to write: the next read meets it too, and can explain it.
func (s *Session) send(request Request) { _, _ = s.stdin.Write(request) }

// check ends the session after a failed read, and adds what nix-store printed to the error.
func (s *Session) check(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		// nix-store has closed its output and is exiting. Killing it now could lose its error message.
		s.stop.Do(func() { _ = s.cmd.Wait() })
	}
	s.Close()
	return explain(s.ctx, err, s.stderr)
}

// A checkedReader passes the failures of reading an archive through Session.check.
type checkedReader struct {
	session *Session
	archive io.Reader
}

func (c *checkedReader) Read(p []byte) (int, error) {
	n, err := c.archive.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, c.session.check(err)
}
