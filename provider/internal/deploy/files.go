package deploy

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

const (
	// SecretsDir holds the secrets that name no path of their own.
	SecretsDir = "/var/lib/cloudless/secrets"
	// ValuesPath is where a host finds its runtime values.
	ValuesPath = "/var/lib/cloudless/values.json"
	// MaxFileSize bounds a file, which passes through the host's memory.
	MaxFileSize = 16 << 20
)

// A Digest is the SHA-256 of a file's content. That of a secret must be neither stored nor logged.
type Digest = hostjob.Digest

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
type HostFile = hostjob.FileStatus

// Permitted reports whether the host's file has the owner and mode that are wanted.
func (f File) Permitted(found HostFile) bool { return found.Mode == f.Mode && !found.WrongOwner }

type fileChange struct {
	File
	kind hostjob.Change
}

// unwanted is the empty file that stands in for one that is to be removed.
func unwanted(path string) File { return File{Path: path, Owner: "root", Group: "root"} }

// fileChanges returns what differs on the host, and the digest that each file is
// to have. An activation may create the owners that files still wait for.
func fileChanges(files []File, remove []string, host map[string]HostFile, activating bool) ([]fileChange, map[string]Digest) {
	var changes []fileChange
	digests := make(map[string]Digest, len(files))
	for _, file := range files {
		digest, kind := Digest(sha256.Sum256(file.Content)), hostjob.Write
		found, exists := host[file.Path]
		if exists && (found.Digest == digest || file.Accept != nil && file.Accept(found.Digest)) {
			digest, kind = found.Digest, hostjob.Adjust
		}
		digests[file.Path] = digest
		if kind == hostjob.Write || !file.Permitted(found) || activating && found.OwnerPending {
			changes = append(changes, fileChange{file, kind})
		}
	}
	for _, path := range remove {
		_, exists := host[path]
		if _, wanted := digests[path]; exists && !wanted {
			changes = append(changes, fileChange{unwanted(path), hostjob.Remove})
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
