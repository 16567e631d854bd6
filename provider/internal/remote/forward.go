package remote

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// forwardHost is the address on which every Forward listens.
const forwardHost = "127.0.0.1"

// A Forward lets a child program that calls ssh reach a host over our checked
// connections. It is a small SSH server on loopback that admits one throwaway
// key and runs each command as a Command. The child so needs none of the user's
// keys, cannot turn the host key check off, and takes the same route as we do;
// and the host need not allow TCP forwarding.
type Forward struct {
	port int
	// dir holds the key, and a known_hosts with the forward's own.
	dir    string
	config Config
	server *ssh.ServerConfig
	stop   context.CancelFunc

	mu  sync.Mutex
	err error
}

// Forward serves this host until Close or the end of ctx. Each login makes a new
// connection like c. A child that logs in as root gets root, through sudo if need be.
func (c *Conn) Forward(ctx context.Context) (*Forward, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(forwardHost, "0"))
	if err != nil {
		return nil, err
	}
	f := &Forward{port: listener.Addr().(*net.TCPAddr).Port, config: c.Config()}
	ctx, f.stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { listener.Close() })
	if err := f.makeKeys(listener.Addr().String()); err != nil {
		f.Close()
		return nil, err
	}
	go func() {
		for {
			child, err := listener.Accept()
			if err != nil {
				return
			}
			go f.serve(ctx, child)
		}
	}()
	return f, nil
}

// Options returns the settings, as for ssh -o, that take ssh to the forward and nowhere else.
func (f *Forward) Options() []string {
	return []string{
		"HostName=" + forwardHost, "Port=" + strconv.Itoa(f.port), "ProxyCommand=none", "ControlPath=none",
		"IdentityFile=" + f.keyFile(), "IdentitiesOnly=yes", "IdentityAgent=none", "PubkeyAuthentication=yes",
		"BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes", "LogLevel=ERROR",
		"UserKnownHostsFile=" + filepath.Join(f.dir, "known_hosts"), "StrictHostKeyChecking=yes",
	}
}

func (f *Forward) keyFile() string { return filepath.Join(f.dir, "key") }

// Err returns why the latest login or command could not be passed on, or nil if it was.
// The child sees no more than ssh's exit status 255.
func (f *Forward) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

func (f *Forward) record(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
}

// Close ends the forward's connections and removes its key.
func (f *Forward) Close() error {
	f.stop()
	return os.RemoveAll(f.dir)
}

// makeKeys makes one key pair for both ends, since both are ours.
func (f *Forward) makeKeys(address string) error {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return err
	}
	f.server = serverForKey(signer)

	if f.dir, err = os.MkdirTemp("", "cloudless-forward-"); err != nil {
		return err
	}
	knownHost := knownhosts.Line([]string{address}, signer.PublicKey()) + "\n"
	return errors.Join(
		os.WriteFile(f.keyFile(), pem.EncodeToMemory(block), 0o600),
		os.WriteFile(filepath.Join(f.dir, "known_hosts"), []byte(knownHost), 0o600),
	)
}

// serverForKey returns the settings of a server that shows a key as its own, and admits only that same key.
func serverForKey(signer ssh.Signer) *ssh.ServerConfig {
	checkKey := func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !sameKey(key, signer.PublicKey()) {
			return nil, errors.New("not the server's own key")
		}
		return &ssh.Permissions{}, nil
	}
	server := &ssh.ServerConfig{PublicKeyCallback: checkKey}
	server.AddHostKey(signer)
	return server
}

// serve handles one login of the child, over a connection to the host of its own.
func (f *Forward) serve(ctx context.Context, stream net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { stream.Close() })
	handshake := time.AfterFunc(time.Minute, cancel)
	child, channels, requests, err := ssh.NewServerConn(stream, f.server)
	handshake.Stop()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)

	conn, err := Dial(ctx, f.config)
	if ctx.Err() == nil {
		f.record(err)
	}
	if err != nil {
		return
	}
	defer conn.Close()
	stopWatching := context.AfterFunc(conn.alive, cancel)
	defer stopWatching()
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.Prohibited, "only commands are forwarded")
			continue
		}
		if channel, requests, err := offer.Accept(); err == nil {
			go f.serveSession(ctx, conn, child.User() == "root", channel, requests)
		}
	}
}

func (f *Forward) serveSession(
	ctx context.Context,
	conn *Conn,
	root bool,
	channel ssh.Channel,
	requests <-chan *ssh.Request,
) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running := false
	for request := range requests {
		var exec struct{ Command string }
		start := !running && request.Type == "exec" && ssh.Unmarshal(request.Payload, &exec) == nil
		// ssh -tt gives up if its request for a terminal is refused, so that is accepted and ignored.
		_ = request.Reply(start || request.Type == "pty-req", nil)
		if start {
			running = true
			go f.relay(ctx, conn, Command{Script: exec.Command, Root: root, Stderr: channel.Stderr()}, channel)
		}
	}
}

// relay runs a command on the host, and passes on its streams and its exit status.
func (f *Forward) relay(ctx context.Context, conn *Conn, command Command, channel ssh.Channel) {
	defer channel.Close()
	p, err := conn.Start(ctx, command)
	if err == nil {
		defer p.Close()
		go func() {
			_, _ = io.Copy(p.Stdin, channel)
			p.Stdin.Close()
		}()
		_, _ = io.Copy(channel, p.Stdout)
		err = p.Wait()
	}
	code := 0
	if exit, ok := errors.AsType[*ExitError](err); ok {
		code = exit.Code
	} else if err != nil {
		if !errors.Is(err, context.Canceled) {
			f.record(err)
		}
		fmt.Fprintln(channel.Stderr(), err)
		code = 255
	}
	sendExitStatus(channel, code)
}
