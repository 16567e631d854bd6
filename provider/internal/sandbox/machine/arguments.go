package machine

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

// The files in a machine's folder, which is QEMU's working directory.
const (
	clearerFile   = "clear-memory.elf"
	consoleFile   = "console.log"
	seedFile      = "seed.iso"
	variablesFile = "efi-variables"
)

const (
	// monitorFD is QEMU's first inherited file. Each interface has the next two: the guest's link and its uplink.
	monitorFD = 3
	// spareSlots is how many disks can be attached to a running machine before it has to be started again.
	spareSlots = 4
	// seedID stands for the seed among the IDs of disks.
	seedID = "seed"
)

// A slot is a PCI Express port for one interface or disk. Linux names devices in the order of their slots.
type slot int

func (s slot) bus() string    { return fmt.Sprint("slot", int(s)) }
func (s slot) device() string { return fmt.Sprint("device", int(s)) }
func (s slot) node() string   { return fmt.Sprint("disk", int(s)) }

// diskSlots gives each disk and the seed a slot, after those of the interfaces. The boot disk comes first.
func diskSlots(c Config) map[string]slot {
	var others []string
	for _, d := range c.DataDisks {
		others = append(others, d.ID)
	}
	others = append(others, seedID)
	shift := c.DiskRotation % len(others)

	slots := map[string]slot{}
	for i, id := range slices.Concat([]string{c.BootDisk.ID}, others[shift:], others[:shift]) {
		slots[id] = slot(len(c.Interfaces) + i)
	}
	return slots
}

func slotCount(c Config) int { return len(c.Interfaces) + len(diskSlots(c)) + spareSlots }

// blockNode describes a disk's file. It is never synced, since no disk outlives the sandbox.
func blockNode(s slot, format, path string) object {
	return object{
		"node-name": s.node(), "driver": format, "discard": "unmap", "cache": object{"no-flush": true},
		"file": object{"driver": "file", "filename": path},
	}
}

func blockDevice(s slot) object {
	return object{"driver": "virtio-blk-pci", "id": s.device(), "bus": s.bus(), "drive": s.node()}
}

func uplinkID(index int) string { return fmt.Sprint("uplink", index) }

// arguments returns QEMU's command line. efi is nil for a machine that boots by BIOS.
func (h *Host) arguments(c Config, efi *firmware) []string {
	args := slices.Concat(h.accel, []string{
		"-name", c.Name, "-nodefaults", "-no-user-config", "-display", "none",
		"-machine", "q35,memory-backend=memory", "-m", strconv.Itoa(c.MemoryMB),
		// Unreserved, a size may have more memory than this machine, for as long as its guest does not use it.
		"-object", fmt.Sprintf("memory-backend-ram,id=memory,size=%dM,reserve=off", c.MemoryMB),
		// Five-level paging and byte-wise string copies are slow to emulate. An emulated MWAIT spins,
		// and the EFI firmware parks there every CPU that the guest has not started.
		"-cpu", "max,la57=off,erms=off,monitor=off", "-smp", strconv.Itoa(c.CPUs),
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", monitorFD), "-mon", "chardev=monitor,mode=control",
		"-chardev", "file,id=console,append=on,path=" + consoleFile, "-serial", "chardev:console",
		// The GRUB of some cloud images resets a machine that has no display adapter.
		"-device", "VGA,addr=1", "-device", "virtio-rng-pci,addr=2",
		"-device", "loader,file=" + clearerFile,
	})
	if efi != nil {
		code, variables := efi.Mapping.Code, efi.Mapping.Variables
		args = append(args,
			"-blockdev", toJSON(object{
				"node-name": "efi-code", "driver": code.Format, "read-only": true,
				"file": object{"driver": "file", "filename": code.Filename},
			}),
			"-blockdev", toJSON(object{
				"node-name": "efi-variables", "driver": variables.Format,
				"file": object{"driver": "file", "filename": variablesFile},
			}),
			"-machine", "pflash0=efi-code,pflash1=efi-variables",
		)
	}

	const firstAddress, functions = 3, 8
	for i := range slotCount(c) {
		// Virtio devices on PCI Express need no I/O ports, of which there are too few for many slots.
		port := fmt.Sprintf("pcie-root-port,id=%s,chassis=%d,addr=%x.%d,multifunction=on,io-reserve=0",
			slot(i).bus(), i+1, firstAddress+i/functions, i%functions)
		args = append(args, "-device", port)
	}
	for i, iface := range c.Interfaces {
		args = append(args, h.interfaceArguments(i, iface)...)
	}

	slots := diskSlots(c)
	for _, d := range c.disks() {
		device := blockDevice(slots[d.ID])
		if d.ID == c.BootDisk.ID {
			device["bootindex"] = 1
		}
		node := blockNode(slots[d.ID], "qcow2", h.diskPath(d.ID))
		args = append(args, "-blockdev", toJSON(node), "-device", toJSON(device))
	}
	seed := slots[seedID]
	return append(args, "-blockdev", toJSON(blockNode(seed, "raw", seedFile)), "-device", toJSON(blockDevice(seed)))
}

// interfaceArguments wires the guest's interface to the switch alone. The user-mode network is wired to the switch
// too, through a hub, so nothing passes between the two unfiltered.
func (h *Host) interfaceArguments(index int, iface Interface) []string {
	guestFD := monitorFD + 1 + 2*index
	restrict := "on"
	if h.options.Egress {
		restrict = "off"
	}
	uplink := uplinkID(index)
	return []string{
		"-netdev", fmt.Sprintf("socket,id=link%d,fd=%d", index, guestFD),
		"-device", fmt.Sprintf("virtio-net-pci,netdev=link%d,bus=%s,mac=%s,romfile=",
			index, slot(index).bus(), iface.MAC),
		"-netdev", fmt.Sprintf("user,id=%s,restrict=%s,ipv6=off,net=%s,host=%s",
			uplink, restrict, network.UplinkRange, network.Client),
		"-netdev", fmt.Sprintf("socket,id=%s-link,fd=%d", uplink, guestFD+1),
		"-netdev", fmt.Sprintf("hubport,id=%[1]s-outer,hubid=%[2]d,netdev=%[1]s", uplink, index),
		"-netdev", fmt.Sprintf("hubport,id=%[1]s-inner,hubid=%[2]d,netdev=%[1]s-link", uplink, index),
	}
}
