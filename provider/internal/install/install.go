// Package install puts NixOS over the stock image of a host, with one SSH login for each boot.
//
// On the stock system it checks that the install can work, records the disk, the keys and the
// network, and starts the installer of nixos-images by kexec (stock.go). In the installer it runs
// the disk script, pushes the system into the new disk's store, runs nixos-install and reboots
// (installer.go). With BuildOnTarget the installer builds both in place of getting them (build.go).
// The shell scripts of each step are in scripts/.
//
// The deployer keeps no record: what to do next follows from what the host runs. So an
// interrupted install resumes, and an installed NixOS is never touched.
package install

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	firstAnswerTimeout = 5 * time.Minute
	scriptTimeout      = 2 * time.Minute
	shutdownTimeout    = 2 * time.Minute
	refusalTimeout     = 2 * time.Minute
	bootTimeout        = 10 * time.Minute

	// maxLostConnections is how often an install resumes by itself.
	maxLostConnections = 3
)

// A Request describes an install.
type Request struct {
	Store nixstore.Store
	// System and DiskScript are store paths or links to them. A host that runs NixOS needs neither.
	System, DiskScript string
	// BuildOnTarget has the installer build System from Derivation, and DiskScript from DiskScriptDerivation.
	// These are in Store. A path whose derivation is empty is copied from Store instead.
	BuildOnTarget                    bool
	Derivation, DiskScriptDerivation nixstore.Path
	// Kexec is the URL or file of another installer tarball.
	Kexec string
	// KexecSHA256, if set, is the checksum that the tarball must have, in a form that ParseSHA256 takes.
	KexecSHA256 string
	// AuthorizedKeys are root's afterwards; the default is those of the account that we
	// log in to. The key that we log in with is always added.
	AuthorizedKeys []string

	// Secrets are on the new disk before its system is first activated. A host key may be among them.
	Secrets []deploy.File
	// DiskSecrets are in the installer's memory while the disk script and nixos-install run.
	DiskSecrets []deploy.File
	// Pool, if set, is shared with the copies to other hosts.
	Pool *push.Pool

	// SSH reaches the stock image.
	SSH remote.Config
	// InstalledUser and InstalledPort reach the installed system. They default to root and SSH's port.
	InstalledUser string
	InstalledPort int

	// Events, if set, hears of each step, of the copies, and of what the host's programs print.
	Events func(deploy.Event)
}

// A Result describes a host that runs an installed NixOS.
type Result struct {
	HostKey string
	// Adopted is set if it did so already.
	Adopted bool
	// Warnings are sentences about an install that succeeded.
	Warnings []string
}

// Adopt is Run for a host that must run NixOS already.
func Adopt(ctx context.Context, request Request) (Result, error) {
	_, found, err := firstLogin(ctx, request)
	if err != nil {
		return Result{}, err
	}
	defer found.close()
	if found.phase != installed {
		return Result{}, fmt.Errorf("%w: it runs %s", ErrNotNixOS, found.name)
	}
	return Result{HostKey: found.conn.HostKey(), Adopted: true}, nil
}

// Run returns once the host runs an installed NixOS.
func Run(ctx context.Context, request Request) (Result, error) {
	logins, found, err := firstLogin(ctx, request)
	if err != nil {
		return Result{}, err
	}
	defer found.close()
	j := &job{request: request, logins: logins}
	if found.phase == installed {
		j.logf("runs %s already; leaving it as it is", found.name)
		return Result{HostKey: found.conn.HostKey(), Adopted: true}, nil
	}
	if j.payload, err = prepare(ctx, request); err != nil {
		return Result{}, err
	}
	if j.secrets, err = prepareSecrets(request); err != nil {
		return Result{}, err
	}
	logins.pin(found, j.secrets.hostKeys)

	done, err := j.install(ctx, found)
	if err != nil {
		return Result{}, err
	}
	defer done.close()
	j.logf("runs %s", done.name)
	return Result{HostKey: done.conn.HostKey(), Warnings: j.warnings}, nil
}

func firstLogin(ctx context.Context, request Request) (*logins, *host, error) {
	logins, err := newLogins(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	found, err := logins.await(ctx, firstAnswerTimeout)
	return logins, found, err
}

// A job is one run of an install.
type job struct {
	request Request
	payload payload
	secrets secrets
	logins  *logins

	warnings []string
}

func (j *job) emit(event deploy.Event) {
	if j.request.Events != nil {
		j.request.Events(event)
	}
}

func (j *job) logf(format string, args ...any) {
	j.emit(deploy.Event{Kind: deploy.InstallStep, Subject: fmt.Sprintf(format, args...)})
}

// install takes the host from boot to boot, and returns it once it runs the installed system.
func (j *job) install(ctx context.Context, h *host) (*host, error) {
	for lost := 0; h.phase != installed; {
		var next *host
		err := j.startNextBoot(ctx, h)
		switch {
		case err == nil:
			next, err = j.awaitNextBoot(ctx, h)
		case remote.Disconnected(err) && lost < maxLostConnections:
			lost++
			j.logf("resuming: %v", err)
			next, err = j.logins.await(ctx, bootTimeout)
		}
		h.close()
		if err != nil {
			return nil, err
		}

		// Going on from here could erase the disk a second time, or never end.
		if rebooted := next.boot != h.boot; rebooted && next.phase <= h.phase {
			next.close()
			return nil, &UnfinishedError{InstallerStarted: h.phase == installer, Running: next.name}
		}
		h = next
	}
	return h, nil
}

// startNextBoot does all that is to be done in the host's present boot, and sets off the next.
func (j *job) startNextBoot(ctx context.Context, h *host) error {
	if h.phase == stock {
		return j.startInstaller(ctx, h)
	}
	return j.installFromInstaller(ctx, h)
}

// awaitNextBoot logs in again once the boot of from has ended.
func (j *job) awaitNextBoot(ctx context.Context, from *host) (*host, error) {
	shutdown, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	unfinished := &UnfinishedError{InstallerStarted: from.phase == installer}
	j.logins.expect(from.phase + 1)

	for h := from; ; {
		// The connection ends with the boot. Waiting for that spares logins, each of which may ask the key's owner.
		select {
		case <-h.conn.Done():
		case <-shutdown.Done():
		}
		h.close()
		if h, unfinished.Err = j.logins.await(ctx, bootTimeout); unfinished.Err != nil {
			return nil, unfinished
		}
		if h.boot != from.boot {
			return h, nil
		}
		if shutdown.Err() != nil {
			h.close()
			unfinished.Running = h.name
			return nil, unfinished
		}
	}
}
