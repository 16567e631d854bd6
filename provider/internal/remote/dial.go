package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Dial makes one try to log in, bounded by ConnectTimeout for each host on the
// way. ctx governs only the try, not the connection that results.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	hops, err := route(ctx, config)
	if err != nil {
		return nil, configError(ctx, config, err)
	}
	return dialRoute(ctx, config, hops)
}

// configError keeps a deadline that passed while reading the settings from being blamed on them.
func configError(ctx context.Context, config Config, err error) error {
	if ctx.Err() != nil {
		return &UnreachableError{Address: config.Host, Err: ctx.Err()}
	}
	return &ConfigError{err}
}

func dialRoute(ctx context.Context, config Config, hops []hop) (*Conn, error) {
	var conn *Conn
	for _, h := range hops {
		next, err := dialHop(ctx, config, h, conn)
		if err != nil {
			if conn != nil {
				conn.Close()
			}
			return nil, err
		}
		conn = next
	}
	conn.begin()
	return conn, nil
}

func dialHop(ctx context.Context, config Config, h hop, via *Conn) (*Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keys, err := loadKeys(ctx, config, h)
	if err != nil {
		return nil, configError(ctx, config, err)
	}
	trusted, err := newTrust(config, h)
	if err != nil {
		return nil, configError(ctx, config, err)
	}
	ctx, cancel = context.WithTimeoutCause(ctx, h.connectTimeout(), fmt.Errorf("no answer within %s", h.connectTimeout()))
	defer cancel()

	var firstRefusal error
	for {
		conn, err := logIn(ctx, h, via, keys, trusted)
		refusal, ok := errors.AsType[*HostKeyError](err)
		if !ok {
			if conn != nil {
				conn.config = config
			}
			return conn, err
		}
		if firstRefusal = cmp.Or(firstRefusal, err); !trusted.tryAnotherType(refusal) {
			return nil, firstRefusal
		}
	}
}

func openStream(ctx context.Context, h hop, via *Conn) (net.Conn, error) {
	if via != nil {
		stream, err := via.client.DialContext(ctx, "tcp", h.address())
		if err != nil {
			return nil, fmt.Errorf("through the jump host %s: %w", via.Address(), err)
		}
		return stream, nil
	}
	if command := h.settings.first("proxycommand"); command != "" {
		return startProxy(h.expand(command))
	}
	network := map[string]string{"inet": "tcp4", "inet6": "tcp6"}[h.settings.first("addressfamily")]
	stream, err := new(net.Dialer).DialContext(ctx, cmp.Or(network, "tcp"), h.address())
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		// The caller names the address already.
		return nil, failure.Err
	}
	return stream, err
}

func logIn(ctx context.Context, h hop, via *Conn, keys *keyring, trusted *trust) (*Conn, error) {
	stream, err := openStream(ctx, h, via)
	if err != nil {
		return nil, h.unreachable(ctx, err)
	}
	conn := &Conn{hop: h, via: via, link: &link{Conn: stream}}
	conn.alive, conn.die = context.WithCancelCause(context.Background())
	// A stream through a jump host that has gone silent ends only with that connection.
	stop := context.AfterFunc(ctx, func() { conn.Close() })

	attempt := &login{conn: conn, keys: keys, trusted: trusted}
	client, channels, requests, err := ssh.NewClientConn(conn.link, h.address(), attempt.clientConfig())
	if !stop() || err != nil {
		stream.Close()
		return nil, attempt.explain(ctx, err)
	}
	conn.link.stopTiming()
	conn.client = ssh.NewClient(client, channels, requests)
	return conn, nil
}

func (h hop) unreachable(ctx context.Context, err error) error {
	switch {
	case errors.Is(context.Cause(ctx), context.DeadlineExceeded):
		err = fmt.Errorf("no answer: %w", ctx.Err())
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, io.EOF):
		err = errors.New("the connection was closed during the handshake")
	}
	return &UnreachableError{Address: h.address(), Jump: h.jump, Err: err, ConfigSkipped: h.configSkipped}
}

// A login follows one handshake, to tell afterwards how far it came.
type login struct {
	conn    *Conn
	keys    *keyring
	trusted *trust

	asked  bool
	banner string
}

func (l *login) clientConfig() *ssh.ClientConfig {
	return &ssh.ClientConfig{
		User: l.conn.hop.user,
		Config: ssh.Config{
			// AES-GCM is the cheapest cipher at both ends, and these exchanges take one round trip.
			Ciphers: []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305, ssh.CipherAES128CTR, ssh.CipherAES256CTR},
			KeyExchanges: []string{
				ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519, ssh.KeyExchangeECDHP256, ssh.KeyExchangeECDHP384,
				ssh.KeyExchangeECDHP521, ssh.KeyExchangeDH14SHA256, ssh.KeyExchangeDH16SHA512, ssh.KeyExchangeDHGEXSHA256,
			},
		},
		HostKeyAlgorithms: l.trusted.algorithms(),
		HostKeyCallback:   l.checkHostKey,
		// The library tries each kind of method once, so all keys go in one.
		Auth: []ssh.AuthMethod{ssh.PublicKeys(l.keys.signers...)},
		AuthCallback: func(*ssh.ClientAuthContext) (ssh.AuthMethod, error) {
			l.asked = true
			l.conn.link.startTiming()
			return nil, nil
		},
		BannerCallback: func(message string) error {
			l.banner = message
			return nil
		},
	}
}

// checkHostKey also runs at each later key exchange, where only the first key will do.
func (l *login) checkHostKey(_ string, _ net.Addr, key ssh.PublicKey) error {
	if known := l.conn.hostKey; known != "" {
		if formatKey(key) != known {
			return &HostKeyError{Address: l.conn.Address(), Got: formatKey(key), Want: []string{known}}
		}
		return nil
	}
	l.conn.hostKey = formatKey(key)
	return l.trusted.check(key)
}

func (l *login) explain(ctx context.Context, err error) error {
	h := l.conn.hop
	if refusal, ok := errors.AsType[*HostKeyError](err); ok {
		return refusal
	}
	// A server that hangs up after a banner is PAM saying that the host is still booting.
	if ctx.Err() != nil || !l.asked || l.conn.link.failure() != nil && l.banner == "" && !strings.Contains(err.Error(), "disconnect") {
		return h.unreachable(ctx, err)
	}
	refusal := &LoginError{User: h.user, Address: h.address(), Jump: h.jump, Offered: l.keys.names, Notes: l.keys.notes}
	if text := strings.TrimPrefix(err.Error(), "ssh: handshake failed: "); !strings.Contains(text, "unable to authenticate") {
		refusal.Notes = append(refusal.Notes, text)
	} else if !strings.Contains(text, "publickey") {
		refusal.Notes = append(refusal.Notes, "the server takes no keys, and passwords are not supported")
	}
	if l.banner != "" {
		refusal.Notes = append(refusal.Notes, fmt.Sprintf("the server said %.300q", strings.TrimSpace(l.banner)))
	}
	if h.configSkipped != "" {
		refusal.Notes = append(refusal.Notes, h.configSkipped+" was not read, because OpenSSH is not installed")
	}
	return refusal
}
