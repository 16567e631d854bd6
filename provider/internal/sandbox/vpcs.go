package sandbox

import (
	"cmp"
	"slices"
)

type vpc struct{ record }

func (v *vpc) view() doc {
	return doc{
		"id": v.id, "clusterId": v.cluster, "name": v.name, "status": v.status,
		"createdAt": v.created, "readySince": v.readySince, "removedAt": v.removedAt,
	}
}

// wake ends the dormancy of a VPC or subnet that is being used.
func wake(r *record) {
	if r.status == statusDormant {
		r.set(statusReady)
	}
}

func (s *Sandbox) listVPCs(r *request) (any, error) {
	return list(s, r, &s.vpcs, networkStatuses, nil, (*vpc).view)
}

func (s *Sandbox) createVPC(r *request) (any, error) {
	body := r.body.object("clusterId", "name")
	name := body.need("name").name()
	cluster, err := s.cluster(body.need("clusterId").id())
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	v := s.vpcs.add(&vpc{newRecord(name, cluster.ID(), statusNew)})
	s.materialize(&v.record)
	return current(v, (*vpc).view), nil
}

func (s *Sandbox) updateVPC(r *request) (any, error) {
	name := r.body.patch("name").field("name").name()
	v, err := s.vpcs.live(r.target)
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	v.rename(name)
	return v.view(), nil
}

func (s *Sandbox) deleteVPC(r *request) (any, error) {
	v, err := s.vpcs.find(r.target)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s.subnets.rows, func(n *subnet) bool { return n.vpc == v && !n.gone() }) ||
		slices.ContainsFunc(s.groups.rows, func(g *group) bool { return g.vpc == v && !g.gone() }) {
		return nil, conflict("vpc_has_live_children", "VPC %s still has subnets or security groups", v.name)
	}
	err = s.remove(&v.record, func() { s.vpcs.retire(v, statusRemoved, s.strict) })
	return v.view(), err
}

// parentVPC returns the VPC in which a subnet or a security group is to be made.
func (s *Sandbox) parentVPC(id string) (*vpc, error) {
	v, err := s.vpcs.live(id)
	switch {
	case err != nil:
		return nil, err
	case v.status == statusFailed:
		return nil, unprocessable("parent_vpc_failed", "VPC %s has failed", v.name)
	case v.status == statusParking, s.strict && v.status != statusReady && v.status != statusDormant:
		return nil, conflict("conflict", "VPC %s is %s; try again", v.name, v.status)
	}
	wake(&v.record)
	return v, nil
}
