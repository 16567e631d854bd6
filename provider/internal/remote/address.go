package remote

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// An Address is the parts of what a user typed to name a host. Zero means not given.
type Address struct {
	User string
	// Name is a host name, an ssh_config alias or an IP address without brackets.
	Name string
	Port int
}

// Names and users reach ssh's arguments and, through %h and %r, the user's
// ProxyCommand, so neither may look like an option or hold shell syntax.
var (
	namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+/=-]*$`)
	userPattern = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_.@+=:-]*$`)
	zonePattern = regexp.MustCompile(`^[\w.-]*$`)
)

const maxAddressLength = 512

// ParseAddress reads [ssh://][user@]name[:port]. An IPv6 address needs brackets only before a port.
func ParseAddress(text string) (Address, error) {
	rest := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if len(rest) > maxAddressLength {
		return Address{}, fmt.Errorf("a host has at most %d characters", maxAddressLength)
	}
	if scheme, after, ok := strings.Cut(rest, "://"); ok {
		if !strings.EqualFold(scheme, "ssh") {
			return Address{}, fmt.Errorf("a host is written [user@]name[:port], without %s://", scheme)
		}
		rest = strings.TrimSuffix(after, "/")
	}

	var address Address
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		address.User, rest = rest[:at], rest[at+1:]
		if err := CheckUser(address.User); err != nil {
			return Address{}, err
		}
	}
	name, port, hasPort := splitPort(rest)
	if err := checkName(name); err != nil {
		return Address{}, err
	}
	address.Name = name
	if hasPort {
		var err error
		if address.Port, err = parsePort(port); err != nil {
			return Address{}, err
		}
	}
	return address, nil
}

// ParseJumpHosts reads a comma-separated chain, as for ssh -J. "none" is the empty chain.
func ParseJumpHosts(text string) ([]Address, error) {
	if strings.EqualFold(strings.TrimSpace(text), "none") {
		return nil, nil
	}
	var chain []Address
	for hop := range strings.SplitSeq(text, ",") {
		address, err := ParseAddress(hop)
		if err != nil {
			return nil, err
		}
		chain = append(chain, address)
	}
	return chain, nil
}

// CheckUser refuses what cannot be a login name.
func CheckUser(user string) error {
	if !userPattern.MatchString(user) {
		return fmt.Errorf("%q is not a user name", user)
	}
	return nil
}

func splitPort(text string) (name, port string, hasPort bool) {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		if name, ok := strings.CutSuffix(inner, "]"); ok {
			return name, "", false
		}
		if name, port, ok := strings.Cut(inner, "]:"); ok {
			return name, port, true
		}
	} else if strings.Count(text, ":") == 1 {
		return strings.Cut(text, ":")
	}
	return text, "", false
}

func checkName(name string) error {
	if name == "" {
		return errors.New("the host name is empty")
	}
	if prefix, err := netip.ParsePrefix(name); err == nil {
		return fmt.Errorf("%q has a prefix length: write %q", name, prefix.Addr())
	}
	if ip, err := netip.ParseAddr(name); err == nil && zonePattern.MatchString(ip.Zone()) {
		return nil
	}
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a host name, an IP address or an ssh_config alias", name)
	}
	return nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}
