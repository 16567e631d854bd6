package network

import (
	"net/netip"
	"slices"
)

// A Policy is what an interface's security group and subnet allow.
type Policy struct {
	Ingress, Egress []Rule
	// Outside says that the interface has a way to the internet.
	Outside bool
}

// A Protocol is what a rule applies to.
type Protocol string

// The protocols, spelled as in the API.
const (
	All  Protocol = "all"
	ICMP Protocol = "icmp"
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
)

// A Rule allows connections from or to a range of addresses.
type Rule struct {
	Protocol Protocol
	// FirstPort and LastPort bound the destination port of TCP and UDP.
	FirstPort, LastPort uint16
	Remote              netip.Prefix
}

// AllowAll returns the rules of an interface without a security group.
func AllowAll() []Rule {
	return []Rule{
		{Protocol: All, Remote: netip.PrefixFrom(netip.IPv4Unspecified(), 0)},
		{Protocol: All, Remote: netip.PrefixFrom(netip.IPv6Unspecified(), 0)},
	}
}

// Allows reports whether the rule covers a connection to a port, whose other end is remote.
func (r Rule) Allows(protocol Protocol, port uint16, remote netip.Addr) bool {
	switch {
	case !r.Remote.Contains(remote):
		return false
	case r.Protocol == TCP, r.Protocol == UDP:
		return r.Protocol == protocol && r.FirstPort <= port && port <= r.LastPort
	}
	return r.Protocol == All || r.Protocol == protocol
}

// A flow is one direction of a connection. Its ports are zero for protocols other than TCP and UDP.
type flow struct {
	protocol Protocol
	from, to netip.AddrPort
}

func (f flow) reversed() flow { return flow{f.protocol, f.to, f.from} }

type direction bool

const (
	inbound  direction = true
	outbound direction = false
)

// A firewall remembers which side opened each connection of a port, so that replies need no rule.
type firewall struct {
	clientAddress netip.Addr
	opened        map[flow]bool
}

func newFirewall(clientAddress netip.Addr) firewall {
	return firewall{clientAddress: clientAddress, opened: map[flow]bool{}}
}

func (w firewall) isReply(f flow) bool { return w.opened[f.reversed()] }

// passes reports whether a packet may travel in a direction, given that direction's rules and the opposite ones.
// A reply is judged by the rule that let its connection open, so removing a rule also cuts open connections.
func (w firewall) passes(pkt *packet, rules, opposite []Rule, way direction) bool {
	if pkt.isAuxiliary() || w.isReply(pkt.flow) && w.allows(opposite, pkt.flow.reversed(), !way) {
		return true
	}
	if !w.allows(rules, pkt.flow, way) {
		return false
	}
	if pkt.opens {
		w.opened[pkt.flow] = true
	}
	return true
}

func (w firewall) allows(rules []Rule, f flow, way direction) bool {
	remote := f.to.Addr()
	if way == inbound {
		remote = f.from.Addr()
	}
	if remote == Client && w.clientAddress.IsValid() {
		remote = w.clientAddress
	}
	return slices.ContainsFunc(rules, func(r Rule) bool { return r.Allows(f.protocol, f.to.Port(), remote) })
}
