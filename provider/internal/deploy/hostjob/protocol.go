package hostjob

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
)

// Version is that of the protocol. Each command brings its own script, so versions meet only in what a host stores:
// the journal of files on trial and the records of jobs, which both name theirs. The lock, last-job and unproven in
// RunDir mean the same in every version, so that deployers of different releases take turns.
//
// Version 1, of release 0.1.0, had its journal at Journal1Path and kept no records.
const Version = 2

// Places on a host. No managed file may lie in RunDir or StateDir, or at Journal1Path.
const (
	// RunDir holds the lock, and a folder for each recent job.
	RunDir = "/run/cloudless"
	// StateDir holds the journal and the records. It lies beside the profile, which every host keeps across
	// restarts, also one with an impermanent root, and which no new system mounts over.
	StateDir = "/nix/var/cloudless"
	// SecretsDir holds the secrets that name no path of their own.
	SecretsDir = "/var/lib/cloudless/secrets"
	// Journal1Path is the journal of version 1.
	Journal1Path = "/var/lib/cloudless/journal"
	// drainedMark exists from before a host's first hook until its last one has succeeded.
	drainedMark = StateDir + "/drained"
	// HoldFile names the system that an operator has rolled the host back from.
	HoldFile = StateDir + "/hold"
	// leftDir has an empty file for each generation that an operator has rolled the host back from.
	leftDir = StateDir + "/left"
)

const (
	// historyLength is how many records a host keeps.
	historyLength = 50
	// outputBytes is how much of the end of each of a job's two logs is reported and kept.
	outputBytes = 16 << 10
	// A job takes this much room for each log and for its record before the new system can fill the disk.
	logBytes    = 2 * outputBytes
	recordBytes = 16 << 10
	// liveBlocks is how much of the start of a job's output can be watched, in blocks of 512 bytes.
	// It keeps even a single line within maxLineBytes.
	liveBlocks = 96
	// parameterBytes is what a trial boot leaves to a system of the 2,048 bytes of the kernel's command line.
	parameterBytes = 750
	// startLine ends the parts of a job.
	startLine = "start"
	// noInodes stands in a line of keyDisk.
	noInodes = "no-inodes"
)

// A key starts a line of a message from the host. The rest of the line, after a space, is its value.
type key string

// The keys that frame a message.
const (
	keyWaiting key = "waiting" // a sign of life
	keyLive    key = "live"    // a line that a running job has printed
	keyEnd     key = "end"
)

// The keys of a Status.
const (
	keyRunning            key = "running"
	keyRunningNeedsReboot key = "running-needs-reboot"
	keyBoot               key = "boot"
	keyBootNeedsReboot    key = "boot-needs-reboot"
	keyGenerationLink     key = "generation-link" // system-NUMBER-link
	keyGenerations        key = "generations"     // NUMBER...
	keyMachine            key = "machine"
	keyBootID             key = "boot-id"
	keyBusy               key = "busy"
	keyInterrupted        key = "interrupted"
	keyLastJob            key = "last-job"
	keyUnconfirmed        key = "unconfirmed"
	keyDrained            key = "drained"
	keyHeld               key = "held"
	keyFailedNow          key = "failed-now" // UNIT
	keyTarget             key = "target"
	keyTargetNeedsReboot  key = "target-needs-reboot"
	keyFallback           key = "fallback"
	keyObstacle           key = "obstacle"
	keyTrialBoot          key = "trial-boot"
	keyFile               key = "file" // DIGEST MODE OWNERSHIP PATH
	keyClosurePath        key = "closure-path"
	keyClosureSize        key = "closure-size" // in the order of the paths
)

// The keys of what a plan needs in order to foretell a switch.
const (
	keyActive     key = "active"      // UNIT
	keyBootedPart key = "booted-part" // NAME VALUE
	keyListed     key = "listed"      // SYSTEM
	keyListedPart key = "listed-part" // NAME VALUE
	keyListedName key = "listed-name"
	keyListedFile key = "listed-file"
	keyListedPath key = "listed-path" // in the order of the files
	keyListedSize key = "listed-size" // likewise
	keyListedText key = "listed-text" // a piece of the base64 of all their texts
)

// The keys of a Report and a Record.
const (
	keyProtocol       key = "protocol"
	keyID             key = "id"
	keyStarted        key = "started" // in seconds since 1970
	keySystem         key = "system"
	keyManaged        key = "managed" // OWNER:GROUP PATH
	keyAlive          key = "alive"   // the supervisor runs
	keyPhase          key = "phase"
	keyResult         key = "result"
	keyCause          key = "cause"
	keyNow            key = "now"        // in seconds since boot
	keyConfirmBy      key = "confirm-by" // likewise
	keyPrevious       key = "previous"
	keyRestored       key = "restored"
	keyRestarting     key = "restarting"
	keyExitCode       key = "exit-code"
	keyFailedUnit     key = "failed-unit"  // UNIT or USER/UNIT
	keyUnitJournal    key = "unit-journal" // UNIT LINE
	keyStillFailed    key = "still-failed"
	keyPendingUnit    key = "pending-unit"
	keyPlatform       key = "platform"
	keyOldLoader      key = "old-loader"
	keyNewLoader      key = "new-loader"
	keyDisk           key = "disk" // FREE-KIBIBYTES INODES MOUNT
	keyNote           key = "note"
	keyOutput         key = "output"
	keyRollbackOutput key = "rollback-output"
)

// keyGzip, beside the Status of a Session, says that the host can take a part of a job compressed.
const keyGzip key = "gzip"

// keyNixOSVersion is the one key of a Generation that neither a Status nor a Record has.
const keyNixOSVersion key = "nixos-version"

// An ownership says, in a line of keyFile, whether the file has the owner and group that were asked about.
type ownership string

const (
	ownershipRight   ownership = "right"
	ownershipWrong   ownership = "wrong"
	ownershipPending ownership = "pending"
)

// variables are shell variables by name.
type variables map[string]string

// addWords names each word after itself: keyBootID becomes KEY_BOOT_ID.
func addWords[Word ~string](to variables, prefix string, words ...Word) {
	for _, word := range words {
		to[prefix+"_"+strings.ToUpper(strings.ReplaceAll(string(word), "-", "_"))] = string(word)
	}
}

// vocabulary returns the definitions of this package as the scripts get them.
func vocabulary() variables {
	words := variables{
		"VERSION":          strconv.Itoa(Version),
		"CURRENT_SYSTEM":   string(RunningLink),
		"PROFILE":          string(BootLink),
		"RUN_DIR":          RunDir,
		"UNCONFIRMED":      RunDir + "/unproven",
		"STATE_DIR":        StateDir,
		"DRAINED_MARK":     drainedMark,
		"LEFT_DIR":         leftDir,
		"HOLD":             HoldFile,
		"JOURNAL":          StateDir + "/journal",
		"JOURNAL_1":        Journal1Path,
		"HISTORY_DIR":      StateDir + "/history",
		"TRIAL_DIR":        StateDir + "/trial",
		"TRIAL_TIMER_LOCK": RunDir + "/trial-timer",
		"PARAMETER_BYTES":  strconv.Itoa(parameterBytes),
		"SECRETS_DIR":      SecretsDir,
		"HISTORY_LENGTH":   strconv.Itoa(historyLength),
		"OUTPUT_BYTES":     strconv.Itoa(outputBytes),
		"LOG_BYTES":        strconv.Itoa(logBytes),
		"LIVE_BLOCKS":      strconv.Itoa(liveBlocks),
		"RECORD_BYTES":     strconv.Itoa(recordBytes),
		"START":            startLine,
		"NO_INODES":        noInodes,
		"UNIT_FOLDER":      changes.UnitFolder,
		"TEXT_PATTERNS":    strings.Join(changes.TextPatterns(), " "),
		"NAME_PATTERNS":    strings.Join(changes.NamePatterns(), " "),
		"BOOT_PARTS":       strings.Join(changes.BootParts(), " "),
		"ALL_PARTS":        strings.Join(changes.AllParts(), " "),
		"LISTING_BYTES":    strconv.Itoa(listingBytes),
	}
	addWords(words, "KEY", keyWaiting, keyLive, keyEnd, keyUnitJournal,
		keyRunning, keyRunningNeedsReboot, keyBoot, keyBootNeedsReboot, keyGenerationLink, keyGenerations, keyMachine,
		keyBootID, keyBusy, keyInterrupted, keyLastJob, keyUnconfirmed, keyTarget, keyFile, keyClosurePath,
		keyClosureSize, keyTargetNeedsReboot, keyFallback, keyObstacle, keyTrialBoot, keyDrained, keyHeld,
		keyFailedNow,
		keyProtocol, keyID, keyStarted, keySystem, keyManaged, keyAlive, keyPhase, keyResult, keyCause, keyNow,
		keyConfirmBy, keyPrevious, keyRestored, keyRestarting, keyExitCode, keyFailedUnit, keyStillFailed,
		keyPendingUnit, keyPlatform, keyOldLoader, keyNewLoader, keyDisk, keyNote, keyOutput, keyRollbackOutput)
	addWords(words, "KEY", keyActive, keyBootedPart, keyListed, keyListedPart, keyListedName, keyListedFile,
		keyListedPath, keyListedSize, keyListedText)
	addWords(words, "KEY", keyNixOSVersion, keyGzip)
	addWords(words, "OWNERSHIP", ownershipRight, ownershipWrong, ownershipPending)
	addWords(words, "CHANGE", Write, Keep, Remove)
	addWords(words, "DECISION", Confirm, Reject, LockedOut)
	addWords(words, "PHASE", PhasePreparing, PhaseFiles, PhaseActivating, PhaseTrial, PhaseCommitting,
		PhaseRollingBack, PhaseStuck, PhaseArming, PhaseArmed)
	addWords(words, "RESULT", Kept, Booting, Stale, Unstarted, Refused, RolledBack, Superseded, Left)
	addWords(words, "CAUSE", CauseMissing, CauseNotASystem, CauseSpecialisation, CauseNoRoom, CausePlatform,
		CauseLoaderChanged, CauseLoaderUnused, CauseFiles, CauseOwner, CauseActivation, CauseInhibited, CauseTimeout,
		CauseNotRunning, CauseUnits, CauseRejected, CauseUnconfirmed, CauseSuperseded, CauseProfile, CauseBootLoader,
		CauseTrialEntry, CauseNoRestart, CauseBootFailed, CauseBootCrashed, CauseBootOffline, CauseBootTimeout)
	addWords(words, "OBSTACLE", ObstacleOtherLoader, ObstacleLoaderChanges, ObstacleNoFallback, ObstacleGrubMenu,
		ObstacleGrubCannotWrite, ObstacleNoEFIVariables, ObstacleOldSystemd, ObstacleLongParameters)
	return words
}

// settings returns the job as the supervisor gets it.
func (j *Job) settings() variables {
	ignored := j.IgnoreFailedUnits
	if j.Dormant {
		ignored = []string{"*"}
	}
	return variables{
		"AFTER":               string(j.After),
		"SYSTEM":              string(j.System),
		"SPECIALISATION":      j.Specialisation,
		"PLATFORMS":           strings.Join(j.Platforms, " "),
		"ACTIVATE":            flag(j.Activate),
		"INSTALL":             flag(j.Install),
		"INSTALL_BOOTLOADER":  flag(j.InstallBootloader),
		"KEEP_GENERATIONS":    strconv.Itoa(j.KeepGenerations),
		"RESTART_UNITS":       strings.Join(j.RestartUnits, " "),
		"IGNORE_FAILED_UNITS": strings.Join(ignored, " "),
		"STAGED":              flag(j.Dormant),
		"ROLLBACK":            flag(j.Rollback),
		"AWAIT":               flag(j.Await),
		"FALLBACK":            j.Fallback,
		"ARMED_BY":            string(j.ArmedBy),
		"BOOT_SECONDS":        seconds(j.BootTimeout),
		"ACTIVATION_SECONDS":  seconds(j.ActivationTimeout),
		"CONFIRM_SECONDS":     seconds(j.ConfirmTimeout),
	}
}

// fileTable returns a line for each file, with tabs between CHANGE, MODE, OWNER:GROUP, DIGEST, UNITS and PATH.
// No field is empty, since the shell would skip it.
func (j *Job) fileTable() string {
	var table strings.Builder
	for _, file := range j.Files {
		owner := file.Owner + ":" + file.Group
		if file.Change == Remove {
			owner = "root:root"
		}
		units := cmp.Or(strings.Join(file.RestartUnits, ","), "-")
		fmt.Fprintf(&table, "%s\t%04o\t%s\t%x\t%s\t%s\n", file.Change, file.Mode, owner, file.Digest, units, file.Path)
	}
	return table.String()
}

// arguments returns the query as answer_query of scripts/report.sh takes it.
func (q Query) arguments() []string {
	args := []string{
		string(q.System), q.Specialisation, string(q.ClosureOf), q.Known, flag(q.TrialBoot), flag(q.List), q.Listed,
	}
	for _, file := range q.Files {
		args = append(args, file.Path, file.Owner, file.Group)
	}
	return args
}

func flag(on bool) string {
	if on {
		return "1"
	}
	return ""
}

// seconds rounds up, and never gives 0, which means no limit to timeout(1).
func seconds(d time.Duration) string {
	return strconv.FormatInt(max(1, int64((d+time.Second-1)/time.Second)), 10)
}
