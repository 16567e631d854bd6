package machine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

// monitorTimeout bounds a QMP command, and QEMU's exit. Both take milliseconds on an idle machine.
const monitorTimeout = 2 * time.Minute

// A process is one run of QEMU, from power on to power off.
type process struct {
	monitor net.Conn
	replies *json.Decoder
	// ports are in the order of Config.Interfaces.
	ports []*network.Port
	// terminate asks QEMU to end, which it does after writing out its disks.
	terminate context.CancelFunc

	// ended is closed once QEMU has exited. failure then says why, or is nil if the guest powered itself off.
	ended   chan struct{}
	failure error
}

// launch starts QEMU and returns once it takes commands.
func (h *Host) launch(ctx context.Context, c Config) (*process, error) {
	efi, err := h.prepare(ctx, c)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPairs(1 + 2*len(c.Interfaces))
	if err != nil {
		return nil, err
	}
	p := &process{monitor: ours[0], replies: json.NewDecoder(ours[0]), ended: make(chan struct{})}
	for i, iface := range c.Interfaces {
		p.ports = append(p.ports, h.network.Plug(iface.Interface, ours[1+2*i], ours[2+2*i]))
	}

	ctx, p.terminate = context.WithCancel(ctx)
	var stderr bytes.Buffer
	cmd := h.dir.Command(ctx, h.qemu, h.arguments(c, efi)...)
	cmd.Dir = h.machineDir(c.ID)
	cmd.ExtraFiles = theirs
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = monitorTimeout
	startErr := cmd.Start()
	for _, file := range theirs {
		file.Close()
	}
	go func() {
		defer close(p.ended)
		err := startErr
		if err == nil {
			err = cmd.Wait()
		}
		if err != nil {
			p.failure = fmt.Errorf("%s: %w: %s", qemuProgram, err, bytes.TrimSpace(stderr.Bytes()))
		}
		p.monitor.Close()
		for _, port := range p.ports {
			port.Unplug()
		}
	}()

	if _, err := p.execute("qmp_capabilities", object{}); err != nil {
		p.stop()
		return nil, p.failure
	}
	return p, nil
}

// prepare writes the files that a machine boots from, and returns its firmware if it boots by EFI.
func (h *Host) prepare(ctx context.Context, c Config) (*firmware, error) {
	dir := h.machineDir(c.ID)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for _, d := range c.disks() {
		if err := h.prepareDisk(ctx, d); err != nil {
			return nil, err
		}
	}
	if err := writeSeed(filepath.Join(dir, seedFile), c); err != nil {
		return nil, fmt.Errorf("writing the cloud-init seed: %w", err)
	}
	if err := writeMemoryClearer(filepath.Join(dir, clearerFile), c.MemoryMB); err != nil {
		return nil, err
	}
	if !c.EFI {
		return nil, nil
	}
	efi, err := findFirmware(firmwareFolders(h.qemu))
	if err != nil {
		return nil, err
	}
	// KubeVirt forgets EFI variables at each start unless told otherwise, so a system must boot without its entry.
	variables, err := os.ReadFile(efi.Mapping.Variables.Filename)
	if err != nil {
		return nil, err
	}
	return &efi, os.WriteFile(filepath.Join(dir, variablesFile), variables, 0o600)
}

// socketPairs returns connected sockets: one end of each for this process, and one for a child to inherit.
func socketPairs(count int) (ours []net.Conn, theirs []*os.File, err error) {
	for range count {
		// The lock keeps a process that starts meanwhile from inheriting the sockets.
		syscall.ForkLock.RLock()
		fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		if err == nil {
			syscall.CloseOnExec(fds[0])
			syscall.CloseOnExec(fds[1])
		}
		syscall.ForkLock.RUnlock()
		if err != nil {
			return nil, nil, err
		}
		theirs = append(theirs, os.NewFile(uintptr(fds[1]), "qemu"))
		file := os.NewFile(uintptr(fds[0]), "sandbox")
		conn, err := net.FileConn(file)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, nil, err
		}
		ours = append(ours, conn)
	}
	return ours, theirs, nil
}

// execute runs a QMP command and returns its result.
func (p *process) execute(command string, arguments object) (any, error) {
	err := p.monitor.SetDeadline(time.Now().Add(monitorTimeout))
	if err == nil {
		_, err = fmt.Fprintln(p.monitor, toJSON(object{"execute": command, "arguments": arguments}))
	}
	for err == nil {
		// The greeting and events have neither field.
		var reply struct {
			Return any
			Error  *struct{ Desc string }
		}
		err = p.replies.Decode(&reply)
		if reply.Return != nil {
			return reply.Return, nil
		}
		if reply.Error != nil {
			err = errors.New(reply.Error.Desc)
		}
	}
	return nil, fmt.Errorf("QEMU's %s: %w", command, err)
}

// repeat calls step at an interval until it reports success, and gives up after limit or when QEMU has ended.
func (p *process) repeat(interval, limit time.Duration, step func() bool) {
	deadline := time.Now().Add(limit)
	for !step() && time.Now().Before(deadline) {
		select {
		case <-p.ended:
			return
		case <-time.After(interval):
		}
	}
}

func (p *process) stop() {
	p.terminate()
	<-p.ended
}
