package push

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var (
	//go:embed group.sh
	groupScript string
	//go:embed common.sh
	commonScript string
	//go:embed serve.sh
	serveScript string

	sessionID = regexp.MustCompile(`^[0-9]+:[0-9]+$`)
)

// A session is one of our scripts on the host, with `nix-store --serve` behind it.
type session struct {
	*remote.Process
	conn    *remote.Conn
	stdout  *bufio.Reader
	replies *nixstore.Replies
}

// startSession runs a script as root, since only a trusted user may add unsigned paths.
func startSession(ctx context.Context, conn *remote.Conn, root, script string, args ...string) (*session, error) {
	process, err := conn.Start(ctx, remote.Command{Script: groupScript, Args: append([]string{root, commonScript + script}, args...), Root: true})
	if err != nil {
		return nil, err
	}
	stdout := bufio.NewReader(process.Stdout)
	return &session{Process: process, conn: conn, stdout: stdout, replies: nixstore.NewReplies(stdout)}, nil
}

// insistOnSession is startSession, over a connection of its own where sshd allows no more sessions on this one.
func insistOnSession(ctx context.Context, conn *remote.Conn, root, script string, args ...string) (*session, error) {
	s, err := startSession(ctx, conn, root, script, args...)
	if !errors.Is(err, remote.ErrNoSession) {
		return s, err
	}
	if conn, err = remote.Dial(ctx, conn.Config()); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return startSession(ctx, conn, root, script, args...)
}

// greeting reads the script's first line: the ID by which another session can stop this one, and any further words.
func (s *session) greeting() (id string, words []string, err error) {
	line, err := s.stdout.ReadSlice('\n')
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return "", nil, err
	}
	words = strings.Fields(string(line))
	if err != nil || len(words) == 0 || !sessionID.MatchString(words[0]) {
		return "", nil, fmt.Errorf("%w: the session began with %.80q", nixstore.ErrProtocol, line)
	}
	return words[0], words[1:], nil
}

// explain replaces an early end of the output with the reason for it.
func (s *session) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	_ = s.Stdin.Close()
	err = cmp.Or[error](s.Wait(), &HostError{Output: "nix-store ended early"})
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		return &HostError{Output: cmp.Or(withoutShellNoise(exit.Stderr), exit.Error())}
	}
	return err
}

// withoutShellNoise drops what a pipeline says while it collapses.
func withoutShellNoise(stderr string) string {
	var kept strings.Builder
	for line := range strings.Lines(stderr) {
		if !strings.Contains(line, "Terminated") && !strings.Contains(line, "Broken pipe") {
			kept.WriteString(line)
		}
	}
	return strings.TrimSpace(kept.String())
}
