package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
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
	config  Config
	hop     hop
	via     *Conn
	link    *link
	client  *ssh.Client
	hostKey string
	// loginKey is nil if the server asked for no key.
	loginKey ssh.PublicKey

	// alive ends with the connection; its cause is a *LostError.
	alive context.Context
	die   context.CancelCauseFunc

	// spares are sessions that were asked for in advance.
	spares chan *session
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
	config.HostKey, config.FirstBoot, config.provenKey = c.hostKey, false, c.loginKey
	return config
}

// Done is closed once the connection is lost or closed.
func (c *Conn) Done() <-chan struct{} { return c.alive.Done() }

// Close ends the connection and every command on it, without waiting for the host.
func (c *Conn) Close() error {
	c.drop(net.ErrClosed)
	return nil
}

func (c *Conn) drop(reason error) {
	if errors.Is(reason, io.EOF) {
		reason = errors.New("the host closed it")
	}
	c.die(&LostError{Address: c.Address(), Err: reason})
	// The outermost stream goes first: closing an inner one writes to it, which may block.
	if c.via != nil {
		c.via.Close()
	}
	c.link.Close()
}

// broken may be true a moment before Done is closed.
func (c *Conn) broken() bool { return c.link.failure() != nil || c.alive.Err() != nil }

// lost waits for a connection that is going down and says why it did.
func (c *Conn) lost() error {
	<-c.alive.Done()
	return context.Cause(c.alive)
}

// begin starts the upkeep of the last hop. Its keepalives cross the other hops too.
func (c *Conn) begin() {
	c.spares = make(chan *session, firstSpares)
	for range firstSpares {
		c.spares <- c.openSession()
	}
	go func() { c.drop(cmp.Or(c.client.Wait(), io.EOF)) }()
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

// keepAlive counts silent intervals rather than reading the clock, so that a
// deployer that was suspended does not blame the host.
func (c *Conn) keepAlive() {
	interval := c.hop.seconds("serveraliveinterval", defaultAliveInterval)
	limit, err := strconv.Atoi(c.hop.settings.first("serveralivecountmax"))
	if err != nil || limit < 1 {
		limit = defaultAliveCount
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var asking atomic.Bool
	for silent := 0; ; {
		select {
		case <-c.alive.Done():
			return
		case <-ticker.C:
		}
		if c.link.stirred() {
			silent = 0
		} else if silent++; silent >= limit {
			c.drop(fmt.Errorf("the host has not answered for %s", time.Duration(limit)*interval))
			return
		}
		if asking.CompareAndSwap(false, true) {
			go func() {
				defer asking.Store(false)
				// The answer shows on the link.
				_ = c.Ping(c.alive)
			}()
		}
	}
}
