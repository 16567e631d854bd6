package deploy

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// SecretsDir holds the secrets that name no path of their own.
	SecretsDir = hostjob.SecretsDir
	// ValuesPath is where a host finds its runtime values.
	ValuesPath = "/var/lib/cloudless/values.json"
	// MaxFileSize bounds a file, which passes through the host's memory.
	MaxFileSize = 16 << 20

	maxPathLength = 1024
	maxNameLength = 255
)

// A Digest is the SHA-256 of a file's content. That of a secret must be neither stored nor logged.
type Digest = hostjob.Digest

// A File is placed on the host before activation.
type File struct {
	Path, Owner, Group string
	Mode               uint32
	Content            Content
	// Secret keeps Content out of the output that errors and events carry.
	Secret bool
	// Accept, if set, says which other content may stay on the host in place of Content.
	Accept func(Digest) bool
	// RestartUnits are restarted when the file changes.
	RestartUnits []string
	// Reactivate has the system activated again when the file changes, for an activation that reads it.
	Reactivate bool
	// AdmitsLogins says that the file lists the keys that may log in, whichever system runs.
	AdmitsLogins bool
}

func (f File) accepts(found Digest) bool {
	return found == f.Content.Digest() || (f.Accept != nil && f.Accept(found))
}

// HasPermissions reports whether the host's copy has the file's mode and owner, or waits for that owner to exist.
func (f File) HasPermissions(found hostjob.FileStatus) bool {
	return found.Mode == f.Mode && !found.WrongOwner
}

// Content is what a file holds. Make one with NewContent or ReadContent.
type Content struct {
	digest Digest
	size   int64
	open   func() (io.ReadCloser, error)
}

// maxHeldSize is the size up to which ReadContent keeps a file in memory. A deployment of ordinary secrets then
// does not depend on their sources for as long as the copy of the system takes.
const maxHeldSize = 64 << 10

var (
	// ErrTooLarge means that content is larger than MaxFileSize.
	ErrTooLarge = fmt.Errorf("it is larger than %d MiB, the limit for a secret or the values", MaxFileSize>>20)
	// ErrNotAFile means that a source is a folder, a pipe or a device.
	ErrNotAFile = errors.New("it is not a regular file")
)

// NewContent returns content that is in memory. Its only error is ErrTooLarge.
func NewContent(data []byte) (Content, error) {
	if len(data) > MaxFileSize {
		return Content{}, ErrTooLarge
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	return Content{digest: sha256.Sum256(data), size: int64(len(data)), open: open}, nil
}

// CheckSource says, without reading it, why ReadContent would refuse a local file.
func CheckSource(name string) error {
	switch info, err := os.Stat(name); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s: %w", name, ErrNotAFile)
	case info.Size() > MaxFileSize:
		return fmt.Errorf("%s: %w", name, ErrTooLarge)
	}
	return nil
}

// ReadContent returns the content of a local file. A large file is only hashed now, and streamed when it is sent;
// if it has changed by then, the deployment fails before it changes the host.
func ReadContent(name string) (Content, error) {
	if err := CheckSource(name); err != nil {
		return Content{}, err
	}
	file, err := os.Open(name)
	if err != nil {
		return Content{}, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, maxHeldSize+1))
	if err != nil {
		return Content{}, err
	} else if len(start) <= maxHeldSize {
		return NewContent(start)
	}

	hash := sha256.New()
	size, err := io.Copy(hash, io.MultiReader(bytes.NewReader(start), file))
	open := func() (io.ReadCloser, error) { return os.Open(name) }
	return Content{digest: Digest(hash.Sum(nil)), size: size, open: open}, err
}

// Digest returns the SHA-256 of the content.
func (c Content) Digest() Digest { return c.digest }

// Size returns the length of the content in bytes.
func (c Content) Size() int64 { return c.size }

// Open gives the content. That of a large local file is read anew, and so may no longer match Digest.
func (c Content) Open() (io.ReadCloser, error) { return c.open() }

func (f File) validate() error {
	faults := []error{CheckPath(f.Path), CheckAccount(f.Owner), CheckAccount(f.Group)}
	if f.Mode > 0o777 {
		faults = append(faults, fmt.Errorf("%#o is not a mode", f.Mode))
	}
	if f.Content.open == nil {
		faults = append(faults, errors.New("it has no content"))
	}
	for _, unit := range f.RestartUnits {
		_, err := ParseUnit(unit)
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("the file %q: %w", f.Path, err)
	}
	return nil
}

// CheckPath refuses what cannot be a file's path on a host.
func CheckPath(name string) error {
	tooLong := func(part string) bool { return len(part) > maxNameLength }
	switch {
	case !path.IsAbs(name) || name == "/" || path.Clean(name) != name:
		return errors.New("a path on the host starts with /, and has no //, . or .. and no / at its end")
	case len(name) > maxPathLength || slices.ContainsFunc(strings.Split(name, "/"), tooLong):
		return fmt.Errorf("a path has at most %d bytes, and each name in it at most %d", maxPathLength, maxNameLength)
	case strings.ContainsFunc(name, unicode.IsControl) || strings.HasSuffix(name, " "):
		return errors.New("a path has no control character and does not end in a space")
	case within(name, nixstore.Dir):
		return errors.New("the Nix store is read-only and readable by everyone; choose a path outside it")
	case within(name, hostjob.RunDir), within(name, hostjob.StateDir), within(name, hostjob.Journal1Path),
		within(SecretsDir, name):
		return errors.New("the provider uses this path itself")
	}
	return nil
}

// within reports whether a clean path is dir or lies below it.
func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// A Collision is a file whose path is that of another file, or lies below it.
type Collision struct {
	// Index is the file's place in the list.
	Index       int
	Path, Other string
}

func (c Collision) Error() string {
	return fmt.Sprintf("%s and %s cannot both be files on the host", c.Other, c.Path)
}

// FindCollisions returns the files that cannot be placed beside the others.
func FindCollisions(files []File) []Collision {
	first := make(map[string]int, len(files))
	for i, file := range slices.Backward(files) {
		first[file.Path] = i
	}
	var collisions []Collision
	for i, file := range files {
		for name := file.Path; len(name) > 1; name = path.Dir(name) {
			if other, taken := first[name]; taken && other != i {
				collisions = append(collisions, Collision{Index: i, Path: file.Path, Other: name})
				break
			}
		}
	}
	return collisions
}

var accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,255}$`)

// CheckAccount refuses what is neither the name nor the number of a user or group.
func CheckAccount(name string) error {
	if !accountPattern.MatchString(name) {
		return fmt.Errorf("%q is not the name or number of a user or group", name)
	}
	return nil
}

// ParseMode reads permissions in octal, such as "0440".
func ParseMode(text string) (uint32, error) {
	mode, err := strconv.ParseUint(strings.TrimSpace(text), 8, 32)
	if err != nil || mode > 0o777 {
		return 0, fmt.Errorf("%q is not a mode in octal between \"0000\" and \"0777\", such as \"0440\"", text)
	}
	return uint32(mode), nil
}
