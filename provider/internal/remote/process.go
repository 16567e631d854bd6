package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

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

	// started is closed once stdout has shown the mark or, having only noise, ended.
	started chan struct{}
	ran     bool
	noise   string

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
	go p.supervise(ctx)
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

func (p *Process) end(err error) {
	p.finish.Do(func() {
		p.err = err
		close(p.done)
		p.input.CloseWithError(cmp.Or(err, io.ErrClosedPipe))
	})
}

func (p *Process) supervise(ctx context.Context) {
	limit := p.conn.startTimeout()
	select {
	case <-p.started:
	case <-ctx.Done():
	case <-time.After(limit):
		p.cancel(&ShellError{p.conn.User(), p.conn.Address(), fmt.Sprintf("its shell had not started it after %s", limit)})
	}
	<-ctx.Done()
	p.end(context.Cause(ctx))
	p.output.CloseWithError(context.Cause(ctx))
	p.channel.Close()
}

// send leaves failures to outcome, which knows their cause.
func (p *Process) send(line string) {
	if _, err := p.channel.SendRequest("exec", false, ssh.Marshal(struct{ Command string }{line})); err != nil {
		return
	}
	if _, err := io.Copy(p.channel, p.input); err == nil {
		_ = p.channel.CloseWrite()
	}
}

func (p *Process) receive() {
	stdout, noise := skipTo(p.mark+":start\n", p.channel)
	p.ran, p.noise = stdout != nil, noise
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
	if err == nil && p.cut {
		err = p.conn.lost()
	}
	p.output.CloseWithError(err)
}

func (p *Process) outcome(copyTo io.Writer) error {
	var (
		stderr  tail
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
		select {
		case <-conn.Done():
			return conn.lost()
		case <-time.After(time.Second):
			return &LostError{conn.Address(), errors.New("the session ended without an exit status")}
		}
	case triedSudo:
		return &SudoError{conn.User(), conn.Address(), fromSudo}
	case !p.ran:
		return &ShellError{conn.User(), conn.Address(), p.noise + noise}
	case p.code != 0:
		return &ExitError{Code: p.code, Stderr: stderr.String()}
	}
	return nil
}
