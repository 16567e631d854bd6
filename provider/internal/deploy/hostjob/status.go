package hostjob

import (
	"crypto/sha256"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A Link is one of the two places where a host names a system.
type Link string

// The links to the system that runs, and to the one that boots.
const (
	RunningLink Link = "/run/current-system"
	BootLink    Link = "/nix/var/nix/profiles/system"
)

// A Query asks a host for more than it always tells. All of it is optional.
type Query struct {
	// System and Specialisation are resolved into Status.Target, if the host holds them.
	System         nixstore.Path
	Specialisation string
	// TrialBoot asks what a trial boot of System would be like.
	TrialBoot bool
	// Files are looked up into Status.Files.
	Files []FileQuery
	// ClosureOf asks for Status.Closure, unless the link leads to Known.
	ClosureOf Link
	Known     string
	// List asks for Status.Listing, unless the host runs Listed.
	List   bool
	Listed string
}

// A FileQuery names a file, and the owner and group that it should have.
type FileQuery struct{ Path, Owner, Group string }

// Status is what a host says about itself.
type Status struct {
	// Running and Boot are the systems behind RunningLink and BootLink; empty for none.
	Running, Boot string
	// These say that the system's kernel, initrd, modules or parameters differ from the booted ones.
	RunningNeedsReboot, BootNeedsReboot bool
	// Generation is the profile's, or zero. Generations counts them all.
	Generation, Generations int
	// Machine is what `uname -m` prints. BootID changes with each boot.
	Machine, BootID string

	// Busy says that a job or a trial boot is under way. Interrupted says that one has left files or a boot entry
	// on trial; any job, also an empty one, then puts those in order and ends as Stale.
	Busy, Interrupted bool
	// TrialBoot is the job that armed this boot, while the boot waits for its second job.
	TrialBoot ID
	// LastJob is the latest job that held the host since boot.
	LastJob ID
	// Unconfirmed is a system whose activation began since boot, but whose job did not succeed.
	Unconfirmed string
	// Drained says that the host has the mark of MarkDrained.
	Drained bool
	// Held is the system that the host's hold names, which is the one that was left; empty for no hold.
	Held string
	// FailedUnits are the system's units that have failed, or that wait to be restarted after a failure, sorted.
	// ActiveUnits run or are starting, sorted; scopes, and mounts and slices that the system has no file for, are not
	// among them. A report about a job that has not ended leaves both out, and BootedParts too.
	FailedUnits, ActiveUnits []string
	// BootedParts are the kernel, initrd, modules and parameters of the system that was booted.
	BootedParts changes.Parts

	// Target is what RunningLink leads to once the query's system runs; empty if the host lacks that system.
	Target string
	// These answer Query.TrialBoot. Either a trial boot has a Fallback, the system that the host would return to,
	// or there is an Obstacle. While the host lacks the query's system, they hold for one like the running system.
	TargetNeedsReboot bool
	Fallback          string
	Obstacle          Obstacle
	// Files has, by path, those of the query's files that are regular files on the host.
	Files   map[string]FileStatus
	Closure []StorePath
	// Listing is that of the running system. It is nil if it was not asked for, or could not be read.
	Listing *changes.Listing
}

// An Obstacle rules a trial boot out.
type Obstacle string

// The obstacles, which scripts/trial_boot_obstacles.sh looks for.
const (
	ObstacleOtherLoader     Obstacle = "other-loader"
	ObstacleLoaderChanges   Obstacle = "loader-changes"
	ObstacleNoFallback      Obstacle = "no-fallback"
	ObstacleGrubMenu        Obstacle = "grub-menu"
	ObstacleGrubCannotWrite Obstacle = "grub-cannot-write"
	ObstacleNoEFIVariables  Obstacle = "no-efi-variables"
	ObstacleOldSystemd      Obstacle = "old-systemd"
	ObstacleLongParameters  Obstacle = "long-parameters"
)

// A Digest is the SHA-256 of a file's content. That of a secret must be neither stored nor logged.
type Digest [sha256.Size]byte

// A FileStatus is a file as the host reports it.
type FileStatus struct {
	Digest Digest
	Mode   uint32
	// OwnerPending, and not WrongOwner, is set while the wanted owner or group does not exist.
	WrongOwner, OwnerPending bool
}

// A StorePath is one member of a closure, with the size of its archive in bytes.
type StorePath struct {
	Path nixstore.Path
	Size int64
}
