package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// initialSpareSessions is how many commands a deploy starts together on a new connection.
	initialSpareSessions = 3
	// sessionRetries gives sshd a moment to free the slot of a session that has just ended.
	sessionRetries = 3
)

// signalNumbers are Linux's, for the signals that sshd reports by name.
var signalNumbers = map[string]int{
	"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "FPE": 8, "KILL": 9,
	"USR1": 10, "SEGV": 11, "USR2": 12, "PIPE": 13, "ALRM": 14, "TERM": 15,
}

// A session is a channel for one command.
type session struct {
	// opened is closed once channel or openErr is set.
	opened  chan struct{}
	channel ssh.Channel
	openErr error

	// ended is closed once the channel is, and the fields below are set.
	ended  chan struct{}
	code   int
	exited bool
	// disconnected is set if the channel ended with the connection rather than by itself.
	disconnected bool
}

// openSession asks for a session without waiting for it.
func (c *Conn) openSession() *session {
	s := &session{opened: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		var requests <-chan *ssh.Request
		s.channel, requests, s.openErr = c.client.OpenChannel("session", nil)
		close(s.opened)
		if s.openErr == nil {
			s.serve(requests)
			s.disconnected = c.broken()
		}
	}()
	return s
}

// serve answers sshd's requests and records the exit status. It starts before any
// command does, because sshd sends its ClientAliveInterval probes to any open session.
func (s *session) serve(requests <-chan *ssh.Request) {
	for request := range requests {
		var status struct{ Code uint32 }
		var signal struct {
			Name string
			Rest []byte `ssh:"rest"`
		}
		switch {
		case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
			s.code = int(status.Code)
			s.exited = true
		case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil:
			s.code = 128 + signalNumbers[signal.Name]
			s.exited = true
		}
		_ = request.Reply(false, nil)
	}
}

// sendExitStatus tells a client of ours how its command has ended. That fails only if the client has gone.
func sendExitStatus(channel ssh.Channel, code int) {
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(code)}))
}

func (s *session) discard() {
	<-s.opened
	if s.openErr == nil {
		s.channel.Close()
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// startTimeout bounds opening a session, and then the account's start-up files.
func (c *Conn) startTimeout() time.Duration {
	return 4 * c.hop.settings.seconds("connecttimeout", defaultConnectTimeout)
}

func (c *Conn) nextSession() (s *session, spare bool) {
	select {
	case s := <-c.spares:
		return s, true
	default:
		return c.openSession(), false
	}
}

// openSpares asks for sessions until there are count spares, or as many as the connection keeps.
func (c *Conn) openSpares(count int) {
	for range min(count, cap(c.spares)) - len(c.spares) {
		next := c.openSession()
		select {
		case c.spares <- next:
		default:
			go next.discard()
		}
	}
}

// takeSession returns an open session. One is always asked for in advance, which
// saves each command a round trip.
func (c *Conn) takeSession(ctx context.Context) (*session, error) {
	deadline := time.NewTimer(c.startTimeout())
	defer deadline.Stop()
	refusals := 0
	for {
		s, spare := c.nextSession()
		select {
		case <-s.opened:
		case <-ctx.Done():
			go s.discard()
			return nil, ctx.Err()
		case <-deadline.C:
			c.via.distrust()
			c.drop(fmt.Errorf("the host opened no session within %s", c.startTimeout()))
			return nil, c.lost()
		}
		refusal, refused := errors.AsType[*ssh.OpenChannelError](s.openErr)
		switch {
		case refused && spare:
			// sshd refused this spare earlier, but another session may have closed since, so try again.
		case refused && (refusals == sessionRetries || c.throughKeeper):
			// The keeper has made the retries already.
			return nil, fmt.Errorf("%w: %s", ErrNoSession, refusal.Message)
		case refused:
			time.Sleep(time.Duration(refusals) * 50 * time.Millisecond)
			refusals++
		case s.openErr != nil:
			c.drop(s.openErr)
			return nil, c.lost()
		case closed(s.ended):
			// With ChannelTimeout, sshd closes a spare that has waited too long, so take the next.
		default:
			c.openSpares(1)
			return s, nil
		}
	}
}
