package sandbox

import (
	"slices"

	"github.com/shopspring/decimal"
)

const hoursPerMonth = 730

// A quote is what a VM costs an hour.
type quote struct {
	vm, storage, publicIP decimal.Decimal
	// incremental is the part of their sum that is not billed yet.
	incremental decimal.Decimal
}

func (s *Sandbox) quote(v *vm) quote {
	var q quote
	add := func(part *decimal.Decimal, r *record, hourly decimal.Decimal) {
		*part = part.Add(hourly)
		if r.status == statusDraft {
			q.incremental = q.incremental.Add(hourly)
		}
	}
	add(&q.vm, &v.record, s.vmHourly(v))
	for _, d := range v.disks() {
		add(&q.storage, &d.record, s.storageHourly(d))
	}
	for _, a := range v.addresses() {
		add(&q.publicIP, &a.record, s.addressHourly(a))
	}
	return q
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
	q := s.quote(v)
	total := decimal.Sum(q.vm, q.storage, q.publicIP)
	reply := doc{"calculatedAt": now(), "currency": "USD", "hourlyTotal": total, "hourlyIncremental": q.incremental}
	if s.later {
		month := decimal.NewFromInt(hoursPerMonth)
		reply["monthlyTotal"] = total.Mul(month)
		reply["monthlyIncremental"] = q.incremental.Mul(month)
		reply["breakdown"] = doc{"vm": q.vm, "storage": q.storage, "publicIp": q.publicIP}
	}
	return reply, nil
}

// admit decides whether a draft can be provisioned.
func (s *Sandbox) admit(v *vm) error {
	cluster := s.clusterOf(&v.record)
	violations := slices.Concat(specViolations(v), dependencyViolations(v), capacityViolations(v, cluster))
	if err := notProvisionable(v, violations); err != nil {
		return err
	}
	isNew := func(a *address) bool { return a.status == statusDraft }
	if cluster.OutOfAddresses && slices.ContainsFunc(v.addresses(), isNew) {
		return errOutOfAddresses(cluster)
	}
	return s.ledger.checkFunds(s.quote(v).incremental)
}

func capacityViolations(v *vm, cluster Cluster) (violations []doc) {
	if !cluster.offers(v.size) {
		violations = append(violations, doc{"type": "computeCapacity"})
	}
	for _, d := range v.disks() {
		if d.status == statusDraft && d.gigabytes > cluster.maxVolumeGB() {
			violations = append(violations, doc{"type": "storageCapacity", "id": d.id})
		}
	}
	return violations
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
