// Package network is the Ethernet switch and router that the sandbox's virtual machines are plugged into.
//
// Each interface of a machine is a Port with two streams of frames: one to the guest, and an uplink to a QEMU
// user-mode network, which turns packets into sockets of this machine and back. The switch answers ARP, neighbour
// discovery and DHCP itself, so every packet is addressed to it, and it forwards by IP address. On the way it does
// what a cloud's network does: it drops a packet whose source is not the address of the interface that it left by,
// keeps VPCs apart, and applies security groups.
package network

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/gopacket/gopacket/layers"
)

var (
	// UplinkRange is the network of every uplink. It is reserved for documentation, and no guest is on it, so a
	// guest needs a default route to answer.
	UplinkRange = netip.MustParsePrefix("203.0.113.0/24")
	// Client is where connections from this machine come from, as a guest sees them.
	Client = netip.MustParseAddr("203.0.113.1")
	// PublicRange holds the addresses of public interfaces. It is reserved for testing networks.
	PublicRange = netip.MustParsePrefix("198.18.0.0/15")
	// Resolvers are the name servers that Fluence gives its guests.
	Resolvers = []netip.Addr{netip.MustParseAddr("1.1.1.1"), netip.MustParseAddr("8.8.8.8")}

	// notInternet adds to the private ranges: ours, "this network", and the one that carriers and VPNs share.
	notInternet = []netip.Prefix{
		UplinkRange, PublicRange, netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"),
	}
)

// An Interface is a guest's network interface.
type Interface struct {
	MAC net.HardwareAddr
	// VPC names the private network that the interface is on. It is empty for a public interface.
	VPC string
	// Addresses have the length of their subnet. There is at most one for each IP version.
	Addresses []netip.Prefix
	Policy    Policy
}

// IPv4 returns the interface's IPv4 address, or the zero prefix.
func (i Interface) IPv4() netip.Prefix {
	for _, address := range i.Addresses {
		if address.Addr().Is4() {
			return address
		}
	}
	return netip.Prefix{}
}

func (i Interface) has(ip netip.Addr) bool {
	return slices.ContainsFunc(i.Addresses, func(address netip.Prefix) bool { return address.Addr() == ip })
}

// Gateway returns the router of a subnet, which has its first address.
func Gateway(subnet netip.Prefix) netip.Addr { return subnet.Masked().Addr().Next() }

// PublicAddress returns what a guest's interface holds for a public IP. The API's public IPs are on loopback, which
// no kernel accepts on another interface, so only the last two bytes carry over.
func PublicAddress(loopback netip.Addr) netip.Prefix {
	bytes := loopback.As4()
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 19, bytes[2], bytes[3]}), PublicRange.Bits())
}

// Options configure a Switch.
type Options struct {
	// Egress lets guests open connections to the outside, where their own Policy allows it too.
	Egress bool
	// ClientAddress, if valid, is the address that security groups take Client for.
	ClientAddress netip.Addr
	// SSHPort leads to port 22 between guests, as it does from this machine. A deployment through a jump host uses
	// the same default port for both hops.
	SSHPort uint16
}

// A Switch connects ports.
type Switch struct {
	options Options

	// mu guards ports and all that changes in them.
	mu    sync.Mutex
	ports []*Port
}

// NewSwitch returns a switch without ports.
func NewSwitch(options Options) *Switch { return &Switch{options: options} }

// A Port is an interface that is plugged in.
type Port struct {
	owner         *Switch
	guest, uplink *link
	iface         Interface
	firewall      firewall
	// sshClients holds the peers whose connections to Options.SSHPort are being led to port 22.
	sshClients map[netip.AddrPort]bool
}

// Plug connects an interface. The streams carry frames as QEMU's socket netdev does, and Unplug closes them.
func (s *Switch) Plug(iface Interface, guest, uplink io.ReadWriteCloser) *Port {
	p := &Port{
		owner:      s,
		guest:      newLink(guest),
		uplink:     newLink(uplink),
		iface:      iface,
		firewall:   newFirewall(s.options.ClientAddress),
		sshClients: map[netip.AddrPort]bool{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports = append(s.ports, p)
	go p.serve(p.guest, p.fromGuest)
	go p.serve(p.uplink, p.fromUplink)
	return p
}

// SetPolicy changes what the port lets through, for open connections too.
func (p *Port) SetPolicy(policy Policy) {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	p.iface.Policy = policy
}

// Unplug disconnects the port.
func (p *Port) Unplug() {
	p.owner.mu.Lock()
	defer p.owner.mu.Unlock()
	p.owner.ports = slices.DeleteFunc(p.owner.ports, func(other *Port) bool { return other == p })
	p.guest.close()
	p.uplink.close()
}

// serve hands each well-formed frame of a link to handle, until the link closes.
func (p *Port) serve(from *link, handle func(*packet)) {
	var pkt packet
	for frame := range from.frames {
		if pkt.decode(frame) {
			p.owner.mu.Lock()
			handle(&pkt)
			p.owner.mu.Unlock()
		}
	}
}

func (p *Port) fromGuest(pkt *packet) {
	switch {
	case pkt.is(layers.LayerTypeARP):
		if target := pkt.arpTarget(); p.answersFor(target) {
			p.guest.send(arpReply(pkt))
		}
	case pkt.is(layers.LayerTypeICMPv6NeighborSolicitation):
		if target := address(pkt.solicitation.TargetAddress); p.answersFor(target) {
			p.guest.send(neighbourAdvertisement(pkt))
		}
	case pkt.isDHCPRequest():
		p.guest.send(dhcpReply(pkt, p.iface))
	case p.iface.has(pkt.flow.from.Addr()):
		p.route(pkt)
	}
}

// answersFor reports whether the switch claims an address on the port's link. It claims the whole subnet bar the
// guest's own address, for which a guest asks only to detect a duplicate.
func (p *Port) answersFor(target netip.Addr) bool {
	onLink := slices.ContainsFunc(p.iface.Addresses, func(subnet netip.Prefix) bool { return subnet.Contains(target) })
	return onLink && !p.iface.has(target)
}

// route forwards a packet that the port's guest sent from its own address.
func (p *Port) route(pkt *packet) {
	to := pkt.flow.to.Addr()
	isReply := p.firewall.isReply(pkt.flow)
	if !to.IsGlobalUnicast() || !p.firewall.passes(pkt, p.iface.Policy.Egress, p.iface.Policy.Ingress, outbound) {
		return
	}
	switch peer := p.owner.find(p.iface.VPC, to); {
	case peer != nil:
		p.restoreSSHPort(pkt)
		peer.redirectSSHPort(pkt)
		peer.deliver(pkt)
	case to == Client && isReply, p.mayLeaveFor(to):
		p.uplink.send(pkt.frame)
	case pkt.opens && !p.answersFor(to):
		// Without an answer, each name lookup of a booting guest would wait for its timeout.
		p.guest.send(prohibited(pkt, p.iface))
	}
}

// mayLeaveFor reports whether the guest may open a connection to an address that no other guest has. Only the
// internet is allowed: a VM in the cloud could reach neither this machine's own networks nor its loopback, to which
// an uplink leads its own range.
func (p *Port) mayLeaveFor(to netip.Addr) bool {
	local := to.IsPrivate() || slices.ContainsFunc(notInternet, func(r netip.Prefix) bool { return r.Contains(to) })
	return p.owner.options.Egress && p.iface.Policy.Outside && to.Is4() && !local && !p.answersFor(to)
}

func (s *Switch) find(vpc string, ip netip.Addr) *Port {
	for _, p := range s.ports {
		if p.iface.VPC == vpc && p.iface.has(ip) {
			return p
		}
	}
	return nil
}

func (p *Port) fromUplink(pkt *packet) {
	switch {
	case pkt.is(layers.LayerTypeARP):
		if p.iface.has(pkt.arpTarget()) {
			p.uplink.send(arpReply(pkt))
		}
	case p.iface.has(pkt.flow.to.Addr()):
		p.deliver(pkt)
	}
}

// deliver gives a packet to the port's guest, if its security group allows.
func (p *Port) deliver(pkt *packet) {
	if p.firewall.passes(pkt, p.iface.Policy.Ingress, p.iface.Policy.Egress, inbound) {
		copy(pkt.frame[0:], p.iface.MAC)
		copy(pkt.frame[6:], routerMAC)
		p.guest.send(pkt.frame)
	}
}

// redirectSSHPort leads a packet for the guest's Options.SSHPort to port 22.
func (p *Port) redirectSSHPort(pkt *packet) {
	if !pkt.is(layers.LayerTypeTCP) {
		return
	}
	forSSHPort := pkt.flow.to.Port() == p.owner.options.SSHPort
	switch {
	case pkt.opens && forSSHPort:
		p.sshClients[pkt.flow.from] = true
	case pkt.opens:
		delete(p.sshClients, pkt.flow.from)
	}
	if forSSHPort && p.sshClients[pkt.flow.from] {
		pkt.setTCPPorts(pkt.flow.from.Port(), 22)
	}
}

// restoreSSHPort undoes redirectSSHPort in the guest's answer.
func (p *Port) restoreSSHPort(pkt *packet) {
	if pkt.is(layers.LayerTypeTCP) && pkt.flow.from.Port() == 22 && p.sshClients[pkt.flow.to] {
		pkt.setTCPPorts(p.owner.options.SSHPort, pkt.flow.to.Port())
	}
}
