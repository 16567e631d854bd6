// Package install puts NixOS over a stock image with nixos-anywhere. It keeps no
// record of its own: what to do next follows from what the host runs, so an
// interrupted install resumes, and an installed NixOS is never touched.
package install

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	firstAnswerTimeout = 5 * time.Minute
	scriptTimeout      = 2 * time.Minute
	shutdownTimeout    = time.Minute
	refusalTimeout     = 2 * time.Minute
	bootTimeout        = 10 * time.Minute
)

// ErrNotNixOS is Adopt's answer for a host without an installed NixOS.
var ErrNotNixOS = errors.New("the host does not run an installed NixOS")

// A RefusedError means that the install stopped short of erasing a disk.
type RefusedError struct {
	// Running is what the host calls its operating system.
	Running string
	// Reason is whole sentences, with the next step.
	Reason string
}

func (e *RefusedError) Error() string { return e.Reason }

// An UnfinishedError means that the host did not come up as the installed system.
type UnfinishedError struct {
	// Running is what the host runs instead, or "" if Err says why that is unknown.
	Running string
	Err     error
}

func (e *UnfinishedError) Error() string {
	if e.Err != nil {
		return "the host did not come back after the install: " + e.Err.Error()
	}
	return "nixos-anywhere ended, but the host runs " + e.Running
}
func (e *UnfinishedError) Unwrap() error { return e.Err }

// A Request describes an install.
type Request struct {
	Store nixstore.Store
	// Program replaces nixos-anywhere.
	Program string
	// System and DiskScript are store paths or links to them. A host that runs NixOS needs neither.
	System, DiskScript string
	// Kexec is the URL or file of another installer tarball.
	Kexec string
	// AuthorizedKeys are root's afterwards; the default is those of the account that we
	// log in to. The key that we log in with is always added.
	AuthorizedKeys []string

	// SSH reaches the stock image.
	SSH remote.Config
	// InstalledUser and InstalledPort reach the installed system. They default to root and SSH's port.
	InstalledUser string
	InstalledPort int

	// Log, if set, gets each step and each line from nixos-anywhere.
	Log func(line string)
}

// A Result describes a host that runs an installed NixOS.
type Result struct {
	HostKey string
	// Adopted is set if it did so already.
	Adopted bool
}

type job struct {
	Request
	logins *logins
}

func (r Request) logf(format string, args ...any) {
	if r.Log != nil {
		r.Log(fmt.Sprintf(format, args...))
	}
}

// Adopt is Run for a host that must run NixOS already.
func Adopt(ctx context.Context, request Request) (Result, error) {
	_, found, err := begin(ctx, request)
	if err != nil {
		return Result{}, err
	}
	defer found.conn.Close()
	if found.phase != installed {
		return Result{}, fmt.Errorf("%w: it runs %s", ErrNotNixOS, found.name)
	}
	return Result{HostKey: found.conn.HostKey(), Adopted: true}, nil
}

// Run returns once the host runs an installed NixOS.
func Run(ctx context.Context, request Request) (Result, error) {
	j, found, err := begin(ctx, request)
	if err != nil {
		return Result{}, err
	}
	defer found.conn.Close()
	if found.phase == installed {
		j.logf("runs %s already; leaving it as it is", found.name)
		return Result{HostKey: found.conn.HostKey(), Adopted: true}, nil
	}
	payload, err := Prepare(ctx, j.Store, j.System, j.DiskScript)
	if err != nil {
		return Result{}, err
	}
	j.logins.pin(found)

	done, err := j.install(ctx, found, payload)
	if err != nil {
		return Result{}, err
	}
	defer done.conn.Close()
	j.logf("runs %s", done.name)
	return Result{HostKey: done.conn.HostKey()}, nil
}

func begin(ctx context.Context, request Request) (*job, *host, error) {
	ways, err := newLogins(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	found, err := ways.await(ctx, firstAnswerTimeout)
	return &job{request, ways}, found, err
}

// install runs nixos-anywhere once and returns the host as the installed system.
func (j *job) install(ctx context.Context, from *host, payload Payload) (*host, error) {
	call, err := j.plan(ctx, from, payload)
	if err != nil {
		return nil, err
	}
	if err := j.runAnywhere(ctx, from, call); err != nil {
		return nil, err
	}
	j.logf("waiting for the installed system")
	return j.awaitInstalled(ctx, from)
}

// awaitInstalled bears with an installer that is about to reboot, but not with a return to the stock image.
func (j *job) awaitInstalled(ctx context.Context, from *host) (*host, error) {
	for deadline := time.Now().Add(shutdownTimeout); ; {
		found, err := j.logins.await(ctx, bootTimeout)
		if err != nil {
			return nil, &UnfinishedError{Err: err}
		}
		if found.phase == installed {
			return found, nil
		}
		found.conn.Close()
		if found.phase == stock && found.boot != from.boot || time.Now().After(deadline) {
			return nil, &UnfinishedError{Running: found.name}
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, &UnfinishedError{Running: found.name}
		}
	}
}
