package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"
)

// sessionRetries gives sshd a moment to free the slot of a session that has just ended.
const sessionRetries = 3

// An opening is a session that has been asked for. Its fields are set once done is closed.
type opening struct {
	done     chan struct{}
	channel  ssh.Channel
	requests <-chan *ssh.Request
	err      error
}

func (c *Conn) openAhead() *opening {
	o := &opening{done: make(chan struct{})}
	go func() {
		defer close(o.done)
		o.channel, o.requests, o.err = c.client.OpenChannel("session", nil)
	}()
	return o
}

func (o *opening) discard() {
	<-o.done
	if o.err == nil {
		o.channel.Close()
		ssh.DiscardRequests(o.requests)
	}
}

// stale reports whether sshd has closed the session while it waited, as ChannelTimeout does.
func (o *opening) stale() bool {
	for {
		select {
		case request, open := <-o.requests:
			if !open {
				return true
			}
			// ClientAliveInterval sends its probes to any open session.
			_ = request.Reply(false, nil)
		default:
			return false
		}
	}
}

// startTimeout bounds opening a session, and then the account's start-up files.
func (c *Conn) startTimeout() time.Duration { return 4 * c.hop.connectTimeout() }

// session returns an open session. One is always asked for in advance, which
// saves each command a round trip.
func (c *Conn) session(ctx context.Context) (*opening, error) {
	deadline := time.NewTimer(c.startTimeout())
	defer deadline.Stop()
	for refusals := 0; ; {
		o := c.spare.Swap(nil)
		if o == nil {
			o = c.openAhead()
		}
		select {
		case <-o.done:
		case <-ctx.Done():
			go o.discard()
			return nil, ctx.Err()
		case <-deadline.C:
			c.drop(fmt.Errorf("the host opened no session within %s", c.startTimeout()))
			return nil, c.lost()
		}
		switch refusal, refused := errors.AsType[*ssh.OpenChannelError](o.err); {
		case refused && refusals == sessionRetries:
			return nil, fmt.Errorf("%w: %s", ErrNoSession, refusal.Message)
		case refused:
			time.Sleep(time.Duration(refusals) * 50 * time.Millisecond)
			refusals++
		case o.err != nil:
			c.drop(o.err)
			return nil, c.lost()
		case !o.stale():
			if next := c.openAhead(); !c.spare.CompareAndSwap(nil, next) {
				go next.discard()
			}
			return o, nil
		}
	}
}
