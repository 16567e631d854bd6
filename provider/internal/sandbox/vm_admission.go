package sandbox

import (
	"slices"

	"github.com/shopspring/decimal"
)

// quote returns what a VM costs an hour with its disks and addresses, and how much of that is not billed yet.
func (s *Sandbox) quote(v *vm) (total, incremental decimal.Decimal) {
	add := func(r *record, hourly decimal.Decimal) {
		total = total.Add(hourly)
		if r.status == statusDraft {
			incremental = incremental.Add(hourly)
		}
	}
	add(&v.record, s.vmHourly(v))
	for _, d := range v.disks() {
		add(&d.record, s.storageHourly(d))
	}
	for _, a := range v.addresses() {
		add(&a.record, s.addressHourly(a))
	}
	return total, incremental
}

func (s *Sandbox) vmHourly(v *vm) decimal.Decimal {
	return s.clusterOf(&v.record).price(v.size.Hourly)
}

func (s *Sandbox) estimateSpec(r *request) (any, error) {
	v, err := s.readSpec(r, true)
	if err != nil {
		return nil, err
	}
	return s.estimate(v)
}

func (s *Sandbox) estimateVM(r *request) (any, error) {
	v, err := s.vms.find(r.target)
	if err != nil {
		return nil, err
	}
	if v.released {
		return nil, errNotLive(v)
	}
	return s.estimate(v)
}

func (s *Sandbox) estimate(v *vm) (any, error) {
	if err := notProvisionable(v, specViolations(v)); err != nil {
		return nil, err
	}
	total, incremental := s.quote(v)
	return doc{"calculatedAt": now(), "currency": "USD", "hourlyTotal": total, "hourlyIncremental": incremental}, nil
}

// admit decides whether a draft can be provisioned.
func (s *Sandbox) admit(v *vm) error {
	violations := append(specViolations(v), dependencyViolations(v)...)
	if !s.clusterOf(&v.record).offers(v.size) {
		violations = append(violations, doc{"type": "computeCapacity"})
	}
	if err := notProvisionable(v, violations); err != nil {
		return err
	}
	_, incremental := s.quote(v)
	return s.ledger.afford(incremental)
}

func notProvisionable(v *vm, violations []doc) error {
	if len(violations) == 0 {
		return nil
	}
	return unprocessable("draft_not_provisionable", "VM %s cannot be provisioned", v.name).
		with(mapped(violations, func(violation doc) doc { return doc{"type": "provision", "violation": violation} })...)
}

func specViolations(v *vm) (violations []doc) {
	check := func(broken bool, violation doc) {
		if broken {
			violations = append(violations, violation)
		}
	}
	count := func(holds func(*nic) bool) int {
		return len(v.nics) - len(slices.DeleteFunc(slices.Clone(v.nics), holds))
	}
	defaults := count(func(n *nic) bool { return n.isDefault })
	public := count(func(n *nic) bool { return n.address != nil })

	check(v.boot == nil, doc{"type": "missingBootDisk"})
	check(len(v.nics) == 0, doc{"type": "missingInterface"})
	check(len(v.nics) > 0 && defaults != 1, doc{"type": "notExactlyOneDefault", "found": defaults})
	check(public > 1, doc{"type": "multiplePublicInterfaces", "found": public})
	check(len(v.nics) > maxInterfaces, doc{"type": "tooManyInterfaces", "max": maxInterfaces})
	check(v.size.Hourly.IsZero(), doc{"type": "priceUnavailable", "resource": "vmConfiguration"})
	return violations
}

func dependencyViolations(v *vm) (violations []doc) {
	check := func(kind string, r *record) {
		var reason string
		switch {
		case r.leaving():
			reason = "missing"
		case r.status == statusFailed:
			reason = "failed"
		case r.cluster != "" && r.cluster != v.cluster:
			reason = "locationMismatch"
		case r.status == statusNew || r.status == statusCreated:
			reason = "materializing"
		case r.status == statusParking:
			reason = "unavailable"
		default:
			return
		}
		violations = append(violations, doc{"type": "dependency", "kind": kind, "id": r.id, "reason": reason})
	}
	for _, key := range v.keys {
		check("sshKey", &key.record)
	}
	for _, d := range v.disks() {
		check("storage", &d.record)
	}
	for _, n := range v.nics {
		if n.address != nil {
			check("publicIp", &n.address.record)
		} else {
			check("subnet", &n.subnet.record)
		}
		if n.group != nil {
			check("securityGroup", &n.group.record)
		}
	}
	return violations
}
