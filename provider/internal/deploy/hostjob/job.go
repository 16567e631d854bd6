package hostjob

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// An ID names a job.
type ID string

// NewID returns an ID that no other job has.
func NewID() ID {
	return ID(fmt.Sprintf("%d-%s", time.Now().Unix(), strings.ToLower(rand.Text()[:12])))
}

// A Job is one transaction on a host.
type Job struct {
	ID ID
	// After is Status.LastJob of the status that the job was planned from. If another job has run since,
	// this one does nothing and ends as Stale.
	After ID

	System         nixstore.Path
	Specialisation string
	// Platforms lists what the system may be built for, such as x86_64-linux.
	Platforms []string

	// Activate runs the system now. Install sets the profile, prunes generations and writes the boot entry.
	Activate, Install bool
	// InstallBootloader makes Install put the boot loader itself on the disk, as nixos-rebuild's flag does.
	// Without it, a system with another boot loader than the host's is refused.
	InstallBootloader bool
	// KeepGenerations of zero keeps all.
	KeepGenerations int

	// Files lists every file that the deployment manages, changed or not, and those to remove.
	Files []File
	// RestartUnits are restarted once the files are in place, unless activation has just started them.
	RestartUnits []string
	// IgnoreFailedUnits holds unit names or shell patterns.
	IgnoreFailedUnits []string
	// Staged says that the system will not run yet, so that missing owners and failed units are no fault.
	Staged bool

	// Rollback undoes a job that fails. Await, which needs Rollback, also undoes one that is not confirmed
	// within ConfirmTimeout.
	Rollback, Await bool
	// ActivationTimeout bounds each program that the supervisor runs.
	ActivationTimeout, ConfirmTimeout time.Duration
}

// A Change is what a job does to a file.
type Change string

// The changes to a file.
const (
	// Write sends new content.
	Write Change = "write"
	// Adjust gives the content that the host has another owner or mode.
	Adjust Change = "adjust"
	// Keep leaves a file alone, unless activation hides or deletes it. Then the host puts it back.
	Keep Change = "keep"
	// Remove deletes a file, unless its path leads to the same place as that of a file that stays.
	Remove Change = "remove"
)

// A File is one of a job's files. Remove needs only Path.
type File struct {
	Change             Change
	Path, Owner, Group string
	Mode               uint32
	// Digest is that of the content which the file is to have.
	Digest Digest
	// Open gives the Size bytes that Write sends. Files are opened one at a time, and streamed.
	Open func() (io.ReadCloser, error)
	Size int64
}

// ErrContentChanged means that what File.Open gave does not match File.Size and File.Digest.
var ErrContentChanged = errors.New("its content changed while it was being deployed")

// A ContentError means that a file's content could not be read on the deployer. The job has not started.
type ContentError struct {
	// Path is the file's path on the host.
	Path string
	Err  error
}

func (e *ContentError) Error() string { return fmt.Sprintf("the source of %s: %v", e.Path, e.Err) }
func (e *ContentError) Unwrap() error { return e.Err }

// settings are the variables that scripts/supervisor.sh declares.
func (j *Job) settings() []byte {
	ignored := j.IgnoreFailedUnits
	if j.Staged {
		ignored = []string{"*"}
	}
	var text bytes.Buffer
	for _, setting := range [][2]string{
		{"system", string(j.System)},
		{"specialisation", j.Specialisation},
		{"platforms", strings.Join(j.Platforms, " ")},
		{"expected_job", string(j.After)},
		{"activate", flag(j.Activate)},
		{"install", flag(j.Install)},
		{"rollback", flag(j.Rollback)},
		{"await", flag(j.Await)},
		{"owners_may_wait", flag(j.Staged)},
		{"activation_seconds", seconds(j.ActivationTimeout)},
		{"confirm_seconds", seconds(j.ConfirmTimeout)},
		{"keep_generations", strconv.Itoa(j.KeepGenerations)},
		{"restart_units", strings.Join(j.RestartUnits, " ")},
		{"ignore_failed_units", strings.Join(ignored, " ")},
	} {
		fmt.Fprintf(&text, "%s=%s\n", setting[0], quote(setting[1]))
	}
	return text.Bytes()
}

// size returns about how many bytes send writes.
func (j *Job) size() int64 {
	size := int64(len(supervisorScript))
	for _, file := range j.Files {
		if file.Change == Write {
			size += file.Size
		}
	}
	return size
}

// send writes the input of scripts/launch.sh. Unless it gets to the last line, the host starts nothing.
func (j *Job) send(to io.Writer) error {
	// The writer remembers its first error, which Flush returns.
	input := bufio.NewWriterSize(to, 64<<10)
	part := func(name string, content []byte) {
		fmt.Fprintf(input, "%s %d\n%s", name, len(content), content)
	}
	fmt.Fprintln(input, j.ID)
	part("supervisor", []byte(supervisorScript))
	part("settings", j.settings())
	var table bytes.Buffer
	index := 0
	for _, file := range j.Files {
		kind := string(file.Change)
		switch file.Change {
		case Keep:
			continue
		case Adjust:
			kind = "keep"
		case Remove:
			file.Owner, file.Group = "root", "root"
		case Write:
			fmt.Fprintf(input, "file-%d %d\n", index+1, file.Size)
			if err := file.copyTo(input); err != nil {
				if writeErr := input.Flush(); writeErr != nil {
					return writeErr
				}
				return &ContentError{Path: file.Path, Err: err}
			}
		}
		index++
		fmt.Fprintf(&table, "%s %04o %s:%s %s\n", kind, file.Mode, file.Owner, file.Group, file.Path)
	}
	part("files", table.Bytes())
	fmt.Fprintln(input, "start")
	return input.Flush()
}

func (f File) copyTo(to io.Writer) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(to, hash), io.LimitReader(content, f.Size))
	if err == nil && (size != f.Size || Digest(hash.Sum(nil)) != f.Digest) {
		return ErrContentChanged
	}
	return err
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
