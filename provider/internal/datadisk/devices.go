package datadisk

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const sectorBytes = 512

// A Device is a writable disk as the host sees it. Nothing in it says which of the cloud's disks it is.
type Device struct {
	// Name is the kernel's, such as "vdb". It may differ at the next boot.
	Name string
	// Sequence is the kernel's number for this attachment of the disk. It is empty before Linux 5.15.
	Sequence string
	Bytes    int64
	// Boots is set for a disk that holds / or /boot.
	Boots bool
	// Volumes are the whole disk, and then its partitions and mapped devices.
	Volumes []Volume
}

// A Volume is what blkid recognises on a disk or on a part of it. Its texts are escaped as blkid prints them.
type Volume struct {
	Name string
	// Type names a file system or the like, and Table a kind of partition table.
	Type, Table string
	UUID, Label string
}

// ErrSandboxGuest is the result of inspecting an ordinary guest of the sandbox, which has no disks.
var ErrSandboxGuest = errors.New("the host is a sandbox guest without disks")

var kernelName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// parseDevices reads the output of scripts/inspect.sh.
func parseDevices(output string) ([]Device, error) {
	var devices []Device
	for line := range strings.Lines(output) {
		line = strings.TrimSuffix(line, "\n")
		key, value, _ := strings.Cut(line, "=")
		switch {
		case line == "":
		case key == "SANDBOX":
			return nil, ErrSandboxGuest
		case key == "DISK" && kernelName.MatchString(value):
			devices = append(devices, Device{Name: value})
		case len(devices) == 0 || !devices[len(devices)-1].set(key, value):
			return nil, fmt.Errorf("the host's list of disks has the unexpected line %.80q", line)
		}
	}
	return devices, nil
}

// set takes in one line about the device or its latest volume, and reports whether the line made sense.
func (d *Device) set(key, value string) bool {
	switch key {
	case "SECTORS":
		// With 54 bits, the size in bytes cannot overflow.
		sectors, err := strconv.ParseUint(value, 10, 54)
		d.Bytes = int64(sectors) * sectorBytes
		return err == nil
	case "SEQUENCE":
		d.Sequence = value
	case "MOUNT":
		d.Boots = d.Boots || value == "/" || value == "/boot"
	case "VOLUME":
		d.Volumes = append(d.Volumes, Volume{Name: value})
	default:
		return len(d.Volumes) > 0 && d.Volumes[len(d.Volumes)-1].set(key, value)
	}
	return true
}

func (v *Volume) set(key, value string) bool {
	switch key {
	case "TYPE":
		v.Type = value
	case "PTTYPE":
		v.Table = value
	case "UUID":
		v.UUID = value
	case "LABEL":
		v.Label = value
	case "DEVNAME":
		// blkid repeats the volume's name.
	default:
		return false
	}
	return true
}
