package sandbox

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
)

// Guests runs the machines behind a sandbox's VMs.
type Guests struct {
	dir string
	// reservation holds the SSH port on 127.0.0.1, so that no other sandbox chooses it.
	reservation net.Listener
	ctx         context.Context
	cancel      context.CancelFunc

	// machines and tails are guarded by the sandbox's lock. A tail is closed when
	// the latest job for a VM or an address ends, and the next job for either waits for that.
	machines map[string]*machine
	tails    map[string]chan struct{}
	jobs     sync.WaitGroup
}

type machine struct {
	// ordered is the last state asked for, and is guarded by the sandbox's lock.
	ordered order
	// running belongs to the machine's current job.
	running *guest.Guest
}

// An order is what makes a guest boot anew when it changes. With no address the guest is off.
type order struct {
	address  string
	restarts int
}

// NewGuests chooses an SSH port and a folder for disks, or says why guests cannot run here.
// The sandbox that is given the result releases both when it is closed.
func NewGuests() (*Guests, error) {
	if err := guest.Available(); err != nil {
		return nil, err
	}
	reservation, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "cloudless-sandbox-")
	if err != nil {
		return nil, errors.Join(err, reservation.Close())
	}
	g := &Guests{dir: dir, reservation: reservation, machines: map[string]*machine{}, tails: map[string]chan struct{}{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// Port is where the SSH server of every guest listens.
func (g *Guests) Port() int { return g.reservation.Addr().(*net.TCPAddr).Port }

// Disk returns the folder that holds the disk of a VM's guest.
func (g *Guests) Disk(vmID string) string { return filepath.Join(g.dir, vmID) }

// enqueue runs job after all earlier ones that concern any of these VMs or addresses.
func (g *Guests) enqueue(job func(), subjects ...string) {
	done := make(chan struct{})
	var earlier []chan struct{}
	for _, subject := range subjects {
		if tail := g.tails[subject]; tail != nil && tail != done {
			earlier = append(earlier, tail)
		}
		if subject != "" {
			g.tails[subject] = done
		}
	}
	g.jobs.Go(func() {
		defer close(done)
		for _, tail := range earlier {
			<-tail
		}
		job()
	})
}

// run brings a VM's guest in line with config, and then calls done from another goroutine.
func (g *Guests) run(vmID string, config guest.Config, restarts int, done func(error)) {
	m := g.machines[vmID]
	if m == nil {
		m = &machine{}
		g.machines[vmID] = m
	}
	before, after := m.ordered, order{config.Address, restarts}
	m.ordered = after
	config.Dir, config.Port = g.Disk(vmID), g.Port()
	g.enqueue(func() {
		var err error
		if before != after {
			if err = m.stop(); err == nil && after.address != "" {
				m.running, err = guest.Start(g.ctx, config)
			}
		}
		done(err)
	}, vmID, before.address, after.address)
}

func (m *machine) stop() error {
	running := m.running
	if running == nil {
		return nil
	}
	m.running = nil
	return running.Stop()
}

// erase stops a VM's guest and deletes its disk.
func (g *Guests) erase(vmID string, report func(error)) {
	if m := g.machines[vmID]; m != nil {
		delete(g.machines, vmID)
		g.enqueue(func() { report(errors.Join(m.stop(), guest.Remove(g.Disk(vmID)))) }, vmID, m.ordered.address)
	}
}

// close must follow the last call of run and erase.
func (g *Guests) close() error {
	g.cancel()
	g.jobs.Wait()
	errs := []error{g.reservation.Close()}
	for _, m := range g.machines {
		errs = append(errs, m.stop())
	}
	return errors.Join(append(errs, guest.Remove(g.dir))...)
}

// syncGuest starts, moves, restarts or stops a VM's guest as the VM now requires, and then calls next.
func (s *Sandbox) syncGuest(v *vm, next func()) {
	if s.guests == nil {
		next()
		return
	}
	config := guest.Config{Name: v.name, AuthorizedKeys: mapped(v.keys, func(k *sshKey) string { return k.text })}
	if v.reachedAt.IsValid() && v.boot != nil {
		config.Address = v.reachedAt.String()
		if image := v.boot.source.image; image != nil {
			config.User, config.NixOS = image.User, strings.EqualFold(image.Distribution, "NixOS")
		} else {
			config.NixOS = true
		}
	}
	s.guests.run(v.id, config, v.restarts, func(err error) {
		s.locked(func() {
			if err == nil || v.leaving() {
				next()
				return
			}
			s.log.Error("a guest failed", "vm", v.name, "error", err)
			s.fail(v, err.Error())
		})()
	})
}

func (s *Sandbox) eraseGuest(v *vm) {
	if s.guests == nil {
		return
	}
	s.guests.erase(v.id, func(err error) {
		if err != nil {
			s.log.Error("a guest could not be erased", "id", v.id, "error", err)
		}
	})
}
