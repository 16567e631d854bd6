package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// newRoot is where a disk script mounts the new system's file systems.
const newRoot = "/mnt"

// warningPrefix starts each line of a script that the user should see.
const warningPrefix = "cloudless warning: "

// The answers of scripts/progress.sh.
const (
	diskBlank     = "blank"
	diskFormatted = "formatted"
	diskInstalled = "installed"
)

// installFromInstaller takes the disk from wherever an earlier run left it to an installed system, and reboots.
func (j *job) installFromInstaller(ctx context.Context, h *host) error {
	// Someone else may have started this installer, so the stock system's checks may never have been made.
	err := cmp.Or(
		h.checkPlatform(j.payload),
		j.checkKeys(h),
		h.checkPrograms("nix-store", "nixos-install", "flock", "setsid"),
		h.checkRoom(j.payload, ""),
	)
	if err != nil {
		return err
	}
	progress, err := h.runOrRefuse(ctx, "progress.sh", nil)
	if err != nil {
		return err
	}
	j.logf("runs the installer; the disk is %s", progress)

	if err := h.place(ctx, "", j.secrets.inMemory); err != nil {
		return err
	}

	switch progress {
	case diskBlank:
		if err := j.format(ctx, h); err != nil {
			return err
		}
		fallthrough
	case diskFormatted:
		if err := j.installSystem(ctx, h); err != nil {
			return err
		}
		fallthrough
	case diskInstalled:
		// A build that an earlier run has left would keep the new disk from being unmounted.
		if j.payload.buildsOnHost() {
			if err := hostbuild.StopAll(ctx, h.conn); err != nil {
				return err
			}
		}
		j.logf("rebooting into the installed system")
		return j.step(ctx, h, "rebooting", script("reboot.sh"), nil)
	}
	return fmt.Errorf("cannot tell how far the install has come from %.200q", progress)
}

func (j *job) format(ctx context.Context, h *host) error {
	if j.payload.systemDerivation != nil {
		if err := j.checkSystemCanBeBuilt(ctx, h); err != nil {
			return err
		}
	}
	release, err := j.bringDiskScript(ctx, h)
	defer release()
	if full, ok := errors.AsType[*push.DiskError](err); ok {
		return h.refuse("The disk script does not fit in the installer's memory: %v. Choose a larger size.", full)
	} else if err != nil {
		return err
	}
	j.logf("running the disk script")
	return j.step(ctx, h, "the disk script", script("format.sh"), nil, string(j.payload.diskScript))
}

// bringDiskScript puts the disk script in the installer's own store. release is as for copy.
func (j *job) bringDiskScript(ctx context.Context, h *host) (release func(), err error) {
	if j.payload.diskScriptDerivation != nil {
		return func() {}, j.buildDiskScript(ctx, h)
	}
	if release, err = j.copy(ctx, h, j.payload.diskScript, ""); err != nil {
		err = fmt.Errorf("copying the disk script: %w", err)
	}
	return release, err
}

// bringSystem puts the system in the new disk's store. release is as for copy.
func (j *job) bringSystem(ctx context.Context, h *host) (release func(), err error) {
	if j.payload.systemDerivation != nil {
		return func() {}, j.buildSystem(ctx, h)
	}
	j.logf("copying the system")
	if release, err = j.copy(ctx, h, j.payload.system, newRoot); err != nil {
		err = fmt.Errorf("copying the system to %s: %w", newRoot, err)
	}
	return release, err
}

func (j *job) installSystem(ctx context.Context, h *host) error {
	release, err := j.bringSystem(ctx, h)
	defer release()
	if err != nil {
		return err
	}
	if err := h.place(ctx, newRoot, j.secrets.onDisk); err != nil {
		return err
	}
	j.logf("running nixos-install")
	keys := strings.Join(rootKeys(j.request.AuthorizedKeys, h), "\n")
	args := append([]string{string(j.payload.system)}, j.secrets.owners()...)
	return j.step(ctx, h, "nixos-install", script("owners.sh", "finish.sh"), strings.NewReader(keys), args...)
}

// step runs a script that changes the disk, and logs its output. what names it in an error.
func (j *job) step(ctx context.Context, h *host, what, text string, stdin io.Reader, args ...string) error {
	out, err := h.run(ctx, script("step.sh")+text, stdin, args...)
	for line := range strings.Lines(deploy.Redact(out, j.secrets.all)) {
		line = strings.TrimSpace(line)
		j.emit(deploy.Event{Kind: deploy.Output, Subject: line})
		if warning, ok := strings.CutPrefix(line, warningPrefix); ok {
			j.warnings = append(j.warnings, warning)
		}
	}
	if exit, failed := errors.AsType[*remote.ExitError](err); failed {
		exit.Stderr = deploy.Redact(exit.Stderr, j.secrets.all)
		return fmt.Errorf("%s failed: %w", what, err)
	}
	return err
}

// copy pushes a closure into the store under root, or into the installer's own if root is empty.
// The closure is safe from the host's garbage collector until release is called.
func (j *job) copy(ctx context.Context, h *host, path nixstore.Path, root string) (release func(), _ error) {
	result, err := push.Closure(ctx, push.Request{
		Store:    j.request.Store,
		Paths:    []nixstore.Path{path},
		Root:     root,
		Pool:     j.request.Pool,
		Conn:     h.conn,
		Redial:   func(ctx context.Context) (*remote.Conn, error) { return j.redial(ctx, h) },
		Progress: func(progress push.Progress) { j.emit(deploy.Event{Kind: deploy.Copying, Copy: progress}) },
	})
	h.conn = result.Conn
	j.warnings = append(j.warnings, result.Warnings...)
	return result.Release, err
}

// redial logs in to the same boot again. In any other, the new disk is not mounted.
func (j *job) redial(ctx context.Context, h *host) (*remote.Conn, error) {
	again, err := j.logins.await(ctx, bootTimeout)
	if err != nil {
		return nil, err
	}
	if again.boot != h.boot {
		again.close()
		return nil, fmt.Errorf("the host has restarted, and runs %s", again.name)
	}
	return again.conn, nil
}
