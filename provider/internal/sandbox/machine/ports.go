package machine

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

const (
	guestSSHPort = 22
	// Listening below firstUnprivilegedPort takes root, so such a port is also offered privilegedOffset higher.
	firstUnprivilegedPort = 1024
	privilegedOffset      = 10000
	// widestRange is the most ports that one rule opens on loopback. Each takes a socket.
	widestRange = 128
)

// publishedPorts lists the TCP ports that rules name, and the extra ones.
func publishedPorts(rules []network.Rule, extra []uint16) []uint16 {
	ports := slices.Clone(extra)
	for _, rule := range rules {
		if rule.Protocol == network.TCP && rule.LastPort-rule.FirstPort < widestRange {
			for offset := range rule.LastPort - rule.FirstPort + 1 {
				ports = append(ports, rule.FirstPort+offset)
			}
		}
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port uint16) bool { return port == 0 })
}

// forwardPorts listens on the machine's public IP for its SSH port and the published ones. It never stops listening:
// the switch drops what the security group no longer allows, and the client waits in vain as it would in the cloud.
func (m *Machine) forwardPorts() error {
	index := slices.IndexFunc(m.config.Interfaces, func(i Interface) bool { return i.Loopback.IsValid() })
	if index < 0 {
		return nil
	}
	if !m.forwarded[guestSSHPort] {
		m.forwarded[guestSSHPort] = true
		m.forwarded[m.host.sshPort] = true
		if err := m.forward(index, m.host.sshPort, guestSSHPort); err != nil {
			return err
		}
	}
	for _, port := range publishedPorts(m.config.Interfaces[index].Policy.Ingress, m.host.options.Ports) {
		if m.forwarded[port] {
			continue
		}
		m.forwarded[port] = true
		err := m.forward(index, port, port)
		if port < firstUnprivilegedPort {
			// This is the one that the user can count on, so only its failure is reported.
			err = m.forward(index, port+privilegedOffset, port)
		}
		if err != nil {
			m.host.options.Log.Warn("a port cannot be reached from this machine", "vm", m.config.Name, "error", err)
		}
	}
	return nil
}

// forward leads connections to a port of an interface's loopback address to a port of the guest.
func (m *Machine) forward(index int, port, guestPort uint16) error {
	iface := m.config.Interfaces[index]
	from, to := netip.AddrPortFrom(iface.Loopback, port), netip.AddrPortFrom(iface.IPv4().Addr(), guestPort)
	// QMP has no command for this. The one for people prints nothing when it works.
	command := fmt.Sprintf("hostfwd_add %s tcp:%s-%s", uplinkID(index), from, to)
	printed, err := m.process.execute("human-monitor-command", object{"command-line": command})
	if err == nil && printed != "" {
		err = fmt.Errorf("cannot listen on %s: another program has that port", from)
	}
	return err
}
