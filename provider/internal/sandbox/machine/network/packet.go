package network

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// A packet is a decoded frame. One value is reused for all frames of a link, so that decoding allocates nothing.
type packet struct {
	frame []byte
	// flow is zero unless the frame holds IP.
	flow flow
	// opens says that the packet can be the first of a connection.
	opens bool

	parser *gopacket.DecodingLayerParser
	// decoded lists which of the layers below hold this frame's data.
	decoded      []gopacket.LayerType
	ethernet     layers.Ethernet
	arp          layers.ARP
	ip4          layers.IPv4
	ip6          layers.IPv6
	tcp          layers.TCP
	udp          layers.UDP
	icmp4        layers.ICMPv4
	icmp6        layers.ICMPv6
	solicitation layers.ICMPv6NeighborSolicitation
}

func address(bytes []byte) netip.Addr {
	ip, _ := netip.AddrFromSlice(bytes) // bytes of another length give the zero address, which nothing matches
	return ip
}

// decode reads a frame, and reports whether it is well-formed.
func (p *packet) decode(frame []byte) bool {
	if p.parser == nil {
		p.parser = gopacket.NewDecodingLayerParser(layers.LayerTypeEthernet,
			&p.ethernet, &p.arp, &p.ip4, &p.ip6, &p.tcp, &p.udp, &p.icmp4, &p.icmp6, &p.solicitation)
		p.parser.IgnoreUnsupported = true
	}
	if p.parser.DecodeLayers(frame, &p.decoded) != nil {
		return false
	}
	p.frame = frame

	var from, to netip.Addr
	switch {
	case len(p.decoded) < 2:
		return false
	case p.decoded[1] == layers.LayerTypeIPv4:
		from, to = address(p.ip4.SrcIP), address(p.ip4.DstIP)
	case p.decoded[1] == layers.LayerTypeIPv6:
		from, to = address(p.ip6.SrcIP), address(p.ip6.DstIP)
	}
	if p.isFirstFragment() && p.ip4.Protocol == layers.IPProtocolUDP {
		// The parser stops at a fragment, but the first one has the ports that a security group asks for.
		if p.udp.DecodeFromBytes(p.ip4.Payload, gopacket.NilDecodeFeedback) != nil {
			return false
		}
		p.decoded = append(p.decoded, layers.LayerTypeUDP)
	}

	var protocol Protocol
	var fromPort, toPort uint16
	p.opens = true
	switch {
	case p.is(layers.LayerTypeTCP):
		protocol, fromPort, toPort = TCP, uint16(p.tcp.SrcPort), uint16(p.tcp.DstPort)
		p.opens = p.tcp.SYN && !p.tcp.ACK
	case p.is(layers.LayerTypeUDP):
		protocol, fromPort, toPort = UDP, uint16(p.udp.SrcPort), uint16(p.udp.DstPort)
	case p.is(layers.LayerTypeICMPv4):
		protocol = ICMP
		p.opens = p.icmp4.TypeCode.Type() == layers.ICMPv4TypeEchoRequest
	case p.is(layers.LayerTypeICMPv6):
		protocol = ICMP
		p.opens = p.icmp6.TypeCode.Type() == layers.ICMPv6TypeEchoRequest
	case p.isFirstFragment() && p.ip4.Protocol == layers.IPProtocolICMPv4:
		protocol = ICMP
	}
	p.flow = flow{protocol, netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)}
	return true
}

func (p *packet) is(layer gopacket.LayerType) bool { return slices.Contains(p.decoded, layer) }

func (p *packet) isFirstFragment() bool {
	return p.is(layers.LayerTypeIPv4) && p.ip4.Flags&layers.IPv4MoreFragments != 0 && p.ip4.FragOffset == 0
}

// isAuxiliary reports whether the packet means nothing without another one that a firewall has judged: a later
// fragment, or an error about an earlier packet.
func (p *packet) isAuxiliary() bool {
	if p.is(layers.LayerTypeICMPv4) {
		return p.icmp4.TypeCode.Type() == layers.ICMPv4TypeDestinationUnreachable
	}
	return p.is(layers.LayerTypeIPv4) && p.ip4.FragOffset > 0
}

func (p *packet) isDHCPRequest() bool {
	const serverPort, clientPort = 67, 68
	isUDP4 := p.is(layers.LayerTypeIPv4) && p.is(layers.LayerTypeUDP)
	return isUDP4 && p.udp.SrcPort == clientPort && p.udp.DstPort == serverPort
}

// arpTarget returns the address that an ARP request asks for. For a reply it returns the zero address.
func (p *packet) arpTarget() netip.Addr {
	if p.arp.Operation != layers.ARPRequest {
		return netip.Addr{}
	}
	return address(p.arp.DstProtAddress)
}

// setTCPPorts rewrites the ports in the frame, and adjusts the checksum as RFC 1624 describes.
func (p *packet) setTCPPorts(from, to uint16) {
	const checksumOffset = 16
	header := p.tcp.Contents
	sum := uint32(^binary.BigEndian.Uint16(header[checksumOffset:]))
	sum += uint32(^p.flow.from.Port()) + uint32(from) + uint32(^p.flow.to.Port()) + uint32(to)
	binary.BigEndian.PutUint16(header[0:], from)
	binary.BigEndian.PutUint16(header[2:], to)
	binary.BigEndian.PutUint16(header[checksumOffset:], gopacket.FoldChecksum(sum))
	p.flow.from = netip.AddrPortFrom(p.flow.from.Addr(), from)
	p.flow.to = netip.AddrPortFrom(p.flow.to.Addr(), to)
}
