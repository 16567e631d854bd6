package sandbox

import (
	"errors"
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
		g.driver = &namespaceDriver{Guests: g, byVM: map[string]*namespaceGuest{}}
	}
	return g, err
}

// A namespaceDriver runs a guest of package guest while its VM has a public IP. The guest's files belong to the VM,
// and the API's disks, private networks and security groups have no effect on it.
type namespaceDriver struct {
	*Guests
	byVM map[string]*namespaceGuest
}

type namespaceGuest struct {
	// wanted is the last state asked for, and is guarded by the sandbox's lock.
	wanted namespaceState
	// running belongs to the guest's current job.
	running *guest.Guest
}

// A namespaceState makes a guest boot anew when it changes. With no address the guest is off.
type namespaceState struct {
	address  string
	restarts int
}

func (d *namespaceDriver) sync(_ *Sandbox, v *vm, done func(error)) {
	g := d.byVM[v.id]
	if g == nil {
		g = &namespaceGuest{}
		d.byVM[v.id] = g
	}
	config := d.config(v)
	before, after := g.wanted, namespaceState{config.Address, v.restarts}
	g.wanted = after
	d.enqueue(func() {
		if before == after {
			done(nil)
			return
		}
		err := g.stop()
		if err == nil && after.address != "" {
			g.running, err = guest.Start(d.ctx, config)
		}
		done(err)
	}, v.id, before.address, after.address)
}

func (d *namespaceDriver) config(v *vm) guest.Config {
	config := guest.Config{Dir: d.Disk(v.id), Name: v.name, Port: d.Port(), AuthorizedKeys: v.keyTexts()}
	if v.reachedAt.IsValid() && v.boot != nil {
		config.Address = v.reachedAt.String()
		config.NixOS = true
		if image := v.boot.source.image; image != nil {
			config.User = image.User
			config.NixOS = strings.EqualFold(image.Distribution, "NixOS")
		}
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
		d.enqueue(func() { done(errors.Join(g.stop(), guest.Remove(d.Disk(vmID)))) }, vmID, g.wanted.address)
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
