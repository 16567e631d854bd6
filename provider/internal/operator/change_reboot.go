package operator

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

const hardFlag = "hard"

const rebootHelp = `Reboots hosts one at a time, and stops at the first failure.

Each host gets its before hooks, reboots, and must come back, start its units and pass its health checks. Its after
hooks then run, and the next host begins. A system with a new kernel, or one that does not run yet, boots on trial
where the host allows that. If any of the hosts cannot be reached, none is rebooted.

--hard is for a host that no longer answers. It has Fluence restart the VM, with the key in FLUENCE_API_KEY. The host
may get no time to shut down, and there are no before hooks and no trial.`

func rebootCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reboot HOSTS",
		Short: "Reboot hosts one at a time, with health checks",
		Long:  rebootHelp,
		Example: `  cloudless reboot web
  cloudless reboot --group app --yes
  cloudless reboot db --hard`,
		RunE: func(cmd *cobra.Command, names []string) error {
			hosts, err := selectHosts(cmd, names)
			if err != nil {
				return err
			}
			if hard, _ := cmd.Flags().GetBool(hardFlag); hard {
				return runHardReboot(cmd, hosts)
			}
			plan := func(ctx context.Context, h *host) (step, error) { return planReboot(ctx, cmd, h) }
			return change{verb: "Reboot", plan: plan}.run(cmd, hosts)
		},
	}
	cmd.Flags().Bool(hardFlag, false, "have Fluence restart the VM, which needs no answer from the host")
	addSkipFlags(cmd)
	return asksFirst(takesHosts(cmd))
}

func planReboot(ctx context.Context, cmd *cobra.Command, h *host) (step, error) {
	settings := readSettings(cmd, h)
	settings.Request.Reset = h.machineReset()
	var planned deploy.Intervention
	err := h.look(ctx, func(ctx context.Context, conn *deploy.Host) (err error) {
		planned, err = conn.PlanReboot(ctx, settings.Settings)
		return err
	})
	if err != nil {
		return step{}, err
	}

	line := "reboots into " + systemLabel(planned.Before.Boot)
	if planned.Request.Specialisation == "" && planned.Before.Running != planned.Before.Boot {
		line += ", and so leaves " + systemLabel(planned.Before.Running)
	}
	run := func(ctx context.Context, events func(deploy.Event)) (string, error) {
		return h.intervene(ctx, settings, planned.Request, events)
	}
	return step{lines: append([]string{line}, warnOfSecretsInMemory(settings)...), run: run}, nil
}

// warnOfSecretsInMemory names the secrets that a restart loses, since the command cannot send them again.
func warnOfSecretsInMemory(settings changeSettings) []string {
	var lines []string
	for _, path := range settings.SecretPaths {
		for _, folder := range []string{"/run/", "/var/run/", "/dev/shm/"} {
			if strings.HasPrefix(path, folder) {
				lines = append(lines, fmt.Sprintf("Warning: %s is in memory, and is gone until the next apply.", path))
			}
		}
	}
	return lines
}
