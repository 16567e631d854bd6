package fluence

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Policy is the firewall for one direction. Without AllowAll or rules it blocks everything.
type Policy struct {
	AllowAll bool
	Rules    []Rule
}

// A Rule admits one kind of traffic from or to one peer.
type Rule struct {
	Family          string // "ipv4" or "ipv6"
	Protocol        string // "tcp", "udp", "icmp" or "all"
	Ports           Ports  // for tcp and udp
	CIDR            string
	SecurityGroupID string
}

// Ports is a range of ports. The zero value is all of them.
type Ports struct {
	limited   bool
	low, high uint16
}

// ParsePorts reads "", "all", a number or "low-high".
func ParsePorts(s string) (Ports, error) {
	if s = strings.TrimSpace(s); s == "" || strings.EqualFold(s, "all") {
		return Ports{}, nil
	}
	first, second, isRange := strings.Cut(s, "-")
	if !isRange {
		second = first
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
	high, highErr := strconv.ParseUint(strings.TrimSpace(second), 10, 16)
	if lowErr != nil || highErr != nil || low > high {
		return Ports{}, errors.New(
			`ports must be "all", one number from 0 to 65535, or a range "low-high" with low <= high`)
	}
	return Ports{limited: true, low: uint16(low), high: uint16(high)}, nil
}

func (p Ports) String() string {
	switch {
	case !p.limited:
		return "all"
	case p.low == p.high:
		return strconv.Itoa(int(p.low))
	}
	return fmt.Sprintf("%d-%d", p.low, p.high)
}

// Normal returns the one spelling of a rule, so that equal rules compare equal.
// The family of a CIDR is its own, whatever the rule says.
func (r Rule) Normal() Rule {
	r.CIDR, r.SecurityGroupID = NormalCIDR(r.CIDR), NormalID(r.SecurityGroupID)
	switch {
	case strings.Contains(r.CIDR, ":"):
		r.Family = "ipv6"
	case r.CIDR != "" || r.Family == "":
		r.Family = "ipv4"
	}
	return r
}

// Equal reports whether two policies have the same rules, in any order and spelling.
func (p Policy) Equal(other Policy) bool {
	a, b := p.distinct(), other.distinct()
	missing := slices.ContainsFunc(a, func(r Rule) bool { return !slices.Contains(b, r) })
	return p.AllowAll == other.AllowAll && len(a) == len(b) && !missing
}

func (p Policy) distinct() []Rule {
	rules := []Rule{}
	for _, rule := range p.Rules {
		if rule = rule.Normal(); !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// MarshalJSON writes the form that a PATCH takes.
func (p Policy) MarshalJSON() ([]byte, error) {
	if p.AllowAll {
		return json.Marshal(map[string]any{"type": "allowAll"})
	}
	return json.Marshal(map[string]any{"type": "allow", "rules": p.distinct()})
}

// UnmarshalJSON reads the form that reads return.
func (p *Policy) UnmarshalJSON(data []byte) error {
	var wire struct {
		Type  string `json:"type"`
		Rules []Rule `json:"rules"`
	}
	err := json.Unmarshal(data, &wire)
	*p = Policy{AllowAll: wire.Type == "allowAll", Rules: wire.Rules}
	return err
}

// On the wire a choice is either a bare word or an object with one field.
type (
	wireRule struct {
		Type     string          `json:"type"`
		Protocol json.RawMessage `json:"protocolKind"`
		Remote   wireRemote      `json:"remote"`
	}
	wireRemote struct {
		Address       string `json:"address,omitempty"`
		SecurityGroup string `json:"securityGroup,omitempty"`
	}
	wireProtocol map[string]map[string]Ports
	wirePorts    map[string]map[string]uint16
)

// MarshalJSON writes a rule in the API's form.
func (r Rule) MarshalJSON() ([]byte, error) {
	var choice any = r.Protocol
	if r.Protocol == "tcp" || r.Protocol == "udp" {
		choice = wireProtocol{r.Protocol: {"ports": r.Ports}}
	}
	protocol, err := json.Marshal(choice)
	if err != nil {
		return nil, err
	}
	return json.Marshal(wireRule{Type: r.Family, Protocol: protocol, Remote: wireRemote{r.CIDR, r.SecurityGroupID}})
}

// UnmarshalJSON reads a rule in the API's form.
func (r *Rule) UnmarshalJSON(data []byte) error {
	var wire wireRule
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	*r = Rule{Family: wire.Type, CIDR: wire.Remote.Address, SecurityGroupID: wire.Remote.SecurityGroup}
	if json.Unmarshal(wire.Protocol, &r.Protocol) == nil {
		return nil
	}
	var protocol wireProtocol
	err := json.Unmarshal(wire.Protocol, &protocol)
	for name, settings := range protocol {
		r.Protocol, r.Ports = name, settings["ports"]
	}
	return err
}

// MarshalJSON writes ports in the API's form.
func (p Ports) MarshalJSON() ([]byte, error) {
	switch {
	case !p.limited:
		return json.Marshal("all")
	case p.low == p.high:
		return json.Marshal(wirePorts{"exact": {"value": p.low}})
	}
	return json.Marshal(wirePorts{"range": {"min": p.low, "max": p.high}})
}

// UnmarshalJSON reads ports in the API's form.
func (p *Ports) UnmarshalJSON(data []byte) error {
	if string(data) == `"all"` {
		*p = Ports{}
		return nil
	}
	var wire wirePorts
	err := json.Unmarshal(data, &wire)
	exact := wire["exact"]["value"]
	*p = Ports{limited: true, low: cmp.Or(exact, wire["range"]["min"]), high: cmp.Or(exact, wire["range"]["max"])}
	return err
}
