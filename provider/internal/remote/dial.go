package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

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
	conn.start()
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
	limit := h.connectTimeout()
	ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %s", limit))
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
	conn.alive, conn.markLost = context.WithCancelCause(context.Background())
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
