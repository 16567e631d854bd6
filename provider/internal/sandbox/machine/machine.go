package machine

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

const (
	// shutdownTimeout is how long a guest has to obey the power button. It covers a boot under emulation.
	shutdownTimeout = 3 * time.Minute
	// unplugTimeout is how long a guest has to release a disk.
	unplugTimeout = 30 * time.Second
)

// Config describes a machine.
type Config struct {
	// ID is cloud-init's instance ID, and Name the host name.
	ID, Name       string
	CPUs, MemoryMB int
	EFI            bool
	AuthorizedKeys []string
	UserData       string
	BootDisk       Disk
	DataDisks      []Disk
	// DiskRotation shifts the order in which the guest finds its data disks and the seed.
	DiskRotation int
	Interfaces   []Interface
}

func (c Config) disks() []Disk { return append([]Disk{c.BootDisk}, c.DataDisks...) }

// An Interface is a network interface, with how cloud-init is to set it up.
type Interface struct {
	network.Interface
	// Default gives the interface the default route.
	Default bool
	// Routes are the other subnets that the interface leads to.
	Routes []netip.Prefix
	// SourceRouted sends packets from the interface's address out by it, though it is not the default one.
	SourceRouted bool
	// Loopback is the API's address of a public interface, on which this machine reaches the guest.
	Loopback netip.Addr
}

// A Machine runs until it is stopped or the context of Start ends. Like a VM of the cloud, it starts again when its
// guest powers off. A reboot or a kexec in the guest happens within one QEMU process.
type Machine struct {
	host *Host

	mu     sync.Mutex
	config Config
	// process is nil while the machine is off. The maps describe it.
	process *process
	slots   map[string]slot
	// forwarded holds the guest's ports for which listening on loopback has been tried.
	forwarded map[uint16]bool
}

// Start powers a machine on. It does not wait for the guest to boot.
func (h *Host) Start(ctx context.Context, config Config) (*Machine, error) {
	m := &Machine{host: h, config: config}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.powerOn(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Machine) powerOn(ctx context.Context) error {
	p, err := m.host.launch(ctx, m.config)
	if err != nil {
		return err
	}
	m.process = p
	m.slots = diskSlots(m.config)
	m.forwarded = map[uint16]bool{}
	if err := m.forwardPorts(); err != nil {
		m.powerOff()
		return err
	}
	go m.restartAfter(ctx, p)
	return nil
}

// restartAfter waits for a process, and powers the machine on again if its guest had powered it off.
func (m *Machine) restartAfter(ctx context.Context, p *process) {
	<-p.ended
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process != p {
		return
	}
	m.powerOff()
	err := p.failure
	if err == nil {
		err = m.powerOn(ctx)
	}
	if err != nil && ctx.Err() == nil {
		m.host.options.Log.Error("a machine stopped, and stays off until a restart", "vm", m.config.Name, "error", err)
	}
}

// Stop cuts the power. What the guest has not written to its disks is lost.
func (m *Machine) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.powerOff()
}

func (m *Machine) powerOff() {
	if m.process != nil {
		m.process.stop()
		m.process = nil
	}
}

// Shutdown asks the guest to power off, and cuts the power if it has not done so in time or when ctx ends.
func (m *Machine) Shutdown(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shutdown(ctx)
}

func (m *Machine) shutdown(ctx context.Context) {
	if p := m.process; p != nil {
		// A guest that is still booting misses the power button, so it is pressed again and again.
		p.repeat(time.Second, shutdownTimeout, func() bool {
			_, err := p.execute("system_powerdown", object{})
			return err != nil || ctx.Err() != nil
		})
	}
	m.powerOff()
}

// Update applies what can change while a machine runs: the policies of its interfaces, which data disks it has, and
// the sizes of its disks. The interfaces must be those that it started with. If a disk cannot be plugged in or out,
// as when the guest does not release it, the machine is shut down and started with the new disks.
func (m *Machine) Update(ctx context.Context, config Config) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.config
	m.config = config
	if m.process == nil {
		return nil
	}
	for i, iface := range config.Interfaces {
		m.process.ports[i].SetPolicy(iface.Policy)
	}
	err := errors.Join(m.forwardPorts(), m.changeDisks(ctx, before))
	if err == nil || ctx.Err() != nil {
		return err
	}
	m.host.options.Log.Warn("restarting a machine to change it", "vm", config.Name, "cause", err)
	m.shutdown(ctx)
	return m.powerOn(ctx)
}

func (m *Machine) changeDisks(ctx context.Context, before Config) error {
	for _, old := range before.DataDisks {
		if !slices.ContainsFunc(m.config.DataDisks, func(d Disk) bool { return d.ID == old.ID }) {
			if err := m.unplug(old); err != nil {
				return err
			}
		}
	}
	for _, d := range m.config.disks() {
		var err error
		if s, attached := m.slots[d.ID]; !attached {
			err = m.plug(ctx, d)
		} else if !slices.Contains(before.disks(), d) {
			_, err = m.process.execute("block_resize", object{"node-name": s.node(), "size": d.bytes()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// plug attaches a disk in the first free slot. QEMU refuses if that is past the last one.
func (m *Machine) plug(ctx context.Context, d Disk) error {
	free := slot(len(m.config.Interfaces))
	for taken := slices.Collect(maps.Values(m.slots)); slices.Contains(taken, free); {
		free++
	}
	if err := m.host.prepareDisk(ctx, d); err != nil {
		return err
	}
	if _, err := m.process.execute("blockdev-add", blockNode(free, "qcow2", m.host.diskPath(d.ID))); err != nil {
		return err
	}
	m.slots[d.ID] = free
	_, err := m.process.execute("device_add", blockDevice(free))
	return err
}

// unplug asks the guest to release a disk, and closes its file once it has.
func (m *Machine) unplug(d Disk) (err error) {
	p, s := m.process, m.slots[d.ID]
	delete(m.slots, d.ID)
	p.repeat(200*time.Millisecond, unplugTimeout, func() bool {
		// A guest that is still booting misses the request. It fails once the device is gone, which is the aim.
		_, _ = p.execute("device_del", object{"id": s.device()})
		_, err = p.execute("blockdev-del", object{"node-name": s.node()})
		return err == nil
	})
	return err
}
