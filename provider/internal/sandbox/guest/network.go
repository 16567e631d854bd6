package guest

import "net/netip"

// A Network gives guests private IPv4 addresses for TCP. Guests share this machine's network, which has no such
// addresses, so the calls of connect and bind in a guest are redirected to the loopback addresses that guests really
// have. Nothing outside a guest is redirected, so only guests reach a private address.
type Network interface {
	// Connect returns where a connection really goes, and whether it may. It returns any address that is not
	// the network's as it is.
	Connect(to netip.AddrPort) (target netip.AddrPort, allowed bool)
	// Owns reports whether an address is one of this guest's private ones.
	Owns(address netip.Addr) bool
}
