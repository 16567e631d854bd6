package sandbox

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

type vm struct {
	record
	size     Size
	keys     []*sshKey
	userData string
	boot     *storage
	data     []*storage
	nics     []*nic

	// detachedAddresses holds the addresses of removed interfaces, which stay attached until a restart.
	detachedAddresses []*address
	// released is set once the VM no longer holds its disks, addresses, subnets and groups.
	released bool
	// reachedAt is where the guest listens, which can lag behind the interfaces.
	reachedAt       netip.Addr
	restartRequired bool
	// restartPending is a restartRequired that does not show yet.
	restartPending bool
	restarts       int
	failure        doc
}

func (v *vm) disks() []*storage {
	if v.boot == nil {
		return slices.Clone(v.data)
	}
	return append([]*storage{v.boot}, v.data...)
}

func (v *vm) hasDisk(d *storage) bool { return v.boot == d || slices.Contains(v.data, d) }

func (v *vm) addresses() []*address {
	addresses := slices.Clone(v.detachedAddresses)
	for _, n := range v.nics {
		if n.address != nil {
			addresses = append(addresses, n.address)
		}
	}
	return addresses
}

// partName names a disk or address that was given no name.
func (v *vm) partName(role string) string {
	return strings.TrimRight(v.name[:min(len(v.name), 24-len(role))], "-") + "-" + role
}

func (s *Sandbox) vmView(v *vm) doc {
	keys, data := slices.Clone(v.keys), slices.Clone(v.data)
	if s.strict {
		keys = slices.DeleteFunc(keys, (*sshKey).gone)
		slices.Reverse(keys)
		slices.Reverse(data)
	}
	return doc{
		"id": v.id, "name": v.name, "clusterId": v.cluster, "configurationId": v.size.ID(), "status": v.status,
		"restartRequired": v.restartRequired, "hasCloudInit": v.userData != "", "failure": v.failure,
		"bootDiskId": idOf(v.boot), "dataDiskIds": idsOf(data), "sshKeyIds": idsOf(keys),
		"interfaceIds": mapped(s.orderedNICs(v), func(n *nic) string { return n.id }),
		"createdAt":    v.created, "updatedAt": v.updated, "readySince": v.readySince, "terminatedAt": v.removedAt,
	}
}

func (s *Sandbox) listVMs(r *request) (any, error) {
	return list(s, r, &s.vms, vmStatuses, nil, s.vmView)
}

func (s *Sandbox) getVM(r *request) (any, error) {
	v, err := s.vms.find(r.target)
	if err != nil {
		return nil, err
	}
	return s.vmView(v), nil
}

func errNotDraft(v *vm) error {
	return conflict("vm_not_draft", "VM %s is %s, and this is for drafts only", v.name, v.status)
}

func errNotLive(v *vm) error { return conflict("vm_not_live", "VM %s is %s", v.name, v.status) }

// draft returns the VM of a valid request that only a draft accepts.
func (s *Sandbox) draft(r *request) (*vm, error) {
	v, err := s.vms.find(r.target)
	if err == nil && v.status != statusDraft {
		err = errNotDraft(v)
	}
	return v, cmp.Or(r.invalid(), err)
}

// editable returns the VM of a valid request that a draft or a settled VM accepts.
func (s *Sandbox) editable(r *request) (*vm, error) {
	v, err := s.vms.find(r.target)
	switch err := cmp.Or(r.invalid(), err); {
	case err != nil:
		return nil, err
	case v.status == statusDraft, v.status == statusLaunched, v.status == statusUpdating && !s.strict:
		return v, nil
	case s.strict && r.route.traits&vmEnvelope == 0 && v.inTransition():
		// The contract declares no 406, but the service has been seen to answer so.
		return nil, refuse(http.StatusNotAcceptable, "not_acceptable", "VM %s is %s; try again", v.name, v.status)
	case v.inTransition():
		return nil, errBusy(v)
	case r.route.traits&vmEnvelope != 0:
		return nil, errNotLive(v)
	}
	return nil, conflict("conflict", "VM %s is %s", v.name, v.status)
}

func errBusy(v *vm) error { return conflict("conflict", "VM %s is %s; try again", v.name, v.status) }

func (v *vm) inTransition() bool {
	passing := []string{statusNew, statusLaunching, statusUpdating, statusRestarting, statusSoftRebooting}
	return slices.Contains(passing, v.status)
}

func (s *Sandbox) updateVM(r *request) (any, error) {
	body := r.body.patch("name", "configurationId")
	name, sizeID := body.field("name").name(), body.field("configurationId").id()
	v, err := s.editable(r)
	if err != nil {
		return nil, err
	}
	if sizeID != "" {
		if v.status != statusDraft {
			return nil, errNotDraft(v)
		}
		size, err := s.size(sizeID)
		if err != nil {
			return nil, err
		}
		v.size, v.updated = size, now()
	}
	v.rename(name)
	return s.vmView(v), nil
}

func (s *Sandbox) issueConsoleToken(r *request) (any, error) {
	v, err := s.vms.live(r.target)
	if err != nil {
		return nil, err
	}
	return doc{
		"token": uuid.NewString(), "vmApiDomain": "console.invalid", "workspaceId": v.id,
		"expiresAt": now().Add(time.Hour),
	}, nil
}
