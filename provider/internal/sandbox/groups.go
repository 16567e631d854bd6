package sandbox

import (
	"cmp"
	"slices"
)

type group struct {
	record
	vpc             *vpc
	ingress, egress ruleSet
	bound           []*nic
}

func (g *group) view() doc {
	return doc{
		"id": g.id, "clusterId": g.cluster, "vpcId": g.vpc.id, "name": g.name, "status": g.status,
		"ingressRules": g.ingress.view(), "egressRules": g.egress.view(),
		"attachments": mapped(g.bound, func(n *nic) doc { return doc{"vmId": n.vm.id, "interfaceId": n.id} }),
		"createdAt":   g.created, "readySince": g.readySince, "removedAt": g.removedAt,
	}
}

func (s *Sandbox) listGroups(r *request) (any, error) {
	vpcID := r.param("vpcId").id()
	return list(s, r, &s.groups, groupStatuses, func(g *group) bool { return matches(vpcID, g.vpc.id) }, (*group).view)
}

func (s *Sandbox) createGroup(r *request) (any, error) {
	body := r.body.object("vpcId", "name", "ingressRules", "egressRules")
	name := body.need("name").name()
	ingress, egress := s.readRules(body.field("ingressRules")), s.readRules(body.field("egressRules"))
	parent, err := s.parentVPC(body.need("vpcId").id())
	if err := cmp.Or(r.invalid(), err, checkRuleCount(ingress, egress)); err != nil {
		return nil, err
	}
	g := s.groups.add(&group{
		record: newRecord(name, parent.cluster, statusNew), vpc: parent, ingress: ingress, egress: egress,
	})
	s.materialize(&g.record)
	return current(g, (*group).view), nil
}

func (s *Sandbox) updateGroup(r *request) (any, error) {
	g, err := s.groups.live(r.target)
	if err != nil {
		return nil, err
	}
	body := r.body.patch("name", "ingressRules", "egressRules")
	name := body.field("name").name()
	ingress := s.patchRules(body.field("ingressRules"), g.ingress)
	egress := s.patchRules(body.field("egressRules"), g.egress)
	if err := cmp.Or(r.invalid(), checkRuleCount(ingress, egress)); err != nil {
		return nil, err
	}
	if s.strict && g.status != statusReady {
		return nil, conflict("conflict", "security group %s is %s; try again", g.name, g.status)
	}
	g.rename(name)
	if body.field("ingressRules").present || body.field("egressRules").present {
		g.ingress, g.egress = ingress, egress
		s.refreshGuests()
		s.pass(&g.record, statusUpdating, s.step, func() { g.set(statusReady) })
	}
	return g.view(), nil
}

func (s *Sandbox) deleteGroup(r *request) (any, error) {
	g, err := s.groups.find(r.target)
	if err != nil {
		return nil, err
	}
	if s.strict && len(g.bound) > 0 {
		return nil, conflict("attached_to_vm", "security group %s is bound to VM %s", g.name, g.bound[0].vm.name)
	}
	err = s.remove(&g.record, func() { s.retireGroup(g) })
	return g.view(), err
}

func (s *Sandbox) retireGroup(g *group) {
	for _, n := range slices.Clone(g.bound) {
		n.bind(nil)
	}
	s.groups.retire(g, statusRemoved, s.strict)
	s.refreshGuests()
}
