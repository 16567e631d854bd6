package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

//go:embed launch.sh
var launchScript string

const (
	// maxCommandLine stays under Linux's 128 KiB for one argument, which is how sshd hands the line to the shell.
	maxCommandLine = 120 << 10
	// maxWord stays under what BSD csh takes for one word.
	maxWord = 900
)

// A Command is a script for the host's /bin/sh. It runs the same under any
// login shell, with the usual places of Nix on PATH, and whatever start-up files
// print is dropped. Script and Args show in the host's process list and may take
// about 100 KiB together: secrets and bulk go on standard input.
type Command struct {
	Script string
	// Args become $1, $2 and so on, byte for byte.
	Args []string
	// Root runs the script through sudo, unless the account is root already.
	Root bool
	// Stderr, if set, gets standard error as it comes. Its end is kept for an ExitError either way.
	Stderr io.Writer
}

// commandLine returns what the login shell is to run. launch.sh prints mark before
// it starts the script, which tells the script's output from that of start-up files.
func (c Command) commandLine(mark, user string) (string, error) {
	as := "self"
	if c.Root && user != "root" {
		as = "root"
	}
	program := "set --"
	for _, word := range append([]string{launchScript, mark, as, "", c.Script}, c.Args...) {
		if strings.Contains(word, "\x00") {
			return "", errors.New("a remote command cannot hold a NUL byte")
		}
		program += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		if len(program) > maxCommandLine {
			break
		}
	}
	line := `exec /bin/sh -c 'eval "$(printf %b "$@")"' cloudless ` + portableWords(program+`; eval "$1"`)
	if len(line) > maxCommandLine {
		return "", fmt.Errorf("a remote command may take at most %d KiB", maxCommandLine>>10)
	}
	return line, nil
}

// portableWords encodes text as quoted words for printf %b. sh, fish and csh
// agree on single quotes around printable ASCII, but for ', ! and \\.
func portableWords(text string) string {
	var words strings.Builder
	words.WriteByte('\'')
	start := 0
	for _, b := range []byte(text) {
		if words.Len()-start > maxWord {
			words.WriteString("' '")
			start = words.Len()
		}
		printable := ' ' <= b && b <= '~'
		special := strings.IndexByte(`'!\`, b) >= 0
		switch {
		case b == '\n':
			words.WriteString(`\n`)
		case b == '\t':
			words.WriteString(`\t`)
		case !printable, special:
			fmt.Fprintf(&words, `\0%03o`, b)
		default:
			words.WriteByte(b)
		}
	}
	return words.String() + "'"
}

var errProcessClosed = errors.New("the remote command was abandoned")

// A Process is a running Command. When it cannot start, its context ends or the
// connection breaks, blocked reads and writes return that error at once.
type Process struct {
	Stdin  io.WriteCloser
	Stdout io.Reader

	conn *Conn
	*session
	mark string
	// The pipes stand between the caller and the channel, whose reads and writes cannot be interrupted.
	input  *io.PipeReader
	output *io.PipeWriter

	// started is closed once stdout has shown the mark, or has ended without it.
	started chan struct{}
	// ran is set if the mark came. Otherwise noise holds what came instead.
	ran   bool
	noise string

	finish sync.Once
	done   chan struct{}
	err    error
	cancel context.CancelCauseFunc
}

// Run runs a command to its end and returns its standard output, also when it fails. stdin may be nil.
func (c *Conn) Run(ctx context.Context, command Command, stdin io.Reader) ([]byte, error) {
	p, err := c.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	go func() {
		if stdin != nil {
			if _, err := io.Copy(p.Stdin, stdin); err != nil {
				// A command may end without reading its input, and its output still counts.
				if !closed(p.done) {
					p.cancel(err)
				}
				return
			}
		}
		p.Stdin.Close()
	}()
	stdout, err := io.ReadAll(p.Stdout)
	return stdout, cmp.Or(p.Wait(), err)
}

// Start sends a command without waiting for an answer, so a failure to start
// shows in Stdout and Wait. The caller must Close the process.
func (c *Conn) Start(ctx context.Context, command Command) (*Process, error) {
	mark := "cloudless-" + rand.Text()
	line, err := command.commandLine(mark, c.User())
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	session, err := c.takeSession(ctx)
	if err != nil {
		return nil, err
	}
	p := &Process{conn: c, session: session, mark: mark, started: make(chan struct{}), done: make(chan struct{})}
	p.input, p.Stdin = io.Pipe()
	p.Stdout, p.output = io.Pipe()
	ctx, p.cancel = context.WithCancelCause(ctx)

	go p.send(line)
	go p.receive()
	go func() { p.end(p.outcome(command.Stderr)) }()
	go p.watch(ctx)
	return p, nil
}

// Wait returns once the command has ended. Output that is left can still be read.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Close releases the session. A command that still runs finds its input and output closed.
func (p *Process) Close() error {
	p.cancel(errProcessClosed)
	return nil
}

// end records the result. Only the first call counts.
func (p *Process) end(err error) {
	p.finish.Do(func() {
		p.err = err
		close(p.done)
		p.input.CloseWithError(cmp.Or(err, io.ErrClosedPipe))
	})
}

// watch ends the process when ctx ends, or when the login shell takes too long to start it.
func (p *Process) watch(ctx context.Context) {
	limit := p.conn.startTimeout()
	select {
	case <-p.started:
	case <-ctx.Done():
	case <-time.After(limit):
		detail := fmt.Sprintf("its shell had not started it after %s", limit)
		p.cancel(&ShellError{p.conn.User(), p.conn.Address(), detail})
	}
	<-ctx.Done()
	p.end(context.Cause(ctx))
	p.output.CloseWithError(context.Cause(ctx))
	p.channel.Close()
}

// send starts the command and copies its input. A write fails only when the
// session has ended, and outcome reports why it did.
func (p *Process) send(line string) {
	if _, err := p.channel.SendRequest("exec", false, ssh.Marshal(struct{ Command string }{line})); err != nil {
		return
	}
	if _, err := io.Copy(p.channel, p.input); err == nil {
		_ = p.channel.CloseWrite()
	}
}

// receive copies what follows the mark on standard output.
func (p *Process) receive() {
	stdout, noise := skipTo(p.mark+":start\n", p.channel)
	p.ran = stdout != nil
	p.noise = noise
	close(p.started)
	if stdout != nil {
		if _, err := io.Copy(p.output, stdout); err != nil {
			return
		}
		if !p.conn.broken() {
			p.output.Close()
			return
		}
	}
	// Output that was cut short must not look complete, and sshd may send the exit status ahead of it.
	err := p.Wait()
	if err == nil && p.disconnected {
		err = p.conn.lost()
	}
	p.output.CloseWithError(err)
}

// outcome reads standard error until the session ends, and returns the command's error.
func (p *Process) outcome(copyTo io.Writer) error {
	var (
		stderr  tailBuffer
		noise   string
		reading sync.WaitGroup
	)
	reading.Go(func() {
		var rest io.Reader
		if rest, noise = skipTo(p.mark+":start\n", p.channel.Stderr()); rest == nil {
			return
		}
		if copyTo != nil {
			_, _ = io.Copy(copyTo, io.TeeReader(rest, &stderr))
		}
		_, _ = io.Copy(&stderr, rest)
	})
	<-p.ended
	reading.Wait()
	<-p.started

	conn := p.conn
	_, fromSudo, triedSudo := strings.Cut(noise, p.mark+":sudo\n")
	switch {
	case !p.exited:
		// A session ends a moment before its broken connection reports the cause.
		select {
		case <-conn.Done():
			return conn.lost()
		case <-time.After(time.Second):
			return &LostError{conn.Address(), errors.New("the session ended without an exit status")}
		}
	case triedSudo:
		return &SudoError{conn.User(), conn.Address(), fromSudo, conn.hop.unsupported(atSudo)}
	case !p.ran:
		return &ShellError{conn.User(), conn.Address(), p.noise + noise}
	case p.code != 0:
		return &ExitError{Code: p.code, Stderr: stderr.String()}
	}
	return nil
}

// maxTailSize is how much of the end of a diagnostic stream is kept.
const maxTailSize = 16 << 10

// A tailBuffer keeps the end of what is written to it.
type tailBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (t *tailBuffer) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-maxTailSize):]
	return len(p), nil
}

func (t *tailBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}

// skipTo reads up to a mark and returns the rest of the stream. If the mark
// never comes, rest is nil and noise is the end of what came instead.
func skipTo(mark string, stream io.Reader) (rest io.Reader, noise string) {
	var seen []byte
	chunk := make([]byte, 4096)
	for {
		n, err := stream.Read(chunk)
		seen = append(seen, chunk[:n]...)
		if _, after, found := bytes.Cut(seen, []byte(mark)); found {
			return io.MultiReader(bytes.NewReader(after), stream), ""
		}
		if err != nil {
			return nil, string(seen)
		}
		seen = seen[max(0, len(seen)-maxTailSize):]
	}
}
