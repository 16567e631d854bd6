package datadisk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// FileSystem is the one type that is made. Every NixOS with an ext4 root has its tools before any deployment.
const FileSystem = "ext4"

// maxLabel is the length of ext4's label.
const maxLabel = 16

// A Disk is a data disk as the cloud knows it.
type Disk struct {
	// Name becomes the label of the file system.
	Name string
	// ID is the cloud's UUID for the disk, in lower case, and becomes the UUID of the file system.
	// It is empty in the plan of a disk that does not exist yet.
	ID     string
	SizeGB int64
	// Format says that the disk is to have a file system. Without it the disk only counts in telling the others apart.
	Format bool
	// Formatted says that an earlier run has seen that file system, so that it must never be made again.
	Formatted bool
}

var labelPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// reservedLabels are those by which NixOS, Ubuntu's images and cloud-init find file systems of their own.
// nix/nixos/data-disks.nix has the same list.
var reservedLabels = []string{"nixos", "cloudimg-rootfs", "cidata", "config-2"}

// CheckLabel says why a disk's name cannot be the label of its file system.
func CheckLabel(name string) error {
	switch {
	case !labelPattern.MatchString(name):
		return fmt.Errorf("%q has other characters than lower-case letters, digits and inner hyphens", name)
	case len(name) > maxLabel:
		return fmt.Errorf("%q has %d characters, and a label holds %d", name, len(name), maxLabel)
	case slices.Contains(reservedLabels, name):
		return fmt.Errorf("a boot takes a disk with the label %q for its root or for cloud-init's settings", name)
	}
	return nil
}

// CheckFormat accepts the name of a file system that can be made, in any letter case.
func CheckFormat(format string) error {
	if !strings.EqualFold(format, FileSystem) {
		return fmt.Errorf("it is %q, and only %q can be made. For another file system, leave format out and "+
			"make it yourself", format, FileSystem)
	}
	return nil
}

// CheckNewDisks refuses, before anything is rented, a new disk that Plan will be unable to tell from another.
// It leaves to Plan the disks that exist, since they may have labels that no run has seen.
func CheckNewDisks(disks []Disk) error {
	unlabelled := slices.DeleteFunc(slices.Clone(disks), func(d Disk) bool { return d.Format && d.ID != "" })
	for _, disk := range unlabelled {
		if disk.Format {
			if err := checkUniqueSize(disk, unlabelled); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkUniqueSize refuses a disk that has the size of another unlabelled one. Even two blank disks cannot be taken in
// any order: deleting one later would then delete the other's data.
func checkUniqueSize(disk Disk, unlabelled []Disk) error {
	for _, other := range unlabelled {
		if other.Name == disk.Name || other.SizeGB != disk.SizeGB {
			continue
		}
		cure := fmt.Sprintf("Make one of them %d GB.", freeSize(disk.SizeGB, unlabelled))
		if other.Format && disk.ID == "" {
			cure += " Or add them in two applies: a disk that has its label no longer counts."
		}
		return &Refusal{
			Summary: "Two data disks cannot be told apart",
			Detail: fmt.Sprintf("The disks %s and %s both have %d GB, and a host knows a disk without a label only "+
				"by its size. %s", disk.Name, other.Name, disk.SizeGB, cure),
		}
	}
	return nil
}

// freeSize returns the first size from gigabytes on that none of the disks has.
func freeSize(gigabytes int64, disks []Disk) int64 {
	for slices.ContainsFunc(disks, func(d Disk) bool { return d.SizeGB == gigabytes }) {
		gigabytes++
	}
	return gigabytes
}

// A Refusal is a doubt about a disk, worded for the user. The disk has not been written to.
type Refusal struct {
	Summary, Detail string
	// passing is set where the host may not have noticed a new disk or size yet.
	passing bool
}

func (r *Refusal) Error() string { return r.Summary + ": " + r.Detail }
