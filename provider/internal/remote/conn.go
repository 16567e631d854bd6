package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	defaultAliveInterval = 7 * time.Second
	defaultAliveCount    = 3
)

// A Conn is a logged-in connection to a host whose key was checked. It is safe for concurrent use.
type Conn struct {
	config Config
	hop    hop
	// via is the jump host's connection that carries this one, or nil.
	via    *lease
	link   *link
	client *ssh.Client
	// shownKey is the host's key or certificate, and hostKey the plain key in it as text.
	shownKey ssh.PublicKey
	hostKey  string
	// loginKey is nil if the server asked for no key.
	loginKey ssh.PublicKey

	// alive ends with the connection; its cause is a *LostError.
	alive    context.Context
	markLost context.CancelCauseFunc

	// spares are sessions that were opened in advance, so that a command need not wait for one.
	spares chan *session
	// throughKeeper says that client leads to the keeper, which holds the connection to the host and its spares.
	throughKeeper bool
}

func newConn(config Config, h hop, stream net.Conn) *Conn {
	c := &Conn{config: config, hop: h, link: &link{Conn: stream}}
	c.alive, c.markLost = context.WithCancelCause(context.Background())
	return c
}

// HostKey returns the key that the host showed, as a line of a .pub file.
func (c *Conn) HostKey() string { return c.hostKey }

// LoginKey returns the public key that logged in, as a line of a .pub file, or "" if none was needed.
func (c *Conn) LoginKey() string {
	if c.loginKey == nil {
		return ""
	}
	return formatKey(c.loginKey)
}

// User returns the account that we logged in to.
func (c *Conn) User() string { return c.hop.user }

// Address returns the host and port as resolved through ssh_config.
func (c *Conn) Address() string { return c.hop.address() }

// Port returns the port as resolved through ssh_config.
func (c *Conn) Port() int { return c.hop.port }

// RoundTrip returns the shortest round trip of the login, or zero if the server asked for no key.
func (c *Conn) RoundTrip() time.Duration { return c.link.roundTrip }

// Config returns the settings for another connection to this very host: those dialled, with its key pinned.
func (c *Conn) Config() Config {
	config := c.config
	config.HostKey = c.hostKey
	config.FirstBoot = false
	config.lastLoginKey = c.loginKey
	return config
}

// Done is closed once the connection is lost or closed.
func (c *Conn) Done() <-chan struct{} { return c.alive.Done() }

// Close ends the connection and every command on it, without waiting for the host.
func (c *Conn) Close() error {
	c.drop(net.ErrClosed)
	return nil
}

// drop ends the connection. The first reason becomes the error of every command on it.
func (c *Conn) drop(reason error) {
	if errors.Is(reason, io.EOF) {
		reason = errors.New("the host closed it")
	}
	c.markLost(&LostError{Address: c.Address(), Err: reason})
	c.link.Close()
	c.via.release()
}

// wait returns once the host or the network has ended the connection, and records why.
func (c *Conn) wait() { c.drop(cmp.Or(c.client.Wait(), io.EOF)) }

// broken reports whether the connection has failed. It may be true a moment before Done is closed.
func (c *Conn) broken() bool { return c.link.failure() != nil || c.alive.Err() != nil }

// lost waits for a connection that is going down and says why it did.
func (c *Conn) lost() error {
	<-c.alive.Done()
	return context.Cause(c.alive)
}

// start opens the spare sessions and starts the keepalives. Only the last hop
// needs those, since its packets cross the other hops.
func (c *Conn) start() {
	c.spares = make(chan *session, initialSpareSessions)
	c.openSpares(initialSpareSessions)
	go c.wait()
	go c.keepAlive()
}

// Ping waits for sshd to answer one request, which queues behind all that was written before.
func (c *Conn) Ping(ctx context.Context) error {
	answered := make(chan struct{})
	go func() {
		// A refusal is an answer too, and a failure ends the connection.
		if _, _, err := c.client.SendRequest("keepalive@openssh.com", true, nil); err == nil {
			close(answered)
		}
	}()
	select {
	case <-answered:
		return nil
	case <-c.Done():
		return c.lost()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// keepAlive drops a connection whose peer has gone silent. It counts intervals
// rather than reading the clock, so that a deployer that was suspended does not blame the host.
func (c *Conn) keepAlive() {
	interval := c.hop.settings.seconds("serveraliveinterval", defaultAliveInterval)
	limit, err := strconv.Atoi(c.hop.settings.first("serveralivecountmax"))
	if err != nil || limit < 1 {
		limit = defaultAliveCount
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var asking atomic.Bool
	silent := 0
	for {
		select {
		case <-c.alive.Done():
			return
		case <-ticker.C:
		}
		silent++
		if c.link.takeActivity() {
			silent = 0
		}
		if silent >= limit {
			c.via.distrust()
			c.drop(fmt.Errorf("the host has not answered for %s", time.Duration(limit)*interval))
			return
		}
		if asking.CompareAndSwap(false, true) {
			go func() {
				defer asking.Store(false)
				// The link records the answer as activity, so the result is not needed here.
				_ = c.Ping(c.alive)
			}()
		}
	}
}

// maxPrologueSize has room for a server's greeting and its list of algorithms.
const maxPrologueSize = 64 << 10

// blockedWriteTime is how long a write must take to have waited for the peer rather than filled a buffer.
const blockedWriteTime = 200 * time.Millisecond

// A link is the stream under an SSH connection. It records the peer's activity, the
// first failure and, during the login, the round-trip time.
type link struct {
	net.Conn

	mu        sync.Mutex
	active    bool
	err       error
	timing    bool
	sent      time.Time
	roundTrip time.Duration
	received  int64
	// prologue is the start of what the server sent, which is not encrypted yet.
	prologue []byte
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(n > 0, err)
	if l.received < maxPrologueSize {
		l.prologue = append(l.prologue, p[:n]...)
	}
	l.received += int64(n)
	if l.timing && n > 0 && !l.sent.IsZero() {
		if took := time.Since(l.sent); l.roundTrip == 0 || took < l.roundTrip {
			l.roundTrip = took
		}
		l.sent = time.Time{}
	}
	return n, err
}

func (l *link) Write(p []byte) (int, error) {
	start := time.Now()
	l.mu.Lock()
	if l.timing {
		l.sent = start
	}
	l.mu.Unlock()

	n, err := l.Conn.Write(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	// On a link that an upload saturates, a keepalive waits behind the data.
	// A write that blocked and then went on shows that the peer is reading, so it counts as activity.
	l.record(err == nil && time.Since(start) > blockedWriteTime, err)
	return n, err
}

func (l *link) record(active bool, err error) {
	l.active = l.active || active
	if l.err == nil {
		l.err = err
	}
}

// startTiming measures from each write to the next read. That is a round trip only
// while each write gets exactly one answer, as in authentication.
func (l *link) startTiming() { l.setTiming(true) }
func (l *link) stopTiming()  { l.setTiming(false) }

func (l *link) setTiming(on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timing = on
}

// takeActivity reports whether the peer has sent or taken data since the last call.
func (l *link) takeActivity() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	active := l.active
	l.active = false
	return active
}

func (l *link) receivedBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.received
}

func (l *link) firstBytes() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.prologue
}

func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}
