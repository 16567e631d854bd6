package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

func (s *Sandbox) createVM(r *request) (any, error) {
	v, err := s.readSpec(r, false)
	if err != nil {
		return nil, err
	}
	s.vms.add(v)
	disks := slices.DeleteFunc(v.disks(), func(d *storage) bool { return d.status != statusDraft })
	addresses := slices.DeleteFunc(v.addresses(), func(a *address) bool { return a.status != statusDraft })
	for _, d := range v.disks() {
		s.holdDisk(v, d)
	}
	for _, n := range v.nics {
		s.plug(n)
	}

	receipt := doc{"id": v.id, "acceptedStatus": statusDraft, "createdResources": resourceIDs(disks, addresses)}
	return repeatable(func(r *request) (any, error) {
		if s.vms.byID[v.id] == nil || v.gone() {
			return nil, refuse(http.StatusGone, "idempotent_resource_gone", "VM %s, which this key created, has been deleted", v.id)
		}
		r.replyHeader.Set("Location", "/v3/vms/"+v.id)
		return receipt, nil
	}), nil
}

func resourceIDs(disks []*storage, addresses []*address) doc {
	return doc{"storageIds": idsOf(disks), "publicIpIds": idsOf(addresses)}
}

func (s *Sandbox) discardVM(r *request) (any, error) {
	v, err := s.draft(r)
	if err != nil {
		return nil, err
	}
	s.release(v)
	s.vms.drop(v)
	return nil, nil
}

// setUserData also serves the DELETE, which has no body.
func (s *Sandbox) setUserData(r *request) (any, error) {
	userData := readUserData(r.body.object("userData").need("userData"))
	v, err := s.draft(r)
	if err != nil {
		return nil, err
	}
	v.userData, v.updated = userData, now()
	return s.vmView(v), nil
}

func (s *Sandbox) replaceVMKeys(r *request) (any, error) {
	keys, keysErr := s.findKeys(r.body.object("sshKeys").need("sshKeys").ids())
	v, err := s.draft(r)
	if err := cmp.Or(err, keysErr); err != nil {
		return nil, err
	}
	v.keys, v.updated = keys, now()
	return s.vmView(v), nil
}

// moveVM takes along what the draft made. What it borrowed stays behind, and stops its provisioning.
func (s *Sandbox) moveVM(r *request) (any, error) {
	body := r.body.object("clusterId", "expectedUpdatedAt")
	cluster, clusterErr := s.cluster(body.need("clusterId").id())
	expected, err := time.Parse(time.RFC3339Nano, body.need("expectedUpdatedAt").text())
	if err != nil {
		body.field("expectedUpdatedAt").refuse("must be a date and time")
	}
	v, err := s.draft(r)
	if err := cmp.Or(err, clusterErr); err != nil {
		return nil, err
	}
	if !expected.Equal(v.updated) {
		return nil, conflict("draft_revision_stale", "VM %s has changed since it was read", v.name)
	}
	for _, part := range v.rentals() {
		if part.status == statusDraft {
			part.cluster = cluster.ID()
		}
	}
	for _, n := range v.nics {
		if n.subnet != nil && n.subnet == s.defaultSubnet(v.cluster) && len(n.static) == 0 {
			n.move(s.defaultSubnet(cluster.ID()))
		}
	}
	v.cluster, v.updated = cluster.ID(), now()
	return s.vmView(v), nil
}

// rentals returns the VM's disks and addresses.
func (v *vm) rentals() []*record {
	return append(mapped(v.disks(), (*storage).base), mapped(v.addresses(), (*address).base)...)
}
