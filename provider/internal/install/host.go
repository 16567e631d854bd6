package install

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

//go:embed inspect.sh
var inspectScript string

// A phase is what kind of system a host runs.
type phase string

const (
	stock     phase = "stock"
	installer phase = "installer"
	installed phase = "installed"
)

// A host is an open connection and what it leads to.
type host struct {
	conn                *remote.Conn
	phase               phase
	name, machine, boot string
	hostKeys            []string
	// authorized has the lines of the account's authorized_keys.
	authorized []string
}

// visit logs in and looks. The caller closes the host's connection.
func visit(ctx context.Context, config remote.Config) (*host, error) {
	conn, err := remote.Dial(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	out, err := conn.Run(ctx, remote.Command{Script: inspectScript}, nil)
	h := &host{conn: conn}
	h.read(string(out))
	if err == nil && !slices.Contains([]phase{stock, installer, installed}, h.phase) {
		err = fmt.Errorf("cannot tell what %s runs from %.200q", conn.Address(), out)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return h, nil
}

func (h *host) read(report string) {
	for line := range strings.Lines(report) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
		case "phase":
			h.phase = phase(value)
		case "name":
			h.name = value
		case "machine":
			h.machine = value
		case "boot":
			h.boot = value
		case "hostkey":
			if remote.CheckHostKey(value) == nil {
				h.hostKeys = append(h.hostKeys, value)
			}
		case "authorized":
			h.authorized = append(h.authorized, value)
		}
	}
}
