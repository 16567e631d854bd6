package deploy

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A job is one transaction for the supervisor.
type job struct {
	id string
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

// newJobID starts with the time, so that the host can tell old jobs by name.
func newJobID() string {
	return fmt.Sprintf("%d-%s", time.Now().Unix(), strings.ToLower(rand.Text()[:12]))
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

// settings are the variables that scripts/supervisor.sh declares.
func (j *job) settings(r *Request) []byte {
	ignored := r.IgnoreFailedUnits
	if j.staged {
		ignored = []string{"*"}
	}
	var text bytes.Buffer
	for _, setting := range [][2]string{
		{"system", string(r.System)},
		{"specialisation", r.Specialisation},
		{"platforms", strings.Join(platformsOf(j.before.machine), " ")},
		{"expected_job", j.before.lastJob},
		{"activate", flag(j.activate)},
		{"install", flag(j.install)},
		{"rollback", flag(j.rollback)},
		{"await", flag(j.awaits())},
		{"owners_may_wait", flag(j.staged)},
		{"activation_seconds", seconds(j.activationLimit)},
		{"confirm_seconds", seconds(r.ConfirmTimeout)},
		{"keep_generations", strconv.Itoa(r.KeepGenerations)},
		{"restart_units", strings.Join(j.restartUnits, " ")},
		{"ignore_failed_units", strings.Join(ignored, " ")},
	} {
		fmt.Fprintf(&text, "%s=%s\n", setting[0], quote(setting[1]))
	}
	return text.Bytes()
}

// encode returns the input of scripts/launch.sh.
func (j *job) encode(r *Request) []byte {
	var input, table bytes.Buffer
	part := func(name string, content []byte) {
		fmt.Fprintf(&input, "%s %d\n%s", name, len(content), content)
	}
	fmt.Fprintln(&input, j.id)
	part("supervisor", []byte(supervisorScript))
	part("settings", j.settings(r))
	for i, change := range j.files {
		fmt.Fprintf(&table, "%s %04o %s:%s %s\n", change.kind, change.Mode, change.Owner, change.Group, change.Path)
		if change.kind == writeContent {
			part(fmt.Sprintf("file-%d", i+1), change.Content)
		}
	}
	part("files", table.Bytes())
	input.WriteString("start\n")
	return input.Bytes()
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
