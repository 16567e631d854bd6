package sandbox

import (
	"cmp"
	"errors"
	"net/netip"
	"os"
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

// A namespaceDriver runs a guest of package guest for each VM. The guest's files belong to the boot disk, and a link
// with the VM's ID leads to them. Data disks have no effect on a guest.
type namespaceDriver struct {
	*Guests
	byVM map[string]*namespaceGuest
	// spare has the loopback addresses that guests listen on while their VMs have no public IP.
	spare addressPool
}

type namespaceGuest struct {
	bootDiskID   string
	spareAddress netip.Addr
	// wanted is the last state asked for, and is guarded by the sandbox's lock.
	wanted namespaceState
	// running belongs to the guest's current job.
	running *guest.Guest
}

// A namespaceState makes a guest boot anew when it changes. It has no address before the first boot.
type namespaceState struct {
	address  netip.Addr
	restarts int
}

func (d *namespaceDriver) sync(s *Sandbox, v *vm, done func(error)) {
	if v.leaving() || v.boot == nil {
		d.erase(v.id, s.logUnerased(v.id))
		d.enqueue(func() { done(nil) }, v.id)
		return
	}
	g, known := d.byVM[v.id]
	if !known {
		g = &namespaceGuest{bootDiskID: v.boot.id, spareAddress: d.spare.take()}
		d.byVM[v.id] = g
	}
	before, after := g.wanted, namespaceState{cmp.Or(v.reachedAt, g.spareAddress), v.restarts}
	config := d.config(s, v, after.address)
	// Whether cloud-init runs again when a used disk boots another VM is unknown.
	if !known && s.strict {
		config.NewInstance = &guest.Instance{UserData: v.userData}
	}
	g.wanted = after
	d.enqueue(func() {
		if before == after {
			done(nil)
			return
		}
		err := g.stop()
		if err == nil && !known {
			err = os.Symlink(config.Dir, d.Disk(v.id))
		}
		if err == nil {
			g.running, err = guest.Start(d.ctx, config)
		}
		done(err)
	}, v.id, g.bootDiskID, before.subject(), after.subject())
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
		Dir:            d.Disk(v.boot.id),
		Name:           v.name,
		Address:        address.String(),
		Port:           d.Port(),
		Network:        privateNetwork{sandbox: s, driver: d, vm: v},
		AuthorizedKeys: v.keyTexts(),
		NixOS:          true,
	}
	if v.boot.source.image != nil {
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
		d.enqueue(func() { done(g.stop()) }, vmID, g.bootDiskID, g.wanted.subject())
	}
}

func (*namespaceDriver) refresh(*Sandbox) {}

func (d *namespaceDriver) eraseDisk(id string, done func(error)) {
	d.enqueue(func() { done(guest.Remove(d.Disk(id))) }, id)
}

func (d *namespaceDriver) console(vmID string) ([]byte, error) { return guest.ReadLog(d.Disk(vmID)) }

func (d *namespaceDriver) stopAll() (err error) {
	for _, g := range d.byVM {
		err = errors.Join(err, g.stop())
	}
	return err
}
