package hostjob

import (
	"bufio"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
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
	// Dormant says that the system will not run yet, so that missing owners and failed units are no fault.
	Dormant bool

	// Rollback undoes a job that fails. Await, which needs Rollback, also undoes one that is not confirmed
	// within ConfirmTimeout.
	Rollback, Await bool
	// ActivationTimeout bounds each program that the supervisor runs.
	ActivationTimeout, ConfirmTimeout time.Duration

	// A trial boot takes two jobs, both with Install, Rollback and Await.
	//
	// The first has Fallback, from Status.Fallback. It leaves that system the default, and once it is confirmed it
	// restarts the host into System, which then has the job's Write and Adjust files.
	// The second has ArmedBy, the ID of the first. It installs System, or restarts the host.
	Fallback string
	ArmedBy  ID
	// BootTimeout is the uptime at which a trial boot that is not confirmed restarts the host.
	BootTimeout time.Duration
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
	// RestartUnits join those of the job if the host has to put the file back.
	RestartUnits []string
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

// supervisor returns the script that carries the job out.
func (j *Job) supervisor() string { return assignments(j.settings()) + supervisorScript() }

// size returns about how many bytes send writes.
func (j *Job) size() int64 {
	size := int64(len(supervisorScript()))
	for _, file := range j.Files {
		if file.Change == Write {
			size += file.Size
		}
	}
	return size
}

// send writes the input of scripts/launch.sh. Unless it gets to the last line, the host starts nothing.
func (j *Job) send(to io.Writer, compress bool) error {
	// The writer remembers its first error, which Flush returns.
	input := bufio.NewWriterSize(to, 64<<10)
	part := func(name, content string) { fmt.Fprintf(input, "%s %d\n%s", name, len(content), content) }
	fmt.Fprintln(input, j.ID)
	if compress {
		// This makes it under a third of the size, and so saves round trips while TCP's window is still small.
		part("supervisor.gz", gzipped(j.supervisor()))
	} else {
		part("supervisor", j.supervisor())
	}
	part("files", j.fileTable())
	for i, file := range j.Files {
		if file.Change != Write {
			continue
		}
		fmt.Fprintf(input, "file-%d %d\n", i+1, file.Size)
		if err := file.copyTo(input); err != nil {
			if writeErr := input.Flush(); writeErr != nil {
				return writeErr
			}
			return &ContentError{Path: file.Path, Err: err}
		}
	}
	fmt.Fprintln(input, startLine)
	return input.Flush()
}

func gzipped(text string) string {
	var packed strings.Builder
	// A strings.Builder takes every write.
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return packed.String()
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
