package sandbox

import (
	"cmp"
	"net/netip"
	"slices"
)

// defaultRange is reserved for the default subnet of each cluster.
var defaultRange = netip.MustParsePrefix("10.255.0.0/16")

type subnet struct {
	record
	vpc               *vpc
	v4, v6            netip.Prefix
	egress, isDefault bool
	// leases maps each address in use to the interface that has it.
	leases map[netip.Addr]*nic
}

func (n *subnet) view() doc {
	cidr := func(p netip.Prefix) any {
		if !p.IsValid() {
			return nil
		}
		return p.String()
	}
	return doc{
		"id": n.id, "clusterId": n.cluster, "vpcId": n.vpc.id, "name": n.name, "status": n.status, "egress": n.egress,
		"isDefault": n.isDefault, "ipv4Cidr": cidr(n.v4), "ipv6Cidr": cidr(n.v6),
		"readySince": n.readySince, "removedAt": n.removedAt,
	}
}

// firstFree returns the lowest unused address after the gateway's, or the zero address when the range is full.
func (n *subnet) firstFree(prefix netip.Prefix) netip.Addr {
	for ip := prefix.Masked().Addr().Next().Next(); prefix.Contains(ip); ip = ip.Next() {
		if n.leases[ip] == nil {
			return ip
		}
	}
	return netip.Addr{}
}

// makeDefaultNetworks gives each cluster that lacks one a default subnet.
func (s *Sandbox) makeDefaultNetworks() {
	status := statusReady
	if s.strict {
		status = statusDormant
	}
	for _, cluster := range s.catalog.Clusters {
		if s.defaultSubnet(cluster.ID()) != nil {
			continue
		}
		v := &vpc{newRecord("default", cluster.ID(), status)}
		n := &subnet{
			record:    newRecord("default", cluster.ID(), status),
			vpc:       v,
			v4:        defaultRange,
			egress:    true,
			isDefault: true,
			leases:    map[netip.Addr]*nic{},
		}
		v.builtIn, n.builtIn = true, true
		s.vpcs.add(v)
		s.subnets.add(n)
	}
}

// defaultSubnet returns the subnet that a cluster's VMs join unless told otherwise. Each VPC may have
// a default subnet, and the platform uses that of the VPC which it made itself.
func (s *Sandbox) defaultSubnet(cluster string) *subnet {
	return s.findSubnet(func(n *subnet) bool { return n.isDefault && n.vpc.builtIn && n.cluster == cluster })
}

func (s *Sandbox) findSubnet(fits func(*subnet) bool) *subnet {
	if i := slices.IndexFunc(s.subnets.rows, fits); i >= 0 {
		return s.subnets.rows[i]
	}
	return nil
}

func (s *Sandbox) listSubnets(r *request) (any, error) {
	vpcID := r.param("vpcId").id()
	inVPC := func(n *subnet) bool { return matches(vpcID, n.vpc.id) }
	return list(s, r, &s.subnets, networkStatuses, inVPC, (*subnet).view)
}

// cidr reads a range. The strict reading clears its host bits.
func (s *Sandbox) cidr(v value) netip.Prefix {
	prefix, err := netip.ParsePrefix(v.text())
	if v.present && err != nil {
		v.refuse("must be a CIDR")
	}
	if s.strict {
		return prefix.Masked()
	}
	return prefix
}

func (s *Sandbox) createSubnet(r *request) (any, error) {
	body := r.body.object("name", "egress", "ipv4Cidr", "ipv6Cidr")
	name := body.need("name").name()
	egress := !body.field("egress").present || body.field("egress").boolean()
	v4, v6 := s.cidr(body.field("ipv4Cidr")), s.cidr(body.field("ipv6Cidr"))
	if v4.Addr().Is6() {
		body.field("ipv4Cidr").refuse("must be an IPv4 CIDR")
	}
	if v6.Addr().Is4() {
		body.field("ipv6Cidr").refuse("must be an IPv6 CIDR")
	}
	if !v4.IsValid() && !v6.IsValid() {
		body.field("ipv4Cidr").refuse("subnet_cidr_required")
	}
	parent, err := s.parentVPC(r.target)
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}

	n := &subnet{newRecord(name, parent.cluster, statusNew), parent, v4, v6, egress, false, map[netip.Addr]*nic{}}
	overlaps := func(o *subnet) bool { return o.vpc == parent && !o.gone() && (o.v4.Overlaps(v4) || o.v6.Overlaps(v6)) }
	switch {
	case egress && !v4.IsValid():
		return nil, errNoIPv6Egress()
	case v4.Overlaps(defaultRange):
		return nil, conflict("reserved_default_subnet_cidr_conflict",
			"%s overlaps %s, which is reserved for the default subnet", v4, defaultRange)
	case !s.strict && slices.ContainsFunc(s.subnets.rows, overlaps):
		return nil, conflict("conflict", "the range overlaps another subnet of VPC %s", parent.name)
	}
	s.materialize(&s.subnets.add(n).record)
	return current(n, (*subnet).view), nil
}

func errNoIPv6Egress() error {
	return unprocessable("ipv6_egress_unsupported", "a subnet without an IPv4 range must have egress off")
}

func (s *Sandbox) updateSubnet(r *request) (any, error) {
	body := r.body.patch("name", "egress")
	name, egress := body.field("name").name(), body.field("egress").boolean()
	n, err := s.subnets.live(r.target)
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	if egress && !n.v4.IsValid() {
		return nil, errNoIPv6Egress()
	}
	if body.field("egress").present {
		n.egress = egress
		s.refreshGuests()
	}
	n.rename(name)
	return n.view(), nil
}

func (s *Sandbox) setDefaultSubnet(r *request) (any, error) {
	n, err := s.subnets.live(r.target)
	if err != nil {
		return nil, err
	}
	previous := s.findSubnet(func(other *subnet) bool { return other.isDefault && other.vpc == n.vpc })
	if previous == n {
		previous = nil
	} else if previous != nil {
		previous.isDefault = false
	}
	n.isDefault = true
	return doc{"subnetId": n.id, "previousDefaultSubnetId": idOf(previous)}, nil
}

func (s *Sandbox) deleteSubnet(r *request) (any, error) {
	n, err := s.subnets.find(r.target)
	if err != nil {
		return nil, err
	}
	for _, v := range s.vms.rows {
		if !v.released && v.nicIn(n) != nil {
			return nil, conflict("attached_to_vm", "subnet %s is used by VM %s", n.name, v.name)
		}
	}
	if n.builtIn && n.isDefault {
		return nil, conflict("conflict", "the cluster's own default subnet cannot be deleted")
	}
	err = s.remove(&n.record, func() { s.retireSubnet(n) })
	return n.view(), err
}

func (s *Sandbox) retireSubnet(n *subnet) {
	s.subnets.retire(n, statusRemoved, s.strict)
	if !n.isDefault {
		return
	}
	// The platform's VPC always has a default, so there the flag goes back to the platform's subnet.
	n.isDefault = false
	for _, other := range s.subnets.rows {
		if other.builtIn && other.vpc == n.vpc && !other.leaving() {
			other.isDefault = true
		}
	}
	s.makeDefaultNetworks()
}
