package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
)

// rebuild lets nixos-rebuild copy and activate. One job places the files before it. Another, after it, gives them
// to owners that the system has only just made, restarts their units and prunes generations.
func (d *deployment) rebuild(ctx context.Context, request Request) error {
	var (
		wanted Changes
		// needed is false where the engine can do it all: for files, and for pruning.
		needed bool
	)
	err := d.converge(ctx, request, func(request Request, status *Status) Changes {
		wanted = Plan(request, status)
		needed = wanted.ChangesSystem() || (wanted.Install && request.Reinstall)
		if !needed {
			return wanted
		}
		request.NoRollback = true
		return Changes{Request: request, Before: status, Files: wanted.Files, Dormant: true}
	})
	if err != nil || !needed {
		return err
	}

	before := d.outcome.Status
	started, runErr := d.host.runRebuild(ctx, request)
	if err := d.host.reconnect(ctx); err != nil {
		return cmp.Or(runErr, err)
	}
	d.systemChanged = true
	notRestarted := slices.DeleteFunc(wanted.RestartUnits, func(unit string) bool {
		return slices.Contains(started, unit)
	})

	var mismatch error
	err = d.converge(ctx, request.fulfilled(), func(request Request, status *Status) Changes {
		request.NoRollback = true
		changes := Plan(request, status)
		mismatch = nil
		if changes.ChangesSystem() {
			found := cmp.Or(request.Action.System(status), "no system")
			mismatch = fmt.Errorf("nixos-rebuild left the host with %s, but system is %s; "+
				"give both the same flake and arguments", found, request.System)
			changes.Dormant = true
		}
		changes.Activate = false
		changes.Install = changes.Install && mismatch == nil && runErr == nil
		changes.restart(notRestarted...)
		return changes
	})
	if after := d.outcome.Status; after.Running != before.Running || after.Boot != before.Boot {
		d.outcome.Ending = Applied
	}
	return cmp.Or(runErr, err, mismatch)
}

// runRebuild runs nixos-rebuild, and returns the units that its activation has started.
func (h *Host) runRebuild(ctx context.Context, request Request) (started []string, _ error) {
	action := string(cmp.Or(request.Action, Switch))
	h.emit(Event{Kind: Rebuilding, Subject: action})
	built, _, err := lookUpSystem(ctx, request.Store, request.System)
	if err != nil {
		return nil, err
	}
	arguments := request.Rebuild.Arguments
	if request.InstallBootloader {
		arguments = append(slices.Clone(arguments), "--install-bootloader")
	}

	return runBlanked(ctx, request.Files, rebuild.Request{
		Conn:           h.conn,
		System:         string(request.System),
		Built:          built,
		Flake:          request.Rebuild.Flake,
		Arguments:      arguments,
		Action:         action,
		Specialisation: request.Specialisation,
		Substitute:     request.Substitute,
		Output:         h.emitLines(RebuildOutput),
	})
}

// runBlanked is rebuild.Run with the secrets blanked in Output and in the error. It returns the units that the
// activation has started.
func runBlanked(ctx context.Context, secrets []File, request rebuild.Request) (started []string, _ error) {
	const maxWaitingLines = 1024
	live := liveOutput{files: secrets, show: request.Output}
	lines := make(chan string, maxWaitingLines)
	request.Output = func(line string) {
		started = append(started, startedUnits(line)...)
		lines <- line
	}
	var err error
	go func() {
		defer close(lines)
		err = rebuild.Run(ctx, request)
	}()
	for line := range lines {
		// With large secrets blanking is slow, so the lines that have come meanwhile are blanked together.
		batch := []string{line}
		for range len(lines) {
			batch = append(batch, <-lines)
		}
		live.add(batch)
	}
	if err != nil {
		return started, redactedError{err, Redact(err.Error(), secrets)}
	}
	return started, nil
}

// RebuildByHand runs nixos-rebuild for an operator once no deployment holds the host, and does nothing beside it.
// It fills in the request's Conn, and blanks the host's secrets in Output and in the error.
func (h *Host) RebuildByHand(ctx context.Context, request rebuild.Request, secretPaths []string) error {
	if _, err := h.AwaitIdle(ctx); err != nil {
		return err
	}
	secrets, err := h.secretsToBlank(ctx, secretPaths)
	if err != nil {
		return err
	}
	request.Conn = h.conn
	_, err = runBlanked(ctx, secrets, request)
	return err
}

// startedUnits returns the units that a line of switch-to-configuration says it started.
func startedUnits(line string) []string {
	switch lead, units, _ := strings.Cut(strings.TrimSpace(line), ": "); lead {
	case "starting the following units", "restarting the following units", "the following new units were started":
		return strings.Split(units, ", ")
	}
	return nil
}

// A redactedError is an error whose text has been cleared of secrets.
type redactedError struct {
	err  error
	text string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.err }
