// Package deploy brings a host to a NixOS system, with its secrets and values.
//
// The deployer inspects the host, copies the closure and hands a job to a
// supervisor, which runs there detached from the connection. The supervisor
// activates the system and undoes everything unless a new login confirms it.
package deploy

import (
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// An Action says whether a system is to run now, to start at boot, or both.
type Action string

// The actions mean what they do for nixos-rebuild.
const (
	Switch Action = "switch"
	Boot   Action = "boot"
	Test   Action = "test"
)

// Activates reports whether the action changes the running system.
func (a Action) Activates() bool { return a != Boot }

// Installs reports whether the action changes the profile and the boot loader.
func (a Action) Installs() bool { return a != Test }

// A RebootPolicy says when a deployment restarts the host.
type RebootPolicy string

// RebootIfNeeded also covers a system that cannot be switched to. RebootAlways
// means whenever the system changes.
const (
	RebootNever    RebootPolicy = "never"
	RebootIfNeeded RebootPolicy = "if_needed"
	RebootAlways   RebootPolicy = "always"
)

// Defaults of a Request's limits.
const (
	DefaultConfirmTimeout    = time.Minute
	DefaultActivationTimeout = 10 * time.Minute
	DefaultConnectTimeout    = 5 * time.Minute
)

// A Request describes what a host is to run. Zero values take the defaults.
type Request struct {
	// SSH must work once the system runs: the confirmation comes through it.
	SSH remote.Config
	// FormerSSH, which is tried first, and InitialSSH, which is tried last, may
	// reach a host on which SSH does not work yet. Either may be nil.
	FormerSSH, InitialSSH *remote.Config

	Store          nixstore.Store
	System         nixstore.Path
	Specialisation string
	// Substitute lets the host fetch from its own binary caches.
	Substitute bool
	// Rebuild, if set, leaves copying and activation to nixos-rebuild.
	Rebuild *Rebuild
	// Previous is the system that the host was last seen to have, if any.
	Previous nixstore.Path
	// Identity names the deployment for the deployer-side GC root, which Forget releases.
	Identity string

	Action Action
	Reboot RebootPolicy
	// NoRollback leaves a failed system running, and asks for no confirmation.
	NoRollback bool
	// Reactivate activates the system even if the host runs it already.
	Reactivate   bool
	HealthChecks []HealthCheck
	// IgnoreFailedUnits holds unit names or shell patterns.
	IgnoreFailedUnits []string
	// KeepGenerations of zero keeps all.
	KeepGenerations int

	Files []File
	// Remove lists the paths of files that earlier deployments placed.
	Remove []string

	// Describe asks for Result.Contents.
	Describe bool

	ConnectTimeout, ActivationTimeout, ConfirmTimeout time.Duration

	// Progress hears of each stage, in words.
	Progress func(line string)
}

// Rebuild holds what nixos-rebuild needs beyond the rest of a Request.
type Rebuild struct {
	Flake     string
	Arguments []string
}

// A Result tells what became of the host, also beside an error.
type Result struct {
	// Host is its last known settled state; nil if it was never reached.
	Host    *Status
	HostKey string
	// Applied says that the host keeps changes made for this request.
	Applied bool
	// Proven says that a login with Request.SSH has worked.
	Proven bool
	// Target is what /run/current-system should lead to; empty while the host lacks the system.
	Target string
	// Contents is the closure of the system, if it was asked for and could be read.
	Contents *Contents
	// Digests has, by path, the content that the request's files are meant to have on the host.
	Digests  map[string]Digest
	Warnings []string
}
