//go:build vm && linux && amd64

package disk

import (
	"strings"
	"testing"
)

const (
	record   = "/etc/ssh/ssh_host_cloudless_disk"
	makeDisk = "make-disk.sh"
	// cloned gives disks one partition table ID, as disks made from one image have.
	cloned = "label: gpt\nlabel-id: 11111111-2222-3333-4444-555555555555\nstart=1MiB, size=16MiB\n"
	// byDisko has partitions named as disko names them. The second holds nothing.
	byDisko = "label: gpt\nstart=1MiB, size=16MiB, name=disk-main-root\nsize=1MiB, name=disk-main-boot\n"
)

func recordDisk(root string) string { return "on_stock " + root + " record-disk.sh" }

func (m *machine) erases(t *testing.T, device string) {
	t.Helper()
	if output := m.run(t, makeDisk); !strings.HasPrefix(output+"\n", "Erasing "+device+"\n") {
		t.Fatalf("want %s erased, got:\n%s", device, output)
	}
}

// The cases share a machine, since a boot under emulation costs more than most of them.
func TestDiskScripts(t *testing.T) {
	t.Parallel()
	stock := func(table, serial string) *disk {
		return &disk{size: diskSize, table: table, label: "cloudimg-rootfs", serial: serial}
	}
	var (
		// These are never to be written to. They are as large as the boot disks, so that size tells nothing.
		data      = &disk{size: diskSize, table: partitioned, label: "data"}
		bareData  = &disk{size: diskSize, label: "bare"}
		blank     = &disk{size: diskSize}
		seed      = &disk{size: 16 * mebibyte, label: "cidata"}
		oldRoot   = &disk{size: diskSize, table: partitioned, label: "nixos"}
		oldESP    = &disk{size: diskSize, label: "ESP"}
		twin      = stock(cloned, "")
		disko     = &disk{size: diskSize, table: byDisko, label: "root"}
		protected = []*disk{data, bareData, blank, seed, oldRoot, oldESP, twin, disko}

		// Each of these is erased by one case.
		reordered = stock(partitioned, "")
		onVolume  = stock(partitioned, "")
		serialled = stock(cloned, "boot")

		// This one is only ever refused.
		kept = stock(cloned, "")
	)
	m := boot(t, append([]*disk{reordered, onVolume, serialled, kept}, protected...)...)
	step := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			m.run(t, "rm -f "+record)
			m.spare(t, protected...)
			test(t)
		})
	}

	step("lays out the disk that held the root, under its new name", func(t *testing.T) {
		m.attach(t, reordered, data, bareData, blank, seed)
		m.expect(t, recordDisk("/dev/vda1"), "/dev/vda")
		m.attach(t, blank, data, seed, reordered, bareData)
		m.erases(t, "/dev/vdd")

		if !reordered.touched(t) {
			t.Error("the boot disk's file shows no write, so writes to the others would not show either")
		}
		m.expect(t, "lsblk -nr -o KNAME,START,MOUNTPOINT /dev/vdd[1-9] | xargs",
			"vdd1 16384 /mnt/boot vdd2 2048 vdd3 2099200 /mnt")
		m.expect(t, "blkid -p -o value -s LABEL -s TYPE -s PART_ENTRY_TYPE /dev/vdd[1-9] | xargs", strings.Join([]string{
			"ESP vfat c12a7328-f81f-11d2-ba4b-00a0c93ec93b",
			"21686148-6449-6e6f-744e-656564454649",
			"nixos ext4 0fc63daf-8483-4772-8e79-3d69d8477de4",
		}, " "))
		m.expect(t, "link-boot-disk.sh /mnt/boot /dev/boot-disk; readlink /dev/boot-disk", "/dev/vdd")
		m.refuses(t, "link-boot-disk.sh /proc /dev/boot-disk", "not a partition of a disk")
		m.run(t, "test ! -L /dev/boot-disk")
	})

	step("runs again wherever it was interrupted", func(t *testing.T) {
		m.run(t, "touch /mnt/half-installed; mkdir /mnt/dev; mount --bind /dev /mnt/dev")
		m.refuses(t, "cd /mnt/boot; "+makeDisk, "/mnt is busy")
		// The second run dies once the old file systems are gone, and the third finds a disk with no identity.
		m.run(t, `mkdir /dying; printf '#!/bin/sh\nkill -9 $PPID' >/dying/mkfs.vfat; chmod +x /dying/*`)
		m.refuses(t, "PATH=/dying:$PATH "+makeDisk, "Erasing /dev/vdd")
		m.run(t, "dd if=/dev/zero of=/dev/vdd bs=4096 count=8 conv=fsync")
		m.erases(t, "/dev/vdd")
		m.expect(t, "ls /mnt | xargs; mountpoint -q /mnt/boot", "boot lost+found")
	})

	step("refuses a disk that took the chosen one's name", func(t *testing.T) {
		m.run(t, "cp /run/cloudless-disk /run/earlier")
		m.attach(t, blank, bareData, seed, data)
		m.refuses(t, "mv /run/earlier /run/cloudless-disk; "+makeDisk, "has been detached")
	})

	step("takes the only disk without a record, and no disk among several", func(t *testing.T) {
		m.attach(t, data, reordered, seed)
		m.refuses(t, makeDisk, "there are 2 to choose from (vda vdb)")
		m.attach(t, seed, reordered)
		m.erases(t, "/dev/vdb")
	})

	step("erases the disk under a root volume that the installer activated", func(t *testing.T) {
		const activate = "dmsetup create --noudevsync root --table '0 32768 linear /dev/vdb1 0'; dmsetup mknodes"
		m.attach(t, data, onVolume)
		m.expect(t, activate+"; "+recordDisk("/dev/mapper/root"), "/dev/vdb")
		m.attach(t, bareData, onVolume, data)
		m.run(t, activate)
		m.erases(t, "/dev/vdb")
	})

	step("tells copies of one image apart by serial number", func(t *testing.T) {
		m.attach(t, serialled, twin)
		m.expect(t, recordDisk("/dev/vda1"), "/dev/vda")
		m.attach(t, twin, serialled)
		m.erases(t, "/dev/vdb")
	})

	step("refuses while the stock system still runs", func(t *testing.T) {
		m.attach(t, kept, twin)
		m.refuses(t, recordDisk("/dev/vda1"), "/dev/vdb is a copy")
		m.attach(t, oldRoot, kept)
		m.refuses(t, recordDisk("/dev/vdb1"), `/dev/vda1, on another disk than /, has the label "nixos"`)
		m.attach(t, kept, blank)
		m.run(t, `printf '0 32768 linear /dev/vda1 0\n32768 2048 linear /dev/vdb 0\n' | `+
			`dmsetup create --noudevsync wide; dmsetup mknodes`)
		m.refuses(t, recordDisk("/dev/mapper/wide"), "/ is spread over the disks vda vdb")
		m.refuses(t, "record-disk.sh", "not on a disk")
		m.expect(t, "ls /etc/ssh", "")
	})

	step("finds an installed NixOS beside an installer that someone else started", func(t *testing.T) {
		m.attach(t, kept, data, blank)
		m.expect(t, "progress.sh", "blank")
		m.attach(t, data, disko, oldRoot)
		m.refuses(t, "progress.sh", "wipefs -a /dev/vdb1 /dev/vdc1 there")
		m.expect(t, "touch "+record+"; progress.sh", "blank")
	})

	step("refuses in the installer when the disks have changed", func(t *testing.T) {
		m.attach(t, kept, data)
		m.run(t, recordDisk("/dev/vda1"))
		m.refuses(t, makeDisk, "/dev/vda is in use as /stock")

		m.attach(t, data)
		m.spare(t, kept)
		m.refuses(t, makeDisk, "is the one that held /")
		m.attach(t, twin, kept)
		m.refuses(t, makeDisk, "vda vdb all look like")
		m.attach(t, oldRoot, kept)
		m.refuses(t, makeDisk, `/dev/vda1, on another disk, has the label "nixos"`)
		m.attach(t, kept, oldESP)
		m.refuses(t, makeDisk, `/dev/vdb, on another disk, has the label "ESP"`)

		m.attach(t, kept)
		m.refuses(t, "sed -i s/^1/2/ "+record+"; "+makeDisk, "format that this script does not know")
		m.refuses(t, ": >"+record+"; "+makeDisk, "format that this script does not know")
	})
}
