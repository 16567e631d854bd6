// Package machine runs the sandbox's VMs as QEMU machines, without root.
//
// A Host holds what machines share: the images, the firmware, the disks and the switch of package network. A disk is
// a qcow2 file that outlives its machine, and a boot disk is an overlay on its image, which is never written to.
// Host.Start writes a cloud-init seed and starts one QEMU process for a Config. The Machine then drives that process
// over QMP, QEMU's control protocol: it opens ports on loopback, plugs and grows disks, and presses the power button.
package machine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/workdir"
)

// AccelVariable chooses between hardware virtualization and software emulation.
const AccelVariable = "CLOUDLESS_SANDBOX_ACCEL"

const (
	qemuProgram  = "qemu-system-x86_64"
	imageProgram = "qemu-img"
)

// Options configure a Host.
type Options struct {
	// Images maps a catalog slug or an image URL to the local file that stands for it.
	Images map[string]string
	// Accel is "auto", which uses KVM where it works, or "tcg". Empty means "auto".
	Accel string
	// Egress lets guests reach the outside.
	Egress bool
	// ClientAddress, if valid, is where security groups take connections from this machine to come from.
	ClientAddress netip.Addr
	// Ports are TCP ports to listen on at every public IP, beside those that its security group names.
	Ports []uint16
	// Log receives what goes wrong without failing a call. Nil discards it.
	Log *slog.Logger
}

// A Host runs machines.
type Host struct {
	options Options
	dir     *workdir.Dir
	sshPort uint16
	qemu    string
	accel   []string
	images  map[string]image
	network *network.Switch
}

// NewHost checks that machines can run here, and unpacks the compressed images. It keeps all its files in dir.
// Connections to sshPort on a machine's public IP lead to the guest's port 22.
func NewHost(ctx context.Context, options Options, dir *workdir.Dir, sshPort uint16) (*Host, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("virtual machines need Linux, where all of 127.0.0.0/8 can serve as public IPs")
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	h := &Host{options: options, dir: dir, sshPort: sshPort, images: map[string]image{}}
	h.network = network.NewSwitch(network.Options{
		Egress: options.Egress, ClientAddress: options.ClientAddress, SSHPort: sshPort,
	})

	var err error
	if h.accel, err = accelArguments(options.Accel); err != nil {
		return nil, err
	}
	if h.qemu, err = exec.LookPath(qemuProgram); err != nil {
		return nil, errNotInstalled(qemuProgram, "qemu-system-x86")
	}
	if _, err = exec.LookPath(imageProgram); err != nil {
		return nil, errNotInstalled(imageProgram, "qemu-utils")
	}
	for name, file := range options.Images {
		if h.images[name], err = h.openImage(ctx, file); err != nil {
			return nil, fmt.Errorf("the image for %s: %w", name, err)
		}
	}
	return h, nil
}

func errNotInstalled(program, debianPackage string) error {
	return fmt.Errorf("virtual machines need %s, which is not on PATH: install QEMU (on Debian and Ubuntu, %s)",
		program, debianPackage)
}

// accelArguments lists accelerators in order of preference. QEMU takes the first that works.
func accelArguments(accel string) ([]string, error) {
	switch strings.ToLower(strings.TrimSpace(accel)) {
	case "", "auto":
		return []string{"-accel", "kvm", "-accel", "tcg"}, nil
	case "tcg":
		return []string{"-accel", "tcg"}, nil
	}
	return nil, fmt.Errorf("%s is %q, but must be auto or tcg", AccelVariable, accel)
}

// CheckEFI says why no machine can boot by EFI here, or returns nil.
func (h *Host) CheckEFI() error {
	_, err := findFirmware(firmwareFolders(h.qemu))
	return err
}

// machineDir holds a machine's seed, EFI variables and console.
func (h *Host) machineDir(id string) string { return filepath.Join(h.dir.Path, id) }

// Console returns all that a machine has written to its serial port, over all its boots.
func (h *Host) Console(id string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(h.machineDir(id), consoleFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return text, err
}
