package fluence

import (
	"slices"
	"strings"

	"github.com/google/uuid"
)

// A Status is the life-cycle stage of an object.
type Status string

// The statuses that callers tell apart. The others are stages on the way to these.
const (
	Draft       Status = "draft"
	Ready       Status = "ready"
	Launched    Status = "launched"
	Restarting  Status = "restarting"
	Dormant     Status = "dormant"
	Parking     Status = "parking"
	Suspending  Status = "suspending"
	Suspended   Status = "suspended"
	Unknown     Status = "unknown"
	Failed      Status = "failed"
	Removing    Status = "removing"
	Removed     Status = "removed"
	Terminating Status = "terminating"
	Terminated  Status = "terminated"
)

// passingStatuses are the specification's other statuses, which an object leaves by itself.
var passingStatuses = []Status{"new", "created", "launching", "updating", "softRebooting", Restarting}

// Recognised reports whether the specification that this client was written from has the status.
func (s Status) Recognised() bool {
	return s.Usable() || s.stuck() || s == Draft || s == Unknown || slices.Contains(passingStatuses, s)
}

// Usable reports whether the object can be used now. A parked network wakes on use.
func (s Status) Usable() bool { return s == Ready || s == Launched || s == Dormant || s == Parking }

// Ending reports whether the object is being removed or has been.
func (s Status) Ending() bool { return s == Removing || s == Terminating || s.ended() }

// Halted reports whether Fluence has suspended the VM or is doing so.
func (s Status) Halted() bool { return s == Suspending || s == Suspended }

// stuck reports whether waiting will not make the object usable.
func (s Status) stuck() bool { return s == Failed || s.Ending() || s.Halted() }

// settled reports whether no change is under way, other than a removal.
func (s Status) settled() bool { return s.Usable() || s == Draft || (s.stuck() && s != Suspending) }

func (s Status) ended() bool { return s == Removed || s == Terminated }

// Object holds what the API returns for every kind.
type Object struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	ClusterID string `json:"clusterId"`
	Status    Status `json:"status"`
	CreatedAt string `json:"createdAt"`
	UpdatedAt string `json:"updatedAt"`
	// ReadySince is empty until the object has been usable.
	ReadySince string `json:"readySince"`
}

func (o Object) object() Object { return o }
func (Object) failure() string  { return "" }

// kind is a type that a collection can hold.
type kind interface {
	object() Object
	failure() string
}

// IsID reports whether s is a UUID, in either case, with or without hyphens.
func IsID(s string) bool {
	return (len(s) == 36 || len(s) == 32) && uuid.Validate(s) == nil
}

// NormalID spells a UUID in lower case with hyphens, and leaves other text alone.
func NormalID(s string) string {
	if !IsID(s) {
		return s
	}
	return uuid.MustParse(s).String()
}

// SameID reports whether two spellings name one object.
func SameID(a, b string) bool { return strings.EqualFold(NormalID(a), NormalID(b)) }

// HasID reports whether a list names the object.
func HasID(ids []string, id string) bool {
	return slices.ContainsFunc(ids, func(other string) bool { return SameID(id, other) })
}

// WithoutIDs returns the IDs that are not among the others.
func WithoutIDs(ids []string, others ...string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return HasID(others, id) })
}
