package network

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// This file builds the frames that the switch itself sends. Each function returns nil when there is nothing to say.

// routerMAC is the switch's address on every link.
var routerMAC = net.HardwareAddr{0x02, 0, 0, 0, 0, 1}

const leaseSeconds = 24 * 60 * 60

func buildFrame(to net.HardwareAddr, kind layers.EthernetType, contents ...gopacket.SerializableLayer) []byte {
	ethernet := &layers.Ethernet{SrcMAC: routerMAC, DstMAC: to, EthernetType: kind}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	contents = append([]gopacket.SerializableLayer{ethernet}, contents...)
	if gopacket.SerializeLayers(buffer, options, contents...) != nil {
		return nil
	}
	return buffer.Bytes()
}

func ipv4Header(from, to netip.Addr, protocol layers.IPProtocol) *layers.IPv4 {
	return &layers.IPv4{Version: 4, TTL: 64, Protocol: protocol, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
}

func arpReply(request *packet) []byte {
	return buildFrame(request.ethernet.SrcMAC, layers.EthernetTypeARP, &layers.ARP{
		AddrType:          layers.LinkTypeEthernet,
		Protocol:          layers.EthernetTypeIPv4,
		Operation:         layers.ARPReply,
		SourceHwAddress:   routerMAC,
		SourceProtAddress: request.arp.DstProtAddress,
		DstHwAddress:      request.arp.SourceHwAddress,
		DstProtAddress:    request.arp.SourceProtAddress,
	})
}

func neighbourAdvertisement(request *packet) []byte {
	const routerSolicitedOverride = 0xe0
	target := request.solicitation.TargetAddress
	ip := &layers.IPv6{
		Version: 6, HopLimit: 255, NextHeader: layers.IPProtocolICMPv6, SrcIP: target, DstIP: request.ip6.SrcIP,
	}
	icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborAdvertisement, 0)}
	_ = icmp.SetNetworkLayerForChecksum(ip) // fails only for a layer that is not IP
	return buildFrame(request.ethernet.SrcMAC, layers.EthernetTypeIPv6, ip, icmp, &layers.ICMPv6NeighborAdvertisement{
		Flags:         routerSolicitedOverride,
		TargetAddress: target,
		Options:       layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: routerMAC}},
	})
}

// prohibited tells a guest that its packet has no way out.
func prohibited(refused *packet, iface Interface) []byte {
	if !refused.flow.from.Addr().Is4() {
		return nil
	}
	quoted := refused.frame[len(refused.ethernet.Contents):]
	quoted = quoted[:min(len(quoted), len(refused.ip4.Contents)+8)]
	code := layers.CreateICMPv4TypeCode(layers.ICMPv4TypeDestinationUnreachable, layers.ICMPv4CodeCommAdminProhibited)
	ip := ipv4Header(Gateway(iface.IPv4()), refused.flow.from.Addr(), layers.IPProtocolICMPv4)
	return buildFrame(iface.MAC, layers.EthernetTypeIPv4, ip, &layers.ICMPv4{TypeCode: code}, gopacket.Payload(quoted))
}

// dhcpReply leases an interface its address. Every lease names a router, as KubeVirt's do, so a guest that runs
// DHCP on two interfaces gets two default routes.
func dhcpReply(pkt *packet, iface Interface) []byte {
	var request layers.DHCPv4
	lease := iface.IPv4()
	if !lease.IsValid() || request.DecodeFromBytes(pkt.udp.Payload, gopacket.NilDecodeFeedback) != nil {
		return nil
	}
	kind := dhcpReplyType(&request, lease.Addr())
	if kind == layers.DHCPMsgTypeUnspecified {
		return nil
	}

	gateway := Gateway(lease)
	reply := &layers.DHCPv4{
		Operation:    layers.DHCPOpReply,
		HardwareType: layers.LinkTypeEthernet,
		Xid:          request.Xid,
		Flags:        request.Flags,
		ClientHWAddr: request.ClientHWAddr,
		Options: layers.DHCPOptions{
			layers.NewDHCPOption(layers.DHCPOptMessageType, []byte{byte(kind)}),
			layers.NewDHCPOption(layers.DHCPOptServerID, gateway.AsSlice()),
		},
	}
	if kind != layers.DHCPMsgTypeNak {
		var resolvers []byte
		for _, resolver := range Resolvers {
			resolvers = append(resolvers, resolver.AsSlice()...)
		}
		reply.YourClientIP = lease.Addr().AsSlice()
		reply.Options = append(reply.Options,
			layers.NewDHCPOption(layers.DHCPOptLeaseTime, binary.BigEndian.AppendUint32(nil, leaseSeconds)),
			layers.NewDHCPOption(layers.DHCPOptSubnetMask, net.CIDRMask(lease.Bits(), 32)),
			layers.NewDHCPOption(layers.DHCPOptRouter, gateway.AsSlice()),
			layers.NewDHCPOption(layers.DHCPOptDNS, resolvers),
		)
	}
	ip := ipv4Header(gateway, address(net.IPv4bcast.To4()), layers.IPProtocolUDP)
	udp := &layers.UDP{SrcPort: pkt.udp.DstPort, DstPort: pkt.udp.SrcPort}
	_ = udp.SetNetworkLayerForChecksum(ip) // fails only for a layer that is not IP
	return buildFrame(layers.EthernetBroadcast, layers.EthernetTypeIPv4, ip, udp, reply)
}

// dhcpReplyType refuses a request for another address, which a disk that came from another VM may remember.
func dhcpReplyType(request *layers.DHCPv4, lease netip.Addr) layers.DHCPMsgType {
	var kind layers.DHCPMsgType
	wanted := address(request.ClientIP)
	for _, option := range request.Options {
		switch {
		case option.Type == layers.DHCPOptMessageType && len(option.Data) == 1:
			kind = layers.DHCPMsgType(option.Data[0])
		case option.Type == layers.DHCPOptRequestIP:
			wanted = address(option.Data)
		}
	}
	switch {
	case kind == layers.DHCPMsgTypeDiscover:
		return layers.DHCPMsgTypeOffer
	case kind != layers.DHCPMsgTypeRequest:
		return layers.DHCPMsgTypeUnspecified
	case wanted == lease:
		return layers.DHCPMsgTypeAck
	}
	return layers.DHCPMsgTypeNak
}
