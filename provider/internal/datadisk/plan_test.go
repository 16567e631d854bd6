package datadisk

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const gibibyte = 1 << 30

func newDisk(name string, gigabytes int64) Disk {
	return Disk{Name: name, ID: "id-" + name, SizeGB: gigabytes, Format: true}
}

func rawDisk(name string, gigabytes int64) Disk {
	return Disk{Name: name, ID: "id-" + name, SizeGB: gigabytes}
}

func formattedDisk(name string, gigabytes int64) Disk {
	disk := newDisk(name, gigabytes)
	disk.Formatted = true
	return disk
}

func device(name string, bytes int64, content Volume) Device {
	content.Name = name
	return Device{Name: name, Bytes: bytes, Volumes: []Volume{content}}
}

func blank(name string, gibibytes int64) Device { return device(name, gibibytes*gibibyte, Volume{}) }

func ext4(name string, gibibytes int64, label, uuid string) Device {
	return device(name, gibibytes*gibibyte, Volume{Type: "ext4", Label: label, UUID: uuid})
}

// otherDevices are on every host. The boot disk shows no signature here, so that only its role can save it.
var otherDevices = []Device{
	{Name: "vda", Bytes: 50 * gibibyte, Boots: true, Volumes: []Volume{{Name: "vda"}, {Name: "vda1", Label: "system"}}},
	device("vdz", 1<<20, Volume{Type: "iso9660", Label: "cidata"}),
}

func describePlan(disks []Disk, devices []Device) string {
	changes, err := Plan(disks, slices.Concat(otherDevices, devices))
	if err != nil {
		return err.Error()
	}
	parts := []string{"ok"}
	for _, match := range changes.Format {
		parts = append(parts, match.Disk.Name+"="+match.Device.Name)
	}
	return strings.Join(append(parts, changes.Warnings...), " ") + "."
}

func TestPlan(t *testing.T) {
	pg := newDisk("pg", 50)
	for name, c := range map[string]struct {
		disks   []Disk
		devices []Device
		want    string
	}{
		"a disk of the boot disk's size": {[]Disk{pg}, []Device{blank("vdb", 50)}, "ok pg=vdb."},
		"decimal gigabytes, rounded up to an extent": {
			[]Disk{pg}, []Device{device("vdb", 50e9+4<<20, Volume{})}, "ok pg=vdb.",
		},
		"13 GiB, which is nearly 14 GB": {
			[]Disk{newDisk("a", 14), newDisk("b", 13)}, []Device{blank("vdb", 13), blank("vdc", 14)}, "ok b=vdb a=vdc.",
		},
		"a new disk beside a formatted one of its size": {
			[]Disk{formattedDisk("old", 50), pg},
			[]Device{blank("vdb", 50), ext4("vdc", 50, "old", "id-old")},
			"ok pg=vdb.",
		},
		"a new disk beside one whose format was removed": {
			[]Disk{rawDisk("old", 50), pg}, []Device{ext4("vdb", 50, "old", "id-old"), blank("vdc", 50)}, "ok pg=vdc.",
		},
		"lost state":           {[]Disk{pg}, []Device{ext4("vdb", 50, "pg", "id-pg")}, "ok."},
		"a label made by hand": {[]Disk{pg}, []Device{ext4("vdb", 50, "pg", "any")}, "ok."},
		"growth that the host has not seen": {
			[]Disk{formattedDisk("pg", 60)}, []Device{ext4("vdb", 50, "pg", "id-pg")}, "sees /dev/vdb (50.0 GiB)",
		},

		"two new disks of one size": {
			[]Disk{pg, newDisk("logs", 50), newDisk("more", 51)},
			[]Device{blank("vdb", 50), blank("vdc", 50), blank("vdd", 51)},
			"pg and logs both have 50 GB, and a host knows a disk without a label only by its size. Make one of them 52",
		},
		"a twin that is used raw": {
			[]Disk{pg, rawDisk("raw", 50)}, []Device{blank("vdb", 50), blank("vdc", 50)}, "cannot be told apart",
		},
		"a disk that has not arrived": {[]Disk{pg}, nil, "expected: pg (50 GB). The host has: none."},
		"a disk that is not listed":   {[]Disk{pg}, []Device{blank("vdb", 50), blank("vdc", 9)}, "other data disks"},
		"another size":                {[]Disk{pg}, []Device{blank("vdb", 49)}, "other data disks"},
		"a former disk beside its replacement": {
			[]Disk{pg}, []Device{ext4("vdb", 50, "pg", "id-former"), blank("vdc", 50)}, "other data disks",
		},
		"a wiped disk":    {[]Disk{formattedDisk("pg", 50)}, []Device{blank("vdb", 50)}, "not formatted again"},
		"a renamed disk":  {[]Disk{pg}, []Device{ext4("vdb", 50, "old", "id-pg")}, "`e2label /dev/vdb pg`"},
		"a label on boot": {[]Disk{newDisk("system", 50)}, []Device{blank("vdb", 50)}, "is not on a data disk"},
		"a label twice": {
			[]Disk{pg}, []Device{ext4("vdb", 50, "pg", "id-pg"), ext4("vdc", 9, "pg", "any")}, "Both /dev/vdb and /dev/vdc",
		},
		"a label on another type": {
			[]Disk{pg}, []Device{device("vdb", 50*gibibyte, Volume{Type: "xfs", Label: "pg"})}, "holds xfs",
		},
		"a label on the disk with another's ID": {
			[]Disk{pg, rawDisk("logs", 50)}, []Device{ext4("vdb", 50, "pg", "id-logs"), blank("vdc", 50)}, "is the disk logs",
		},
		"a label on the disk of another's size": {
			[]Disk{pg, rawDisk("logs", 9)}, []Device{ext4("vdb", 9, "pg", "any"), blank("vdc", 50)}, "is the disk logs",
		},
		"encrypted data": {
			[]Disk{pg}, []Device{device("vdb", 50*gibibyte, Volume{Type: "crypto_LUKS"})}, "type crypto_LUKS",
		},
	} {
		if got := describePlan(c.disks, c.devices); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// Each device is named after the disk that it really is, and Plan never reads a name.
func TestPlanNeverFormatsTheWrongDevice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom(gigabyteUnits).Draw(t, "unit")
		var disks []Disk
		devices := slices.Clone(otherDevices)
		for i := range rapid.IntRange(1, 4).Draw(t, "disks") {
			disk := newDisk(fmt.Sprint("disk", i), rapid.SampledFrom([]int64{1, 2, 13, 14, 15, 50}).Draw(t, "size"))
			disk.Format = rapid.Bool().Draw(t, "format")
			disks = append(disks, disk)
			content := rapid.SampledFrom([]Volume{
				{}, {}, {Table: "gpt"}, {Type: "ext4", Label: "foreign"}, {Type: "ext4", Label: disk.Name, UUID: disk.ID},
			}).Draw(t, "content")
			if rapid.IntRange(0, 9).Draw(t, "attached") > 0 {
				devices = append(devices, device(disk.Name, disk.SizeGB*unit, content))
			}
		}

		changes, err := Plan(disks, rapid.Permutation(devices).Draw(t, "order"))
		if _, refused := errors.AsType[*Refusal](err); err != nil && !refused {
			t.Fatal(err)
		}
		for _, m := range changes.Format {
			isBlank := m.Device.Volumes[0] == Volume{Name: m.Device.Name}
			if m.Device.Name != m.Disk.Name || !m.Disk.Format || !isBlank {
				t.Fatalf("%+v would be formatted as %+v", m.Device, m.Disk)
			}
		}
	})
}

func TestCheckNewDisks(t *testing.T) {
	planned := func(disk Disk) Disk {
		disk.ID = ""
		return disk
	}
	for _, c := range []struct {
		other   Disk
		refused bool
	}{
		{planned(newDisk("new", 50)), true},
		{planned(rawDisk("new-raw", 50)), true},
		{rawDisk("old-raw", 50), true},
		{newDisk("old", 50), false},
		{planned(newDisk("larger", 51)), false},
	} {
		if err := CheckNewDisks([]Disk{planned(newDisk("pg", 50)), c.other}); (err != nil) != c.refused {
			t.Errorf("beside %s: got %v", c.other.Name, err)
		}
	}
}

func TestCheckLabel(t *testing.T) {
	for name, valid := range map[string]bool{
		"pg": true, "sixteen-letters1": true,
		"seventeen-letters": false, "": false, "-pg": false, "p g": false, "PG": false, "nixos": false, "cidata": false,
	} {
		if err := CheckLabel(name); (err == nil) != valid {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
