package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// nextAddressDelay is how long one address of a name may stay silent before the next is tried beside it.
const nextAddressDelay = 300 * time.Millisecond

// openStream opens the byte stream to a hop's server: through a jump host, through a ProxyCommand, or by TCP.
func openStream(ctx context.Context, h hop, via *lease) (net.Conn, error) {
	switch {
	case via != nil:
		return via.open(ctx, h.address())
	case h.proxyCommand == "":
		return dialTCP(ctx, h)
	case h.settings.enabled("proxyusefdpass"):
		return receiveFromProxy(ctx, h.expand(h.proxyCommand))
	default:
		return startProxy(ctx, h.expand(h.proxyCommand))
	}
}

// dialTCP obeys AddressFamily, BindAddress and BindInterface.
func dialTCP(ctx context.Context, h hop) (net.Conn, error) {
	addresses, err := lookUpHost(ctx, h.name)
	if err != nil {
		return nil, err
	}
	family := strings.ToLower(h.settings.first("addressfamily"))
	addresses = slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		return (family == "inet" && !address.Is4()) || (family == "inet6" && address.Is4())
	})
	if len(addresses) == 0 {
		return nil, &ConfigError{fmt.Errorf("%s has no address that AddressFamily=%s allows", h.name, family)}
	}
	sources, option, err := sourceAddresses(ctx, h)
	if err != nil {
		return nil, &ConfigError{fmt.Errorf("cannot use %s: %w", option, err)}
	}

	var tries []func(context.Context) (net.Conn, error)
	for _, address := range addresses {
		var dialer net.Dialer
		if option != "" {
			i := slices.IndexFunc(sources, func(source netip.Addr) bool { return source.Is4() == address.Is4() })
			if i < 0 {
				continue
			}
			dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(sources[i], 0))
		}
		tries = append(tries, func(ctx context.Context) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, uint16(h.port)).String())
		})
	}
	if len(tries) == 0 {
		return nil, &ConfigError{fmt.Errorf("%s has no address of the same family as %s", option, h.name)}
	}
	stream, err := firstToConnect(ctx, tries)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		// The caller names the address already.
		err = failure.Err
	}
	if option != "" && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EINVAL)) {
		return nil, &ConfigError{fmt.Errorf("cannot connect to %s from %s: %w", h.name, option, err)}
	}
	return stream, err
}

// sourceAddresses returns the addresses to connect from, and the option that asks for them, if any does.
func sourceAddresses(ctx context.Context, h hop) (sources []netip.Addr, option string, err error) {
	if name := h.settings.first("bindaddress"); name != "" {
		sources, err = lookUpHost(ctx, name)
		return sources, "BindAddress=" + name, err
	}
	name := h.settings.first("bindinterface")
	if name == "" {
		return nil, "", nil
	}
	option = "BindInterface=" + name
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, option, err
	}
	assigned, err := device.Addrs()
	var linkLocal []netip.Addr
	for _, address := range assigned {
		prefix, err := netip.ParsePrefix(address.String())
		switch {
		case err != nil:
		case prefix.Addr().IsLinkLocalUnicast():
			linkLocal = append(linkLocal, prefix.Addr().WithZone(name))
		default:
			sources = append(sources, prefix.Addr())
		}
	}
	return append(sources, linkLocal...), option, err
}

// lookUpHost resolves a name as ssh does. A static binary cannot load the modules
// of nsswitch.conf, such as mDNS or libvirt's, so getent is asked first. Go's own
// resolver serves where there is no getent, as on macOS, and words the failures.
func lookUpHost(ctx context.Context, name string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address.Unmap()}, nil
	}
	var addresses []netip.Addr
	// getent would leave out ::1 on a machine that has no other IPv6 address.
	if name != "localhost" {
		out, _ := exec.CommandContext(ctx, "getent", "ahosts", name).Output()
		for line := range strings.Lines(string(out)) {
			word, _, _ := strings.Cut(line, " ")
			if address, err := netip.ParseAddr(word); err == nil && !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	return addresses, err
}

// firstToConnect starts each try when the one before has failed or is slow. If all fail, it returns the first error.
func firstToConnect(ctx context.Context, tries []func(context.Context) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		stream net.Conn
		err    error
	}
	results := make(chan result, len(tries))
	var (
		winner   net.Conn
		firstErr error
		running  int
	)
	for running > 0 || len(tries) > 0 {
		if len(tries) > 0 {
			try := tries[0]
			tries = tries[1:]
			running++
			go func() {
				stream, err := try(ctx)
				results <- result{stream, err}
			}()
		}
		select {
		case <-time.After(nextAddressDelay):
		case ended := <-results:
			running--
			switch {
			case ended.err != nil:
				firstErr = cmp.Or(firstErr, ended.err)
			case winner != nil:
				ended.stream.Close()
			default:
				winner = ended.stream
				tries = nil
				cancel()
			}
		}
	}
	if winner == nil {
		return nil, firstErr
	}
	return winner, nil
}
