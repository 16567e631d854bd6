package nixstore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"sync"
)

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

// Close ends the session. It only reads, so there is nothing to wait for.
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
	// The server stops reading commands while nobody reads its archives.
	go s.send(request)
	return func() io.Reader { return &checkedReader{s, s.replies.Archive()} }
}

// send ignores a failure to write: the next read meets it too, and can explain it.
func (s *Session) send(request Request) { _, _ = s.stdin.Write(request) }

func (s *Session) check(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		// Nix is exiting, and may not have said why yet.
		s.stop.Do(func() { _ = s.cmd.Wait() })
	}
	s.Close()
	return explain(s.ctx, err, s.stderr)
}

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
