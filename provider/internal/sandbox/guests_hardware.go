package sandbox

import (
	"crypto/sha256"
	"net"
	"net/netip"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

// This file translates a VM of the API into the configuration of a virtual machine.

// hardware is what a machine has now. It lags behind its VM while a change waits for a restart.
type hardware struct {
	hostname     string
	efi          bool
	boot         machine.Disk
	data         []machine.Disk
	diskRotation int
	// nics are copies of the VM's interfaces.
	nics []nic
}

func (s *Sandbox) hardwareOf(v *vm) hardware {
	v.assignIPs()
	h := hardware{
		hostname: v.name,
		efi:      v.boot.source.bootMode == "EFI",
		boot:     machineDisk(v.boot),
		data:     mapped(v.data, machineDisk),
		nics:     mapped(s.orderedNICs(v), func(n *nic) nic { return *n }),
	}
	if s.strict {
		h.diskRotation = v.restarts + 1
	}
	return h
}

func machineDisk(d *storage) machine.Disk {
	disk := machine.Disk{ID: d.id, Gigabytes: d.gigabytes}
	switch {
	case d.source == nil:
	case d.source.image != nil:
		disk.Image = d.source.image.Slug
	default:
		disk.Image = d.source.url
	}
	return disk
}

func (h *hardware) lacksInterfaceOf(v *vm) bool {
	return slices.ContainsFunc(v.nics, func(n *nic) bool {
		return !slices.ContainsFunc(h.nics, func(own nic) bool { return own.id == n.id })
	})
}

func (v *vm) hasDetached(disk machine.Disk) bool {
	return !slices.ContainsFunc(v.data, func(d *storage) bool { return d.id == disk.ID })
}

func (h *hardware) holdsDetachedDisk(v *vm) bool { return slices.ContainsFunc(h.data, v.hasDetached) }

// follow takes on the changes of a VM that need no restart. Under the strict reading that is only the loss of a disk,
// which the API may give to another VM at once.
func (h *hardware) follow(v *vm, strict bool) {
	if strict {
		h.data = slices.DeleteFunc(slices.Clone(h.data), v.hasDetached)
		return
	}
	h.data = mapped(v.data, machineDisk)
	if v.boot != nil {
		h.boot = machineDisk(v.boot)
	}
	for i, own := range h.nics {
		if current := v.findNIC(func(n *nic) bool { return n.id == own.id }); current != nil {
			h.nics[i].group = current.group
		}
	}
}

func (d *machineDriver) config(s *Sandbox, g *machineGuest) machine.Config {
	v, h := g.vm, g.hardware
	return machine.Config{
		ID:             v.id,
		Name:           h.hostname,
		CPUs:           v.size.VCPU,
		MemoryMB:       v.size.RAMGB << 10,
		EFI:            h.efi,
		AuthorizedKeys: v.keyTexts(),
		UserData:       v.userData,
		BootDisk:       h.boot,
		DataDisks:      h.data,
		DiskRotation:   h.diskRotation,
		Interfaces:     mapped(h.nics, func(n nic) machine.Interface { return d.machineInterface(s, n) }),
	}
}

func (d *machineDriver) machineInterface(s *Sandbox, n nic) machine.Interface {
	// The first byte marks the address as locally administered.
	hash := sha256.Sum256([]byte(n.id))
	iface := machine.Interface{Default: n.isDefault}
	iface.MAC = append(net.HardwareAddr{0x02}, hash[:5]...)
	iface.Addresses = guestAddresses(n)
	iface.Policy = network.Policy{Ingress: network.AllowAll(), Egress: network.AllowAll(), Outside: true}
	if n.group != nil && !n.group.gone() {
		iface.Policy.Ingress = machineRules(n.group.ingress, d.interfaces())
		iface.Policy.Egress = machineRules(n.group.egress, d.interfaces())
	}

	if n.address != nil {
		iface.Loopback = n.address.ip
		iface.SourceRouted = !n.isDefault && !s.strict
		return iface
	}
	iface.VPC = n.subnet.vpc.id
	iface.Policy.Outside = n.subnet.egress
	for _, other := range s.subnets.rows {
		if other.vpc == n.subnet.vpc && other != n.subnet && !other.gone() {
			iface.Routes = append(iface.Routes, other.v4, other.v6)
		}
	}
	iface.Routes = slices.DeleteFunc(iface.Routes, func(subnet netip.Prefix) bool { return !subnet.IsValid() })
	return iface
}

// guestAddresses returns what the guest holds on an interface.
func guestAddresses(n nic) []netip.Prefix {
	if n.address != nil {
		return []netip.Prefix{network.PublicAddress(n.address.ip)}
	}
	return mapped(n.assigned, func(ip netip.Addr) netip.Prefix {
		if ip.Is4() {
			return netip.PrefixFrom(ip, n.subnet.v4.Bits())
		}
		return netip.PrefixFrom(ip, n.subnet.v6.Bits())
	})
}

// interfaces returns those of all machines.
func (d *machineDriver) interfaces() (all []nic) {
	for _, g := range d.byVM {
		all = append(all, g.hardware.nics...)
	}
	return all
}

// machineRules translates rules from the form that readRule gives them.
// A rule that names a group stands for its members among the peers.
func machineRules(rules ruleSet, peers []nic) (translated []network.Rule) {
	if rules == nil {
		return network.AllowAll()
	}
	for _, rule := range rules {
		allowed := protocolAndPorts(rule["protocolKind"])
		for _, remote := range remotes(rule["remote"].(doc), peers) {
			if remote.Addr().Is6() == (rule["type"] == "ipv6") {
				allowed.Remote = remote
				translated = append(translated, allowed)
			}
		}
	}
	return translated
}

func protocolAndPorts(kind any) network.Rule {
	if name, withoutPorts := kind.(string); withoutPorts {
		return network.Rule{Protocol: network.Protocol(name)}
	}
	rule := network.Rule{Protocol: network.TCP, LastPort: 65535}
	if kind.(doc)["udp"] != nil {
		rule.Protocol = network.UDP
	}
	ports, _ := kind.(doc)[string(rule.Protocol)].(doc)["ports"].(doc) // nil for "all"
	if exact, ok := ports["exact"].(doc); ok {
		rule.FirstPort = uint16(exact["value"].(int))
		rule.LastPort = rule.FirstPort
	}
	if span, ok := ports["range"].(doc); ok {
		rule.FirstPort = uint16(span["min"].(int))
		rule.LastPort = uint16(span["max"].(int))
	}
	return rule
}

// remotes returns the addresses that a rule's remote stands for: a range, or the interfaces in a group.
func remotes(remote doc, peers []nic) (ranges []netip.Prefix) {
	if text, ok := remote["address"].(string); ok {
		return []netip.Prefix{netip.MustParsePrefix(text)}
	}
	for _, n := range peers {
		if n.group == nil || n.group.id != remote["securityGroup"] {
			continue
		}
		for _, address := range guestAddresses(n) {
			ranges = append(ranges, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		}
	}
	// In a fixed order, so that an unchanged configuration compares equal.
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return ranges
}
