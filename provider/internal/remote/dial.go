package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Dial makes one try to log in. ctx governs only the try, not the connection that results.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	hops, err := route(ctx, config)
	if err != nil {
		return nil, configError(ctx, config, err)
	}
	return dialRoute(ctx, config, hops)
}

// Probe takes the route to a host and succeeds once the host greets as an SSH server.
// It logs in to jump hosts, but not to the host itself.
func Probe(ctx context.Context, config Config) error {
	hops, err := route(ctx, config)
	if err != nil {
		return configError(ctx, config, err)
	}
	via, err := leaseJumpHost(ctx, config, hops[:len(hops)-1])
	if err != nil {
		return err
	}
	defer via.release()

	h := hops[len(hops)-1]
	ctx, cancel := context.WithTimeout(ctx, h.connectTimeout())
	defer cancel()
	stream, err := openStream(ctx, h, via)
	if err != nil {
		return h.connectError(ctx, err)
	}
	defer stream.Close()
	context.AfterFunc(ctx, func() { stream.Close() })
	// A port that is shared with other protocols waits for the client to speak first.
	_, _ = io.WriteString(stream, "SSH-2.0-Go\r\n")
	lines := bufio.NewScanner(io.LimitReader(stream, maxPrologueSize))
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "SSH-") {
			return nil
		}
	}
	return h.connectError(ctx, cmp.Or(lines.Err(), io.EOF))
}

// configError keeps a deadline that passed while reading the settings from being blamed on them.
func configError(ctx context.Context, config Config, err error) error {
	if ctx.Err() != nil {
		return &UnreachableError{Address: config.Host, Err: ctx.Err()}
	}
	return &ConfigError{err}
}

func dialRoute(ctx context.Context, config Config, hops []hop) (*Conn, error) {
	conn, err := connect(ctx, config, hops)
	if err != nil {
		return nil, err
	}
	conn.start()
	return conn, nil
}

// connect logs in to the last of the hops, by way of the others.
func connect(ctx context.Context, config Config, hops []hop) (*Conn, error) {
	h := hops[len(hops)-1]
	for redialled := false; ; redialled = true {
		via, err := leaseJumpHost(ctx, config, hops[:len(hops)-1])
		if err != nil {
			return nil, err
		}
		conn, err := dialHop(ctx, config, h, via)
		if err == nil {
			return conn, nil
		}
		// A jump host may have closed a connection that was not in use.
		wasStale := via != nil && via.reused && via.conn.broken() && !redialled
		via.release()
		if !wasStale || ctx.Err() != nil {
			return nil, err
		}
	}
}

// dialHop logs in to one server. via is nil for the first of a route. Otherwise the connection takes it over.
func dialHop(ctx context.Context, config Config, h hop, via *lease) (*Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := &stageTimer{cancel: cancel}
	defer timer.stop()

	// A ProxyCommand may make the key, so with one the keys are read only once the server asks for them.
	keys := sync.OnceValues(func() (*keyring, error) { return loadKeys(ctx, config, h) })
	if h.proxyCommand == "" {
		if _, err := keys(); err != nil {
			return nil, configError(ctx, config, err)
		}
	}
	trusted, err := newTrust(ctx, config, h)
	if err != nil {
		return nil, configError(ctx, config, err)
	}
	slots := handshakeSlots(h, via)
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, h.connectError(ctx, ctx.Err())
	}

	var firstRefusal error
	drops := 0
	for {
		attempt := &login{ctx: ctx, config: config, hop: h, loadKeys: keys, trusted: trusted, timer: timer}
		conn, err := attempt.run(via)
		crowded := len(slots) > 1
		if errors.As(err, new(*UnreachableError)) && drops < maxDrops && attempt.droppedAsBusy(crowded) {
			drops++
			time.Sleep(time.Duration(drops) * dropPause)
			continue
		}
		refusal, ok := errors.AsType[*HostKeyError](err)
		if !ok {
			return conn, err
		}
		firstRefusal = cmp.Or(firstRefusal, err)
		if !trusted.tryAnotherType(refusal) {
			return nil, firstRefusal
		}
	}
}

// sshd's MaxStartups by default drops some new connections while ten have yet to log in.
const (
	// maxHandshakes keeps our own logins under that number.
	maxHandshakes = 8
	// maxDrops is how often one try connects again after such a drop. sshd also
	// counts other people's connections, and ours for a moment after they have logged in.
	maxDrops  = 4
	dropPause = 200 * time.Millisecond
)

// handshakes holds a channel of maxHandshakes slots for each server that this process has dialled.
var handshakes sync.Map

// handshakeSlots returns the slots of a hop's server. All hosts behind one
// ProxyCommand count as one server, since that is usually a login to one jump host.
func handshakeSlots(h hop, via *lease) chan struct{} {
	server := cmp.Or(h.proxyCommand, h.address())
	if via != nil {
		server += " through " + via.conn.Address()
	}
	slots, _ := handshakes.LoadOrStore(server, make(chan struct{}, maxHandshakes))
	return slots.(chan struct{})
}

// A stageTimer cancels a try whose current stage takes too long.
type stageTimer struct {
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

// start begins a stage, in place of the one before.
func (s *stageTimer) start(limit time.Duration) {
	s.stop()
	s.timer = time.AfterFunc(limit, func() { s.cancel(fmt.Errorf("no answer within %s", limit)) })
}

func (s *stageTimer) stop() {
	if s.timer != nil {
		s.timer.Stop()
	}
}

// connectError types a failure that came before any login. Only an UnreachableError is worth another try.
func (h hop) connectError(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		if failure, ok := errors.AsType[*proxyError](err); ok && failure.permanent() {
			return &ConfigError{failure}
		}
		if failure, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
			return h.negotiationError(failure)
		}
		if errors.As(err, new(*ConfigError)) || errors.As(err, new(*ForwardingError)) {
			return err
		}
	}
	switch {
	case errors.Is(context.Cause(ctx), context.DeadlineExceeded):
		err = fmt.Errorf("no answer: %w", ctx.Err())
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrClosedPipe):
		err = errors.New("the connection was closed during the handshake")
	}
	return &UnreachableError{
		Address:       h.address(),
		Jump:          h.jump,
		Err:           err,
		Proxied:       h.proxyCommand != "",
		ConfigSkipped: h.configSkipped,
	}
}
