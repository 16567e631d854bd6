package operator

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

const (
	systemFlag = "system"
	systemType = "cloudless_nixos_system"
)

// A systemSource is one cloudless_nixos_system in state. The zero value stands for a system that was built elsewhere.
type systemSource struct {
	Flake        string   `json:"flake"`
	NixArguments []string `json:"nix_arguments"`
	Path         string   `json:"path"`
	// State keeps a value of any type beside that type.
	Values struct {
		Value json.RawMessage `json:"value"`
	} `json:"values"`

	address, module, name string
	key                   any
}

// values returns the JSON text that the provider has given to Nix, or nil if it gave none.
func (s systemSource) values() []byte {
	var text bytes.Buffer
	if json.Compact(&text, s.Values.Value) != nil || text.String() == "null" {
		return nil
	}
	return text.Bytes()
}

func (s systemSource) evaluatesLike(other systemSource) bool {
	sameArguments := slices.Equal(s.NixArguments, other.NixArguments)
	return s.Flake == other.Flake && sameArguments && bytes.Equal(s.values(), other.values())
}

// encloses reports whether the data source is in the host's module instance, or in one that calls it.
func (s systemSource) encloses(h *host) bool {
	return s.module == "" || strings.HasPrefix(h.Module+".", s.module+".")
}

// findSystemSource returns the data source at the address, or with an empty one that from which the host's system
// comes. State does not record which that is. A wrong guess would give the host another's values, so in doubt the
// user must choose.
func findSystemSource(resources []stateResource, h *host, address string) (systemSource, error) {
	sources, err := systemSourcesOf(resources)
	if err != nil {
		return systemSource{}, err
	}
	if address = strings.TrimSpace(address); strings.EqualFold(address, "none") {
		return systemSource{}, nil
	} else if address != "" {
		return sourceAt(sources, address)
	}

	// Dependencies name every instance of a data source, and also those that only other hosts use.
	used := sourcesWhere(sources, func(s systemSource) bool {
		return s.Path == h.SystemPath || slices.Contains(h.Dependencies, withoutKeys(s.address))
	})
	// Each of our modules calls its one data source and its one deployment "this".
	inOurModule := sourcesWhere(used, func(s systemSource) bool {
		return s.module != "" && s.encloses(h) && s.name == "this" && h.Name == "this" && h.Key == nil
	})
	if len(inOurModule) == 1 {
		return inOurModule[0], nil
	}
	ofSameKey := sourcesWhere(used, func(s systemSource) bool { return s.encloses(h) && s.key != nil && s.key == h.Key })

	// Hosts whose values differ may still have come to the same system, so the place counts before the path. After
	// an apply that has failed, the host's data source has a system that its deployment has not got.
	candidates := used
	if len(ofSameKey) > 0 {
		candidates = ofSameKey
	}
	found := sourcesWhere(candidates, func(s systemSource) bool { return s.Path == h.SystemPath })
	switch {
	case len(used) == 0:
		return systemSource{}, nil
	case len(found) > 0 && len(sourcesWhere(found, found[0].evaluatesLike)) == len(found):
		return found[0], nil
	}
	return systemSource{}, usageError("the state does not show which %s is that of %s. Name it with --%s, "+
		"or give `--%[3]s none`:\n%s", systemType, h.Label, systemFlag, listSources(used))
}

func systemSourcesOf(resources []stateResource) ([]systemSource, error) {
	var sources []systemSource
	for _, resource := range resources {
		if resource.Type != systemType || resource.Mode != tfjson.DataResourceMode {
			continue
		}
		source := systemSource{address: resource.Address, module: resource.Module, name: resource.Name, key: resource.Key}
		if err := resource.decode(&source); err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// sourceAt also takes an address from which a shell has removed the quotes.
func sourceAt(sources []systemSource, address string) (systemSource, error) {
	for _, source := range sources {
		if address == source.address || address == strings.ReplaceAll(source.address, `"`, "") {
			return source, nil
		}
	}
	if len(sources) == 0 {
		return systemSource{}, usageError("the state has no %s, so leave out --%s", systemType, systemFlag)
	}
	return systemSource{}, usageError("the state has no %s at %q. It has:\n%s", systemType, address, listSources(sources))
}

func sourcesWhere(sources []systemSource, fits func(systemSource) bool) []systemSource {
	return slices.DeleteFunc(slices.Clone(sources), func(s systemSource) bool { return !fits(s) })
}

func listSources(sources []systemSource) string {
	var rows [][]string
	for _, source := range sources {
		rows = append(rows, []string{"", source.address, source.Flake})
	}
	return strings.TrimSuffix(formatRows(rows), "\n")
}

// instanceKey matches the key of a count or a for_each in an address.
var instanceKey = regexp.MustCompile(`\[(\d+|"([^"\\]|\\.)*")\]`)

// withoutKeys returns an address as state lists it among dependencies.
func withoutKeys(address string) string { return instanceKey.ReplaceAllString(address, "") }
