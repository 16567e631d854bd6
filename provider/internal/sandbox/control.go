package sandbox

import (
	"fmt"
	"slices"

	"github.com/shopspring/decimal"
)

// An Object is something that the user made and has not removed, with what the API would not tell.
type Object struct {
	Kind   Kind   `json:"kind"`
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	// Hourly is what the object is billed now, in USD.
	Hourly decimal.Decimal `json:"hourly"`

	// Restarts and UserData are a VM's, and ImageURL a disk's.
	Restarts int    `json:"-"`
	UserData string `json:"-"`
	ImageURL string `json:"-"`
}

func (o Object) String() string { return fmt.Sprintf("%s %s (%s, %s)", o.Kind, o.Name, o.ID, o.Status) }

func objectsOf[T row](s *Sandbox, t *table[T]) (objects []Object) {
	for _, item := range t.rows {
		r := item.base()
		o := Object{Kind: t.kind, ID: r.id, Name: r.name, Status: r.status, Hourly: s.ledger.rates[r.id]}
		over := r.gone()
		switch item := any(item).(type) {
		case *vm:
			o.Restarts, o.UserData, over = item.restarts, item.userData, item.released
		case *storage:
			if item.source != nil {
				o.ImageURL = item.source.url
			}
		}
		if !over && !r.builtIn {
			objects = append(objects, o)
		}
	}
	return objects
}

func (s *Sandbox) objects() []Object {
	return append([]Object{}, slices.Concat(
		objectsOf(s, &s.vms), objectsOf(s, &s.storages), objectsOf(s, &s.addresses),
		objectsOf(s, &s.groups), objectsOf(s, &s.subnets), objectsOf(s, &s.vpcs), objectsOf(s, &s.keys),
	)...)
}

// Objects lists what exists, drafts included. A failed VM counts for as long as it can be terminated.
func (s *Sandbox) Objects() []Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects()
}

// Billed lists what costs money now.
func (s *Sandbox) Billed() []Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bill().Items
}

// SetBalance changes the prepaid balance, in USD.
func (s *Sandbox) SetBalance(balance decimal.Decimal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.settle()
	s.ledger.deposited = s.ledger.spent.Add(balance)
}

// EditCatalog changes what is on offer. What has been rented stays as it is.
func (s *Sandbox) EditCatalog(edit func(*Catalog)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.catalog)
	s.makeDefaultNetworks()
}

// ManageKey hands an SSH key over to a service of Fluence, which only the later API knows of.
// The key is read-only from then on, and no longer counts among the user's Objects.
func (s *Sandbox) ManageKey(id, service string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, err := s.keys.find(id)
	if err != nil {
		return err
	}
	key.service = service
	key.builtIn = true
	return nil
}

// FailLaunches makes the next n VMs that finish booting end as `failed`.
func (s *Sandbox) FailLaunches(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.launchesToFail = n
}

// SetStatus puts an object in a status at once and leaves it there, as the platform might.
// `failed`, `terminated` and `removed` have their usual effects on the bill and on what is attached.
func (s *Sandbox) SetStatus(id, status string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.vms.byID[id]; v != nil {
		return s.setVMStatus(v, status)
	}
	if d := s.storages.byID[id]; d != nil {
		return force(&d.record, status, storageStatuses, func() {
			if d.vm != nil {
				d.vm.dropDisk(d)
			}
			d.vm = nil
			s.retireStorage(d)
		})
	}
	if a := s.addresses.byID[id]; a != nil {
		if a.vm != nil && status == statusRemoved {
			return fmt.Errorf("public IP %s is attached to VM %s", a.name, a.vm.name)
		}
		return force(&a.record, status, addressStatuses, func() { s.retireAddress(a) })
	}
	if g := s.groups.byID[id]; g != nil {
		return force(&g.record, status, groupStatuses, func() { s.retireGroup(g) })
	}
	if n := s.subnets.byID[id]; n != nil {
		return force(&n.record, status, networkStatuses, func() { s.retireSubnet(n) })
	}
	if v := s.vpcs.byID[id]; v != nil {
		return force(&v.record, status, networkStatuses, func() { s.vpcs.retire(v, statusRemoved, s.strict) })
	}
	return fmt.Errorf("no object with a status has the ID %q", id)
}

func (s *Sandbox) setVMStatus(v *vm, status string) error {
	switch {
	case v.status == statusDraft || v.released:
		return errNotLive(v)
	case status == statusFailed:
		s.fail(v, "the VM stopped answering")
	case status == statusLaunched:
		v.set(status)
		s.settle(v, true)
	default:
		return force(&v.record, status, vmStatuses, func() { s.retireVM(v) })
	}
	return nil
}

func force(r *record, status string, allowed []string, retire func()) error {
	switch {
	case r.gone() || !slices.Contains(allowed, status):
		return fmt.Errorf("%s cannot go from %q to %q", r.name, r.status, status)
	case status == statusRemoved || status == statusTerminated:
		retire()
	default:
		r.set(status)
	}
	return nil
}
