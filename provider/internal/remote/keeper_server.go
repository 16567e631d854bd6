package remote

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// keepTime is how long a connection waits to be taken.
	keepTime = 2 * time.Minute
	// keptPingInterval is how often a waiting connection is checked. The run that keeps it may restart its machine,
	// and a check at the time of taking would cost a round trip.
	keptPingInterval = time.Second
	// drainTime bounds passing on what one side of a session had sent before it went away.
	drainTime = time.Second
)

// A keeperServer is the keeper, which keeper.go describes.
type keeperServer struct {
	config *ssh.ServerConfig

	mu sync.Mutex
	// waiting holds the connections that nobody uses, by keeperRequest.Digest.
	waiting map[[sha256.Size]byte]*keptLogin
}

// A keptLogin is a connection that waits to be taken.
type keptLogin struct {
	conn *Conn
	// silent is set while the answer to a ping is overdue. The host may be restarting, or only busy.
	silent atomic.Bool
}

// ServeKeeper is all that a process does which DialAndKeep has started. The process must exit when it returns,
// which it does once ctx has ended.
func ServeKeeper(ctx context.Context) error {
	// This is the first of exec.Cmd's ExtraFiles.
	socket := os.NewFile(3, keeperSocket)
	listener, err := net.FileListener(socket)
	socket.Close()
	if err != nil {
		return err
	}
	defer listener.Close()
	folder := filepath.Dir(listener.Addr().String())
	key, err := readKeeperKey(folder)
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)

	k := &keeperServer{config: serverForKey(key), waiting: map[[sha256.Size]byte]*keptLogin{}}
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		stream, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			// File descriptors have run out. The connections in use must go on, and a new client soon dials by itself.
			time.Sleep(keptPingInterval)
			continue
		}
		go k.serve(stream)
	}
}

// serve gives one client one connection.
func (k *keeperServer) serve(stream net.Conn) {
	defer stream.Close()
	client, offers, requests, err := ssh.NewServerConn(stream, k.config)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_ = client.Wait()
	}()
	first, ok := <-requests
	var request keeperRequest
	if !ok || json.Unmarshal(first.Payload, &request) != nil {
		return
	}

	var conn *Conn
	keeping := first.Type == dialRequest
	if keeping {
		conn, err = dialFor(ctx, request)
	} else {
		conn = k.take(request.Digest)
	}
	// A reply fails only if the client has gone, which relay then finds too.
	_ = first.Reply(conn != nil || err != nil, describeLogin(conn, err))
	if conn == nil {
		return
	}
	go relayPings(ctx, requests, conn)
	relay(ctx, offers, conn, keeping)
	if lost, ok := errors.AsType[*LostError](context.Cause(conn.alive)); ok {
		_, _, _ = client.SendRequest(lostRequest, false, []byte(lost.Err.Error()))
		return
	}
	if keeping && conn.Distant() {
		k.keep(request.Digest, conn)
		return
	}
	conn.Close()
}

func dialFor(ctx context.Context, request keeperRequest) (*Conn, error) {
	if !request.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, request.Deadline)
		defer cancel()
	}
	return Dial(ctx, request.Config)
}

// describeLogin returns an encoded keeperReply.
func describeLogin(conn *Conn, err error) []byte {
	var reply keeperReply
	if err != nil {
		reply.Failure = &keeperError{Text: err.Error()}
		reply.Failure.Summary, reply.Failure.Advice = Advice(err)
		reply.Failure.HostKey, _ = errors.AsType[*HostKeyError](err)
	} else if conn != nil {
		reply.HostKey = conn.hostKey
		reply.RoundTrip = conn.RoundTrip()
		if conn.loginKey != nil {
			reply.LoginKey = conn.loginKey.Marshal()
		}
	}
	// Nothing in a reply can fail to be encoded.
	payload, _ := json.Marshal(reply)
	return payload
}

// keep offers a connection to take, and closes it if nobody does in time.
func (k *keeperServer) keep(digest [sha256.Size]byte, conn *Conn) {
	kept := &keptLogin{conn: conn}
	k.mu.Lock()
	if earlier := k.waiting[digest]; earlier != nil {
		earlier.conn.Close()
	}
	k.waiting[digest] = kept
	k.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), keepTime)
	defer cancel()
	for {
		time.Sleep(keptPingInterval)
		overdue := time.AfterFunc(time.Second+4*conn.RoundTrip(), func() { kept.silent.Store(true) })
		usable := conn.Ping(ctx) == nil && ctx.Err() == nil
		overdue.Stop()
		kept.silent.Store(!usable)

		k.mu.Lock()
		waits := k.waiting[digest] == kept
		if waits && !usable {
			delete(k.waiting, digest)
			conn.Close()
		}
		k.mu.Unlock()
		if !waits || !usable {
			return
		}
	}
}

// take returns nil unless such a connection waits and its host answers.
func (k *keeperServer) take(digest [sha256.Size]byte) *Conn {
	k.mu.Lock()
	defer k.mu.Unlock()
	kept := k.waiting[digest]
	if kept == nil || kept.silent.Load() || kept.conn.broken() {
		return nil
	}
	delete(k.waiting, digest)
	return kept.conn
}

// relayPings answers each of the client's pings once the host has answered one.
func relayPings(ctx context.Context, requests <-chan *ssh.Request, conn *Conn) {
	for request := range requests {
		if conn.Ping(ctx) == nil {
			_ = request.Reply(false, nil)
		}
	}
}

// relay passes the client's sessions on until the client or the host has gone. With keeping, it replaces each spare
// session that it uses at once, so that whoever takes the connection later finds as many as on a new one.
func relay(ctx context.Context, offers <-chan ssh.NewChannel, conn *Conn, keeping bool) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	for {
		select {
		case <-conn.Done():
			return
		case offer, open := <-offers:
			if !open {
				return
			}
			sessions.Go(func() {
				s, err := conn.takeSession(ctx)
				if errors.Is(err, ErrNoSession) {
					_ = offer.Reject(ssh.ResourceShortage, strings.TrimPrefix(err.Error(), ErrNoSession.Error()+": "))
				}
				if err != nil {
					return
				}
				if keeping {
					conn.openSpares(initialSpareSessions)
				}
				relaySession(offer, conn, s)
			})
		}
	}
}

// relaySession joins a session of the client to one of the host. A write fails only when a side has gone, which the
// other side learns from the end of its session or connection.
func relaySession(offer ssh.NewChannel, conn *Conn, s *session) {
	defer s.channel.Close()
	client, requests, err := offer.Accept()
	if err != nil {
		return
	}
	// The only request is the command. It must reach the host before the end of the input does.
	command, ok := <-requests
	if !ok {
		return
	}
	_, _ = s.channel.SendRequest(command.Type, false, command.Payload)

	inputSent := inBackground(func() {
		if _, err := io.Copy(s.channel, client); err == nil {
			_ = s.channel.CloseWrite()
		}
	})
	outputSent := inBackground(func() { relayOutput(client, conn, s) })
	clientClosed := inBackground(func() { ssh.DiscardRequests(requests) })
	var draining <-chan struct{}
	select {
	case <-clientClosed:
		draining = inputSent
	case <-conn.Done():
		draining = outputSent
	}
	select {
	case <-draining:
	case <-time.After(drainTime):
	}
}

// relayOutput passes on a session's output and exit status. If the connection to the host breaks, it leaves the
// client's session open, since output that was cut short would otherwise look complete.
func relayOutput(client ssh.Channel, conn *Conn, s *session) {
	stderrSent := inBackground(func() { _, _ = io.Copy(client.Stderr(), s.channel.Stderr()) })
	_, _ = io.Copy(client, s.channel)
	<-stderrSent
	complete := !conn.broken()
	if complete {
		_ = client.CloseWrite()
	}
	<-s.ended
	if s.exited {
		sendExitStatus(client, s.code)
	}
	if complete && !s.disconnected {
		client.Close()
	}
}

// inBackground returns a channel that is closed once work has returned.
func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}
