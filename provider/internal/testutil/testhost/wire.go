package testhost

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// wire is one direction of a relay's link.
type wire struct {
	bytes atomic.Int64

	mu sync.Mutex
	// busyUntil is when the wire will have sent all that it was given.
	busyUntil time.Time
}

// queueLimit is how far a sender may get ahead of the wire, as a router's buffer allows.
const queueLimit = 20 * time.Millisecond

type packet struct {
	data    []byte
	arrives time.Time
}

// send queues n bytes behind those before, and returns the time at which the last of them leaves.
func (w *wire) send(link Link, n int) time.Time {
	w.bytes.Add(int64(n))
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); w.busyUntil.Before(now) {
		w.busyUntil = now
	}
	if link.BitsPerSecond > 0 {
		w.busyUntil = w.busyUntil.Add(time.Duration(int64(n) * 8 * int64(time.Second) / link.BitsPerSecond))
	}
	return w.busyUntil
}

// carry copies one direction of a connection until it ends, calling afterRead after each read.
func (w *wire) carry(link Link, from, to net.Conn, frozen *atomic.Bool, afterRead func()) {
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			if n > 0 && !frozen.Load() {
				leaves := w.send(link, n)
				inFlight <- packet{bytes.Clone(buffer[:n]), leaves.Add(link.RoundTrip / 2)}
				afterRead()
				time.Sleep(time.Until(leaves.Add(-queueLimit)))
			}
			if err != nil {
				return
			}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.arrives))
		if _, err := to.Write(p.data); err != nil && !frozen.Load() {
			from.Close()
		}
	}
	if !frozen.Load() {
		_ = to.(*net.TCPConn).CloseWrite() // it fails only when the connection is gone already
	}
}
