package deploy

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// SecretsDir holds the secrets that name no path of their own.
	SecretsDir = "/var/lib/cloudless/secrets"
	// ValuesPath is where a host finds its runtime values.
	ValuesPath = "/var/lib/cloudless/values.json"
	// MaxFileSize bounds a file, which passes through the host's memory.
	MaxFileSize = 16 << 20

	journalPath   = "/var/lib/cloudless/journal"
	maxPathLength = 1024
)

// A Digest is the SHA-256 of a file's content. That of a secret must be neither stored nor logged.
type Digest [sha256.Size]byte

// A File is placed on the host before activation.
type File struct {
	Path, Owner, Group string
	Mode               uint32
	Content            []byte
	// Secret keeps Content out of the output that errors carry.
	Secret bool
	// Accept, if set, says which content on the host may stay in place of Content.
	Accept       func(Digest) bool
	RestartUnits []string
}

// A HostFile is a file as the host reports it.
type HostFile struct {
	Digest Digest
	Mode   uint32
	// WrongOwner is false as well while the wanted owner does not exist.
	WrongOwner bool
}

// Permits reports whether the host's file has the owner and mode that are wanted.
func (h HostFile) Permits(wanted File) bool { return h.Mode == wanted.Mode && !h.WrongOwner }

type changeKind string

const (
	writeContent changeKind = "write"
	keepContent  changeKind = "keep"
	removeFile   changeKind = "remove"
)

type fileChange struct {
	File
	kind changeKind
}

// fileChanges returns what differs on the host, and the digest that each file is to have.
func fileChanges(files []File, remove []string, host map[string]HostFile) ([]fileChange, map[string]Digest) {
	var changes []fileChange
	digests := make(map[string]Digest, len(files))
	for _, file := range files {
		digest, kind := Digest(sha256.Sum256(file.Content)), writeContent
		found, exists := host[file.Path]
		if exists && (found.Digest == digest || file.Accept != nil && file.Accept(found.Digest)) {
			digest, kind = found.Digest, keepContent
		}
		digests[file.Path] = digest
		if kind == writeContent || !found.Permits(file) {
			changes = append(changes, fileChange{file, kind})
		}
	}
	for _, path := range remove {
		_, exists := host[path]
		if _, wanted := digests[path]; exists && !wanted {
			changes = append(changes, fileChange{File{Path: path}, removeFile})
		}
	}
	return changes, digests
}

// minHidden keeps a secret's trivial lines, such as "}", from blotting out all output.
const minHidden = 4

// hider replaces the content of secrets in text that a host printed: whole, by line, and as the value of NAME=value.
func hider(files []File) func(string) string {
	var parts []string
	for _, file := range files {
		if !file.Secret {
			continue
		}
		for line := range strings.Lines(string(file.Content)) {
			_, value, _ := strings.Cut(line, "=")
			parts = append(parts, strings.TrimSpace(line), strings.Trim(value, "\"' \t\r\n"))
		}
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return len(part) < minHidden })
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return func(text string) string {
		for _, part := range parts {
			text = strings.ReplaceAll(text, part, "(secret)")
		}
		return text
	}
}

// CheckPath refuses what cannot be a file's path on a host.
func CheckPath(name string) error {
	within := func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }
	switch {
	case !path.IsAbs(name) || name == "/" || path.Clean(name) != name:
		return errors.New("a path on the host starts with /, and has no //, . or .. and no / at its end")
	case len(name) > maxPathLength:
		return fmt.Errorf("a path has at most %d bytes", maxPathLength)
	case strings.ContainsFunc(name, unicode.IsControl) || strings.HasSuffix(name, " "):
		return errors.New("a path has no control character and does not end in a space")
	case within(nixstore.Dir):
		return errors.New("the Nix store is read-only and readable by everyone; choose a path outside it")
	case within(journalPath), within("/run/cloudless"), strings.HasPrefix(SecretsDir+"/", name+"/"):
		return errors.New("the provider uses this path itself")
	}
	return nil
}

var (
	accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,255}$`)
	unitPattern    = regexp.MustCompile(`^[A-Za-z0-9_:\\*?][A-Za-z0-9_:.@\\*?-]{0,254}$`)
	unitSuffix     = regexp.MustCompile(`(\*|\.(service|socket|target|timer|path|mount|automount|swap|slice|scope|device))$`)
)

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

// ParseUnit is ParseUnitPattern for the name of one unit.
func ParseUnit(text string) (string, error) {
	if strings.ContainsAny(text, "*?") {
		return "", fmt.Errorf("%q is a pattern; name each unit", text)
	}
	return ParseUnitPattern(text)
}
