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

	//go:embed control.sh
	controlScript string
	//go:embed import.sh
	importScript string
	//go:embed serve.sh
	serveScript string
	//go:embed disk.sh
	diskScript string

	sessionID = regexp.MustCompile(`^[0-9]+:[0-9]+$`)
)

// A hostStore is the store that a push copies to, and the way to it.
type hostStore struct {
	conn *remote.Conn
	// root is Request.Root.
	root string
}

// A hostSession is one of our scripts on the host. All but disk.sh have `nix-store --serve` behind them.
type hostSession struct {
	*remote.Process
	// host has the connection that the session is on.
	host    hostStore
	stdout  *bufio.Reader
	replies *nixstore.Replies
}

// start runs a script as root, since only a trusted user may add unsigned paths.
func (h hostStore) start(ctx context.Context, script string, args ...string) (*hostSession, error) {
	args = append([]string{h.root, commonScript + script}, args...)
	process, err := h.conn.Start(ctx, remote.Command{Script: groupScript, Args: args, Root: true})
	if err != nil {
		return nil, err
	}
	stdout := bufio.NewReader(process.Stdout)
	return &hostSession{Process: process, host: h, stdout: stdout, replies: nixstore.NewReplies(stdout)}, nil
}

// startOrDial is start for a session that the push cannot do without. Where sshd allows
// no more sessions on the connection, it makes another, which lasts until ctx ends.
func (h hostStore) startOrDial(ctx context.Context, script string, args ...string) (*hostSession, error) {
	session, err := h.start(ctx, script, args...)
	if !errors.Is(err, remote.ErrNoSession) {
		return session, err
	}
	conn, err := remote.Dial(ctx, h.conn.Config())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return hostStore{conn: conn, root: h.root}.start(ctx, script, args...)
}

// readGreeting reads the script's first line: the ID by which the control session can stop it, and any further words.
func (s *hostSession) readGreeting() (id string, words []string, err error) {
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
func (s *hostSession) explain(err error) error {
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

// withoutShellNoise drops what the other programs of a pipeline print when one of them has failed.
func withoutShellNoise(stderr string) string {
	var kept strings.Builder
	for line := range strings.Lines(stderr) {
		if !strings.Contains(line, "Terminated") && !strings.Contains(line, "Broken pipe") {
			kept.WriteString(line)
		}
	}
	return strings.TrimSpace(kept.String())
}
