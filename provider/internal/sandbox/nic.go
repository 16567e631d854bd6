package sandbox

import (
	"maps"
	"net/netip"
	"slices"
)

const maxInterfaces = 16

// A nic is a network interface. It has either a subnet or a public address.
type nic struct {
	id               string
	vm               *vm
	subnet           *subnet
	address          *address
	group            *group
	isDefault        bool
	static, assigned []netip.Addr
}

func (s *Sandbox) nicView(n *nic) doc {
	kind, assigned := "private", n.assigned
	if n.address != nil {
		kind = "public"
		if s.strict {
			assigned = nil
		}
	}
	return doc{
		"id": n.id, "kind": kind, "default": n.isDefault,
		"subnetId": idOf(n.subnet), "publicIpId": idOf(n.address), "securityGroupId": idOf(n.group),
		"desiredIps": mapped(n.static, netip.Addr.String), "assignedIps": mapped(assigned, netip.Addr.String),
	}
}

// orderedNICs lists a VM's interfaces. The strict order is newest first, and shifts at every restart.
func (s *Sandbox) orderedNICs(v *vm) []*nic {
	nics := slices.Clone(v.nics)
	if !s.strict || len(nics) == 0 {
		return nics
	}
	slices.Reverse(nics)
	shift := v.restarts % len(nics)
	return slices.Concat(nics[shift:], nics[:shift])
}

func (v *vm) findNIC(holds func(*nic) bool) *nic {
	if i := slices.IndexFunc(v.nics, holds); i >= 0 {
		return v.nics[i]
	}
	return nil
}

func (v *vm) nicIn(sub *subnet) *nic { return v.findNIC(func(n *nic) bool { return n.subnet == sub }) }

func (v *vm) publicNIC() *nic { return v.findNIC(func(n *nic) bool { return n.address != nil }) }

func (v *vm) makeDefault(chosen *nic) {
	for _, n := range v.nics {
		n.isDefault = n == chosen
	}
}

func (v *vm) newAddress() *address {
	return &address{record: newRecord(v.partName("ip"), v.cluster, statusDraft)}
}

// assignIPs gives an address to every interface that lacks one.
func (v *vm) assignIPs() {
	for _, n := range v.nics {
		switch {
		case n.address != nil:
			n.assigned = []netip.Addr{n.address.ip}
		case n.assigned == nil:
			n.lease(n.subnet.v4)
			n.lease(n.subnet.v6)
		}
	}
}

func (n *nic) lease(prefix netip.Prefix) {
	ip := n.subnet.firstFree(prefix)
	if i := slices.IndexFunc(n.static, prefix.Contains); i >= 0 {
		ip = n.static[i]
	}
	if ip.IsValid() {
		n.subnet.leases[ip] = n
		n.assigned = append(n.assigned, ip)
	}
}

// plug makes an interface hold what it names.
func (s *Sandbox) plug(n *nic) {
	n.bind(n.group)
	if n.address == nil {
		wake(&n.subnet.record)
		wake(&n.subnet.vpc.record)
		n.setStatic(n.static)
		return
	}
	if n.address.status == statusDraft {
		s.addresses.add(n.address)
	}
	n.address.vm = n.vm
}

// unplug lets go of the group and the private addresses.
func (n *nic) unplug() {
	n.bind(nil)
	n.setStatic(nil)
}

func (n *nic) bind(g *group) {
	if n.group != nil {
		n.group.bound = slices.DeleteFunc(n.group.bound, func(other *nic) bool { return other == n })
	}
	if n.group = g; g != nil {
		g.bound = append(g.bound, n)
	}
}

// setStatic gives up the interface's private addresses and reserves these.
func (n *nic) setStatic(ips []netip.Addr) {
	n.static, n.assigned = ips, nil
	if n.subnet == nil {
		return
	}
	maps.DeleteFunc(n.subnet.leases, func(_ netip.Addr, holder *nic) bool { return holder == n })
	for _, ip := range ips {
		n.subnet.leases[ip] = n
	}
}

func (n *nic) move(to *subnet) {
	n.setStatic(nil)
	n.subnet = to
}

// freeAddress lets go of an address. One that was never rented goes with its draft, or is left behind to be billed.
func (s *Sandbox) freeAddress(a *address) {
	a.vm = nil
	switch {
	case a.status != statusDraft:
	case s.strict:
		s.rentAddress(a)
	default:
		s.retireAddress(a)
	}
}

func errWrongCluster(kind Kind, r *record) error {
	return unprocessable("unprocessable_entity", "%s %s is in another cluster than the VM", kind, r.name)
}

// joinable returns a subnet in which the VM may have a new interface.
func (s *Sandbox) joinable(v *vm, id string) (*subnet, error) {
	sub, err := s.subnets.live(id)
	switch {
	case err != nil:
		return nil, err
	case sub.cluster != v.cluster:
		return nil, errWrongCluster(KindSubnet, &sub.record)
	case v.nicIn(sub) != nil:
		return nil, unprocessable("subnet_already_attached", "VM %s already has an interface in subnet %s", v.name, sub.name)
	}
	return sub, nil
}

// claimable returns a reserved address that the VM may take.
func (s *Sandbox) claimable(v *vm, id value) (*address, error) {
	a, err := s.addresses.live(id.id())
	switch {
	case err != nil:
		return nil, err
	case a.cluster != v.cluster:
		return nil, errWrongCluster(KindPublicIP, &a.record)
	case s.strict && v.status == statusDraft:
		return nil, unprocessable("unprocessable_entity", "an existing public IP attaches only to a running VM").
			at(id.path, "not_allowed_on_draft")
	case a.vm != nil && !slices.Contains(v.detachedAddresses, a):
		return nil, conflict("attached_to_vm", "public IP %s is attached to VM %s", a.name, a.vm.name)
	case a.status != statusReady:
		return nil, conflict("conflict", "public IP %s is %s", a.name, a.status)
	}
	return a, nil
}

// bindable returns a security group that the interface may have.
func (s *Sandbox) bindable(n *nic, id string) (*group, error) {
	g, err := s.groups.live(id)
	switch {
	case err != nil:
		return nil, err
	case g.cluster != n.vm.cluster || !s.inVPC(n, g.vpc):
		return nil, errVPCMismatch(g)
	case s.strict && g.status != statusReady:
		return nil, unprocessable("unprocessable_entity", "security group %s is %s, not ready", g.name, g.status)
	}
	return g, nil
}

func errVPCMismatch(g *group) error {
	return unprocessable("security_group_vpc_mismatch", "security group %s is not in the interface's VPC", g.name)
}

// inVPC reports whether an interface counts as being in a VPC. A public one is in those of the VM's private ones.
func (s *Sandbox) inVPC(n *nic, network *vpc) bool {
	if n.subnet != nil {
		return n.subnet.vpc == network
	}
	if n.vm.findNIC(func(other *nic) bool { return other.subnet != nil }) == nil {
		return !s.strict || s.defaultSubnet(n.vm.cluster).vpc == network
	}
	return n.vm.findNIC(func(other *nic) bool { return other.subnet != nil && other.subnet.vpc == network }) != nil
}

func readStaticIPs(list value, n *nic) []netip.Addr {
	var ips []netip.Addr
	for _, item := range list.items() {
		ip, err := netip.ParseAddr(item.text())
		switch {
		case n.subnet == nil:
			item.refuse("is for private interfaces only")
		case err != nil || !n.subnet.v4.Contains(ip) && !n.subnet.v6.Contains(ip):
			item.refuse("must be an address in the subnet")
		case slices.ContainsFunc(ips, func(other netip.Addr) bool { return other.Is4() == ip.Is4() }):
			item.refuse("must be the only address of its IP version")
		case n.subnet.leases[ip] != nil && n.subnet.leases[ip] != n:
			item.refuse("is in use")
		}
		ips = append(ips, ip)
	}
	return ips
}
