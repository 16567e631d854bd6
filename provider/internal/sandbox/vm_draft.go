package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"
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
			return nil, refuse(http.StatusGone, "idempotent_resource_gone",
				"VM %s, which this key created, has been deleted", v.id)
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
	for _, part := range v.billableParts() {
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

// billableParts returns the VM's disks and addresses.
func (v *vm) billableParts() []*record {
	return append(mapped(v.disks(), (*storage).base), mapped(v.addresses(), (*address).base)...)
}

const maxUserDataBytes = 16384

// A specReader builds a VM from the body of a create or an estimate, without touching the account.
// What the body asks to have made is a draft in no table.
type specReader struct {
	*Sandbox
	vm *vm
	// complete is set for an estimate, in which nothing has a default.
	complete bool
	err      error
}

func (s *Sandbox) readSpec(r *request, complete bool) (*vm, error) {
	p := &specReader{Sandbox: s, complete: complete}
	body := r.body.object(
		"name", "clusterId", "configurationId", "sshKeyIds", "cloudInit", "bootDisk", "dataDisks", "interfaces")
	name := cmp.Or(p.field(body, "name").name(), "vm-"+uuid.NewString()[:8])
	cluster, clusterErr := s.cluster(cmp.Or(p.field(body, "clusterId").id(), firstID(s.catalog.Clusters)))
	size, sizeErr := s.size(cmp.Or(p.field(body, "configurationId").id(), firstID(s.catalog.Sizes)))
	p.note(cmp.Or(clusterErr, sizeErr))

	v := &vm{record: newRecord(name, cluster.ID(), statusDraft), size: size, keys: slices.Clone(s.keys.rows)}
	p.vm = v
	v.userData = readUserData(p.optional(body, "cloudInit"))
	if ids := p.field(body, "sshKeyIds"); ids.present {
		keys, err := s.findKeys(ids.ids())
		v.keys = keys
		p.note(err)
	}
	v.boot = p.disk(p.field(body, "bootDisk"), true)
	for _, item := range body.field("dataDisks").items() {
		v.data = append(v.data, p.disk(item, false))
	}
	p.interfaces(p.field(body, "interfaces"))
	return v, cmp.Or(r.invalid(), p.err)
}

func firstID[T interface{ ID() string }](entries []T) string {
	if len(entries) == 0 {
		return ""
	}
	return entries[0].ID()
}

func (p *specReader) note(err error) { p.err = cmp.Or(p.err, err) }

// field reads what a draft may leave out and an estimate may not.
func (p *specReader) field(v value, name string) value {
	if p.complete {
		return v.need(name)
	}
	return v.field(name)
}

// optional reads what both may leave out, and an estimate may also set to null.
func (p *specReader) optional(v value, name string) value {
	if p.complete {
		return v.field(name).nullable()
	}
	return v.field(name)
}

func readUserData(v value) string {
	text := v.text()
	if v.present && (text == "" || len(text) > maxUserDataBytes) {
		v.refuse("must be 1 to 16384 bytes")
	}
	return text
}

func (p *specReader) disk(v value, boot bool) *storage {
	if v.need("kind").enum("existing", "new") == "existing" {
		d, err := p.attachable(p.vm, v.object("kind", "storageId").need("storageId").id(), boot)
		if err == nil && !p.complete && (d.vm != nil || p.vm.hasDisk(d)) {
			err = unprocessable("storage_not_attachable", "disk %s is in use", d.name).with(doc{"type": "diskInUse"})
		}
		p.note(err)
		return d
	}
	name, gigabytes := p.optional(v, "name").name(), p.field(v, "volumeGb").gigabytes(minGigabytes(boot))
	if !boot {
		replicated := v.object("kind", "name", "volumeGb", "replicated").field("replicated").boolean()
		return p.vm.newDataDisk(name, gigabytes, replicated)
	}
	from := p.readSource(p.field(v.object("kind", "name", "volumeGb", "source"), "source"))
	if from == nil {
		from = p.defaultSource()
	}
	return p.vm.newBootDisk(name, gigabytes, from)
}

func (p *specReader) defaultSource() *source {
	i := slices.IndexFunc(p.catalog.Images, func(image Image) bool { return image.Default })
	if i < 0 {
		p.note(refuse(http.StatusServiceUnavailable, "platform_default_unavailable", "the catalog has no default image"))
		return nil
	}
	return catalogSource(p.catalog.Images[i])
}

func (p *specReader) interfaces(list value) {
	v := p.vm
	if !list.present {
		v.nics = []*nic{{id: uuid.NewString(), vm: v, subnet: p.defaultSubnet(v.cluster), isDefault: true}}
		return
	}
	items := list.items()
	if p.complete && (len(items) == 0 || len(items) > maxInterfaces) {
		list.refuse("must hold 1 to 16 interfaces")
	}
	for _, item := range items {
		v.nics = append(v.nics, p.nic(item))
	}
	// Groups come last, since that of a public interface is judged by the private ones.
	for i, item := range items {
		if id := p.optional(item, "securityGroupId").id(); id != "" && p.err == nil {
			v.nics[i].group, p.err = p.bindable(v.nics[i], id)
		}
	}
	if !p.strict && len(v.nics) > 0 && !slices.ContainsFunc(v.nics, func(n *nic) bool { return n.isDefault }) {
		v.nics[0].isDefault = true
	}
}

func (p *specReader) nic(item value) *nic {
	n := &nic{id: uuid.NewString(), vm: p.vm, isDefault: p.field(item, "default").boolean()}
	var err error
	switch reserved := item.field("publicIpId"); {
	case item.need("kind").enum("private", "public") == "private":
		item.object("kind", "default", "securityGroupId", "subnetId", "staticIps")
		if n.subnet, err = p.joinable(p.vm, item.need("subnetId").id()); err == nil {
			n.static = readStaticIPs(item.field("staticIps"), n)
		}
	case reserved.present && p.complete:
		item.object("kind", "default", "securityGroupId", "publicIpId")
		n.address, err = p.addresses.live(reserved.id())
	case reserved.present:
		item.object("kind", "default", "securityGroupId", "publicIpId")
		n.address, err = p.claimable(p.vm, reserved)
	default:
		item.object("kind", "default", "securityGroupId", "addressType").need("addressType").enum("V4")
		n.address = p.vm.newAddress()
	}
	p.note(err)
	return n
}
