package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// jumpIdleTimeout keeps an unused connection for the next host, or for the next try at the same one.
const jumpIdleTimeout = 10 * time.Second

// jumpHosts is shared by the whole process. A login for each host behind a jump
// host would exceed its MaxStartups, and cost each of them the round trips of one.
var jumpHosts = jumpPool{current: map[jumpKey]*sharedJump{}}

// A jumpPool holds the connections to jump hosts that new streams may use.
type jumpPool struct {
	// mu also guards the users and the timer of each sharedJump.
	mu      sync.Mutex
	current map[jumpKey]*sharedJump
}

// A jumpKey is a digest of all that decides how a jump host is reached, checked and logged in to.
type jumpKey [sha256.Size]byte

func newJumpKey(config Config, hops []hop) jumpKey {
	return sha256.Sum256(fmt.Appendf(nil, "%#v %q %q %q %q %q", hops, config.JumpHostKey,
		config.PrivateKeyFile, config.PrivateKey, config.SpareKeyFile, agentSocket(hops[len(hops)-1])))
}

// A sharedJump is one connection to a jump host, from the start of its login.
type sharedJump struct {
	key jumpKey
	// ready is closed once conn or err is set.
	ready      chan struct{}
	conn       *Conn
	err        error
	cancelDial context.CancelFunc

	users int
	idle  *time.Timer
}

// A lease is one host's use of a sharedJump. A nil lease stands for no jump host.
type lease struct {
	*sharedJump
	// reused is set if the login had ended before this lease was asked for.
	reused   bool
	released sync.Once
}

// leaseJumpHost returns a connection to the last of the hops, or nil if there are none.
func leaseJumpHost(ctx context.Context, config Config, hops []hop) (*lease, error) {
	if len(hops) == 0 {
		return nil, nil
	}
	shared, err := jumpHosts.join(ctx, config, hops)
	if err != nil || !shared.reused {
		return shared, err
	}
	if shared.serves(ctx, config) {
		return shared, nil
	}
	shared.retire()
	shared.release()
	return jumpHosts.join(ctx, config, hops)
}

// serves reports whether an earlier login to the jump hosts will do for a new connection.
func (s *sharedJump) serves(ctx context.Context, config Config) bool {
	for conn := s.conn; ; conn = conn.via.conn {
		// Where the host is its own jump host, only a new login to both shows that a deploy has not locked us out.
		if conn.broken() || HostKeyListed(config.HostKey, conn.hostKey) {
			return false
		}
		// The user may have changed known_hosts since. A ControlMaster has shown no key.
		if conn.shownKey != nil {
			trusted, err := newTrust(ctx, config, conn.hop)
			if err != nil || trusted.check(ctx, conn.shownKey, conn.link.RemoteAddr()) != nil {
				return false
			}
		}
		if conn.via == nil {
			return true
		}
	}
}

// join waits for the current connection to a jump host, and starts its login if there is none.
func (p *jumpPool) join(ctx context.Context, config Config, hops []hop) (*lease, error) {
	key := newJumpKey(config, hops)
	p.mu.Lock()
	shared := p.current[key]
	if shared == nil {
		// The login serves all who wait for it, so it must outlive the context of the first.
		dialCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		shared = &sharedJump{key: key, ready: make(chan struct{}), cancelDial: cancel}
		p.current[key] = shared
		go shared.dial(dialCtx, config, hops)
	}
	shared.users++
	leased := &lease{sharedJump: shared, reused: closed(shared.ready)}
	p.mu.Unlock()

	select {
	case <-shared.ready:
	case <-ctx.Done():
		leased.release()
		return nil, hops[len(hops)-1].connectError(ctx, ctx.Err())
	}
	if shared.err != nil {
		leased.release()
		return nil, shared.err
	}
	return leased, nil
}

// dial logs in, and then waits for the end of the connection.
func (s *sharedJump) dial(ctx context.Context, config Config, hops []hop) {
	conn, err := connect(ctx, config, hops)
	// A jump host that wants a second factor lets us through the user's own ssh, if that is a ControlMaster.
	// Which host key that ssh accepted cannot be learnt, so it will not do where a key is pinned.
	if errors.As(err, new(*LoginError)) && config.JumpHostKey == "" {
		if master := joinControlMaster(ctx, hops[len(hops)-1]); master != nil {
			conn = master
			err = nil
		}
	}
	s.cancelDial()

	jumpHosts.mu.Lock()
	s.conn = conn
	s.err = err
	if err != nil {
		s.leavePool()
	}
	close(s.ready)
	abandoned := s.users == 0
	jumpHosts.mu.Unlock()
	if err != nil {
		return
	}
	if abandoned {
		conn.Close()
	}
	conn.wait()
	s.retire()
}

// joinControlMaster returns a connection through the ssh that listens on a hop's ControlPath, or nil.
func joinControlMaster(ctx context.Context, h hop) *Conn {
	ctx, cancel := context.WithTimeout(ctx, h.connectTimeout())
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "unix", h.controlSocket())
	if err != nil {
		return nil
	}
	conn := newConn(Config{}, h, socket)
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	client, channels, requests, err := ssh.NewControlClientConn(conn.link)
	if !stopWatching() || err != nil {
		conn.Close()
		return nil
	}
	conn.client = ssh.NewClient(client, channels, requests)
	return conn
}

// leavePool keeps new streams away from the connection. The pool must be locked.
func (s *sharedJump) leavePool() {
	if jumpHosts.current[s.key] == s {
		delete(jumpHosts.current, s.key)
	}
}

// retire gives the next stream a new connection. Those that use this one keep it.
func (s *sharedJump) retire() {
	jumpHosts.mu.Lock()
	defer jumpHosts.mu.Unlock()
	s.leavePool()
}

// distrust retires each connection on the way, after a host behind them has gone silent.
// Any of them may be the one that died: jump hosts get no keepalives of their own.
func (l *lease) distrust() {
	for ; l != nil; l = l.conn.via {
		l.retire()
	}
}

// release ends the lease. The last one closes the connection, after jumpIdleTimeout if it is still in the pool.
func (l *lease) release() {
	if l == nil {
		return
	}
	l.released.Do(func() {
		jumpHosts.mu.Lock()
		defer jumpHosts.mu.Unlock()
		l.users--
		if l.users > 0 {
			return
		}
		if l.conn == nil {
			l.leavePool()
			l.cancelDial()
			return
		}
		delay := time.Duration(0)
		if jumpHosts.current[l.key] == l.sharedJump {
			delay = jumpIdleTimeout
		}
		if l.idle != nil {
			l.idle.Stop()
		}
		l.idle = time.AfterFunc(delay, l.closeIfUnused)
	})
}

func (s *sharedJump) closeIfUnused() {
	jumpHosts.mu.Lock()
	unused := s.users == 0
	if unused {
		s.leavePool()
	}
	jumpHosts.mu.Unlock()
	if unused {
		s.conn.Close()
	}
}

// unknownName matches what sshd passes on from the resolvers of glibc, musl and the BSDs.
var unknownName = regexp.MustCompile(`(?i)not known|does not resolve|name resolution|no address associated`)

// open asks the jump host for a stream to an address.
func (l *lease) open(ctx context.Context, address string) (net.Conn, error) {
	received := l.conn.link.receivedBytes()
	channel, err := l.conn.client.DialContext(ctx, "tcp", address)
	if err == nil {
		return detach(channel), nil
	}
	refusal, refused := errors.AsType[*ssh.OpenChannelError](err)
	timedOut := ctx.Err() != nil && !errors.Is(context.Cause(ctx), context.Canceled)
	switch {
	case refused && refusal.Reason == ssh.Prohibited:
		return nil, &ForwardingError{JumpHost: l.conn.Address(), Address: address}
	case refused && unknownName.MatchString(refusal.Message):
		name, _, _ := net.SplitHostPort(address)
		err = &net.DNSError{Name: name, Err: refusal.Message}
	case timedOut && l.conn.link.receivedBytes() == received:
		l.distrust()
	}
	return nil, fmt.Errorf("through the jump host %s: %w", l.conn.Address(), err)
}

// detach puts a pipe in front of a channel. Closing the pipe ends its reads and writes at
// once, whereas closing the channel waits for a jump host that may have gone silent.
func detach(channel net.Conn) net.Conn {
	ours, theirs := net.Pipe()
	go func() {
		_, _ = io.Copy(channel, theirs)
		theirs.Close()
		channel.Close()
	}()
	go func() {
		_, _ = io.Copy(theirs, channel)
		theirs.Close()
	}()
	return ours
}
