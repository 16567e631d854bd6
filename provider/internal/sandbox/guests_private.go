package sandbox

import (
	"net/netip"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

const sshPort = 22

// A privateNetwork is the sandbox's subnets and security groups as one guest in namespaces meets them.
// Its methods take the sandbox's lock.
type privateNetwork struct {
	sandbox *Sandbox
	driver  *namespaceDriver
	vm      *vm
}

func (p privateNetwork) Owns(address netip.Addr) bool {
	p.sandbox.mu.Lock()
	defer p.sandbox.mu.Unlock()
	return p.vm.findNIC(func(n *nic) bool { return n.subnet != nil && slices.Contains(n.assigned, address) }) != nil
}

func (p privateNetwork) Connect(to netip.AddrPort) (target netip.AddrPort, allowed bool) {
	p.sandbox.mu.Lock()
	defer p.sandbox.mu.Unlock()
	inSubnet := func(n *subnet) bool { return !n.gone() && n.v4.Contains(to.Addr()) }
	if to.Addr().IsLoopback() || p.sandbox.findSubnet(inSubnet) == nil {
		return to, true
	}
	// Guests listen on the sandbox's SSH port, for which port 22 stands in rules and in connections.
	rulePort, listeningPort := to.Port(), to.Port()
	if to.Port() == sshPort || int(to.Port()) == p.driver.Port() {
		rulePort = sshPort
		listeningPort = uint16(p.driver.Port())
	}
	for _, from := range p.vm.nics {
		peer := p.peerOf(from, to.Addr())
		if peer == nil || !mayConnect(from, peer, rulePort) {
			continue
		}
		if g := p.driver.byVM[peer.vm.id]; g != nil {
			return netip.AddrPortFrom(g.wanted.address, listeningPort), true
		}
	}
	return to, false
}

// peerOf returns the interface that has an address in the VPC of another, or nil.
func (p privateNetwork) peerOf(from *nic, address netip.Addr) *nic {
	if from.subnet == nil || len(from.assigned) == 0 {
		return nil
	}
	holder := p.sandbox.findSubnet(func(n *subnet) bool { return n.vpc == from.subnet.vpc && n.leases[address] != nil })
	if holder == nil {
		return nil
	}
	return holder.leases[address]
}

// mayConnect reports whether the groups of two interfaces let a TCP connection pass.
func mayConnect(from, to *nic, port uint16) bool {
	if from == to {
		return true
	}
	mayLeave := from.group == nil || admits(from.group.egress, to, port)
	mayEnter := to.group == nil || admits(to.group.ingress, from, port)
	return mayLeave && mayEnter
}

func admits(rules ruleSet, remote *nic, port uint16) bool {
	return len(remote.assigned) > 0 && slices.ContainsFunc(machineRules(rules, []nic{*remote}),
		func(rule network.Rule) bool { return rule.Allows(network.TCP, port, remote.assigned[0]) })
}
