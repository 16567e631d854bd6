package sandbox

import (
	"cmp"
	"slices"
)

func (v *vm) newBootDisk(name string, gigabytes int, from *source) *storage {
	name = cmp.Or(name, v.partName("boot"))
	return &storage{record: newRecord(name, v.cluster, statusDraft), gigabytes: gigabytes, source: from}
}

func (v *vm) newDataDisk(name string, gigabytes int, replicated bool) *storage {
	name = cmp.Or(name, v.partName("data"))
	return &storage{record: newRecord(name, v.cluster, statusDraft), gigabytes: gigabytes, replicated: replicated}
}

// attachable returns an existing disk if it suits the VM, whether or not it is in use.
func (s *Sandbox) attachable(v *vm, id string, boot bool) (*storage, error) {
	d, err := s.storages.live(id)
	var reason doc
	switch {
	case err != nil:
		return nil, err
	case d.cluster != v.cluster:
		reason = doc{"type": "wrongCluster", "cluster_id": d.cluster}
	case d.status != statusReady:
		reason = doc{"type": "notReady", "status": d.status}
	case boot && d.source == nil:
		reason = doc{"type": "notBootDisk"}
	case !boot && d.source != nil:
		reason = doc{"type": "isBootDisk"}
	default:
		return d, nil
	}
	code := "storage_not_attachable"
	if boot {
		code = "boot_disk_not_attachable"
	}
	return nil, unprocessable(code, "disk %s cannot be attached: %s", d.name, reason["type"]).
		with(doc{"type": "disk", "reason": reason})
}

// unusedDisk is attachable for a disk that is to be attached now.
func (s *Sandbox) unusedDisk(v *vm, id string, boot bool) (*storage, error) {
	d, err := s.attachable(v, id, boot)
	if err == nil && d.vm != nil {
		return nil, conflict("attached_to_vm", "disk %s is attached to VM %s", d.name, d.vm.name)
	}
	return d, err
}

func (s *Sandbox) holdDisk(v *vm, d *storage) {
	if d.status == statusDraft {
		s.storages.add(d)
	}
	d.vm = v
}

// freeDisk lets go of a disk. One that was never rented goes with its draft.
func (s *Sandbox) freeDisk(d *storage) {
	d.vm = nil
	if d.status == statusDraft {
		s.retireStorage(d)
	}
}

func (s *Sandbox) replaceBootDisk(r *request) (any, error) {
	v, err := s.draft(r)
	if err != nil {
		return nil, err
	}
	var d *storage
	if r.body.isText() {
		d, err = s.unusedDisk(v, r.body.id(), true)
	} else {
		body := r.body.object("name", "volumeGb", "source")
		name := body.field("name").nullable().text()
		d = v.newBootDisk(name, body.need("volumeGb").gigabytes(minGigabytes(true)), s.readSource(body.need("source")))
	}
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	if v.boot != nil {
		s.freeDisk(v.boot)
	}
	v.boot = d
	s.holdDisk(v, d)
	s.changed(v, false)
	return current(d, s.storageView), nil
}

func (s *Sandbox) addDataDisk(r *request) (any, error) {
	v, err := s.editable(r)
	if err != nil {
		return nil, err
	}
	var d *storage
	if r.body.isText() {
		d, err = s.unusedDisk(v, r.body.id(), false)
	} else {
		body := r.body.object("name", "volumeGb", "replicated")
		name := body.field("name").name()
		d = v.newDataDisk(name, body.need("volumeGb").gigabytes(minGigabytes(false)), body.field("replicated").boolean())
		if v.status != statusDraft {
			err = errNotDraft(v)
		}
	}
	if err := cmp.Or(r.invalid(), err); err != nil {
		return nil, err
	}
	v.data = append(v.data, d)
	s.holdDisk(v, d)
	s.changed(v, false)
	return current(d, s.storageView), nil
}

// diskOf returns the VM and the disk of it that a request names.
func (s *Sandbox) diskOf(r *request) (*vm, *storage, error) {
	v, err := s.editable(r)
	if err != nil {
		return nil, nil, err
	}
	d := s.storages.byID[r.part]
	if d == nil || !v.hasDisk(d) {
		return nil, nil, notFound("attached disk", r.part)
	}
	return v, d, nil
}

func (s *Sandbox) updateDraftDisk(r *request) (any, error) {
	_, d, err := s.diskOf(r)
	if err != nil {
		return nil, err
	}
	if d.status != statusDraft {
		return nil, conflict("storage_not_draft", "disk %s is not a draft; use /v3/storages", d.name)
	}
	return s.patchStorage(r, d)
}

func (s *Sandbox) removeDisk(r *request) (any, error) {
	v, d, err := s.diskOf(r)
	if err != nil {
		return nil, err
	}
	if d == v.boot && v.status != statusDraft {
		return nil, errNotDraft(v)
	}
	v.dropDisk(d)
	s.changed(v, false)
	if s.strict && v.status != statusDraft {
		s.after(2*s.step, func() { s.freeDisk(d) })
	} else {
		s.freeDisk(d)
	}
	return nil, nil
}

func (v *vm) dropDisk(d *storage) {
	if v.boot == d {
		v.boot = nil
	}
	v.data = slices.DeleteFunc(v.data, func(other *storage) bool { return other == d })
}
