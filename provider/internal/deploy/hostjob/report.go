package hostjob

import (
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A Phase is how far a job has got.
type Phase string

// The phases, in their order. A job skips those that it does not need.
const (
	PhasePreparing  Phase = "preparing"
	PhaseFiles      Phase = "files"
	PhaseActivating Phase = "activating"
	// PhaseTrial waits for a decision.
	PhaseTrial       Phase = "trial"
	PhaseCommitting  Phase = "committing"
	PhaseRollingBack Phase = "rolling-back"
	// PhaseStuck waits for a decision too: a job that failed could not switch back. Confirm or Reject say that
	// a new login still works; after LockedOut or no answer, the host restarts into its old system.
	PhaseStuck Phase = "stuck"

	// The first job of a trial boot has these two after PhasePreparing. PhaseArmed waits for a decision.
	PhaseArming Phase = "arming"
	PhaseArmed  Phase = "armed"
)

// A Result is how a job ended.
type Result string

// The results. Those from Refused on have a Cause.
const (
	// Kept is success.
	Kept Result = "kept"
	// Booting means that the host restarts for a trial boot. When that ends, the job's Record gets another result.
	Booting Result = "booting"
	// Stale means that the job did nothing, because the host changed after the status that it was planned from.
	Stale Result = "stale"
	// Unstarted means that the host knows nothing of the job: it never arrived, or the host has restarted.
	Unstarted Result = "unstarted"
	// Refused means that the job failed before it changed anything.
	Refused Result = "refused"
	// RolledBack means that the job failed and was undone; Report.Restored says whether wholly.
	RolledBack Result = "rolled-back"
	// Superseded means that someone else switched the host to a third system during the job. That system and the
	// profile were left alone, and the job's files were undone.
	Superseded Result = "superseded"
	// Left means that the job failed and its changes stay.
	Left Result = "left"
	// Died means that the supervisor was killed. What it had changed stays, unconfirmed.
	Died Result = "died"
)

// A Cause is why a job failed.
type Cause string

// The causes of a refusal.
const (
	CauseMissing        Cause = "missing"
	CauseNotASystem     Cause = "not-a-system"
	CauseSpecialisation Cause = "specialisation"
	// CauseNoRoom means that the job did not fit into /run, which Report.Disks describes.
	CauseNoRoom Cause = "no-room"
	// CausePlatform comes with Report.Platform.
	CausePlatform Cause = "platform"
	// CauseLoaderChanged means that the system has another boot loader than the host, and the job lacks
	// InstallBootloader. CauseLoaderUnused means that the host's firmware would not start the system's boot loader;
	// that can also show after it was installed. Both come with Report.OldLoader and Report.NewLoader.
	CauseLoaderChanged Cause = "loader-changed"
	CauseLoaderUnused  Cause = "loader-unused"
)

// The causes that can arise at any time.
const (
	// CauseFiles means that a file could not be put in place, or did not stay there. Report.Output names it.
	CauseFiles      Cause = "files"
	CauseOwner      Cause = "owner"
	CauseActivation Cause = "activation"
	// CauseInhibited means that only a reboot can bring the system up.
	CauseInhibited Cause = "inhibited"
	// CauseTimeout comes with Report.PendingUnits.
	CauseTimeout    Cause = "timeout"
	CauseNotRunning Cause = "not-running"
	// CauseUnits can also be the answer to Confirm, if a unit has failed since activation.
	CauseUnits Cause = "units"
	// CauseRejected means Reject or LockedOut, and CauseUnconfirmed no decision in time.
	CauseRejected    Cause = "rejected"
	CauseUnconfirmed Cause = "unconfirmed"
	// CauseSuperseded is the cause of Superseded if nothing else was wrong.
	CauseSuperseded Cause = "superseded"
	CauseProfile    Cause = "profile"
	CauseBootLoader Cause = "boot-loader"
	CauseDied       Cause = "died"
)

// The causes that only a trial boot has.
const (
	// CauseTrialEntry means that the boot loader's entry could not be written, and CauseNoRestart that the host
	// refused to restart.
	CauseTrialEntry Cause = "trial-entry"
	CauseNoRestart  Cause = "no-restart"
	// CauseBootFailed means that the new system's systemd never started. CauseBootCrashed means that it did, and that
	// something other than the trial's timer restarted the host.
	CauseBootFailed  Cause = "boot-failed"
	CauseBootCrashed Cause = "boot-crashed"
	// CauseBootOffline is CauseBootTimeout on a host that had no network by then. Both come with Report.FailedUnits
	// and Report.PendingUnits.
	CauseBootOffline Cause = "boot-offline"
	CauseBootTimeout Cause = "boot-timeout"
)

// A Report says how a job stands or how it ended.
type Report struct {
	// Host is the status at the time of the report. Once the job has ended, its Files has the job's files as
	// they are then. Its Closure is empty.
	Host *Status

	// Phase is the last that the job entered.
	Phase Phase
	// Result is empty while the job waits for a decision, which it does for TimeLeft longer.
	Result   Result
	TimeLeft time.Duration
	Cause    Cause

	// Previous is the system that ran before the job; empty if there was none.
	Previous string
	// Restored says that all of a rollback worked: the files, the running system and the boot entry.
	Restored bool
	// Restarting says that the job restarts the host: it could not switch back, or it is part of a trial boot.
	Restarting bool

	// ExitCode is that of switch-to-configuration.
	ExitCode int
	// FailedUnits count against the job. StillFailedUnits had failed before it. PendingUnits were still starting
	// or stopping when activation timed out. A user's unit reads "NAME (user USER)".
	FailedUnits, StillFailedUnits, PendingUnits []string
	// Journals has the end of the journal for the first few FailedUnits. It may hold secrets.
	Journals map[string][]string
	// Platform is what a refused system is built for.
	Platform string
	// OldLoader and NewLoader name boot loaders, such as "GRUB" and "systemd-boot".
	OldLoader, NewLoader string
	// Disks lists the file systems that matter if a write failed, and any that is full.
	Disks []Disk

	// Notes are sentences to warn the user with, also when the job succeeds.
	Notes []string
	// Output and RollbackOutput are the last lines that the two directions of a failed job printed; a Record has
	// them for any job. A line that the limit has cut is left out. They may hold secrets.
	Output, RollbackOutput []string
}

// A Record is what a host keeps of a job, also across restarts.
type Record struct {
	ID      ID
	Started time.Time
	System  nixstore.Path
	// Files has the paths of the files that the job managed.
	Files []string
	// Report has no Host and no TimeLeft. Its Result is empty while the job runs.
	Report
}

// A Disk is a file system of the host.
type Disk struct {
	Mount string
	// Free is in bytes.
	Free int64
	// NoInodes says that it can hold no further file, whatever Free says.
	NoInodes bool
}
