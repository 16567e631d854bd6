package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
)

// Defaults of a Request's limits.
const (
	DefaultConfirmTimeout    = time.Minute
	DefaultActivationTimeout = 10 * time.Minute
	DefaultBootTimeout       = 5 * time.Minute
)

// A Request describes what a host is to run. Zero values take the defaults. No step changes it.
type Request struct {
	// Store is the deployer's. It need not hold System if the host does.
	Store          nixstore.Store
	System         nixstore.Path
	Specialisation string
	// BuildOnTarget has a host that lacks System build it from Derivation, which must then be in Store.
	BuildOnTarget bool
	Derivation    nixstore.Path
	// Substitute lets the host fetch from its own binary caches.
	Substitute bool
	// Rebuild, if set, makes Deploy leave copying and activation to nixos-rebuild.
	Rebuild *Rebuild
	// Previous is the system that the host was last seen to have, if any. It only saves time.
	Previous nixstore.Path
	// Identity names the deployment for the deployer's GC root, which Forget releases.
	Identity string
	// Pool, if set, is shared with the copies to other hosts, and bounds their memory and CPU together.
	Pool *push.Pool

	Action Action
	Reboot RebootPolicy
	// InstallBootloader puts the boot loader itself on the disk whenever its entries are written.
	InstallBootloader bool
	// Repeat carries out Action even if the host has the system already.
	// Reinstall does that only for the profile and the boot loader.
	Repeat, Reinstall bool
	// ReactivateForFiles activates the system as a change to a file with Reactivate does.
	ReactivateForFiles bool
	// KeepGenerations of zero keeps all.
	KeepGenerations int

	Files []File
	// Remove lists the paths of files that earlier deployments placed. Those that Files has stay.
	Remove []string

	// NoRollback leaves a failed system running, and asks for no confirmation.
	NoRollback   bool
	HealthChecks []HealthCheck
	// IgnoreFailedUnits holds unit names or shell patterns.
	IgnoreFailedUnits []string
	// Soak is how long the health checks must go on passing. It is added to ConfirmTimeout and to BootTimeout.
	Soak time.Duration
	// Pause ends Deploy with a *PausedError before it alters the host. A host that has it all is checked as usual.
	Pause bool
	// ObeyHold ends Deploy with a *HeldError if the host's hold names System. Any other system ends the hold.
	ObeyHold bool
	// staying says that the request comes from StayingOn.
	staying bool
	// intervening says that the request is an Intervention's. Its Files are then only blanked, and never placed.
	intervening bool
	// basis is the status that an intervention was planned from, until it has changed the host.
	basis *Status
	// restart has the host rebooted, whether or not the system needs that.
	restart bool
	// hold, if set, is what the host's hold is to name once it has taken System. An empty one ends the hold.
	hold *nixstore.Path

	ActivationTimeout, ConfirmTimeout time.Duration
	// BootTimeout is how long a system that boots on trial has to be confirmed.
	BootTimeout time.Duration
	// Reset, if set, restarts the machine from outside. It is called once if the host hangs in a trial boot.
	Reset func(context.Context) error
}

// Rebuild holds what nixos-rebuild needs beyond the rest of a Request.
type Rebuild struct {
	Flake     string
	Arguments []string
}

// An Action says whether a system is to run now, to start at boot, or both.
type Action string

// The actions mean what they do for nixos-rebuild. Switch is the default.
const (
	Switch Action = "switch"
	Boot   Action = "boot"
	Test   Action = "test"
)

// Activates reports whether the action changes the running system.
func (a Action) Activates() bool { return a != Boot }

// Installs reports whether the action changes the profile and the boot loader.
func (a Action) Installs() bool { return a != Test }

// Link returns where a host names the system that the action answers for.
func (a Action) Link() hostjob.Link {
	if a.Activates() {
		return hostjob.RunningLink
	}
	return hostjob.BootLink
}

// System returns the system behind Link.
func (a Action) System(status *Status) string {
	if a.Activates() {
		return status.Running
	}
	return status.Boot
}

// RebootRequired reports whether that system's kernel, initrd, modules or parameters differ from the booted ones.
func (a Action) RebootRequired(status *Status) bool {
	if a.Activates() {
		return status.RunningNeedsReboot
	}
	return status.BootNeedsReboot
}

// A RebootPolicy says when a deployment restarts the host.
type RebootPolicy string

// RebootNever is the default. RebootIfNeeded also covers a system that cannot be switched to.
// RebootAlways means whenever the system changes.
const (
	RebootNever    RebootPolicy = "never"
	RebootIfNeeded RebootPolicy = "if_needed"
	RebootAlways   RebootPolicy = "always"
)

func (r Request) mayReboot() bool { return r.Reboot == RebootIfNeeded || r.Reboot == RebootAlways }

// WantsTrialBoot reports whether a reboot, should one be due, is to be a trial boot where the host allows that.
func (r Request) WantsTrialBoot() bool { return r.mayReboot() && !r.NoRollback && r.Rebuild == nil }

// rebootDue reports whether the host is to restart: on request, or to bring all of the system that it has into use.
func (r Request) rebootDue(status *Status) bool {
	return r.restart || (r.mayReboot() && r.Action.RebootRequired(status))
}

// placedFiles returns the files that the host is to have.
func (r Request) placedFiles() []File {
	if r.intervening {
		return nil
	}
	return r.Files
}

func (r Request) confirmTimeout() time.Duration {
	return cmp.Or(r.ConfirmTimeout, DefaultConfirmTimeout)
}

// fulfilled returns what is left to ask for once the host has been given the system.
func (r Request) fulfilled() Request {
	r.Repeat = false
	r.Reinstall = false
	r.ReactivateForFiles = false
	r.Previous = r.System
	r.restart = false
	r.basis = nil
	return r
}

// Query returns what Plan needs to know of a host.
func (r Request) Query() Query {
	query := Query{System: r.System, Specialisation: r.Specialisation, TrialBoot: r.WantsTrialBoot()}
	for _, file := range r.placedFiles() {
		query.Files = append(query.Files, hostjob.FileQuery{Path: file.Path, Owner: file.Owner, Group: file.Group})
	}
	for _, path := range r.unwantedPaths() {
		query.Files = append(query.Files, hostjob.FileQuery{Path: path, Owner: "root", Group: "root"})
	}
	return query
}

// unwantedPaths returns those of Remove that Files does not have.
// A host key is never among them: sshd would make another, which nobody trusts.
func (r Request) unwantedPaths() []string {
	wanted := make(map[string]bool, len(r.Files))
	for _, file := range r.placedFiles() {
		wanted[file.Path] = true
	}
	var paths []string
	for _, path := range r.Remove {
		if !wanted[path] && !IsHostKey(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// The combinations of settings that Validate refuses.
var (
	ErrRebootAfterTest = errors.New(`with action = "test" the system runs only until the next boot. ` +
		`Use action = "switch", or reboot = "never"`)
	ErrSpecialisationAtBoot = errors.New(`with action = "boot" nothing is activated. ` +
		`Use action = "switch", or leave specialisation out`)
	ErrNoDerivation = errors.New("with build_on_target the host builds the system from its derivation. " +
		"Set derivation to that of data.cloudless_nixos_system, a store path that ends in .drv")
	ErrBuildWithRebuild = errors.New("nixos-rebuild does its own building, so build_on_target cannot apply. " +
		"Leave one of the two out, or give nixos-rebuild --build-host")
)

// A RequestError says why no host could carry out a request.
type RequestError struct{ Err error }

func (e *RequestError) Error() string { return e.Err.Error() }
func (e *RequestError) Unwrap() error { return e.Err }

// Validate gives a *RequestError with all that is wrong with a request. The steps that change a host call it.
// The rules are exported one by one too, for callers that check each setting where the user wrote it.
func (r Request) Validate() error {
	_, err := nixstore.ParsePath(string(r.System))
	faults := []error{err, CheckSpecialisation(r.Specialisation), r.CheckAction(), r.CheckBuild()}
	if r.KeepGenerations < 0 || min(r.ActivationTimeout, r.ConfirmTimeout, r.BootTimeout, r.Soak) < 0 {
		faults = append(faults, errors.New("no limit can be negative"))
	}
	for _, check := range r.HealthChecks {
		faults = append(faults, check.validate())
	}
	for _, pattern := range r.IgnoreFailedUnits {
		_, err := ParseUnitPattern(pattern)
		faults = append(faults, err)
	}
	for _, file := range r.placedFiles() {
		faults = append(faults, file.validate())
	}
	for _, path := range r.Remove {
		faults = append(faults, CheckPath(path))
	}
	for _, collision := range FindCollisions(r.placedFiles()) {
		faults = append(faults, collision)
	}
	if err := errors.Join(faults...); err != nil {
		return &RequestError{err}
	}
	return nil
}

// CheckAction refuses an unknown action or reboot policy, and settings that contradict the action.
func (r Request) CheckAction() error {
	switch {
	case r.Action != "" && r.Action != Switch && r.Action != Boot && r.Action != Test:
		return fmt.Errorf("%q is not an action", r.Action)
	case r.Reboot != "" && r.Reboot != RebootNever && !r.mayReboot():
		return fmt.Errorf("%q is not a reboot policy", r.Reboot)
	case r.Action == Test && r.mayReboot():
		return ErrRebootAfterTest
	case r.Action == Boot && r.Specialisation != "":
		return ErrSpecialisationAtBoot
	}
	return nil
}

// CheckBuild refuses a build on the host that lacks its derivation, or that nixos-rebuild would not use.
func (r Request) CheckBuild() error {
	switch {
	case r.BuildOnTarget && r.Rebuild != nil:
		return ErrBuildWithRebuild
	case r.BuildOnTarget && !hostbuild.IsDerivation(r.Derivation):
		return ErrNoDerivation
	}
	return nil
}

// CheckSpecialisation refuses what cannot be the name of a specialisation.
func CheckSpecialisation(name string) error {
	if name == "." || name == ".." || strings.ContainsAny(name, "/\x00\n") {
		return errors.New("a specialisation is given by its name in the configuration, which holds no /")
	}
	return nil
}

var (
	unitPattern = regexp.MustCompile(`^[A-Za-z0-9_:\\*?][A-Za-z0-9_:.@\\*?-]{0,254}$`)
	unitSuffix  = regexp.MustCompile(
		`(\*|\.(service|socket|target|timer|path|mount|automount|swap|slice|scope|device))$`)
)

// ParseUnitPattern completes a name as systemctl does, so that nginx is nginx.service. It may hold * and ?.
func ParseUnitPattern(text string) (string, error) {
	name := strings.TrimSpace(text)
	if !unitPattern.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a systemd unit, such as nginx.service", text)
	}
	if !unitSuffix.MatchString(name) {
		name += ".service"
	}
	return name, nil
}

// ignores reports whether IgnoreFailedUnits covers a unit.
func (r Request) ignores(unit string) bool {
	return slices.ContainsFunc(r.IgnoreFailedUnits, func(pattern string) bool {
		// In a unit's name, a backslash is an ordinary character.
		matches, _ := path.Match(strings.ReplaceAll(pattern, `\`, `\\`), unit)
		return matches
	})
}

// ParseUnit is ParseUnitPattern for the name of one unit.
func ParseUnit(text string) (string, error) {
	if strings.ContainsAny(text, "*?") {
		return "", fmt.Errorf("%q is a pattern; name each unit", text)
	}
	return ParseUnitPattern(text)
}
