package operator

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

const activateHelp = `Activates the system that each host runs again, in turn, and stops at the first failure.

That reruns the activation scripts and starts the units that have stopped or failed. It is tried as in a deployment:
between the hooks, with a new login and the health checks. Nothing is built or copied, and the secrets, the boot
default and a hold stay as they are. If any of the hosts cannot be reached, none is changed.`

func activateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "activate HOSTS",
		Short: "Activate the running system of hosts again, one at a time",
		Long:  activateHelp,
		Example: `  cloudless activate web
  cloudless activate --group app --yes`,
		RunE: func(cmd *cobra.Command, names []string) error {
			hosts, err := selectHosts(cmd, names)
			if err != nil {
				return err
			}
			plan := func(ctx context.Context, h *host) (step, error) { return planActivation(ctx, cmd, h) }
			return change{verb: "Activate", plan: plan}.run(cmd, hosts)
		},
	}
	addSkipFlags(cmd)
	return asksFirst(takesHosts(cmd))
}

func planActivation(ctx context.Context, cmd *cobra.Command, h *host) (step, error) {
	settings := readSettings(cmd, h)
	var planned deploy.Intervention
	err := h.look(ctx, func(ctx context.Context, conn *deploy.Host) (err error) {
		planned, err = conn.PlanReactivation(ctx, settings.Settings)
		return err
	})
	run := func(ctx context.Context, events func(deploy.Event)) (string, error) {
		return h.intervene(ctx, settings, planned.Request, events)
	}
	return step{lines: []string{"activates " + systemLabel(planned.Request.System) + " again"}, run: run}, err
}
