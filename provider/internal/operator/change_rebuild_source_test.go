package operator

import (
	"fmt"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
)

func TestRebuildNeverGuessesAnotherHostsValues(t *testing.T) {
	// Each data source has values of its own: its address.
	source := func(module, name string, key any, path string) stateResource {
		r := stateResource{Module: module, Mode: tfjson.DataResourceMode, Type: systemType, Name: name, Key: key}
		r.Address = r.address()
		r.Attributes = fmt.Appendf(nil, `{"flake": ".#node", "path": %q, "values": {"value": %q}}`, path, r.Address)
		return r
	}
	resources := []stateResource{
		source(`module.host["a"]`, "this", 0.0, "failed"),
		source(`module.host["b"]`, "this", 0.0, "same"),
		source("", "node", "a", "twin"),
		source("", "node", "b", "twin"),
		source("", "node", "c", "failed"),
		source("", "web", nil, "web"),
	}
	const (
		inModule = "module.host.data.cloudless_nixos_system.this"
		nodes    = "data.cloudless_nixos_system.node"
		unclear  = "does not show which"
	)
	for _, c := range []struct {
		what, module, name string
		key                any
		system, dependency string
		flag, want         string
	}{
		{
			"its module's, after a failed apply", `module.host["a"].module.nixos[0]`, "this", nil, "same", inModule, "",
			`module.host["a"].data.cloudless_nixos_system.this[0]`,
		},
		{"that of its key, among equal systems", "", "node", "b", "twin", nodes, "", nodes + `["b"]`},
		{"that of its system, under another key", "", "node", "web-1", "web", "", "", "data.cloudless_nixos_system.web"},
		{"not a twin's, after a failed apply", "", "node", "c", "twin", nodes, "", unclear},
		{"not one of two twins", "", "other", nil, "twin", nodes, "", unclear},
		{"not that of a host which it depends on", "", "other", nil, "prebuilt", inModule, "", unclear},
		{"none for a prebuilt system", "", "other", nil, "prebuilt", "", "", ""},
		{"none on request", "", "other", nil, "prebuilt", inModule, "none", ""},
		{"the named one, without its quotes", "", "node", "c", "twin", nodes, nodes + "[c]", nodes + `["c"]`},
		{"not one that is missing", "", "node", "c", "twin", nodes, "web", `has no cloudless_nixos_system at "web"`},
	} {
		h := &host{stateResource: stateResource{Module: c.module, Name: c.name, Key: c.key}}
		h.Dependencies = []string{c.dependency}
		h.SystemPath = c.system
		found, err := findSystemSource(resources, h, c.flag)
		if err != nil && (c.want == "" || !strings.Contains(err.Error(), c.want) || strings.Contains(c.want, "data.")) {
			t.Errorf("%s: %v", c.what, err)
		} else if err == nil && found.address != c.want {
			t.Errorf("%s: got %q, want %q", c.what, found.address, c.want)
		}
	}
}
