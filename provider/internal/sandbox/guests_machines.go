package sandbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
)

// NewMachines returns guests that are virtual machines, or says what they lack. ctx bounds only this call.
// The sandbox that is given the result releases it when it is closed.
func NewMachines(ctx context.Context, options machine.Options) (*Guests, error) {
	needsEFI, err := checkImageNames(options.Images)
	if err != nil {
		return nil, err
	}
	g, err := newGuests()
	if err != nil {
		return nil, err
	}
	host, err := machine.NewHost(ctx, options, g.dir, uint16(g.Port()))
	if err == nil && needsEFI {
		err = host.CheckEFI()
	}
	if err != nil {
		return nil, errors.Join(err, g.close())
	}
	g.driver = &machineDriver{Guests: g, host: host, byVM: map[string]*machineGuest{}}
	return g, nil
}

// checkImageNames refuses a name that no VM could ask for, and reports whether one is of an image that boots by EFI.
// For a URL that is known only once a VM names it.
func checkImageNames(images map[string]string) (needsEFI bool, err error) {
	catalog := DefaultCatalog().Images
	for name := range images {
		index := slices.IndexFunc(catalog, func(image Image) bool { return image.Slug == name })
		switch {
		case index >= 0:
			needsEFI = needsEFI || catalog[index].BootMode == "EFI"
		case !strings.Contains(name, "://"):
			slugs := mapped(catalog, func(image Image) string { return image.Slug })
			return false, fmt.Errorf("the image %q is neither a URL nor one of %s", name, strings.Join(slugs, ", "))
		case imageURLProblem(name) != "":
			return false, fmt.Errorf("the image URL %s %s", name, imageURLProblem(name))
		}
	}
	return needsEFI, nil
}

// A machineDriver runs a QEMU machine for each VM, and decides when a change of the VM reaches it.
type machineDriver struct {
	*Guests
	host *machine.Host
	byVM map[string]*machineGuest
}

type machineGuest struct {
	// These are guarded by the sandbox's lock. wanted is the last configuration given to a job.
	vm       *vm
	restarts int
	hardware hardware
	wanted   machine.Config

	// running belongs to the guest's current job.
	running *machine.Machine
}

func (d *machineDriver) sync(s *Sandbox, v *vm, done func(error)) {
	g, known := d.byVM[v.id]
	restarted := known && g.restarts != v.restarts
	soft := restarted && v.status == statusSoftRebooting
	switch {
	case v.leaving() || v.boot == nil:
		d.erase(v.id, func(error) {})
		d.enqueue(func() { done(nil) }, v.id)
	case !known:
		g = &machineGuest{vm: v, hardware: s.hardwareOf(v)}
		d.byVM[v.id] = g
		d.boot(s, g, false, done)
	case soft && s.strict:
		// The changes that wait for a restart go on waiting.
		d.boot(s, g, true, done)
	case restarted:
		g.hardware = s.hardwareOf(v)
		d.boot(s, g, soft, done)
	case !s.strict && g.hardware.lacksInterfaceOf(v):
		// The API promises a new interface without a restart, but cloud-init sets one up only at a boot.
		g.hardware = s.hardwareOf(v)
		d.boot(s, g, true, done)
	default:
		d.refresh(s)
		d.enqueue(func() { done(nil) }, v.id)
	}
}

// boot starts a guest's machine on its hardware. One that runs is first shut down if gentle, and else loses power.
func (d *machineDriver) boot(s *Sandbox, g *machineGuest, gentle bool, done func(error)) {
	g.restarts = g.vm.restarts
	// The other machines come first: they may have to release a disk, or to admit this one as a member of a group.
	d.updateAllBut(s, g)
	before, config := g.wanted, d.config(s, g)
	g.wanted = config
	d.enqueue(func() {
		if gentle && g.running != nil {
			g.running.Shutdown(d.ctx)
		}
		g.stop()
		var err error
		g.running, err = d.host.Start(d.ctx, config)
		done(err)
	}, subjects(before, config)...)
}

func (d *machineDriver) refresh(s *Sandbox) { d.updateAllBut(s, nil) }

// updateAllBut gives running machines the changes that need no restart.
func (d *machineDriver) updateAllBut(s *Sandbox, booting *machineGuest) {
	// Machines that lose a disk come first, in case another one gains it.
	var losing, others []*machineGuest
	for _, g := range d.byVM {
		switch {
		case g == booting:
		case g.hardware.holdsDetachedDisk(g.vm):
			losing = append(losing, g)
		default:
			others = append(others, g)
		}
		// Rules name the members of groups, so all hardware is brought up to date before any is translated.
		g.hardware.follow(g.vm, s.strict)
	}
	for _, g := range append(losing, others...) {
		d.update(s, g)
	}
}

func (d *machineDriver) update(s *Sandbox, g *machineGuest) {
	before, config := g.wanted, d.config(s, g)
	if reflect.DeepEqual(before, config) {
		return
	}
	g.wanted = config
	done := s.afterGuestJob(g.vm, func() {})
	d.enqueue(func() {
		if g.running != nil {
			done(g.running.Update(d.ctx, config))
		}
	}, subjects(before, config)...)
}

// subjects lists what machines with these configurations hold, for Guests.enqueue.
func subjects(configs ...machine.Config) (held []string) {
	for _, c := range configs {
		held = append(held, c.ID, c.BootDisk.ID)
		for _, disk := range c.DataDisks {
			held = append(held, disk.ID)
		}
		for _, iface := range c.Interfaces {
			if iface.Loopback.IsValid() {
				held = append(held, iface.Loopback.String())
			}
		}
	}
	return held
}

func (g *machineGuest) stop() {
	if g.running != nil {
		g.running.Stop()
		g.running = nil
	}
}

// erase keeps the machine's console, which tells why a VM failed.
func (d *machineDriver) erase(vmID string, _ func(error)) {
	if g := d.byVM[vmID]; g != nil {
		delete(d.byVM, vmID)
		d.enqueue(g.stop, subjects(g.wanted)...)
	}
}

func (d *machineDriver) eraseDisk(id string, done func(error)) {
	d.enqueue(func() { done(d.host.RemoveDisk(id)) }, id)
}

func (d *machineDriver) console(vmID string) ([]byte, error) { return d.host.Console(vmID) }

func (d *machineDriver) stopAll() error {
	for _, g := range d.byVM {
		g.stop()
	}
	return nil
}
