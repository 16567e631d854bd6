package install

import (
	"errors"
	"fmt"
)

// ErrNotNixOS is Adopt's answer for a host without an installed NixOS.
var ErrNotNixOS = errors.New("the host does not run an installed NixOS")

// A PayloadError names the argument, such as "system" or "kexec", that cannot be used.
type PayloadError struct {
	Argument string
	Err      error
}

func (e *PayloadError) Error() string { return fmt.Sprintf("cannot use %s: %v", e.Argument, e.Err) }
func (e *PayloadError) Unwrap() error { return e.Err }

// A RefusedError means that the install stopped short of erasing a disk.
type RefusedError struct {
	// Running is what the host calls its operating system.
	Running string
	// Reason is whole sentences, with the next step.
	Reason string
}

func (e *RefusedError) Error() string { return e.Reason }

// A BuildError means that the installer has not built the disk script or the system. The host stays in the installer.
type BuildError struct {
	// Erased is false for the disk script, which is built before the disk is touched.
	Erased bool
	Err    error
}

func (e *BuildError) Error() string {
	if e.Erased {
		return fmt.Sprintf("building the system in %s: %v", newRoot, e.Err)
	}
	return fmt.Sprintf("building the disk script: %v", e.Err)
}

func (e *BuildError) Unwrap() error { return e.Err }

// An UnfinishedError means that the host did not come up as the next system: the installer, or the installed one.
type UnfinishedError struct {
	// InstallerStarted is false if it was the installer that did not come up. Nothing has been erased then.
	InstallerStarted bool
	// Running is what the host runs instead, or "" if Err says why that is unknown.
	Running string
	Err     error
}

func (e *UnfinishedError) Error() string {
	after := "after starting the installer"
	if e.InstallerStarted {
		after = "after the install"
	}
	if e.Err != nil {
		return fmt.Sprintf("the host did not come back %s: %v", after, e.Err)
	}
	return fmt.Sprintf("%s, the host runs %s", after, e.Running)
}

func (e *UnfinishedError) Unwrap() error { return e.Err }
