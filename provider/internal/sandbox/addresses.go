package sandbox

import (
	"cmp"
	"math/rand/v2"
	"net/netip"

	"github.com/shopspring/decimal"
)

// An address is a public IP. All are on loopback, so that nothing aimed at one leaves the machine.
type address struct {
	record
	ip netip.Addr
	vm *vm
}

// An addressPool hands out the addresses of a random part of 127.0.0.0/8.
type addressPool struct {
	last     netip.Addr
	reuse    bool
	returned []netip.Addr
}

func newAddressPool(reuse bool) addressPool {
	return addressPool{last: netip.AddrFrom4([4]byte{127, 16 + rand.N[byte](200), rand.N[byte](250), 1}), reuse: reuse}
}

func (p *addressPool) take() netip.Addr {
	if p.reuse && len(p.returned) > 0 {
		ip := p.returned[0]
		p.returned = p.returned[1:]
		return ip
	}
	for {
		p.last = p.last.Next()
		if host := p.last.As4()[3]; host != 0 && host != 255 {
			return p.last
		}
	}
}

func (a *address) view() doc {
	view := doc{
		"id": a.id, "clusterId": a.cluster, "name": a.name, "addressType": "V4", "status": a.status,
		"address": nil, "vmId": idOf(a.vm),
		"createdAt": a.created, "updatedAt": a.updated, "readySince": a.readySince, "removedAt": a.removedAt,
	}
	if a.readySince != nil && !a.gone() {
		view["address"] = a.ip.String()
	}
	if a.status == statusFailed {
		view["failureReason"] = "addressUnavailable"
	}
	return view
}

func (s *Sandbox) addressHourly(a *address) decimal.Decimal {
	return s.clusterOf(&a.record).price(addressHourly)
}

// rentAddress turns a draft into an address that is billed.
func (s *Sandbox) rentAddress(a *address) {
	a.ip = s.pool.take()
	s.ledger.charge(a.id, s.addressHourly(a))
	s.materialize(&a.record)
}

func (s *Sandbox) retireAddress(a *address) {
	if a.ip.IsValid() {
		s.pool.returned = append(s.pool.returned, a.ip)
	}
	s.ledger.stop(a.id)
	s.addresses.retire(a, statusRemoved, s.strict)
}

func (s *Sandbox) listAddresses(r *request) (any, error) {
	datacenter, city := r.param("datacenterId").id(), r.param("cityCode").text()
	addressType, onlyFree := r.param("addressType").enum("V4", "V6"), r.param("excludeAttached").boolean()
	inPlace := map[string]bool{}
	for _, c := range s.catalog.Clusters {
		inPlace[c.ID()] = matches(datacenter, c.datacenterID()) && matches(city, c.CityCode)
	}
	return list(s, r, &s.addresses, addressStatuses, func(a *address) bool {
		return (datacenter+city == "" || inPlace[a.cluster]) && matches(addressType, "V4") && (!onlyFree || a.vm == nil)
	}, (*address).view)
}

func (s *Sandbox) createAddress(r *request) (any, error) {
	body := r.body.object("clusterId", "name", "addressType")
	body.need("addressType").enum("V4")
	cluster, err := s.cluster(body.need("clusterId").id())
	a := &address{record: newRecord(body.need("name").name(), cluster.ID(), statusDraft)}
	if err := cmp.Or(r.invalid(), err, s.ledger.checkFunds(s.addressHourly(a))); err != nil {
		return nil, err
	}
	if cluster.OutOfAddresses {
		return nil, errOutOfAddresses(cluster)
	}
	s.rentAddress(s.addresses.add(a))
	return current(a, (*address).view), nil
}

func errOutOfAddresses(cluster Cluster) error {
	return unprocessable("unprocessable_entity", "cluster %s has no free public IP", cluster.Name).
		with(doc{"type": "publicIpCapacity"})
}

func (s *Sandbox) updateAddress(r *request) (any, error) {
	name := r.body.patch("name").field("name").name()
	a, err := s.addresses.live(r.target)
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	a.rename(name)
	return a.view(), nil
}

func (s *Sandbox) deleteAddress(r *request) (any, error) {
	a, err := s.addresses.find(r.target)
	if err != nil {
		return nil, err
	}
	if a.vm != nil {
		return nil, conflict("attached_to_vm", "public IP %s is attached to VM %s", a.name, a.vm.name)
	}
	err = s.remove(&a.record, func() { s.retireAddress(a) })
	return a.view(), err
}
