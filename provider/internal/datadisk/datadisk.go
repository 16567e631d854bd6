// Package datadisk gives a host's data disks their file systems, and never writes to a disk that holds anything.
//
// Prepare composes the steps: Inspect lists the host's devices, Plan decides which is which, and Format makes a file
// system once it has read the whole disk and found only zeros. The host is the only record, so Prepare can be repeated
// after any failure. Mounting is the system's job; see nix/nixos/data-disks.nix.
package datadisk

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var (
	//go:embed scripts/inspect.sh
	inspectScript string
	//go:embed scripts/format.sh
	formatScript string
	//go:embed scripts/start.sh
	startScript string
)

// The exit statuses of scripts/format.sh.
const (
	statusHoldsData = 3
	statusChanged   = 4
	statusLacksMkfs = 5
)

const (
	// attachTimeout is how long a host may take to notice a disk, or its new size, after the cloud has reported it.
	attachTimeout = time.Minute
	attachPause   = 2 * time.Second
)

// A Host runs commands, as a *remote.Conn does.
type Host interface {
	Run(ctx context.Context, command remote.Command, stdin io.Reader) ([]byte, error)
}

// Prepare makes the file systems that the disks lack, and has a system that was waiting for one mount it.
// disks must be all the data disks of the host. log gets lines of progress.
func Prepare(ctx context.Context, host Host, disks []Disk, log func(string)) (warnings []string, err error) {
	changes, err := awaitPlan(ctx, host, disks, log)
	if err != nil {
		return nil, err
	}
	for _, match := range changes.Format {
		log(fmt.Sprintf("reading all of %s, to format it as %s if it is blank", match.Device, match.Disk.Name))
		if err := Format(ctx, host, match); err != nil {
			return nil, err
		}
	}
	hidden, err := startMounts(ctx, host, disks)
	return append(changes.Warnings, hidden...), err
}

// awaitPlan repeats Inspect and Plan while the host may only be late.
func awaitPlan(ctx context.Context, host Host, disks []Disk, log func(string)) (Changes, error) {
	deadline := time.Now().Add(attachTimeout)
	for {
		devices, err := Inspect(ctx, host)
		if err != nil {
			return Changes{}, err
		}
		changes, err := Plan(disks, devices)
		refusal, refused := errors.AsType[*Refusal](err)
		if !refused || !refusal.passing || time.Now().After(deadline) {
			return changes, err
		}
		log("waiting for the data disks: " + refusal.Summary)
		select {
		case <-time.After(attachPause):
		case <-ctx.Done():
			return Changes{}, err
		}
	}
}

// Inspect lists the host's writable disks, and changes nothing.
func Inspect(ctx context.Context, host Host) ([]Device, error) {
	output, err := host.Run(ctx, remote.Command{Script: inspectScript, Root: true}, nil)
	if err != nil {
		return nil, fmt.Errorf("listing the disks: %w", err)
	}
	return parseDevices(string(output))
}

// Format makes the disk's file system on the device, or returns a *Refusal if a byte of the device is not zero.
func Format(ctx context.Context, host Host, m Match) error {
	arguments := []string{
		m.Device.Name, m.Device.Sequence, strconv.FormatInt(m.Device.Bytes, 10), m.Disk.Name, m.Disk.ID,
	}
	_, err := host.Run(ctx, remote.Command{Script: formatScript, Args: arguments, Root: true}, nil)
	if err == nil {
		return nil
	}
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		switch exit.Code {
		case statusHoldsData:
			return holdsData(m, "It has no signature, but not all of it is zeros: it may hold encrypted or raw "+
				"data, or a file system that was damaged or never finished. To keep that, leave format out.")
		case statusChanged:
			return &Refusal{
				Summary: "A data disk changed while it was checked",
				Detail:  fmt.Sprintf("%s was detached or resized, and was not formatted. Apply again.", m.Device),
			}
		case statusLacksMkfs:
			return &Refusal{
				Summary: "The host cannot make an ext4 file system",
				Detail: "It has no mkfs.ext4. Deploy a system with boot.supportedFilesystems.ext4 = true first, " +
					"and then add format.",
			}
		}
	}
	return fmt.Errorf("formatting %s as %s: %w", m.Device, m.Disk.Name, err)
}

// startMounts mounts the disks that the running system wants and lacks, and starts the services that waited for them.
func startMounts(ctx context.Context, host Host, disks []Disk) (warnings []string, err error) {
	var labels []string
	for _, disk := range disks {
		if disk.Format {
			labels = append(labels, disk.Name)
		}
	}
	output, err := host.Run(ctx, remote.Command{Script: startScript, Args: labels, Root: true}, nil)
	for mountPoint := range strings.Lines(string(output)) {
		warnings = append(warnings, fmt.Sprintf("Files were written to %s before its disk was mounted. They are on "+
			"the boot disk, hidden by the mount. If a service wrote them, restart it now, and name it in the "+
			"disk's `services` in fluence.dataDisks, so that it waits for the disk.", strings.TrimSpace(mountPoint)))
	}
	if err != nil {
		return warnings, fmt.Errorf("mounting the disks: %w", err)
	}
	return warnings, nil
}
