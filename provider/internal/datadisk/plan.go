package datadisk

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// smallestDataDisk is in bytes. A data disk has at least 1 GB, and cloud-init's seed has a few megabytes.
	smallestDataDisk = 512 << 20
	// sizeTolerance is in bytes. Storage is handed out in extents, so a disk may be a little off its nominal size.
	sizeTolerance = 128 << 20
)

// gigabyteUnits are what Fluence's "GB" may mean. It does not say which.
var gigabyteUnits = []int64{1 << 30, 1e9}

// A Match pairs a disk with the device that it is.
type Match struct {
	Disk   Disk
	Device Device
}

// Changes are what Plan finds to do and to say.
type Changes struct {
	// Format holds the disks that need a file system and show no signature. They are not yet known to be blank.
	Format   []Match
	Warnings []string
}

// Plan works out which device each disk is, or returns a *Refusal. disks must be all the data disks of the host.
//
// Serial numbers and the order of devices are not used, since Fluence promises nothing about either. A disk with a
// file system is known by its label. The remaining disks and devices must have the same sizes, one for one, and a disk
// is formatted only if no other of them has its size.
func Plan(disks []Disk, devices []Device) (Changes, error) {
	var (
		changes    Changes
		unlabelled []Disk
		// adopts is set when a file system that someone else has made is seen for the first time.
		adopts bool
	)
	unclaimed := slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return !d.isDataDisk() })
	for _, disk := range disks {
		own, err := findFileSystem(disk, disks, devices)
		if err != nil {
			return Changes{}, err
		}
		if own == nil {
			unlabelled = append(unlabelled, disk)
			continue
		}
		adopts = adopts || (own.UUID != disk.ID && !disk.Formatted)
		unclaimed = slices.DeleteFunc(unclaimed, func(d Device) bool { return d.Name == own.device.Name })
		if !own.device.hasSize(disk.SizeGB) {
			changes.Warnings = append(changes.Warnings, fmt.Sprintf(
				"The disk %s should have %d GB, but the host sees %s. If it has just grown, restart the VM.",
				disk.Name, disk.SizeGB, own.device))
		}
	}

	formats := slices.ContainsFunc(unlabelled, func(d Disk) bool { return d.Format })
	if !formats {
		// With a device too many, the label may be that of a former disk, which the host has not let go of.
		if adopts && len(unlabelled) != len(unclaimed) {
			return Changes{}, otherDisks(unlabelled, unclaimed)
		}
		return changes, nil
	}
	matches, ok := matchBySize(unlabelled, unclaimed)
	if !ok {
		return Changes{}, otherDisks(unlabelled, unclaimed)
	}
	for _, match := range matches {
		if !match.Disk.Format {
			continue
		}
		if err := cmp.Or(checkUniqueSize(match.Disk, unlabelled), checkNoSignature(match)); err != nil {
			return Changes{}, err
		}
		changes.Format = append(changes.Format, match)
	}
	return changes, nil
}

func (d Device) isDataDisk() bool { return !d.Boots && d.Bytes >= smallestDataDisk }

func (d Device) measures(gigabytes, unit int64) bool {
	excess := d.Bytes - gigabytes*unit
	return -sizeTolerance <= excess && excess <= sizeTolerance
}

func (d Device) hasSize(gigabytes int64) bool {
	return slices.ContainsFunc(gigabyteUnits, func(unit int64) bool { return d.measures(gigabytes, unit) })
}

func (d Device) String() string {
	return fmt.Sprintf("/dev/%s (%.1f GiB)", d.Name, float64(d.Bytes)/(1<<30))
}

// A placedVolume is a volume with the device that it is on.
type placedVolume struct {
	Volume
	device Device
}

func volumesWhere(devices []Device, wanted func(Volume) bool) []placedVolume {
	var found []placedVolume
	for _, device := range devices {
		for _, volume := range device.Volumes {
			if wanted(volume) {
				found = append(found, placedVolume{volume, device})
			}
		}
	}
	return found
}

// findFileSystem returns the volume that is the disk's file system, or nil if the disk has none that it is known by.
func findFileSystem(disk Disk, disks []Disk, devices []Device) (*placedVolume, error) {
	madeHere := volumesWhere(devices, func(v Volume) bool { return v.UUID == disk.ID })
	if !disk.Format {
		if len(madeHere) == 1 {
			return &madeHere[0], nil
		}
		return nil, nil
	}

	labelled := volumesWhere(devices, func(v Volume) bool { return v.Label == disk.Name })
	switch {
	case len(labelled) > 1:
		return nil, wrongLabel(disk, "Both /dev/%s and /dev/%s have it, and a mount would take either. Relabel or "+
			"detach the one that is not this disk.", labelled[0].Name, labelled[1].Name)
	case len(madeHere) > 0 && madeHere[0].Label != disk.Name:
		return nil, wrongLabel(disk, "The disk's file system has the label %q. Use that name, or run "+
			"`e2label /dev/%s %s` on the host.", madeHere[0].Label, madeHere[0].Name, disk.Name)
	case len(labelled) == 1:
		return &labelled[0], checkLabelled(disk, disks, labelled[0])
	case disk.Formatted:
		return nil, &Refusal{
			Summary: "A data disk's file system is missing",
			Detail: fmt.Sprintf("The disk %s had a file system, but nothing on the host has its label now. It is "+
				"not formatted again. Check that the disk is attached, and restart the VM. If you erased it and "+
				"want a new file system, apply with -replace for this resource.", disk.Name),
			passing: true,
		}
	}
	return nil, nil
}

// checkLabelled refuses a volume that has the disk's label, but is not its file system.
func checkLabelled(disk Disk, disks []Disk, volume placedVolume) error {
	if !volume.device.isDataDisk() {
		return wrongLabel(disk, "/dev/%s has it, and is not on a data disk. Give the disk another name.", volume.Name)
	}
	if volume.Type != FileSystem {
		return wrongLabel(disk, "/dev/%s has it, but holds %s, not %s. Leave format out, and mount it with "+
			"fileSystems.", volume.Name, volume.Type, FileSystem)
	}
	// A file system that was made here names its disk. For any other, the size is all there is to go by.
	sizeSpeaksAgainst := volume.UUID != disk.ID && !disk.Formatted && !volume.device.hasSize(disk.SizeGB)
	for _, other := range disks {
		isOthers := volume.UUID == other.ID || (sizeSpeaksAgainst && volume.device.hasSize(other.SizeGB))
		if other.Name != disk.Name && isOthers {
			return wrongLabel(disk, "/dev/%s has it, but is the disk %s. Correct the names, or the label with "+
				"e2label.", volume.Name, other.Name)
		}
	}
	return nil
}

func wrongLabel(disk Disk, format string, arguments ...any) error {
	return &Refusal{
		Summary: "A data disk's label is in doubt",
		Detail:  "The disk " + disk.Name + " is known by the label of that name. " + fmt.Sprintf(format, arguments...),
	}
}

// matchBySize pairs disks and devices in the order of their sizes, if every pair agrees in one and the same unit.
func matchBySize(disks []Disk, devices []Device) (_ []Match, ok bool) {
	if len(disks) != len(devices) {
		return nil, false
	}
	disks = slices.SortedStableFunc(slices.Values(disks), func(a, b Disk) int { return cmp.Compare(a.SizeGB, b.SizeGB) })
	devices = slices.SortedFunc(slices.Values(devices), func(a, b Device) int { return cmp.Compare(a.Bytes, b.Bytes) })
	var matches []Match
	for i, disk := range disks {
		matches = append(matches, Match{disk, devices[i]})
	}
	for _, unit := range gigabyteUnits {
		disagrees := func(m Match) bool { return !m.Device.measures(m.Disk.SizeGB, unit) }
		if !slices.ContainsFunc(matches, disagrees) {
			return matches, true
		}
	}
	return nil, false
}

func otherDisks(disks []Disk, devices []Device) error {
	var expected, seen []string
	for _, disk := range disks {
		expected = append(expected, fmt.Sprintf("%s (%d GB)", disk.Name, disk.SizeGB))
	}
	for _, device := range devices {
		seen = append(seen, device.String())
	}
	list := func(texts []string) string { return cmp.Or(strings.Join(texts, ", "), "none") }
	return &Refusal{
		Summary: "The host has other data disks than expected",
		Detail: fmt.Sprintf("Beside the disks that are known by their labels, expected: %s. The host has: %s. "+
			"Every data disk of the VM must be attached and listed, also those without format. If they are, "+
			"restart the VM, so that it sees them as they are now.", list(expected), list(seen)),
		passing: true,
	}
}

// checkNoSignature spares the user the long read of a disk that shows what it holds, and says what that is.
func checkNoSignature(m Match) error {
	for _, volume := range m.Device.Volumes {
		if volume.Type == FileSystem {
			return holdsData(m, fmt.Sprintf("It has an %s file system with the label %q. To keep and use that, run "+
				"`e2label /dev/%s %s` on the host and apply again.",
				FileSystem, volume.Label, volume.Name, m.Disk.Name))
		}
	}
	for _, volume := range m.Device.Volumes {
		if found := cmp.Or(volume.Type, volume.Table); found != "" {
			return holdsData(m, "It has a signature of the type "+found+". To keep that, leave format out.")
		}
	}
	return nil
}

func holdsData(m Match, finding string) error {
	return &Refusal{
		Summary: "A data disk is not blank",
		Detail: fmt.Sprintf("The disk %s, which is %s, was not formatted. %s To start empty, replace the disk: "+
			"apply with -replace for its cloudless_storage.", m.Disk.Name, m.Device, finding),
	}
}
