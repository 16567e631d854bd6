package sandbox

import (
	"time"

	"github.com/google/uuid"
)

// The statuses of the API. Most apply to several kinds of object.
const (
	statusDraft         = "draft"
	statusNew           = "new"
	statusCreated       = "created"
	statusReady         = "ready"
	statusUpdating      = "updating"
	statusFailed        = "failed"
	statusRemoving      = "removing"
	statusRemoved       = "removed"
	statusDormant       = "dormant"
	statusParking       = "parking"
	statusLaunching     = "launching"
	statusLaunched      = "launched"
	statusRestarting    = "restarting"
	statusSoftRebooting = "softRebooting"
	statusSuspending    = "suspending"
	statusSuspended     = "suspended"
	statusTerminating   = "terminating"
	statusTerminated    = "terminated"
	statusUnknown       = "unknown"
)

var (
	commonStatuses  = []string{statusNew, statusCreated, statusReady, statusFailed, statusRemoving, statusRemoved}
	addressStatuses = append([]string{statusDraft}, commonStatuses...)
	storageStatuses = append([]string{statusUpdating}, addressStatuses...)
	groupStatuses   = append([]string{statusUpdating}, commonStatuses...)
	networkStatuses = append([]string{statusDormant, statusParking}, commonStatuses...)
	vmStatuses      = []string{
		statusDraft, statusNew, statusLaunching, statusLaunched, statusFailed, statusUpdating, statusTerminating,
		statusTerminated, statusSuspending, statusSuspended, statusRestarting, statusSoftRebooting, statusUnknown,
	}
)

// A record is what all objects have in common.
type record struct {
	id, name, cluster, status string
	created, updated          time.Time
	readySince, removedAt     *time.Time
	// builtIn marks what the platform made, rather than the user.
	builtIn bool
	// version counts status changes, so that a timer can tell that the status which started it has ended.
	version int
}

func newRecord(name, cluster, status string) record {
	at := now()
	return record{id: uuid.NewString(), name: name, cluster: cluster, status: status, created: at, updated: at}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func (r *record) base() *record { return r }

// set changes the status and cancels what was due to follow the previous one.
func (r *record) set(status string) {
	at := now()
	r.status, r.updated = status, at
	r.version++
	if r.readySince == nil && (status == statusReady || status == statusLaunched) {
		r.readySince = &at
	}
	if r.gone() {
		r.removedAt = &at
	}
}

func (r *record) rename(name string) {
	if name != "" {
		r.name, r.updated = name, now()
	}
}

func (r *record) gone() bool { return r.status == statusRemoved || r.status == statusTerminated }

func (r *record) leaving() bool {
	return r.gone() || r.status == statusRemoving || r.status == statusTerminating
}

// locked wraps f for a call from another goroutine.
func (s *Sandbox) locked(f func()) func() {
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed {
			f()
		}
	}
}

// unlessChanged wraps f so that it does nothing once the status of r has changed again.
func (r *record) unlessChanged(f func()) func() {
	version := r.version
	return func() {
		if r.version == version {
			f()
		}
	}
}

func (s *Sandbox) after(d time.Duration, f func()) { time.AfterFunc(d, s.locked(f)) }

// pass puts r in a status for a time, and then calls next.
func (s *Sandbox) pass(r *record, status string, d time.Duration, next func()) {
	r.set(status)
	s.after(d, r.unlessChanged(next))
}

// materialize takes r through `new` and `created` to `ready`.
func (s *Sandbox) materialize(r *record) {
	s.pass(r, statusNew, s.step, func() {
		s.pass(r, statusCreated, s.step, func() { r.set(statusReady) })
	})
}

// remove starts a DELETE, which ends in a call of finish.
func (s *Sandbox) remove(r *record, finish func()) error {
	switch {
	case !r.leaving():
		s.pass(r, statusRemoving, s.step, finish)
	case s.strict && r.gone():
		return notFound("object", r.id)
	case s.strict:
		return conflict("conflict", "%s is already being removed", r.name)
	}
	return nil
}
