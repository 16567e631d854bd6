package testhost

import (
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// Link describes a network path. The zero value is as fast as loopback.
type Link struct {
	// RoundTrip is also what opening a connection costs.
	RoundTrip time.Duration
	// BitsPerSecond limits each direction, all connections together.
	BitsPerSecond int64
}

// Relay forwards TCP connections over a Link that a test can cut, freeze and count.
type Relay struct {
	Address string
	Port    int

	link        Link
	target      string
	up, down    wire
	connections atomic.Int64
	refusing    atomic.Bool
	stalls      atomic.Int64

	mu   sync.Mutex
	open map[*relayed]bool
	// trigger is what After has set, until it fires.
	trigger *trigger
}

// relayed is one connection through the relay.
type relayed struct {
	client, server net.Conn
	frozen         atomic.Bool
}

// A trigger calls a function once a number of bytes have been sent.
type trigger struct {
	at int64
	do func()
}

// NewRelay listens on a free loopback address and forwards to target, an "address:port".
func NewRelay(t testing.TB, target string, link Link) *Relay {
	t.Helper()
	r := &Relay{Address: FreeAddress(), link: link, target: target, open: map[*relayed]bool{}}
	listener, err := net.Listen("tcp", net.JoinHostPort(r.Address, "0"))
	testenv.Must(t, err)
	r.Port = listener.Addr().(*net.TCPAddr).Port
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	return r
}

// Endpoint returns "address:port".
func (r *Relay) Endpoint() string { return net.JoinHostPort(r.Address, strconv.Itoa(r.Port)) }

// Sent counts the bytes that went towards the target.
func (r *Relay) Sent() int64 { return r.up.bytes.Load() }

// Received counts the bytes that came from the target.
func (r *Relay) Received() int64 { return r.down.bytes.Load() }

// Connections counts the connections accepted.
func (r *Relay) Connections() int64 { return r.connections.Load() }

// SetRoundTrip changes the delay of new connections.
func (r *Relay) SetRoundTrip(roundTrip time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.link.RoundTrip = roundTrip
}

// Cut closes the open connections. New ones still work.
func (r *Relay) Cut() {
	r.each(func(c *relayed) {
		c.client.Close()
		c.server.Close()
	})
}

// Freeze makes the open connections lose all traffic without a word to either end. New ones still work.
func (r *Relay) Freeze() { r.each(func(c *relayed) { c.frozen.Store(true) }) }

// Refuse sets whether new connections are closed at once.
func (r *Relay) Refuse(refuse bool) { r.refusing.Store(refuse) }

// Stall makes the next n connections open and then stay silent.
func (r *Relay) Stall(n int64) { r.stalls.Store(n) }

// After calls do once, when another n bytes have gone towards the target.
func (r *Relay) After(n int64, do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trigger = &trigger{at: r.Sent() + n, do: do}
}

func (r *Relay) fireTrigger() {
	r.mu.Lock()
	set := r.trigger
	due := set != nil && r.Sent() >= set.at
	if due {
		r.trigger = nil
	}
	r.mu.Unlock()
	if due {
		set.do()
	}
}

func (r *Relay) each(visit func(*relayed)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.open {
		visit(c)
	}
}

func (r *Relay) serve(client net.Conn) {
	r.connections.Add(1)
	r.mu.Lock()
	link := r.link
	r.mu.Unlock()
	// The client's first byte reaches the server after the handshake and half a round trip.
	time.Sleep(link.RoundTrip)
	if r.refusing.Load() {
		client.Close()
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		client.Close()
		return
	}
	c := &relayed{client: client, server: server}
	c.frozen.Store(r.stalls.Add(-1) >= 0)
	r.mu.Lock()
	r.open[c] = true
	r.mu.Unlock()

	var both sync.WaitGroup
	both.Go(func() { r.up.carry(link, client, server, &c.frozen, r.fireTrigger) })
	both.Go(func() { r.down.carry(link, server, client, &c.frozen, func() {}) })
	both.Wait()
	client.Close()
	server.Close()
	r.mu.Lock()
	delete(r.open, c)
	r.mu.Unlock()
}
