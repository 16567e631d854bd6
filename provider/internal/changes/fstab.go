package changes

import (
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
)

// A Mount is a line of fstab.
type Mount struct {
	// Source is the digest of the device and the type, and Options that of the options.
	Source  string `json:"source,omitempty"`
	Options string `json:"options,omitempty"`
	// OnDemand says that an automount unit starts in the mount's place, and Manual that nothing starts.
	OnDemand bool `json:"on_demand,omitempty"`
	Manual   bool `json:"manual,omitempty"`
}

// fstabEscapes undoes what NixOS does to white space in a field.
var fstabEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t")

func parseFstab(text string) map[string]Mount {
	mounts := map[string]Mount{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < 3 || strings.Contains(line, "#") {
			continue
		}
		device, folder, kind := fields[0], fields[1], fields[2]
		var options []string
		if len(fields) > 3 {
			options = strings.Split(fields[3], ",")
		}
		mount := Mount{Source: digest(device, kind), OnDemand: slices.Contains(options, "x-systemd.automount")}
		mount.Manual = slices.Contains(options, "noauto") && !mount.OnDemand

		// A switch takes up no new options of a swap device.
		name := unit.UnitNamePathEscape(fstabEscapes.Replace(device)) + ".swap"
		if kind != "swap" {
			name = unit.UnitNamePathEscape(fstabEscapes.Replace(folder)) + ".mount"
			mount.Options = digest(options...)
		}
		if IsUnitName(name) {
			mounts[name] = mount
		}
	}
	return mounts
}

// starter returns the unit that puts the mount of that name in place.
func (m Mount) starter(name string) string {
	if m.OnDemand {
		return strings.TrimSuffix(name, ".mount") + ".automount"
	}
	return name
}

// holdsTheSystem reports whether a mount is one that a switch never unmounts.
func holdsTheSystem(name string) bool { return name == "-.mount" || name == "nix.mount" }
