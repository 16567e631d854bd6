package guest

import "errors"

var errNoNamespaces = errors.New("guests need Linux user namespaces, which this machine does not allow")

// layout is what the first process needs to turn its new namespaces into a guest.
type layout struct {
	Root     string
	Hostname string
	// Shared are the machine's files and folders that the guest reads under the same names.
	Shared []string
	// PrivateNetwork hands the guest's calls of connect and bind to the sandbox.
	PrivateNetwork bool
	// Probe ends the process once the namespaces are shown to work.
	Probe bool
}

func (g *Guest) layout() layout {
	return layout{
		Root:           g.Path("/"),
		Hostname:       g.config.Name,
		Shared:         g.tools.shared,
		PrivateNetwork: g.config.Network != nil,
	}
}
