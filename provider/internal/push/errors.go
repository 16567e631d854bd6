package push

import (
	"fmt"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A DiskError means that the host's store has no room for the missing paths.
type DiskError struct {
	// Need and Free are in bytes, as they were before the copy.
	Need, Free int64
	// Filled is set when the disk seemed large enough, and ran out on the way.
	Filled bool
}

func (e *DiskError) Error() string {
	if e.Filled {
		return fmt.Sprintf("the disk that holds /nix/store on the host filled up while copying %s; it had %s free", megabytes(e.Need), megabytes(e.Free))
	}
	return fmt.Sprintf("the disk that holds /nix/store on the host has %s free, and the missing paths need %s", megabytes(e.Free), megabytes(e.Need))
}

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

// A DamagedError means that a path in the local store does not match its recorded hash.
type DamagedError struct{ Path nixstore.Path }

func (e *DamagedError) Error() string {
	return fmt.Sprintf("%[1]s is damaged in the local Nix store; run `nix-store --repair-path %[1]s`, or delete and build it again", e.Path)
}

// A deltaError is any failure while deltas were under way, which their bases may have caused.
type deltaError struct {
	bases []nixstore.Path
	err   error
}

func (e *deltaError) Error() string { return e.err.Error() }
func (e *deltaError) Unwrap() error { return e.err }
