package network

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"
)

const (
	sshPort = 40022
	client  = "203.0.113.1:50000"
	// internet is an address outside. No test has a real uplink, so nothing is ever sent to it.
	internet = "192.0.2.9:443"
)

var anywhere = netip.MustParsePrefix("0.0.0.0/0")

func open() Policy { return Policy{Ingress: AllowAll(), Egress: AllowAll(), Outside: true} }

func tcpPort(port uint16, remote netip.Prefix) []Rule {
	return []Rule{{Protocol: TCP, FirstPort: port, LastPort: port, Remote: remote}}
}

// An end is the far side of a link: a guest or an uplink.
type end struct {
	*link
	received chan []byte
}

func newEnd(t *testing.T, stream net.Conn) end {
	e := end{newLink(stream), make(chan []byte, 16)}
	t.Cleanup(e.close)
	go func() {
		for frame := range e.frames {
			e.received <- frame
		}
	}()
	return e
}

// next returns the frame that has arrived, or nil.
func (e end) next() []byte {
	synctest.Wait()
	select {
	case frame := <-e.received:
		return frame
	default:
		return nil
	}
}

type plugged struct {
	*Port
	guest, uplink end
}

func plug(t *testing.T, s *Switch, vpc, cidr string, policy Policy) plugged {
	guestNear, guestFar := net.Pipe()
	uplinkNear, uplinkFar := net.Pipe()
	iface := Interface{
		MAC: net.HardwareAddr{2, 0, 0, 0, 1, 1}, VPC: vpc, Policy: policy,
		Addresses: []netip.Prefix{netip.MustParsePrefix(cidr)},
	}
	port := s.Plug(iface, guestNear, uplinkNear)
	t.Cleanup(port.Unplug)
	return plugged{port, newEnd(t, guestFar), newEnd(t, uplinkFar)}
}

// segment returns a TCP frame, which opens a connection if syn.
func segment(from, to string, syn bool) []byte {
	source, target := netip.MustParseAddrPort(from), netip.MustParseAddrPort(to)
	ip := ipv4Header(source.Addr(), target.Addr(), layers.IPProtocolTCP)
	tcp := &layers.TCP{SrcPort: layers.TCPPort(source.Port()), DstPort: layers.TCPPort(target.Port())}
	tcp.SYN, tcp.ACK = syn, !syn
	_ = tcp.SetNetworkLayerForChecksum(ip)
	return buildFrame(routerMAC, layers.EthernetTypeIPv4, ip, tcp)
}

func datagram(from, to string, flags layers.IPv4Flag, payload gopacket.SerializableLayer) []byte {
	source, target := netip.MustParseAddrPort(from), netip.MustParseAddrPort(to)
	ip := ipv4Header(source.Addr(), target.Addr(), layers.IPProtocolUDP)
	ip.Flags = flags
	udp := &layers.UDP{SrcPort: layers.UDPPort(source.Port()), DstPort: layers.UDPPort(target.Port())}
	_ = udp.SetNetworkLayerForChecksum(ip)
	return buildFrame(routerMAC, layers.EthernetTypeIPv4, ip, udp, payload)
}

// samePacket ignores the Ethernet addresses.
func samePacket(a, b []byte) bool { return len(a) > 12 && bytes.Equal(a[12:], b[12:]) }

func crosses(t *testing.T, want bool, from, to end, frame []byte) {
	t.Helper()
	from.send(frame)
	if got := to.next(); samePacket(got, frame) != want {
		decoded := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
		t.Errorf("want crossing = %t of\n%v", want, decoded)
	}
}

func TestAReplyByTheWrongInterfaceIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSwitch(Options{Egress: true})
		public, private := plug(t, s, "", "198.19.0.2/15", open()), plug(t, s, "vpc", "10.0.0.2/24", open())
		crosses(t, true, public.uplink, public.guest, segment(client, "198.19.0.2:22", true))
		reply := segment("198.19.0.2:22", client, false)
		crosses(t, false, private.guest, private.uplink, reply)
		crosses(t, false, private.guest, public.uplink, reply)
		crosses(t, true, public.guest, public.uplink, reply)
	})
}

func TestRepliesNeedNoRuleUntilTheOpeningRuleGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := plug(t, NewSwitch(Options{}), "", "198.19.0.2/15", Policy{Ingress: tcpPort(22, anywhere)})
		reply := segment("198.19.0.2:22", client, false)
		crosses(t, false, p.guest, p.uplink, reply)
		crosses(t, false, p.uplink, p.guest, segment(client, "198.19.0.2:23", true))
		crosses(t, true, p.uplink, p.guest, segment(client, "198.19.0.2:22", true))
		crosses(t, true, p.guest, p.uplink, reply)

		p.SetPolicy(Policy{Egress: AllowAll()})
		crosses(t, true, p.guest, p.uplink, reply)
		crosses(t, false, p.uplink, p.guest, segment(client, "198.19.0.2:22", false))
	})
}

func TestGroupsSeeTheClientAddress(t *testing.T) {
	office := Policy{Ingress: tcpPort(22, netip.MustParsePrefix("198.51.100.0/24"))}
	for address, want := range map[netip.Addr]bool{{}: false, netip.MustParseAddr("198.51.100.7"): true} {
		synctest.Test(t, func(t *testing.T) {
			p := plug(t, NewSwitch(Options{ClientAddress: address}), "", "198.19.0.2/15", office)
			crosses(t, want, p.uplink, p.guest, segment(client, "198.19.0.2:22", true))
		})
	}
}

func TestTheWayOut(t *testing.T) {
	for _, tc := range []struct {
		name   string
		egress bool
		policy Policy
		to     string
		want   string
	}{
		{"open", true, open(), internet, "sent"},
		{"without --egress", false, open(), internet, "refused"},
		{"from a subnet without egress", true, Policy{Egress: AllowAll()}, internet, "refused"},
		{"against the group", true, Policy{Egress: tcpPort(80, anywhere), Outside: true}, internet, "dropped"},
		{"to the client", true, open(), client, "refused"},
		{"to a private range", true, open(), "192.168.1.1:80", "refused"},
		{"to a free address of the subnet", true, open(), "10.0.0.9:80", "dropped"},
		{"to loopback", true, open(), "127.0.0.1:80", "dropped"},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := plug(t, NewSwitch(Options{Egress: tc.egress}), "vpc", "10.0.0.2/24", tc.policy)
			p.guest.send(segment("10.0.0.2:50000", tc.to, true))
			got := "dropped"
			var answer packet
			if p.uplink.next() != nil {
				got = "sent"
			} else if answer.decode(p.guest.next()) && answer.icmp4.TypeCode.Code() == 13 {
				got = "refused"
			}
			if got != tc.want {
				t.Errorf("%s: %s, want %s", tc.name, got, tc.want)
			}
		})
	}
}

func TestVPCsAreApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSwitch(Options{})
		sender := plug(t, s, "ours", "10.0.0.2/24", open())
		stranger := plug(t, s, "theirs", "10.0.0.3/24", open())
		frame := segment("10.0.0.2:50000", "10.0.0.3:80", true)
		crosses(t, false, sender.guest, stranger.guest, frame)
		crosses(t, true, sender.guest, plug(t, s, "ours", "10.0.0.3/24", open()).guest, frame)
	})
}

func TestTheSSHPortLeadsToPort22BetweenGuests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSwitch(Options{SSHPort: sshPort})
		jump := plug(t, s, "vpc", "10.0.0.2/24", Policy{Egress: AllowAll()})
		host := plug(t, s, "vpc", "10.0.0.3/24", Policy{Ingress: tcpPort(22, anywhere)})
		// The same source port serves a redirected connection, and then a plain one.
		for _, dialled := range []string{fmt.Sprint("10.0.0.3:", sshPort), "10.0.0.3:22"} {
			jump.guest.send(segment("10.0.0.2:50000", dialled, true))
			if got := host.guest.next(); !samePacket(got, segment("10.0.0.2:50000", "10.0.0.3:22", true)) {
				t.Errorf("dialling %s, the host got %x", dialled, got)
			}
			host.guest.send(segment("10.0.0.3:22", "10.0.0.2:50000", false))
			if got := jump.guest.next(); !samePacket(got, segment(dialled, "10.0.0.2:50000", false)) {
				t.Errorf("dialling %s, the jump host got %x", dialled, got)
			}
		}
	})
}

func TestAFragmentedDatagramIsJudgedByItsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSwitch(Options{})
		rule := Rule{Protocol: UDP, FirstPort: 51820, LastPort: 51821, Remote: anywhere}
		sender := plug(t, s, "vpc", "10.0.0.2/24", open())
		host := plug(t, s, "vpc", "10.0.0.3/24", Policy{Ingress: []Rule{rule}})
		for to, want := range map[string]bool{"10.0.0.3:51821": true, "10.0.0.3:51822": false} {
			first := datagram("10.0.0.2:50000", to, layers.IPv4MoreFragments, gopacket.Payload("12345678"))
			crosses(t, want, sender.guest, host.guest, first)
		}
	})
}

func arpRequest(target string) []byte {
	return buildFrame(layers.EthernetBroadcast, layers.EthernetTypeARP, &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
		SourceHwAddress: make([]byte, 6), SourceProtAddress: make([]byte, 4),
		DstHwAddress: make([]byte, 6), DstProtAddress: netip.MustParseAddr(target).AsSlice(),
	})
}

func TestARPIsAnsweredForTheSubnetBarTheGuestItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := plug(t, NewSwitch(Options{}), "vpc", "10.0.0.2/24", Policy{})
		for target, want := range map[string]bool{"10.0.0.1": true, "10.0.0.2": false, "203.0.113.1": false} {
			p.guest.send(arpRequest(target))
			if got := p.guest.next() != nil; got != want {
				t.Errorf("%s: answered = %t", target, got)
			}
		}
	})
}

func dhcpRequest(kind layers.DHCPMsgType, wanted string) []byte {
	return datagram("0.0.0.0:68", "255.255.255.255:67", 0, &layers.DHCPv4{
		Operation: layers.DHCPOpRequest, HardwareType: layers.LinkTypeEthernet, ClientHWAddr: make([]byte, 6), Xid: 7,
		Options: layers.DHCPOptions{
			layers.NewDHCPOption(layers.DHCPOptMessageType, []byte{byte(kind)}),
			layers.NewDHCPOption(layers.DHCPOptRequestIP, netip.MustParseAddr(wanted).AsSlice()),
		},
	})
}

func TestDHCPLeasesTheAddressWithARouterWhateverTheGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := plug(t, NewSwitch(Options{}), "vpc", "10.0.0.2/24", Policy{})
		for _, tc := range []struct {
			kind         layers.DHCPMsgType
			wanted, want string
		}{
			{layers.DHCPMsgTypeDiscover, "10.9.9.9", "Offer 10.0.0.2 via 10.0.0.1"},
			{layers.DHCPMsgTypeRequest, "10.0.0.2", "Ack 10.0.0.2 via 10.0.0.1"},
			{layers.DHCPMsgTypeRequest, "10.9.9.9", "Nak 0.0.0.0 via <nil>"},
		} {
			p.guest.send(dhcpRequest(tc.kind, tc.wanted))
			frame := gopacket.NewPacket(p.guest.next(), layers.LayerTypeEthernet, gopacket.Default)
			reply := frame.Layer(layers.LayerTypeDHCPv4).(*layers.DHCPv4)
			options := map[layers.DHCPOpt][]byte{}
			for _, option := range reply.Options {
				options[option.Type] = option.Data
			}
			kind := layers.DHCPMsgType(options[layers.DHCPOptMessageType][0])
			got := fmt.Sprint(kind, " ", reply.YourClientIP, " via ", net.IP(options[layers.DHCPOptRouter]))
			if got != tc.want || reply.Xid != 7 {
				t.Errorf("got %s in transaction %d, want %s", got, reply.Xid, tc.want)
			}
		}
	})
}

func TestAGuestThatReadsNothingHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSwitch(Options{})
		sender, other := plug(t, s, "vpc", "10.0.0.2/24", open()), plug(t, s, "vpc", "10.0.0.3/24", open())
		unread, _ := net.Pipe()
		deaf := Interface{VPC: "vpc", Policy: open(), Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.4/24")}}
		defer s.Plug(deaf, unread, unread).Unplug()
		for range 4 * queueLength {
			sender.guest.send(segment("10.0.0.2:50000", "10.0.0.4:80", true))
			synctest.Wait()
		}
		crosses(t, true, sender.guest, other.guest, segment("10.0.0.2:50000", "10.0.0.3:80", true))
	})
}

func sampleFrames() [][]byte {
	return [][]byte{
		segment("10.0.0.2:50000", internet, true),
		segment("10.0.0.2:50000", fmt.Sprint("10.0.0.2:", sshPort), true),
		datagram("10.0.0.2:50000", internet, layers.IPv4MoreFragments, gopacket.Payload("12345678")),
		arpRequest("10.0.0.1"),
		dhcpRequest(layers.DHCPMsgTypeRequest, "10.0.0.2"),
	}
}

// escapes gives a guest's frame to a switch without egress, and reports whether anything left by the uplink.
func escapes(frame []byte) bool {
	s := NewSwitch(Options{SSHPort: sshPort})
	p := &Port{
		owner: s, firewall: newFirewall(netip.Addr{}), sshClients: map[netip.AddrPort]bool{},
		guest: &link{queue: make(chan []byte, 1)}, uplink: &link{queue: make(chan []byte, 1)},
		iface: Interface{Policy: open(), Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.2/24")}},
	}
	s.ports = []*Port{p}
	var pkt packet
	if pkt.decode(frame) {
		p.fromGuest(&pkt)
	}
	return len(p.uplink.queue) > 0
}

func TestNoDamagedFrameCrashesOrLeavesTheSwitch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frame := slices.Clone(rapid.SampledFrom(sampleFrames()).Draw(t, "frame"))
		for _, at := range rapid.SliceOfN(rapid.IntRange(0, len(frame)-1), 0, 4).Draw(t, "damaged") {
			frame[at] = rapid.Byte().Draw(t, "value")
		}
		if escapes(frame[:len(frame)-rapid.IntRange(0, len(frame)).Draw(t, "cut")]) {
			t.Error("it left by the uplink")
		}
	})
}

func FuzzGuestFrame(f *testing.F) {
	for _, frame := range sampleFrames() {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if escapes(slices.Clone(frame)) {
			t.Error("it left by the uplink")
		}
	})
}

func icmp6(from, to string, kind uint8, body gopacket.SerializableLayer) []byte {
	ip := &layers.IPv6{
		Version: 6, HopLimit: 255, NextHeader: layers.IPProtocolICMPv6,
		SrcIP: net.ParseIP(from), DstIP: net.ParseIP(to),
	}
	icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(kind, 0)}
	_ = icmp.SetNetworkLayerForChecksum(ip)
	return buildFrame(routerMAC, layers.EthernetTypeIPv6, ip, icmp, body)
}

func TestIPv6FindsItsRouterAndCrossesSubnets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSwitch(Options{})
		sender := plug(t, s, "vpc", "fd00:1::2/64", Policy{Egress: AllowAll()})
		host := plug(t, s, "vpc", "fd00:2::2/64", open())

		question := &layers.ICMPv6NeighborSolicitation{TargetAddress: net.ParseIP("fd00:1::1")}
		sender.guest.send(icmp6("fd00:1::2", "ff02::1:ff00:1", layers.ICMPv6TypeNeighborSolicitation, question))
		frame := gopacket.NewPacket(sender.guest.next(), layers.LayerTypeEthernet, gopacket.Default)
		answer, ok := frame.Layer(layers.LayerTypeICMPv6NeighborAdvertisement).(*layers.ICMPv6NeighborAdvertisement)
		aboutRouter := ok && answer.TargetAddress.Equal(question.TargetAddress)
		if !aboutRouter || !bytes.Equal(answer.Options[0].Data, routerMAC) {
			t.Errorf("got %v", frame)
		}

		echo := &layers.ICMPv6Echo{}
		crosses(t, true, sender.guest, host.guest, icmp6("fd00:1::2", "fd00:2::2", layers.ICMPv6TypeEchoRequest, echo))
		crosses(t, true, host.guest, sender.guest, icmp6("fd00:2::2", "fd00:1::2", layers.ICMPv6TypeEchoReply, echo))
	})
}
