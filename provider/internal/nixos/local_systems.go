package nixos

import (
	"context"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/memo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A store path never changes, so what has been read of a system serves every host that gets it, in its plan and in
// its apply. Callers must not change the results.

// maxKnownSystems bounds the memory that each table takes.
const maxKnownSystems = 32

var (
	knownContents     = newSystemTable[*deploy.Contents]()
	knownDescriptions = newSystemTable[*changes.System]()
)

func newSystemTable[V any]() *memo.Table[nixstore.Path, V] {
	// Each entry weighs one by itself.
	return &memo.Table[nixstore.Path, V]{Limit: maxKnownSystems, Weigh: func(V) int { return 0 }}
}

// contentsOfLocal sums up the closure of a system in the deployer's store.
func contentsOfLocal(ctx context.Context, store nixstore.Store, system nixstore.Path) (*deploy.Contents, error) {
	return knownContents.Get(ctx, system, func() (*deploy.Contents, error) {
		return deploy.LocalContents(ctx, store, system)
	})
}

// describeIfLocal gives nil for a system that cannot be read here, which leaves it to a host that runs it.
func describeIfLocal(ctx context.Context, store nixstore.Store, path string) *changes.System {
	parsed, err := nixstore.ParsePath(path)
	if err != nil {
		return nil
	}
	system, _ := knownDescriptions.Get(ctx, parsed, func() (*changes.System, error) {
		store, done := store.Shared()
		defer done()
		if local, _ := store.Has(ctx, parsed); !local {
			return nil, &nixstore.MissingError{Path: parsed}
		}
		return deploy.DescribeLocal(ctx, store, parsed)
	})
	return system
}
