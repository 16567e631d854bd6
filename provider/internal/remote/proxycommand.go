package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

// proxyExitTimeout is how long a ProxyCommand gets to say why it failed, or to exit when asked.
const proxyExitTimeout = time.Second

// A proxyError means that the user's ProxyCommand ended.
type proxyError struct {
	// code is its exit status, or -1 if it is not known.
	code   int
	stderr string
}

func (e *proxyError) Error() string { return withDetail("the ProxyCommand ended", e.stderr) }

// lastingProxyFailure matches what tunnel programs print about their own arguments and credentials.
var lastingProxyFailure = regexp.MustCompile(`(?i)syntax error|(invalid|illegal|unknown|unrecognized) option|` +
	`host key verification failed|administratively prohibited|access ?denied|unauthori[sz]ed|not logged in|` +
	`(token|session|credentials?|login)\b.*\bexpired|expired ?(token|session|credentials?)|locate credentials`)

// permanent reports whether the fault lies on this machine. Most commands end in
// the same way when the host is not up yet, so any other failure is retried.
func (e *proxyError) permanent() bool {
	cannotStart := e.code == commandNotFound || e.code == commandNotExecutable
	return cannotStart || lastingProxyFailure.MatchString(e.stderr)
}

// loginRefused reports whether the command is an ssh that its own server refused.
func (e *proxyError) loginRefused() bool { return strings.Contains(e.stderr, "Permission denied (") }

// A proxyProcess is a running ProxyCommand.
type proxyProcess struct {
	cmd      *exec.Cmd
	stderr   tailBuffer
	exited   chan struct{}
	stopping sync.Once
}

// runProxy starts a ProxyCommand, and closes our copies of the files that it gets.
func runProxy(ctx context.Context, command string, stdin, stdout *os.File) (*proxyProcess, error) {
	defer stdin.Close()
	defer stdout.Close()
	command = "exec " + command
	p := &proxyProcess{cmd: exec.Command(proxyShell(ctx, command), "-c", command), exited: make(chan struct{})}
	p.cmd.Stdin = stdin
	p.cmd.Stdout = stdout
	p.cmd.Stderr = &p.stderr
	p.cmd.WaitDelay = proxyExitTimeout / 2
	// Outside the terminal's group it outlives Ctrl-C, so that a deploy can stop in good order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := p.cmd.Start(); err != nil {
		return nil, &ConfigError{fmt.Errorf("cannot start the ProxyCommand: %w", err)}
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
	}()
	return p, nil
}

// proxyShell returns $SHELL, which ssh uses, if that can parse the command.
// A service account's nologin cannot, nor can fish parse all that is written for sh.
func proxyShell(ctx context.Context, command string) string {
	shell := os.Getenv("SHELL")
	if shell != "" && exec.CommandContext(ctx, shell, "-n", "-c", command).Run() == nil {
		return shell
	}
	return "/bin/sh"
}

// failure waits a moment for a command that has closed its output to exit, and returns what it said.
func (p *proxyProcess) failure() *proxyError {
	code := -1
	select {
	case <-p.exited:
		code = p.cmd.ProcessState.ExitCode()
	case <-time.After(proxyExitTimeout):
	}
	return &proxyError{code: code, stderr: p.stderr.String()}
}

func (p *proxyProcess) stop() {
	p.stopping.Do(func() {
		if !closed(p.exited) {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGTERM)
			time.AfterFunc(proxyExitTimeout, func() { _ = p.cmd.Process.Kill() })
		}
	})
}

// A fileConn is a stream over files that have no address.
type fileConn struct {
	// File is read from. It supplies the methods for deadlines, which the SSH library never calls.
	*os.File
	output *os.File
}

func (c fileConn) Write(b []byte) (int, error) { return c.output.Write(b) }
func (c fileConn) LocalAddr() net.Addr         { return &net.UnixAddr{} }
func (c fileConn) RemoteAddr() net.Addr        { return &net.UnixAddr{} }

func (c fileConn) Close() error {
	c.output.Close()
	return c.File.Close()
}

// A proxyConn is a stream through the standard input and output of a ProxyCommand.
type proxyConn struct {
	net.Conn
	process *proxyProcess
}

// startProxy connects the command with pipes, as ssh does: /dev/stdin cannot be opened on a socket.
func startProxy(ctx context.Context, command string) (net.Conn, error) {
	stdin, toProxy, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	fromProxy, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close(), toProxy.Close())
	}
	stream := fileConn{File: fromProxy, output: toProxy}
	process, err := runProxy(ctx, command, stdin, stdout)
	if err != nil {
		stream.Close()
		return nil, err
	}
	return &proxyConn{Conn: stream, process: process}, nil
}

func (c *proxyConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	return n, c.explain(err)
}

func (c *proxyConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	return n, c.explain(err)
}

func (c *proxyConn) explain(err error) error {
	if err == nil || errors.Is(err, os.ErrClosed) {
		return err
	}
	return c.process.failure()
}

func (c *proxyConn) Close() error {
	c.process.stop()
	return c.Conn.Close()
}

// receiveFromProxy runs a ProxyCommand that, under ProxyUseFdpass, connects and then hands us its socket.
func receiveFromProxy(ctx context.Context, command string) (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	process, err := runProxy(ctx, command, theirs, theirs)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(ctx, func() {
		process.stop()
		ours.Close()
	})
	defer stopWatching()

	const descriptorSize = 4
	control := make([]byte, syscall.CmsgSpace(descriptorSize))
	received, controlSize, _, _, _ := ours.ReadMsgUnix(make([]byte, 1), control)
	var descriptors []int
	if messages, _ := syscall.ParseSocketControlMessage(control[:max(0, controlSize)]); len(messages) > 0 {
		descriptors, _ = syscall.ParseUnixRights(&messages[0])
	}
	if len(descriptors) == 0 {
		defer process.stop()
		if received > 0 {
			return nil, &ConfigError{errors.New("ProxyUseFdpass is set, but the ProxyCommand passes no connection")}
		}
		return nil, process.failure()
	}
	// The package net knows no vsock, which systemd-ssh-proxy passes. Closing a
	// file interrupts a read only if the file does not block.
	_ = syscall.SetNonblock(descriptors[0], true)
	socket := os.NewFile(uintptr(descriptors[0]), "the socket of the ProxyCommand")
	return fileConn{File: socket, output: socket}, nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	// The lock keeps other children from inheriting the pair before it is marked.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	file := os.NewFile(uintptr(fds[0]), "proxy")
	defer file.Close()
	theirs = os.NewFile(uintptr(fds[1]), "proxy")
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}
