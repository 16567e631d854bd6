package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

const (
	toFlag     = "to"
	rebootFlag = "reboot"
)

const rollbackHelp = `Takes hosts back to their previous system, one at a time, and stops at the first failure.

The host has that system already, so this needs no build, no flake and no Nix on this machine. It is tried as in a
deployment: between the hooks, with a new login and the health checks, and undone if any of that fails.
Secrets and runtime values stay as they are, and so does data.

The host is then held: plans warn of that, and applies do not bring back the system that was left. Any other system
deploys and ends the hold, and so does "cloudless release".

Of several hosts, those that are held already are left alone. Name one by itself to take it further back.`

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback HOSTS",
		Short: "Take hosts back to their previous system, and hold them there",
		Long:  rollbackHelp,
		Example: `  cloudless rollback web
  cloudless rollback web --to 41      # a number from "cloudless generations web"
  cloudless rollback --group app
  cloudless rollback db --reboot      # the old kernel too`,
		RunE: runRollback,
	}
	cmd.Flags().Int(toFlag, 0, "go to the generation with this `NUMBER`")
	cmd.Flags().Bool(rebootFlag, false, "reboot if the old system needs that, whatever the deployment's reboot says")
	addSkipFlags(cmd)
	return asksFirst(takesHosts(cmd))
}

func runRollback(cmd *cobra.Command, names []string) error {
	generation, _ := cmd.Flags().GetInt(toFlag)
	if cmd.Flags().Changed(toFlag) && generation < 1 {
		return usageError("--to takes the number of a generation, as `cloudless generations HOST` lists them")
	}
	hosts, err := selectHosts(cmd, names)
	if err != nil {
		return err
	}
	// A command that is repeated after it has stopped halfway must not take the first hosts back twice.
	skipHeld := len(hosts) > 1 && generation == 0
	note := "Secrets and runtime values stay as they are, and so does data."
	if len(hosts) > 1 {
		note += "\nEach host leaves what it runs. If a rollout stopped halfway, name only the hosts that it reached."
	}
	return change{
		verb: "Roll back",
		plan: func(ctx context.Context, h *host) (step, error) {
			return planRollback(ctx, cmd, h, generation, skipHeld)
		},
		// A host that the bad system has taken off the network is no reason to leave that system on the others.
		despiteFailures: true,
		note:            note,
	}.run(cmd, hosts)
}

func planRollback(ctx context.Context, cmd *cobra.Command, h *host, generation int, skipHeld bool) (step, error) {
	settings := readSettings(cmd, h)
	wanted := &settings.Request
	if reboot, _ := cmd.Flags().GetBool(rebootFlag); reboot && wanted.Reboot != deploy.RebootAlways {
		wanted.Reboot = deploy.RebootIfNeeded
		if !wanted.Action.Installs() {
			wanted.Action = deploy.Switch
		}
	}
	wanted.Reset = h.machineReset()

	var rollback deploy.Rollback
	err := h.look(ctx, func(ctx context.Context, conn *deploy.Host) error {
		if skipHeld {
			status, err := conn.AwaitIdle(ctx)
			if err != nil {
				return err
			}
			// A rollback that was killed leaves a hold on the system that the host has returned to.
			if status.Held != "" && status.Held != wanted.Action.System(status) && status.Held != status.Boot {
				return skip("is held already, and " + describeSystems(status) + ". Name it alone to go further back.")
			}
		}
		var err error
		rollback, err = conn.PlanRollback(ctx, settings.Settings, generation)
		if errors.Is(err, deploy.ErrAlreadyThere) {
			return skip(fmt.Sprintf("is on the system of generation %d already.", generation))
		}
		return err
	})
	if err != nil {
		return step{}, err
	}
	run := func(ctx context.Context, events func(deploy.Event)) (string, error) {
		report, err := h.intervene(ctx, settings, rollback.Request, events)
		if err != nil {
			return report, err
		}
		return joinLines("\n", report, describeHold(h, rollback)), nil
	}
	return step{lines: describeRollback(rollback), run: run}, nil
}

func describeRollback(rollback deploy.Rollback) []string {
	request := rollback.Request
	lines := []string{fmt.Sprintf("from %s to %s, of generation %d",
		systemLabel(rollback.Left), systemLabel(request.System), rollback.Generation)}
	if !rollback.LeftSince.IsZero() {
		lines = append(lines, "It has had the present system since "+rollback.LeftSince.Format(time.DateTime+" MST")+".")
	}
	switch request.Reboot {
	case deploy.RebootAlways:
		lines = append(lines, "The host reboots.")
	case deploy.RebootIfNeeded:
		lines = append(lines, "The host reboots if that system needs it.")
	}
	switch request.Action {
	case deploy.Boot:
		lines = append(lines, `As its action is "boot", the system runs only after a reboot.`)
	case deploy.Test:
		lines = append(lines, `As its action is "test", the boot default stays.`)
	}
	if request.NoRollback {
		lines = append(lines, "As it has rollback = false, there is no trial.")
	}
	return lines
}

// describeHold says what the next apply will do to a host that has been rolled back.
func describeHold(h *host, rollback deploy.Rollback) string {
	if rollback.Hold == "" {
		return "Its hold has ended."
	}
	text := fmt.Sprintf("It is held: no apply brings back %s until `cloudless release %s`.",
		systemLabel(rollback.Hold), h.Label)
	if h.SystemPath != string(rollback.Hold) && h.SystemPath != string(rollback.Request.System) {
		text += fmt.Sprintf("\nWarning: the state has another system, %s, which an apply does deploy.",
			systemLabel(h.SystemPath))
	}
	return text
}

func releaseCommand() *cobra.Command {
	return asksFirst(takesHosts(&cobra.Command{
		Use:   "release HOSTS",
		Short: "End the hold of hosts that were rolled back",
		Long: `Ends the hold that "cloudless rollback" has put on hosts. They go on running what they run, and the next apply
deploys the configured system, even if that is the one that was left.

A corrected system needs no release: any other system deploys, and ends the hold.`,
		Example: `  cloudless release web
  cloudless release --all --yes`,
		RunE: func(cmd *cobra.Command, names []string) error {
			hosts, err := selectHosts(cmd, names)
			if err != nil {
				return err
			}
			return change{verb: "Release", plan: planRelease, despiteFailures: true}.run(cmd, hosts)
		},
	}))
}

func planRelease(ctx context.Context, h *host) (step, error) {
	var held string
	err := h.look(ctx, func(ctx context.Context, conn *deploy.Host) error {
		status, err := conn.AwaitIdle(ctx)
		if err != nil {
			return err
		}
		if held = status.Held; held == "" {
			return skip("is not held.")
		}
		return nil
	})
	run := func(ctx context.Context, _ func(deploy.Event)) (string, error) {
		release := func(ctx context.Context, conn *deploy.Host) error { return conn.Release(ctx) }
		if err := h.look(ctx, release); err != nil {
			return "", err
		}
		return "is no longer held", nil
	}
	return step{lines: []string{"the next apply may bring back " + systemLabel(held)}, run: run}, err
}
