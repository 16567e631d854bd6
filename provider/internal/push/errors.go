package push

import (
	"fmt"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A HostError means that Nix on the host failed.
type HostError struct {
	// Path is the one that was being imported, if any.
	Path   nixstore.Path
	Output string
}

func (e *HostError) Error() string {
	if e.Path == "" {
		return "Nix failed on the host: " + e.Output
	}
	return fmt.Sprintf("the host could not import %s: %s", e.Path, e.Output)
}

func (e *HostError) says(phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(e.Output, phrase) {
			return true
		}
	}
	return false
}

func (e *HostError) saysNoSpace() bool {
	return e.says("No space left on device", "disk is full", "Disk quota exceeded")
}

// A DamagedError means that a path in the local store does not match its recorded hash.
type DamagedError struct{ Path nixstore.Path }

func (e *DamagedError) Error() string {
	return fmt.Sprintf("%[1]s is damaged in the local Nix store; "+
		"run `nix-store --repair-path %[1]s`, or delete and build it again", e.Path)
}

// A deltaError is any failure while deltas were under way, which their bases may have caused.
type deltaError struct {
	bases []nixstore.Path
	err   error
}

func (e *deltaError) Error() string { return e.err.Error() }
func (e *deltaError) Unwrap() error { return e.err }

// withBases makes a *deltaError of the failure of a batch that has bases.
func withBases(err error, b batch) error {
	if bases := b.bases(); len(bases) > 0 {
		return &deltaError{bases: nixstore.Paths(bases), err: err}
	}
	return err
}
