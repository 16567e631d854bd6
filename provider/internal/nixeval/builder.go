// Package nixeval evaluates and builds the NixOS configurations of flakes, by running the user's nix.
//
// Builder.System takes these steps:
//
//  1. For a flake on this machine, it works out which files Nix would copy into
//     the world-readable store, and refuses if any holds Terraform's state.
//  2. `nix eval` applies select.nix to the flake's nixosConfigurations, which
//     passes in Terraform's values and returns the system's derivation.
//  3. `nix build` builds that derivation, with what the user accepts of the
//     flake's nixConfig, and the result gets a garbage collector root.
//
// Evaluation and build are separate commands because only evaluations need a
// limit: each takes gigabytes of memory, while Nix schedules builds itself.
package nixeval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-version"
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
	// DiskScript is empty unless it was asked for.
	DiskScript nixstore.Path
	// Warnings are the configuration's own, and ours about its lock file and its root.
	Warnings []string
}

// A Builder serves the requests of one run of Terraform, and is safe for concurrent use.
type Builder struct {
	started     time.Time
	evaluations *semaphore.Weighted
	rooting     sync.Mutex

	// mu guards running, and the count of callers in each of its builds.
	mu      sync.Mutex
	running map[string]*sharedBuild
}

// A sharedBuild serves equal requests. It runs for as long as any of their callers waits.
type sharedBuild struct {
	callers int
	cancel  context.CancelCauseFunc
	// done is closed once system or err is set.
	done   chan struct{}
	system System
	err    error
}

// NewBuilder returns a Builder that runs at most the given number of evaluations at once.
func NewBuilder(evaluations int) *Builder {
	return &Builder{
		started:     time.Now(),
		evaluations: semaphore.NewWeighted(int64(evaluations)),
		running:     map[string]*sharedBuild{},
	}
}

// System evaluates a configuration and, if asked, builds it and protects it
// from garbage collection. Equal requests in flight share the work.
func (b *Builder) System(ctx context.Context, req Request) (System, error) {
	key := fmt.Sprintf("%q %q %t %t %s", req.Flake, req.Arguments, req.Build, req.Installer, req.Values)
	build := b.join(ctx, key, req)
	select {
	case <-build.done:
	case <-ctx.Done():
	}
	if last := b.leave(key, build); last {
		// Waiting lets Nix clean up before the provider exits.
		build.cancel(context.Cause(ctx))
		<-build.done
	} else if ctx.Err() != nil {
		return System{}, context.Cause(ctx)
	}
	return build.system, build.err
}

func (b *Builder) join(ctx context.Context, key string, req Request) *sharedBuild {
	b.mu.Lock()
	defer b.mu.Unlock()
	build := b.running[key]
	if build == nil {
		build = &sharedBuild{done: make(chan struct{})}
		b.running[key] = build
		ctx, build.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
		go func() {
			defer close(build.done)
			build.system, build.err = b.system(ctx, req)
		}()
	}
	build.callers++
	return build
}

func (b *Builder) leave(key string, build *sharedBuild) (last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	build.callers--
	if build.callers == 0 {
		delete(b.running, key)
	}
	return build.callers == 0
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
	release, err := nixVersion(ctx)
	if err != nil {
		return System{}, err
	}
	local, err := checkSource(ctx, req)
	if err != nil {
		return System{}, err
	}
	described, err := b.evaluate(ctx, req, release, local)
	if err != nil {
		return System{}, err
	}

	system := System{Warnings: described.Warnings}
	warn := func(text string) {
		if !slices.Contains(system.Warnings, text) {
			system.Warnings = append(system.Warnings, text)
		}
	}
	if req.Build {
		settings, err := flakeSettings(ctx, req, release, local)
		if err != nil {
			// Without the flake's caches the build only takes longer.
			warn("The flake's nixConfig could not be read, so its caches are not used: " + err.Error())
		}
		// Nix too applies the flake's settings after those of its command line.
		req.Arguments = slices.Concat(req.Arguments, settings)
	}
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

const (
	// keptRuns is how many runs' systems stay rooted for each configuration.
	// Counting runs, not systems, keeps a whole fleet that shares one name.
	keptRuns = 5
	// rootLifetime frees the systems of a configuration that is no longer planned.
	rootLifetime = 30 * 24 * time.Hour
)

// realise returns the path of an output, built and rooted if the request wants that.
func (b *Builder) realise(
	ctx context.Context,
	req Request,
	release *version.Version,
	out *output,
	warn func(string),
) (nixstore.Path, error) {
	if !req.Build {
		return nixstore.ParsePath(out.Path)
	}
	scratch, err := os.MkdirTemp("", "cloudless-build-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)

	installable := out.Derivation
	if !release.LessThan(hasOutputSyntax) {
		installable += "^out"
	}
	// The link holds the result until it has its lasting root, and tells the path of a content-addressed one.
	link := filepath.Join(scratch, "result")
	args := slices.Concat([]string{"build", installable, "--out-link", link}, req.Arguments)
	var ignored string
	log := func(line string) {
		req.log(line)
		if untrustedUser.MatchString(line) {
			ignored = line
		}
	}
	if _, err := runNix(ctx, log, args...); err != nil {
		return "", explainBuild(err, req, out.Platform, ignored != "")
	}
	if ignored != "" {
		warn(strings.TrimPrefix(ignored, "warning: ") + "\n" + untrustedUserHint)
	}
	store, otherStore := settingIn(req.Arguments, "store")
	target, err := os.Readlink(link)
	if err != nil && otherStore {
		// Nix makes no link to a path in a store on another machine.
		return "", errors.New(storeHint(store))
	}
	if err != nil {
		return "", err
	}
	path, err := nixstore.ParsePath(target)
	if err != nil {
		return "", err
	}
	// These are only warnings: a runner without a writable home can still deploy,
	// and the host may be able to fetch from the other store.
	if err := b.keep(ctx, req.Flake, path); err != nil && otherStore {
		warn(storeHint(store))
	} else if err != nil {
		warn(fmt.Sprintf("%s is not protected from garbage collection, so a saved plan may not apply: %v. "+
			"Set XDG_STATE_HOME to a writable folder.", path, err))
	}
	return path, nil
}

// keep protects a path from garbage collection, so that a saved plan still applies.
func (b *Builder) keep(ctx context.Context, flake Flake, path nixstore.Path) error {
	workspace, err := os.Getwd()
	if err != nil {
		return err
	}
	roots := nixstore.Roots{
		Kind:   "plans",
		Owner:  workspace + "\n" + flake.String(),
		Limit:  keptRuns,
		Batch:  b.started,
		MaxAge: rootLifetime,
	}
	b.rooting.Lock()
	defer b.rooting.Unlock()
	return roots.Keep(ctx, path)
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
