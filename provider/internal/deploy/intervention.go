package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// maxBlankedBytes is how much of each secret an intervention reads from the host, to blank it in the host's output.
const maxBlankedBytes = 64 << 10

// ErrNoSystem means that a host has no system to activate, to boot or to leave.
var ErrNoSystem = errors.New("the host has no NixOS system yet")

// An Intervention is a change that an operator asks for outside a deployment: a reactivation, a reboot or a rollback.
// It uses only systems that the host has, asks nothing of the deployer's store, and changes no file.
//
// Planning one changes nothing. Host.Deploy carries out its Request, over the same connection or a later one, and
// gives ErrSystemMoved if the host has got another system since.
type Intervention struct {
	Request Request
	// Before is the status that the intervention was planned from.
	Before *Status
}

// Settings are what an intervention takes from a host's deployment.
type Settings struct {
	// Request gives the action, the reboot policy, the specialisation, the checks and the limits.
	// Its System is the deployed one, and may be empty.
	Request Request
	// SecretPaths name the secrets that lie outside SecretsDir.
	SecretPaths []string
}

// PlanReactivation plans to activate the running system again, under a trial. The profile and the hold stay.
func (h *Host) PlanReactivation(ctx context.Context, settings Settings) (Intervention, error) {
	planned, err := h.PlanCheck(ctx, settings)
	planned.Request.Repeat = true
	return planned, err
}

// PlanReboot plans to restart the host into the system of its profile. A system with a kernel that has not booted
// yet, or one that does not run yet, boots on trial where the host allows that.
func (h *Host) PlanReboot(ctx context.Context, settings Settings) (Intervention, error) {
	status, err := h.AwaitIdle(ctx)
	if err != nil {
		return Intervention{}, err
	}
	if status.Boot == "" {
		return Intervention{}, ErrNoSystem
	}
	request := settings.Request
	request.System = nixstore.Path(status.Boot)
	running, err := h.runsVariantOf(ctx, request.System, request.Specialisation, status)
	if err != nil {
		return Intervention{}, err
	}

	// A boot loader may start the base of a specialisation, which only Switch then activates.
	specialised := running && status.Running != status.Boot
	request.Action = Switch
	if !specialised {
		request.Action = Boot
		request.Specialisation = ""
	}
	request.Reboot = RebootNever
	if status.BootNeedsReboot || !running {
		request.Reboot = RebootIfNeeded
	}
	request.restart = true
	return h.intervention(ctx, request, status, settings.SecretPaths)
}

// PlanCheck plans no change at all, so that Host.Deploy only runs the health checks of the running system.
func (h *Host) PlanCheck(ctx context.Context, settings Settings) (Intervention, error) {
	status, err := h.AwaitIdle(ctx)
	if err != nil {
		return Intervention{}, err
	}
	if status.Running == "" {
		return Intervention{}, ErrNoSystem
	}
	request := settings.Request.StayingOn(nixstore.Path(status.Running))
	return h.intervention(ctx, request, status, settings.SecretPaths)
}

// AwaitIdle returns the host's status once no deployment holds it. During one, the host may run a system that it
// will not keep.
func (h *Host) AwaitIdle(ctx context.Context) (*Status, error) {
	for waited := false; ; waited = true {
		status, err := hostjob.Inspect(ctx, h.conn, Query{})
		if waited && ctx.Err() != nil {
			return nil, errors.Join(ErrBusy, ctx.Err())
		}
		if err != nil || !status.Busy {
			return status, err
		}
		if !waited {
			h.emit(Event{Kind: WaitingForHost})
		}
		sleep(ctx, busyPause)
	}
}

// runsVariantOf reports whether a host with that status runs the system, or that specialisation of it.
func (h *Host) runsVariantOf(
	ctx context.Context, system nixstore.Path, specialisation string, status *Status,
) (bool, error) {
	if status.Running == string(system) || specialisation == "" {
		return status.Running == string(system), nil
	}
	variant, err := h.variantOf(ctx, system, specialisation)
	return variant != "" && variant == status.Running, err
}

// variantOf returns the path of a system's specialisation, or "" if it has none of that name.
func (h *Host) variantOf(ctx context.Context, system nixstore.Path, specialisation string) (string, error) {
	status, err := hostjob.Inspect(ctx, h.conn, Query{System: system, Specialisation: specialisation})
	if err != nil {
		return "", err
	}
	return status.Target, nil
}

// intervention turns a request for one of the host's own systems into one that does nothing else.
func (h *Host) intervention(
	ctx context.Context, request Request, status *Status, secretPaths []string,
) (Intervention, error) {
	secrets, err := h.secretsToBlank(ctx, secretPaths)
	if err != nil {
		return Intervention{}, err
	}
	request.intervening = true
	request.basis = status
	request.Files = secrets
	request.Remove = nil
	request.Rebuild = nil
	request.ObeyHold = false
	request.KeepGenerations = 0
	return Intervention{Request: request, Before: status}, request.Validate()
}

// secretsToBlank reads the host's secrets for Redact. Only the host is sure to have them, since their sources may be
// on another machine and a write-only one is not in state. The result has no path, and cannot be placed.
func (h *Host) secretsToBlank(ctx context.Context, paths []string) ([]File, error) {
	secrets, err := hostjob.ReadSecrets(ctx, h.conn, maxBlankedBytes, paths)
	if err != nil {
		return nil, err
	}
	content, err := NewContent(secrets[:min(len(secrets), MaxFileSize)])
	return []File{{Content: content, Secret: true}}, err
}

// checkBasis refuses an intervention on a host whose systems are no longer those that it was planned for.
func (r Request) checkBasis(status *Status) error {
	if r.basis != nil && (status.Running != r.basis.Running || status.Boot != r.basis.Boot) {
		return fmt.Errorf("%w, and now runs %s", ErrSystemMoved, cmp.Or(status.Running, "no system"))
	}
	return nil
}
