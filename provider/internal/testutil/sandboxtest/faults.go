package sandboxtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A FaultKind is a way for a request to go wrong.
type FaultKind string

// The kinds of fault. Only Pass and DropReply let the request take effect.
const (
	// Pass answers as usual, for a fault that only has hooks.
	Pass FaultKind = ""
	// TooManyRequests answers 429 with a Retry-After of 0.
	TooManyRequests FaultKind = "429"
	// Unavailable answers 503.
	Unavailable FaultKind = "503"
	// NotFound answers 404. A paged list that filters by ID comes back empty instead, which is its way to say so.
	NotFound FaultKind = "404"
	// DropRequest closes the connection.
	DropRequest FaultKind = "dropped request"
	// DropReply closes the connection once the request has taken effect.
	DropReply FaultKind = "dropped reply"
)

// A Fault affects some of the requests that follow its injection.
type Fault struct {
	Kind FaultKind
	// Operation limits the fault to one, such as "POST /v3/vms". Empty means any.
	Operation string
	// Nth is the first request to affect, counted from 1, and Times how many in a row. Both default to 1.
	Nth, Times int
	// Before and After run around the request's effect, while the client waits. They suit cancellation.
	Before, After func()
}

type activeFault struct {
	Fault
	seen int
}

// Inject adds a fault. The result reports whether it has affected a request yet.
func (c *Cloud) Inject(f Fault) (fired func() bool) {
	f.Nth, f.Times = max(f.Nth, 1), max(f.Times, 1)
	active := &activeFault{Fault: f}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, active)
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return active.seen >= f.Nth
	}
}

// Heal removes all faults and lifts the rate limit and the refusals of the key and of scopes.
func (c *Cloud) Heal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = nil
	c.policy = accessPolicy{}
}

func (c *Cloud) nextFault(operation string) (due Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range slices.Backward(c.faults) {
		if f.Operation == "" || f.Operation == operation {
			f.seen++
			if f.seen >= f.Nth && f.seen-f.Nth < f.Times {
				due = f.Fault
			}
		}
	}
	return due
}

// applyFault answers in place of the sandbox where the fault calls for it, and reports whether it did.
func (c *Cloud) applyFault(kind FaultKind, w http.ResponseWriter, r *http.Request) bool {
	switch {
	case kind == TooManyRequests:
		c.throttle(w, r, "0")
	case kind == Unavailable:
		c.Refuse(w, r, http.StatusServiceUnavailable, "service_unavailable", "the service is unavailable")
	case kind == NotFound && strings.Contains(r.URL.RawQuery, "ids"):
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"items":[],`+
			`"pagination":{"totalRecords":0,"filteredRecords":0,"totalPages":0,"currentPage":1,"perPage":50}}`)
	case kind == NotFound:
		c.Refuse(w, r, http.StatusNotFound, "not_found", "not found")
	default:
		return kind == DropRequest
	}
	return true
}

func (c *Cloud) throttle(w http.ResponseWriter, r *http.Request, retryAfter string) {
	w.Header().Set("Retry-After", retryAfter)
	c.Refuse(w, r, http.StatusTooManyRequests, "rate_limited", "too many requests")
}

// An accessPolicy holds the lasting reasons to refuse a request.
type accessPolicy struct {
	keyRefused    bool
	refusedScopes []string
	perSecond     int
	second        time.Time
	admitted      int
}

// RefuseKey answers 401 from now on.
func (c *Cloud) RefuseKey() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy.keyRefused = true
}

// RefuseScope answers 403 from now on to what needs a scope such as "vms:write".
func (c *Cloud) RefuseScope(scope string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy.refusedScopes = append(c.policy.refusedScopes, scope)
}

// RateLimit answers 429, with a Retry-After of 1, to all but this many requests a second.
func (c *Cloud) RateLimit(perSecond int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy.perSecond = perSecond
}

// applyPolicy refuses a request where the access policy calls for it, and reports whether it did.
func (c *Cloud) applyPolicy(scopes []string, w http.ResponseWriter, r *http.Request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := &c.policy
	if time.Since(g.second) >= time.Second {
		g.second, g.admitted = time.Now(), 0
	}
	switch {
	case g.keyRefused:
		c.Refuse(w, r, http.StatusUnauthorized, "unauthorized", "invalid API key")
	case slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(g.refusedScopes, scope) }):
		c.Refuse(w, r, http.StatusForbidden, "forbidden", "access denied")
	case g.perSecond > 0 && g.admitted >= g.perSecond:
		c.throttle(w, r, "1")
	default:
		g.admitted++
		return false
	}
	return true
}
