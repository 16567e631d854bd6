package remote

import (
	"net"
	"sync"
	"time"
)

// blockedWrite is how long a write must take to have waited for the peer rather than filled a buffer.
const blockedWrite = 200 * time.Millisecond

// A link is the stream under an SSH connection. It notes signs of life, the
// first failure and, during the login, the round-trip time.
type link struct {
	net.Conn

	mu        sync.Mutex
	heard     bool
	err       error
	timing    bool
	sent      time.Time
	roundTrip time.Duration
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.note(n > 0, err)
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
	// That the data moves is proof enough of a peer.
	l.note(err == nil && time.Since(start) > blockedWrite, err)
	return n, err
}

func (l *link) note(life bool, err error) {
	l.heard = l.heard || life
	if l.err == nil {
		l.err = err
	}
}

// Timing is sound only while each write gets exactly one answer, as in authentication.
func (l *link) startTiming() { l.setTiming(true) }
func (l *link) stopTiming()  { l.setTiming(false) }

func (l *link) setTiming(on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timing = on
}

// stirred reports whether the peer has shown life since the last call.
func (l *link) stirred() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	heard := l.heard
	l.heard = false
	return heard
}

func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}
