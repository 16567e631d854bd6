package remote

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// proxyGrace is how long a ProxyCommand gets to say why it failed, or to leave when asked.
const proxyGrace = time.Second

// A proxy is a stream through the user's ProxyCommand.
type proxy struct {
	net.Conn
	process *os.Process
	stderr  tailBuffer
	exited  chan struct{}
	closing sync.Once
}

func startProxy(command string) (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()
	stream, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	p := &proxy{Conn: stream, exited: make(chan struct{})}
	cmd := exec.Command("/bin/sh", "-c", "exec "+command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, theirs, &p.stderr, proxyGrace
	// Outside the terminal's group it outlives Ctrl-C, so that a deploy can stop in good order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		stream.Close()
		return nil, fmt.Errorf("ProxyCommand: %w", err)
	}
	p.process = cmd.Process
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	return p, nil
}

func socketPair() (_, _ *os.File, _ error) {
	// The lock keeps other children from inheriting the pair before it is marked.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "proxy"), os.NewFile(uintptr(fds[1]), "proxy"), nil
}

func (p *proxy) Read(b []byte) (int, error) {
	n, err := p.Conn.Read(b)
	return n, p.explain(err)
}

func (p *proxy) Write(b []byte) (int, error) {
	n, err := p.Conn.Write(b)
	return n, p.explain(err)
}

func (p *proxy) explain(err error) error {
	if err == nil || errors.Is(err, net.ErrClosed) {
		return err
	}
	select {
	case <-p.exited:
	case <-time.After(proxyGrace):
	}
	return errors.New(withDetail("the ProxyCommand ended", p.stderr.String()))
}

func (p *proxy) Close() error {
	p.closing.Do(func() {
		if !closed(p.exited) {
			_ = syscall.Kill(-p.process.Pid, syscall.SIGTERM)
			time.AfterFunc(proxyGrace, func() { _ = p.process.Kill() })
		}
	})
	return p.Conn.Close()
}
