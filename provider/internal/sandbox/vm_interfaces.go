package sandbox

import (
	"cmp"
	"slices"

	"github.com/google/uuid"
)

func (s *Sandbox) listInterfaces(r *request) (any, error) {
	v, err := s.vms.find(r.target)
	if err != nil {
		return nil, err
	}
	return collection(s.orderedNICs(v), s.nicView), nil
}

func (s *Sandbox) addInterface(r *request) (any, error) {
	v, err := s.editable(r)
	if err != nil {
		return nil, err
	}
	n := &nic{id: uuid.NewString(), vm: v}
	if kind := r.body.object("kind").need("kind"); kind.field("private").present {
		n.subnet, err = s.joinable(v, kind.object("private").field("private").object("subnet").need("subnet").id())
	} else {
		n.address, err = s.addressToAdd(v, kind.object("public").need("public"))
	}
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	if len(v.nics) >= maxInterfaces {
		return nil, unprocessable("unprocessable_entity", "a VM has at most %d interfaces", maxInterfaces)
	}

	v.nics = append(v.nics, n)
	v.detachedAddresses = slices.DeleteFunc(v.detachedAddresses, func(a *address) bool { return a == n.address })
	s.plug(n)
	runningPublic := n.address != nil && v.status != statusDraft
	if runningPublic && n.address.status == statusDraft {
		s.rentAddress(n.address)
	}
	if len(v.nics) == 1 || (runningPublic && s.strict) {
		v.makeDefault(n)
	}
	s.changed(v, false)
	return s.nicView(n), nil
}

func (s *Sandbox) addressToAdd(v *vm, public value) (*address, error) {
	if v.publicNIC() != nil {
		return nil, errHasPublic(v)
	}
	if id := public.field("publicIp"); id.present {
		public.object("publicIp")
		return s.claimable(v, id)
	}
	public.object("addressType").field("addressType").enum("V4")
	switch a := v.newAddress(); {
	case v.status == statusDraft:
		return a, nil
	case s.strict:
		return nil, errNotDraft(v)
	default:
		return a, s.ledger.checkFunds(s.addressHourly(a))
	}
}

func errHasPublic(v *vm) error {
	return conflict("active_public_interface", "VM %s already has a public interface", v.name)
}

// nicOf returns the interface that a request names.
func (s *Sandbox) nicOf(r *request) (*nic, error) {
	v, err := s.editable(r)
	if err != nil {
		return nil, err
	}
	if n := v.findNIC(func(n *nic) bool { return n.id == r.part }); n != nil {
		return n, nil
	}
	return nil, notFound("interface", r.part)
}

func (s *Sandbox) removeInterface(r *request) (any, error) {
	n, err := s.nicOf(r)
	if err != nil {
		return nil, err
	}
	v := n.vm
	switch running := v.status != statusDraft; {
	case running && n.isDefault && n.subnet != nil:
		return nil, unprocessable("unprocessable_entity", "the default private interface of VM %s cannot be removed", v.name)
	case running && n.address != nil:
		v.detachedAddresses = append(v.detachedAddresses, n.address)
	case n.address != nil:
		s.freeAddress(n.address)
	}
	n.unplug()
	v.nics = slices.DeleteFunc(v.nics, func(other *nic) bool { return other == n })
	if n.isDefault && len(v.nics) > 0 {
		v.makeDefault(v.nics[0])
	}
	s.changed(v, true)
	return nil, nil
}

func (s *Sandbox) setDefaultInterface(r *request) (any, error) {
	n, err := s.nicOf(r)
	if err != nil {
		return nil, err
	}
	if s.strict && n.vm.status != statusDraft {
		return nil, errNotDraft(n.vm)
	}
	if !n.isDefault {
		n.vm.makeDefault(n)
		s.changed(n.vm, true)
	}
	return collection(s.orderedNICs(n.vm), s.nicView), nil
}

// updateInterface makes one kind of change: of subnet, of kind, or of settings.
func (s *Sandbox) updateInterface(r *request) (any, error) {
	n, err := s.nicOf(r)
	if err != nil {
		return nil, err
	}
	moved := r.body.field("subnet").present
	switch {
	case moved:
		err = s.moveInterface(r, n)
	case r.body.field("kind").present:
		err = s.convertInterface(r, n)
	default:
		err = s.configureInterface(r, n)
	}
	if err != nil {
		return nil, err
	}
	s.changed(n.vm, moved)
	return s.nicView(n), nil
}

func (s *Sandbox) moveInterface(r *request, n *nic) error {
	sub, err := s.joinable(n.vm, r.body.object("subnet").field("subnet").id())
	switch err := cmp.Or(r.invalid(), err); {
	case err != nil:
		return err
	case n.subnet == nil:
		return unprocessable("unprocessable_entity", "a public interface has no subnet")
	case n.group != nil && n.group.vpc != sub.vpc:
		return errVPCMismatch(n.group)
	}
	n.move(sub)
	s.plug(n)
	return nil
}

func (s *Sandbox) convertInterface(r *request, n *nic) error {
	var (
		sub    *subnet
		public *address
		err    error
	)
	if kind := r.body.object("kind").field("kind"); kind.need("type").enum("private", "public") == "private" {
		sub, err = s.joinable(n.vm, kind.object("type", "subnet").need("subnet").id())
	} else {
		kind.object("type", "addressType").field("addressType").enum("V4")
		if public = n.vm.newAddress(); n.vm.publicNIC() != nil {
			err = errHasPublic(n.vm)
		}
	}
	if n.vm.status != statusDraft {
		err = conflict("conversion_draft_only", "only a draft's interface can change its kind")
	}
	if err := cmp.Or(r.invalid(), err); err != nil {
		return err
	}
	if n.address != nil {
		s.freeAddress(n.address)
	}
	n.unplug()
	n.subnet, n.address = sub, public
	s.plug(n)
	return nil
}

func (s *Sandbox) configureInterface(r *request, n *nic) error {
	body := r.body.patch("securityGroupId", "staticIps")
	groupID, static := body.field("securityGroupId").nullable().id(), body.field("staticIps")
	ips := readStaticIPs(static, n)
	if static.present && groupID != "" {
		static.refuse("cannot be set together with a security group")
	}
	if err := r.invalid(); err != nil {
		return err
	}
	if static.present {
		if n.vm.status != statusDraft {
			return errNotDraft(n.vm)
		}
		n.setStatic(ips)
	}
	if body.field("securityGroupId").null() {
		n.bind(nil)
	} else if groupID != "" {
		g, err := s.bindable(n, groupID)
		if err != nil {
			return err
		}
		n.bind(g)
	}
	return nil
}
