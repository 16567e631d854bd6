package sandbox

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
)

// NewGuests returns guests that run in namespaces, or says why they cannot run here.
// The sandbox that is given the result releases it when it is closed.
func NewGuests() (*Guests, error) {
	if err := guest.Available(); err != nil {
		return nil, err
	}
	g, err := newGuests()
	if err == nil {
		g.driver = &namespaceDriver{Guests: g, byVM: map[string]*namespaceGuest{}, spare: newAddressPool(false)}
	}
	return g, err
}

// A namespaceDriver runs a guest of package guest for each VM. The guest's files belong to the VM, and the API's disks
// have no effect on it.
type namespaceDriver struct {
	*Guests
	byVM map[string]*namespaceGuest
	// spare has the loopback addresses that guests listen on while their VMs have no public IP.
	spare addressPool
}

type namespaceGuest struct {
	spareAddress netip.Addr
	// wanted is the last state asked for, and is guarded by the sandbox's lock.
	wanted namespaceState
	// running belongs to the guest's current job.
	running *guest.Guest
}

// A namespaceState makes a guest boot anew when it changes. With no address the guest is off.
type namespaceState struct {
	address  netip.Addr
	restarts int
}

func (d *namespaceDriver) sync(s *Sandbox, v *vm, done func(error)) {
	g := d.byVM[v.id]
	if g == nil {
		g = &namespaceGuest{spareAddress: d.spare.take()}
		d.byVM[v.id] = g
	}
	before, after := g.wanted, namespaceState{restarts: v.restarts}
	if !v.leaving() && v.boot != nil {
		after.address = cmp.Or(v.reachedAt, g.spareAddress)
	}
	config := d.config(s, v, after.address)
	g.wanted = after
	d.enqueue(func() {
		if before == after {
			done(nil)
			return
		}
		err := g.stop()
		if err == nil && after.address.IsValid() {
			g.running, err = guest.Start(d.ctx, config)
		}
		done(err)
	}, v.id, before.subject(), after.subject())
}

// subject names the address for Guests.enqueue.
func (n namespaceState) subject() string {
	if !n.address.IsValid() {
		return ""
	}
	return n.address.String()
}

func (d *namespaceDriver) config(s *Sandbox, v *vm, address netip.Addr) guest.Config {
	config := guest.Config{
		Dir:            d.Disk(v.id),
		Name:           v.name,
		Address:        address.String(),
		Port:           d.Port(),
		Network:        privateNetwork{sandbox: s, driver: d, vm: v},
		AuthorizedKeys: v.keyTexts(),
		NixOS:          true,
	}
	if v.boot != nil && v.boot.source.image != nil {
		config.User = v.boot.source.image.User
		config.NixOS = strings.EqualFold(v.boot.source.image.Distribution, "NixOS")
	}
	return config
}

func (v *vm) keyTexts() []string { return mapped(v.keys, func(k *sshKey) string { return k.text }) }

func (g *namespaceGuest) stop() error {
	running := g.running
	if running == nil {
		return nil
	}
	g.running = nil
	return running.Stop()
}

func (d *namespaceDriver) erase(vmID string, done func(error)) {
	if g := d.byVM[vmID]; g != nil {
		delete(d.byVM, vmID)
		d.enqueue(func() { done(errors.Join(g.stop(), guest.Remove(d.Disk(vmID)))) }, vmID, g.wanted.subject())
	}
}

func (*namespaceDriver) refresh(*Sandbox) {}

func (*namespaceDriver) eraseDisk(string, func(error)) {}

func (d *namespaceDriver) console(vmID string) ([]byte, error) { return guest.ReadLog(d.Disk(vmID)) }

func (d *namespaceDriver) stopAll() (err error) {
	for _, g := range d.byVM {
		err = errors.Join(err, g.stop())
	}
	return err
}
