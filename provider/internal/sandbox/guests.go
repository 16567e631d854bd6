package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/workdir"
)

// Guests runs a guest for each of a sandbox's VMs, either in namespaces or as a virtual machine.
type Guests struct {
	dir *workdir.Dir
	// reservation holds the SSH port on 127.0.0.1, so that no other sandbox chooses it.
	reservation net.Listener
	ctx         context.Context
	cancel      context.CancelFunc
	driver      driver

	// lastJobs has, for each VM, disk and address, a channel that is closed when its latest job ends.
	// It is guarded by the sandbox's lock.
	lastJobs map[string]chan struct{}
	jobs     sync.WaitGroup
}

// A driver runs one kind of guest. Its methods are called with the sandbox's lock held, so they leave slow work to
// Guests.enqueue, and call done from there.
type driver interface {
	// sync starts, restarts or stops a VM's guest as the VM now requires.
	sync(s *Sandbox, v *vm, done func(error))
	// refresh applies to all running guests what has changed around their VMs.
	refresh(s *Sandbox)
	// erase stops a VM's guest for good.
	erase(vmID string, done func(error))
	// eraseDisk deletes the contents of a disk of the API.
	eraseDisk(id string, done func(error))
	// console returns what a VM's guest has printed.
	console(vmID string) ([]byte, error)
	// stopAll is called once no job is left.
	stopAll() error
}

// newGuests chooses an SSH port and a folder for disks. The caller sets the driver.
func newGuests() (*Guests, error) {
	reservation, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	dir, err := workdir.New()
	if err != nil {
		return nil, errors.Join(err, reservation.Close())
	}
	g := &Guests{dir: dir, reservation: reservation, lastJobs: map[string]chan struct{}{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// Port is where every guest answers SSH, on its public IP.
func (g *Guests) Port() int { return g.reservation.Addr().(*net.TCPAddr).Port }

// Disk returns the folder that holds the files of a VM's guest.
func (g *Guests) Disk(vmID string) string { return filepath.Join(g.dir.Path, vmID) }

// enqueue runs job after all earlier jobs that concern any of the same VMs, disks or addresses. So a guest has let
// go of a disk or an address before the next one takes it.
func (g *Guests) enqueue(job func(), subjects ...string) {
	done := make(chan struct{})
	var earlier []chan struct{}
	for _, subject := range subjects {
		if last := g.lastJobs[subject]; last != nil && last != done {
			earlier = append(earlier, last)
		}
		if subject != "" {
			g.lastJobs[subject] = done
		}
	}
	g.jobs.Go(func() {
		defer close(done)
		for _, last := range earlier {
			<-last
		}
		job()
	})
}

// close must follow the last call of enqueue.
func (g *Guests) close() error {
	g.cancel()
	g.jobs.Wait()
	var err error
	if g.driver != nil {
		err = g.driver.stopAll()
	}
	return errors.Join(err, g.reservation.Close(), g.dir.Close())
}

// syncGuest starts, moves, restarts or stops a VM's guest as the VM now requires, and then calls next.
func (s *Sandbox) syncGuest(v *vm, next func()) {
	if s.guests == nil {
		next()
		return
	}
	s.guests.driver.sync(s, v, s.afterGuestJob(v, next))
}

// afterGuestJob returns the end of a job for a VM's guest: it calls next under the lock, or fails the VM.
func (s *Sandbox) afterGuestJob(v *vm, next func()) func(error) {
	return func(err error) {
		s.locked(func() {
			if err == nil || v.leaving() {
				next()
				return
			}
			s.log.Error("a guest failed", "vm", v.name, "error", err)
			s.fail(v, err.Error())
		})()
	}
}

// refreshGuests follows a change of a security group, a subnet or a disk.
func (s *Sandbox) refreshGuests() {
	if s.guests != nil {
		s.guests.driver.refresh(s)
	}
}

func (s *Sandbox) eraseGuest(v *vm) {
	if s.guests != nil {
		s.guests.driver.erase(v.id, s.logUnerased(v.id))
	}
}

func (s *Sandbox) eraseDisk(d *storage) {
	if s.guests != nil {
		s.guests.driver.eraseDisk(d.id, s.logUnerased(d.id))
	}
}

func (s *Sandbox) logUnerased(id string) func(error) {
	return func(err error) {
		if err != nil {
			s.log.Error("a guest's files could not be erased", "id", id, "error", err)
		}
	}
}

// Console returns what a VM's guest has printed. Of several VMs with one name, it takes the newest.
func (s *Sandbox) Console(nameOrID string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.guests == nil {
		return nil, errors.New("this sandbox runs no guests")
	}
	var found *vm
	for _, v := range s.vms.rows {
		if v.name == nameOrID || v.id == nameOrID {
			found = v
		}
	}
	if found == nil {
		return nil, fmt.Errorf("no VM has the name or ID %q", nameOrID)
	}
	return s.guests.driver.console(found.id)
}
