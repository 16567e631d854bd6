//go:build vm && linux && amd64

package disk

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/datadisk"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const gibibyte = 1 << 30

// A serialHost runs the provider's commands on the machine, through its serial port where the provider uses SSH.
type serialHost struct {
	*machine
	t *testing.T
}

func (h serialHost) Run(_ context.Context, command remote.Command, _ io.Reader) ([]byte, error) {
	line := "echo " + base64.StdEncoding.EncodeToString([]byte(command.Script)) + " | base64 -d >/run/script"
	line += "; status=0; /bin/sh /run/script"
	for _, argument := range command.Args {
		line += " '" + argument + "'"
	}
	output, result, _ := strings.Cut(h.run(h.t, line+` 2>/run/stderr || status=$?; echo "## $status"`), "## ")
	status, err := strconv.Atoi(result)
	if err == nil && status != 0 {
		err = &remote.ExitError{Code: status, Stderr: h.run(h.t, "cat /run/stderr")}
	}
	return []byte(output), err
}

func (h serialHost) inspect() []datadisk.Device {
	h.t.Helper()
	devices, err := datadisk.Inspect(h.t.Context(), h)
	testenv.Must(h.t, err)
	return devices
}

func (h serialHost) prepare(disks ...datadisk.Disk) error {
	_, err := datadisk.Prepare(h.t.Context(), h, disks, func(string) {})
	return err
}

func wanted(name string, gigabytes int64) datadisk.Disk {
	id := fmt.Sprintf("00000000-0000-4000-8000-%012d", gigabytes)
	return datadisk.Disk{Name: name, ID: id, SizeGB: gigabytes, Format: true}
}

func expectRefusal(t *testing.T, err error, reason string) {
	t.Helper()
	if _, refused := errors.AsType[*datadisk.Refusal](err); !refused || !strings.Contains(err.Error(), reason) {
		t.Errorf("want a refusal with %q, got %v", reason, err)
	}
}

// The choice among disks has tests of its own in package datadisk. These show what the scripts do to real ones.
func TestDataDiskScripts(t *testing.T) {
	t.Parallel()
	var (
		root      = &disk{size: gibibyte, table: partitioned, label: "nixos"}
		seed      = &disk{size: 16 * mebibyte, label: "cidata"}
		blank     = &disk{size: gibibyte}
		tableOnly = &disk{size: gibibyte, table: partitioned}
		used      = &disk{size: gibibyte, table: partitioned, label: "by-hand"}
		raw       = &disk{size: gibibyte}
		pg        = wanted("pg", 1)
	)
	m := boot(t, root, seed, blank, tableOnly, used, raw)
	step := func(name string, test func(t *testing.T, host serialHost)) {
		t.Run(name, func(t *testing.T) { test(t, serialHost{m, t}) })
	}

	step("refuses a signature, and keeps a file system once it has the label", func(t *testing.T, host serialHost) {
		m.spare(t, tableOnly)
		m.attach(t, tableOnly)
		expectRefusal(t, host.prepare(pg), "signature of the type gpt")

		m.attach(t, used)
		expectRefusal(t, host.prepare(pg), "`e2label /dev/vda1 pg`")
		m.run(t, "e2label /dev/vda1 pg")
		m.spare(t, used)
		testenv.Must(t, host.prepare(pg))
	})

	step("refuses a disk whose last byte alone is not zero", func(t *testing.T, host serialHost) {
		m.attach(t, raw)
		m.run(t, fmt.Sprintf("printf x | dd of=/dev/vda bs=1 seek=%d conv=fsync", gibibyte-1))
		m.spare(t, raw)
		expectRefusal(t, host.prepare(pg), "not all of it is zeros")

		// The check relies on /dev/full, and must not pass without it.
		m.run(t, "mv /dev/full /dev/full.kept; ln -s null /dev/full")
		err := datadisk.Format(t.Context(), host, datadisk.Match{Disk: pg, Device: host.inspect()[0]})
		m.run(t, "mv /dev/full.kept /dev/full")
		if err == nil || !strings.Contains(err.Error(), "does not notice data") {
			t.Errorf("with a /dev/full that takes writes, got %v", err)
		}
	})

	step("refuses a blank disk that took the inspected one's name", func(t *testing.T, host serialHost) {
		m.spare(t, blank)
		m.attach(t, raw)
		inspected := host.inspect()[0]
		m.attach(t, blank)
		err := datadisk.Format(t.Context(), host, datadisk.Match{Disk: pg, Device: inspected})
		expectRefusal(t, err, "was detached or resized")
	})

	step("formats the blank disk beside a boot disk of its size, once", func(t *testing.T, host serialHost) {
		m.attach(t, seed, blank, root)
		m.run(t, "mkdir /boot; mount -t ext4 -o ro /dev/vdc1 /boot")
		m.spare(t, seed, root)
		testenv.Must(t, host.prepare(pg))
		device := host.inspect()[1]
		if !slices.Equal(device.Volumes, []datadisk.Volume{{Name: "vdb", Type: "ext4", UUID: pg.ID, Label: "pg"}}) {
			t.Errorf("the disk holds %+v", device.Volumes)
		}

		// Neither a run that has waited for the first one, nor one for another disk, writes again.
		m.spare(t, blank)
		testenv.Must(t, datadisk.Format(t.Context(), host, datadisk.Match{Disk: pg, Device: device}))
		err := datadisk.Format(t.Context(), host, datadisk.Match{Disk: wanted("other", 2), Device: device})
		expectRefusal(t, err, "is not blank")
	})
}
