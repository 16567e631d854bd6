package sandbox

import (
	"net/netip"
	"slices"
)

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
		return nil, unprocessable("unprocessable_entity", "an existing public IP attaches only to a running VM").at(id.path, "not_allowed_on_draft")
	case a.vm != nil && !slices.Contains(v.parting, a):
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
