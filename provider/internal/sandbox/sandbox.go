// Package sandbox is a local Fluence: API v3 in memory, and a guest for each VM that can be reached.
// It is written from the API's contract and shares no code with the client, so that each tests the other.
//
// routes.go lists the operations. A request is parsed (request.go, value.go), passes the check of its idempotency
// key, and goes to a handler in the file of its noun. Objects live in tables under one lock, and timers take them
// through their passing statuses (record.go). control.go has what tests can do beyond the API.
package sandbox

import (
	"log/slog"
	"net/http"
	"sync"
	"time"
)

// Options configure a sandbox.
type Options struct {
	// Strict takes the least convenient reading wherever Fluence's sources disagree or are silent.
	Strict bool
	// LaterAPI serves the shapes of Fluence's later documents in place of those of specification 0.14.0.
	LaterAPI bool
	// BootTime is how long a VM stays in `launching`. A restart takes half as long.
	BootTime time.Duration
	// StepTime is how long every other passing status lasts. Zero derives it from BootTime.
	StepTime time.Duration
	// Guests runs the VMs. With nil, only the API runs.
	Guests *Guests
	// Log receives the failures of guests. Nil discards them.
	Log *slog.Logger
}

// A Sandbox is one Fluence account. It is an http.Handler.
type Sandbox struct {
	strict     bool
	later      bool
	boot, step time.Duration
	guests     *Guests
	log        *slog.Logger
	mux        *http.ServeMux
	scopes     []string

	// mu guards all that follows. Handlers and timers run while holding it.
	mu        sync.Mutex
	closed    bool
	catalog   Catalog
	ledger    ledger
	pool      addressPool
	replays   map[string]*replay
	keys      table[*sshKey]
	vpcs      table[*vpc]
	subnets   table[*subnet]
	groups    table[*group]
	storages  table[*storage]
	addresses table[*address]
	vms       table[*vm]
	// launchesToFail counts the coming launches that are to fail.
	launchesToFail int
}

// New returns an account with the default catalog, a default subnet in each cluster and nothing else.
func New(o Options) *Sandbox {
	s := &Sandbox{
		strict:  o.Strict,
		later:   o.LaterAPI,
		boot:    o.BootTime,
		step:    o.StepTime,
		guests:  o.Guests,
		log:     o.Log,
		catalog: DefaultCatalog(),
		ledger:  newLedger(),
		pool:    newAddressPool(o.Strict),
		replays: map[string]*replay{},

		keys:      newTable[*sshKey](KindSSHKey),
		vpcs:      newTable[*vpc](KindVPC),
		subnets:   newTable[*subnet](KindSubnet),
		groups:    newTable[*group](KindSecurityGroup),
		storages:  newTable[*storage](KindStorage),
		addresses: newTable[*address](KindPublicIP),
		vms:       newTable[*vm](KindVM),
	}
	if s.step == 0 {
		s.step = min(s.boot/8, time.Second)
	}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	s.mux = s.newMux()
	s.makeDefaultNetworks()
	return s
}

// ServeHTTP answers one request.
func (s *Sandbox) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Close stops time, and stops and erases every guest.
func (s *Sandbox) Close() error {
	s.mu.Lock()
	again := s.closed
	s.closed = true
	s.mu.Unlock()
	if again || s.guests == nil {
		return nil
	}
	return s.guests.close()
}
