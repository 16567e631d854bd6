package sandbox

import (
	"net/netip"
	"slices"
)

func (s *Sandbox) provisionVM(r *request) (any, error) {
	v, err := s.draft(r)
	if err != nil {
		return nil, err
	}
	if err := s.admit(v); err != nil {
		return nil, err
	}
	s.ledger.charge(v.id, s.vmHourly(v))
	for _, d := range v.disks() {
		if d.status == statusDraft {
			s.rentStorage(d)
		}
	}
	for _, a := range v.addresses() {
		if a.status == statusDraft {
			s.rentAddress(a)
			if s.strict {
				s.pass(&a.record, statusCreated, s.boot+2*s.step, func() { a.set(statusReady) })
			}
		}
	}
	s.pass(&v.record, statusNew, s.step, func() {
		s.pass(&v.record, statusLaunching, s.boot, func() { s.launch(v) })
	})
	return s.vmView(v), nil
}

func (s *Sandbox) launch(v *vm) {
	switch {
	case s.launchesToFail > 0:
		s.launchesToFail--
		s.fail(v, "the VM did not start in time")
	case s.strict:
		// `launched` promises neither an address nor SSH.
		v.set(statusLaunched)
		v.applyPublicAddress()
		s.after(s.step, func() {
			if !v.leaving() && v.status != statusFailed {
				v.assignIPs()
				s.syncGuest(v, func() {})
			}
		})
	default:
		s.settle(v, true)
	}
}

// settle brings a VM to `launched` once its guest is up. With rewire, its interfaces take effect first.
func (s *Sandbox) settle(v *vm, rewire bool) {
	if rewire {
		v.applyPublicAddress()
		v.assignIPs()
	}
	s.syncGuest(v, v.unlessChanged(func() {
		v.restartRequired = v.restartRequired || v.restartPending
		v.restartPending = false
		v.set(statusLaunched)
	}))
}

func (v *vm) applyPublicAddress() {
	v.reachedAt = netip.Addr{}
	if addresses := v.addresses(); len(addresses) > 0 {
		v.reachedAt = addresses[len(addresses)-1].ip
	}
}

// changed follows an edit of a VM's disks or interfaces.
func (s *Sandbox) changed(v *vm, needsRestart bool) {
	if v.status == statusDraft {
		v.updated = now()
		return
	}
	if s.strict {
		v.restartPending = true
	} else {
		v.restartRequired = v.restartRequired || needsRestart
	}
	s.pass(&v.record, statusUpdating, s.step, func() { s.settle(v, !s.strict) })
}

func (s *Sandbox) restartVM(r *request) (any, error) { return s.reboot(r, statusRestarting) }

func (s *Sandbox) softRebootVM(r *request) (any, error) { return s.reboot(r, statusSoftRebooting) }

func (s *Sandbox) reboot(r *request, status string) (any, error) {
	v, err := s.editable(r)
	if err != nil {
		return nil, err
	}
	if v.status == statusDraft {
		return nil, errNotLive(v)
	}
	v.restarts++
	rewire := status == statusRestarting || !s.strict
	s.pass(&v.record, status, s.boot/2, func() {
		if rewire {
			v.restartRequired = false
			s.freeDetachedAddresses(v)
		}
		s.settle(v, rewire)
	})
	return s.vmView(v), nil
}

func (s *Sandbox) freeDetachedAddresses(v *vm) {
	for _, a := range v.detachedAddresses {
		s.freeAddress(a)
	}
	v.detachedAddresses = nil
}

func (s *Sandbox) terminateVM(r *request) (any, error) {
	v, err := s.vms.find(r.target)
	if err != nil {
		return nil, err
	}
	retained := resourceIDs(nil, nil)
	switch {
	case v.status == statusDraft, s.strict && v.status == statusFailed:
		return nil, errNotLive(v)
	case s.strict && v.leaving():
		return nil, conflict("cleanup_snapshot_unavailable", "VM %s was terminated under another key", v.name)
	case s.strict && slices.Contains([]string{statusUpdating, statusRestarting, statusSoftRebooting}, v.status):
		return nil, errBusy(v)
	case !v.leaving():
		retained = resourceIDs(v.disks(), v.addresses())
		s.pass(&v.record, statusTerminating, 2*s.step, func() {
			v.reachedAt = netip.Addr{}
			s.syncGuest(v, v.unlessChanged(func() { s.retireVM(v) }))
		})
	}
	receipt := doc{"id": v.id, "acceptedStatus": v.status, "retainedResources": retained}
	return repeatable(func(*request) (any, error) { return receipt, nil }), nil
}

func (s *Sandbox) retireVM(v *vm) {
	s.halt(v)
	s.release(v)
	if s.strict {
		v.boot, v.data, v.nics = nil, nil, nil
	}
	s.vms.retire(v, statusTerminated, s.strict)
}

func (s *Sandbox) fail(v *vm, message string) {
	v.set(statusFailed)
	v.failure = doc{"code": "deadlineExceeded", "message": message}
	s.halt(v)
	if s.strict {
		s.release(v)
	}
}

// halt ends a VM's guest and its own share of the bill for good.
func (s *Sandbox) halt(v *vm) {
	s.ledger.stop(v.id)
	s.eraseGuest(v)
}

// release lets go of all that a VM holds. Its disks and addresses go on being billed.
func (s *Sandbox) release(v *vm) {
	if v.released {
		return
	}
	v.released = true
	for _, d := range v.disks() {
		s.freeDisk(d)
	}
	for _, a := range v.addresses() {
		s.freeAddress(a)
	}
	v.detachedAddresses = nil
	for _, n := range v.nics {
		n.unplug()
	}
}
