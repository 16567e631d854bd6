package sandbox

import (
	"math"
	"slices"
)

const maxRules = 50

// A ruleSet governs one direction of a security group. Nil allows everything, and empty nothing.
type ruleSet []doc

func (rules ruleSet) view() doc {
	if rules == nil {
		return doc{"type": "allowAll"}
	}
	return doc{"type": "allow", "rules": rules}
}

func checkRuleCount(ingress, egress ruleSet) error {
	if len(ingress)+len(egress) > maxRules {
		return unprocessable("unprocessable_entity", "a security group holds at most %d rules", maxRules)
	}
	return nil
}

// readRules reads the plain array that a create takes.
func (s *Sandbox) readRules(v value) ruleSet {
	if !v.present {
		return nil
	}
	rules := mapped(v.items(), s.readRule)
	if s.strict {
		slices.Reverse(rules)
	}
	return rules
}

// patchRules reads the tagged form that a PATCH takes.
func (s *Sandbox) patchRules(v value, old ruleSet) ruleSet {
	switch {
	case !v.present:
		return old
	case v.null(), v.object("type", "rules").need("type").enum("allowAll", "allow") == "allowAll":
		return nil
	}
	return s.readRules(v.need("rules"))
}

func (s *Sandbox) readRule(v value) doc {
	v.object("type", "protocolKind", "remote")
	family := v.need("type").enum("ipv4", "ipv6")
	return doc{
		"type":         family,
		"protocolKind": readProtocol(v.need("protocolKind")),
		"remote":       s.readRemote(v.need("remote"), family),
	}
}

func (s *Sandbox) readRemote(v value, family string) doc {
	if peer := v.field("securityGroup"); peer.present {
		v.object("securityGroup")
		if _, err := s.groups.live(peer.id()); err != nil {
			peer.refuse("no such security group")
		}
		return doc{"securityGroup": peer.id()}
	}
	address := v.object("address").need("address")
	prefix := s.cidr(address)
	if s.strict && prefix.Addr().Is6() != (family == "ipv6") {
		address.refuse("must be of the rule's type, " + family)
	}
	return doc{"address": prefix.String()}
}

func readProtocol(v value) any {
	if v.isText() {
		return v.enum("all", "icmp")
	}
	protocol := "tcp"
	if v.field("udp").present {
		protocol = "udp"
	}
	return doc{protocol: doc{"ports": readPorts(v.object(protocol).need(protocol).object("ports").need("ports"))}}
}

func readPorts(v value) any {
	port := func(v value) int { return v.integerOr(0, 0, math.MaxUint16) }
	if v.isText() {
		return v.enum("all")
	}
	if v.field("exact").present {
		return doc{"exact": doc{"value": port(v.object("exact").field("exact").object("value").need("value"))}}
	}
	span := v.object("range").need("range").object("min", "max")
	low, high := port(span.need("min")), port(span.need("max"))
	if low > high {
		span.refuse("min must not exceed max")
	}
	return doc{"range": doc{"min": low, "max": high}}
}
