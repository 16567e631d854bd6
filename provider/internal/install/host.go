package install

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

//go:embed scripts
var scripts embed.FS

// script returns the text of files in scripts/, one after the other.
func script(names ...string) string {
	var text []byte
	for _, name := range names {
		content, err := scripts.ReadFile("scripts/" + name)
		if err != nil {
			panic(err)
		}
		text = append(text, content...)
	}
	return string(text)
}

// A phase is the kind of system that a host runs. An install goes through them in this order.
type phase int

const (
	stock phase = iota + 1
	installer
	installed
)

var phaseNames = map[string]phase{"stock": stock, "installer": installer, "installed": installed}

// facts are what scripts/inspect.sh reports. A number that the host does not give is zero.
type facts struct {
	phase phase
	// name is what the operating system calls itself, machine is as `uname -m` prints it, and boot is the boot's ID.
	name, machine, boot string
	// addresses are the client's and the server's end of our connection, or empty.
	addresses []string
	hostKeys  []string
	// authorized has the lines of the account's authorized_keys.
	authorized []string

	missingPrograms []string
	// memory and diskSizes are in bytes. Disks are named as /dev/vda.
	memory    int64
	diskSizes map[string]int64
	// lockdown is the kernel's lockdown mode, if it is in one.
	lockdown      string
	kexecDisabled bool
}

func parseFacts(report string) facts {
	f := facts{diskSizes: map[string]int64{}}
	for line := range strings.Lines(report) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch name {
		case "phase":
			f.phase = phaseNames[value]
		case "name":
			f.name = value
		case "machine":
			f.machine = value
		case "boot":
			f.boot = value
		case "connection":
			f.addresses = parseConnection(value)
		case "hostkey":
			if remote.CheckHostKey(value) == nil {
				f.hostKeys = append(f.hostKeys, value)
			}
		case "authorized":
			f.authorized = append(f.authorized, value)
		case "lacks":
			f.missingPrograms = append(f.missingPrograms, value)
		case "memory":
			f.memory = parseSize(value, 1024)
		case "disk":
			device, sectors, _ := strings.Cut(value, " ")
			f.diskSizes[device] = parseSize(sectors, 512)
		case "lockdown":
			if value != "none" {
				f.lockdown = value
			}
		case "kexec_disabled":
			f.kexecDisabled = value == "1"
		}
	}
	return f
}

// parseConnection returns the two addresses in a value of SSH_CONNECTION, which puts a port after each.
func parseConnection(value string) []string {
	fields := strings.Fields(value)
	if len(fields) != 4 {
		return nil
	}
	client, clientErr := netip.ParseAddr(fields[0])
	server, serverErr := netip.ParseAddr(fields[2])
	if clientErr != nil || serverErr != nil {
		return nil
	}
	return []string{client.WithZone("").String(), server.WithZone("").String()}
}

// parseSize turns a count of units into bytes, and anything else into zero.
func parseSize(count string, unit int64) int64 {
	// 48 bits are more than any machine has, and leave room for the product.
	n, err := strconv.ParseUint(strings.TrimSpace(count), 10, 48)
	if err != nil {
		return 0
	}
	return int64(n) * unit
}

// A host is an open connection and what it leads to.
type host struct {
	conn *remote.Conn
	facts
}

// visit logs in and inspects the host. The caller closes it.
func visit(ctx context.Context, config remote.Config) (*host, error) {
	conn, err := remote.Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	out, err := conn.Run(ctx, remote.Command{Script: script("inspect.sh")}, nil)
	h := &host{conn: conn, facts: parseFacts(string(out))}
	if err == nil && h.phase == 0 {
		err = fmt.Errorf("cannot tell what %s runs from %.200q", conn.Address(), out)
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

func (h *host) close() { _ = h.conn.Close() }

func (h *host) refuse(format string, args ...any) error {
	return &RefusedError{Running: h.name, Reason: fmt.Sprintf(format, args...)}
}

// run runs a script as root and returns what it printed.
func (h *host) run(ctx context.Context, text string, stdin io.Reader, args ...string) (string, error) {
	out, err := h.conn.Run(ctx, remote.Command{Script: text, Args: args, Root: true}, stdin)
	return strings.TrimSpace(string(out)), err
}

// runOrRefuse is run for a script that erases nothing, and that fails with its reason for refusing.
func (h *host) runOrRefuse(ctx context.Context, name string, stdin io.Reader, args ...string) (string, error) {
	out, err := h.run(ctx, script(name), stdin, args...)
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		if reason := strings.TrimSpace(exit.Stderr); reason != "" {
			return "", h.refuse("%s", reason)
		}
		return "", h.refuse("The script %s ended with status %d on the host.", name, exit.Code)
	}
	return out, err
}
