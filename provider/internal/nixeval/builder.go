package nixeval

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A Request asks for one NixOS system.
type Request struct {
	Flake Flake
	// Values is the JSON text of the module argument `terraform`. With nil the
	// configuration is taken as it stands, exactly as nixos-rebuild would.
	Values []byte
	// Arguments are passed to nix eval and nix build.
	Arguments []string
	// Build is false to evaluate only.
	Build bool
	// Installer also asks for the script that partitions the disk.
	Installer bool
	// Log, if set, receives Nix's log line by line.
	Log func(line string)
}

func (r Request) log(line string) {
	if r.Log != nil {
		r.Log(line)
	}
}

// A System is the answer to a Request.
type System struct {
	Path, Derivation nixstore.Path
	// DiskScript is empty unless it was asked for.
	DiskScript nixstore.Path
	// Warnings are the configuration's own, and ours about its lock file and its root.
	Warnings []string
}

// A Builder serves the requests of one run of Terraform, and is safe for concurrent use.
type Builder struct {
	nix         Nix
	started     time.Time
	evaluations *semaphore.Weighted
	flights     singleflight.Group
	rooting     sync.Mutex
}

// NewBuilder returns a Builder that runs at most the given number of evaluations at once.
func NewBuilder(nix Nix, evaluations int) *Builder {
	return &Builder{
		nix:         nix,
		started:     time.Now(),
		evaluations: semaphore.NewWeighted(int64(evaluations)),
	}
}

// System evaluates a configuration and, if asked, builds it and protects it
// from garbage collection. Equal requests in flight share the work.
func (b *Builder) System(ctx context.Context, req Request) (System, error) {
	key := fmt.Sprintf("%q %q %t %t %s", req.Flake, req.Arguments, req.Build, req.Installer, req.Values)
	system, err, _ := b.flights.Do(key, func() (any, error) { return b.system(ctx, req) })
	return system.(System), err
}

func (b *Builder) system(ctx context.Context, req Request) (System, error) {
	release, err := b.nix.version(ctx)
	if err != nil {
		return System{}, err
	}
	local, err := locate(req.Flake.Source)
	if err == nil && local != nil {
		err = local.checkPrivate(ctx)
	}
	if err == nil {
		err = checkOverrides(ctx, req.Arguments)
	}
	if err != nil {
		return System{}, err
	}
	described, err := b.evaluate(ctx, req, release, local)
	if err != nil {
		return System{}, err
	}

	if req.Build && local != nil {
		settings, err := b.flakeSettings(ctx, req, local)
		if err != nil {
			return System{}, err
		}
		req.Arguments = slices.Concat(settings, req.Arguments)
	}
	system := System{Warnings: described.warnings}
	warn := func(text string) { system.Warnings = append(system.Warnings, text) }
	if system.Derivation, err = nixstore.ParsePath(described.System.Derivation); err != nil {
		return System{}, err
	}
	if system.Path, err = b.realise(ctx, req, release, described.System, warn); err != nil {
		return System{}, err
	}
	if req.Installer {
		system.DiskScript, err = b.realise(ctx, req, release, described.DiskScript, warn)
	}
	return system, err
}
