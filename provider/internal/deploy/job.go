package deploy

import (
	"bytes"
	"crypto/sha256"
	"io"
	"slices"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

// A job is one transaction for the supervisor.
type job struct {
	id hostjob.ID
	// before is the report that the job was drawn up from.
	before *Status
	// activate runs the system now; install sets the profile, prunes and runs the boot loader.
	activate, install bool
	files             []fileChange
	restartUnits      []string
	// staged says that the system will not run yet, so its users and units may be missing.
	staged          bool
	rollback        bool
	activationLimit time.Duration
}

func (j *job) empty() bool {
	return !j.activate && !j.install && len(j.files) == 0 && len(j.restartUnits) == 0 && !j.before.Interrupted
}

// awaits reports whether the job changes the running host, and so needs a confirmation.
func (j *job) awaits() bool { return j.rollback && (j.activate || len(j.files) > 0) }

func (j *job) restartForFiles() {
	for _, change := range j.files {
		j.restartUnits = append(j.restartUnits, change.RestartUnits...)
	}
	slices.Sort(j.restartUnits)
	j.restartUnits = slices.Compact(j.restartUnits)
}

func (j *job) forHost(r *Request) hostjob.Job {
	sent := hostjob.Job{
		ID: j.id, After: j.before.LastJob,
		System: r.System, Specialisation: r.Specialisation, Platforms: platformsOf(j.before.Machine),
		Activate: j.activate, Install: j.install, KeepGenerations: r.KeepGenerations,
		RestartUnits: j.restartUnits, IgnoreFailedUnits: r.IgnoreFailedUnits, Staged: j.staged,
		Rollback: j.rollback, Await: j.awaits(),
		ActivationTimeout: j.activationLimit, ConfirmTimeout: r.ConfirmTimeout,
	}
	for _, change := range j.files {
		file := hostjob.File{
			Change: change.kind, Path: change.Path, Owner: change.Owner, Group: change.Group, Mode: change.Mode,
			Digest: j.before.Files[change.Path].Digest,
		}
		if change.kind == hostjob.Write {
			file.Digest, file.Size = sha256.Sum256(change.Content), int64(len(change.Content))
			file.Open = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(change.Content)), nil }
		}
		sent.Files = append(sent.Files, file)
	}
	return sent
}
