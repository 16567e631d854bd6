package nixos

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A hostSnapshot is what the changes attribute needs to know of a host. It lies in private state, which travels
// with a saved plan, so the plan that Terraform makes again during the apply gives the same answer whatever has
// become of the host or of the deployer's copy of the old system.
type hostSnapshot struct {
	// Seen says that Active and Booted come from the host.
	Seen   bool          `json:"seen,omitempty"`
	Active []string      `json:"active,omitempty"`
	Booted changes.Parts `json:"booted,omitempty"`
	// Systems describes, by store path, the system that the host runs and the one that was last deployed.
	// They are usually the same.
	Systems map[string]packedSystem `json:"systems,omitempty"`
}

// A packedSystem is a changes.System as gzipped JSON, which only a plan with changes need unpack.
type packedSystem struct {
	Version int    `json:"version"`
	Data    []byte `json:"data"`
}

func pack(system *changes.System) packedSystem {
	var data bytes.Buffer
	compressor := gzip.NewWriter(&data)
	// Neither can fail: a System holds only strings and flags, and the buffer takes everything.
	_ = json.NewEncoder(compressor).Encode(system)
	_ = compressor.Close()
	return packedSystem{Version: changes.Version, Data: data.Bytes()}
}

func (s *hostSnapshot) describes(path string) bool { return s.Systems[path].Version == changes.Version }

// system returns nil for one that the snapshot does not describe.
func (s *hostSnapshot) system(path string) *changes.System {
	if !s.describes(path) {
		return nil
	}
	var system changes.System
	data, err := gzip.NewReader(bytes.NewReader(s.Systems[path].Data))
	if err != nil || json.NewDecoder(data).Decode(&system) != nil {
		return nil
	}
	return &system
}

// add does nothing for a nil system.
func (s *hostSnapshot) add(path string, system *changes.System) {
	if system == nil {
		return
	}
	if s.Systems == nil {
		s.Systems = map[string]packedSystem{}
	}
	s.Systems[path] = pack(system)
}

// addListing describes the running system, if the host has listed it.
func (s *hostSnapshot) addListing(status *deploy.Status) {
	if status.Listing != nil {
		s.add(status.Running, changes.Describe(*status.Listing))
	}
}

// addLocal describes those of the systems that the snapshot lacks and the deployer holds.
func (s *hostSnapshot) addLocal(ctx context.Context, store nixstore.Store, paths ...string) {
	for _, path := range slices.Compact(paths) {
		if !s.describes(path) {
			s.add(path, describeIfLocal(ctx, store, path))
		}
	}
}

// askForListing extends a query, so that the host lists its system unless that is still running, and is described.
func (s *hostSnapshot) askForListing(query *deploy.Query, running string) {
	query.List = true
	if s.describes(running) {
		query.Listed = running
	}
}

// observe records what a host reported, and forgets all systems but the running and the deployed one.
func (s *hostSnapshot) observe(status *deploy.Status, deployed string) {
	s.Seen = true
	s.Active = status.ActiveUnits
	s.Booted = status.BootedParts
	s.addListing(status)
	maps.DeleteFunc(s.Systems, func(path string, _ packedSystem) bool {
		return path != status.Running && path != deployed
	})
}
