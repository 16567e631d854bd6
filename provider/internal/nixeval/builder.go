// Package nixeval evaluates and builds the NixOS configurations of flakes, by running the user's nix.
//
// Builder.System takes these steps:
//
//  1. For a flake on this machine, it works out which files Nix would copy into
//     the world-readable store, and refuses if any holds Terraform's state.
//  2. `nix eval` applies select.nix to the flake's nixosConfigurations, which
//     passes in Terraform's values and returns the system's derivation.
//     A cache spares this step if nothing that it depends on has changed.
//  3. `nix build` builds that derivation, with what the user accepts of the
//     flake's nixConfig, and the result gets a garbage collector root.
//     A request may leave this step to a later call of Builder.Realise.
//
// Evaluation and build are separate commands because only evaluations need a
// limit: each takes gigabytes of memory, while Nix schedules builds itself.
package nixeval

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pbnjay/memory"
	"golang.org/x/sync/semaphore"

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
	// DiskScript and its derivation are empty unless they were asked for.
	DiskScript, DiskScriptDerivation nixstore.Path
	// Warnings are the configuration's own, and ours about its lock file and its root.
	Warnings []string
}

// A Builder serves the requests of one run of Terraform, and is safe for concurrent use.
type Builder struct {
	started     time.Time
	evaluations *semaphore.Weighted
	rooting     sync.Mutex

	systems sharedCalls[System]
	builds  sharedCalls[Built]
	// origins maps each derivation that System has returned to its origin.
	origins sync.Map
}

// NewBuilder returns a Builder that runs at most the given number of evaluations at once.
func NewBuilder(evaluations int) *Builder {
	return &Builder{started: time.Now(), evaluations: semaphore.NewWeighted(int64(evaluations))}
}

// System evaluates a configuration and, if asked, builds it. What was built, or else the
// derivation, is protected from garbage collection. Equal requests in flight share the work.
func (b *Builder) System(ctx context.Context, req Request) (System, error) {
	key := fmt.Sprintf("%q %q %t %t %s", req.Flake, req.Arguments, req.Build, req.Installer, req.Values)
	return b.systems.do(ctx, key, func(ctx context.Context) (System, error) { return b.system(ctx, req) })
}

// checkSource returns the flake's folder, or nil for a flake from elsewhere, if Nix can safely be run on it.
func checkSource(ctx context.Context, req Request) (*folder, error) {
	local, err := locate(req.Flake.Source)
	switch {
	case err != nil:
	case local == nil:
		return nil, checkOverrides(ctx, req.Arguments)
	case local.inWorkTree() && !exists(filepath.Join(local.dir, "flake.nix")):
		hint := withoutFlakeHint(filepath.Join(local.dir, "configuration.nix"))
		err = fmt.Errorf("there is no flake.nix in %s. %s", local.dir, hint)
	default:
		err = local.checkPrivate(ctx)
	}
	if err == nil {
		return local, checkOverrides(ctx, req.Arguments)
	}
	if startsInTerragruntCache(req.Flake.Source, local) {
		err = fmt.Errorf("%w\n\n%s", err, terragruntHint(req.Flake))
	}
	return nil, err
}

func (b *Builder) system(ctx context.Context, req Request) (System, error) {
	nix, err := findNix(ctx)
	if err != nil {
		return System{}, err
	}
	local, err := checkSource(ctx, req)
	if err != nil {
		return System{}, err
	}
	described, err := b.evaluate(ctx, req, nix, local)
	if err != nil {
		return System{}, err
	}

	system := System{Warnings: described.Warnings}
	provide := func(out *output) (derivation, path nixstore.Path, err error) {
		if derivation, err = nixstore.ParsePath(out.Derivation); err != nil {
			return "", "", err
		}
		built, err := b.provide(ctx, derivation, origin{req: req, release: nix.release, local: local, out: *out})
		for _, warning := range built.Warnings {
			if !slices.Contains(system.Warnings, warning) {
				system.Warnings = append(system.Warnings, warning)
			}
		}
		return derivation, built.Path, err
	}
	if system.Derivation, system.Path, err = provide(described.System); err != nil {
		return System{}, err
	}
	if req.Installer {
		system.DiskScriptDerivation, system.DiskScript, err = provide(described.DiskScript)
	}
	return system, err
}

// provide returns the output of an evaluated derivation. It builds it if the request wants that,
// and otherwise keeps the derivation for a later call of Realise.
func (b *Builder) provide(ctx context.Context, derivation nixstore.Path, from origin) (Built, error) {
	b.remember(derivation, from)
	path, err := nixstore.ParsePath(from.out.Path)
	// A content-addressed output has a placeholder for a path, until it is built.
	if from.req.Build || err != nil {
		return b.build(ctx, derivation, from)
	}
	evaluated := Built{Path: path}
	if err := b.keep(ctx, from.req.Flake, derivation); err != nil {
		evaluated.Warnings = []string{unrootedWarning(derivation, err)}
	}
	return evaluated, nil
}

// evaluationMemory is what is set aside for evaluating one NixOS configuration.
const evaluationMemory = 2 << 30

// MaxEvaluations returns how many evaluations may run at once: the value of
// CLOUDLESS_MAX_EVALUATIONS, else what the processors and the memory allow.
// Terraform reads ten data sources at a time, which would exhaust a small runner.
func MaxEvaluations() (int, error) {
	if text := strings.TrimSpace(os.Getenv("CLOUDLESS_MAX_EVALUATIONS")); text != "" {
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 {
			return 0, fmt.Errorf("CLOUDLESS_MAX_EVALUATIONS is %q; set it to a whole number of at least 1", text)
		}
		return count, nil
	}
	return evaluationsFor(usableMemory(), runtime.GOMAXPROCS(0)), nil
}

func evaluationsFor(bytes uint64, processors int) int {
	return max(1, min(processors, int(bytes/evaluationMemory)))
}

// usableMemory is the machine's memory, or a container's share of it.
func usableMemory() uint64 {
	usable := memory.TotalMemory()
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(file) // A missing file, like "max", is no limit.
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			usable = min(usable, limit)
		}
	}
	return usable
}
