package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// hardRebootTimeout is how long Fluence and the host have together, until the host lets us in again.
const hardRebootTimeout = 15 * time.Minute

// vmID returns the ID of the host's Fluence VM, or "" if its instance_id is not one.
func (h *host) vmID() string { return fluence.CurrentVM(h.InstanceID) }

// machineReset returns what restarts a host that hangs in a trial boot, or nil if Fluence cannot be asked for that.
func (h *host) machineReset() func(context.Context) error {
	client, err := fluenceClient()
	if err != nil || h.vmID() == "" {
		return nil
	}
	return func(ctx context.Context) error { return client.RestartVM(ctx, h.vmID()) }
}

func runHardReboot(cmd *cobra.Command, hosts []*host) error {
	for _, h := range hosts {
		if h.vmID() == "" {
			return fmt.Errorf("%s has no instance_id of a Fluence VM, so Fluence cannot restart it. "+
				"Leave out --hard, or use the console of its provider", h.Label)
		}
	}
	client, err := fluenceClient()
	if err != nil {
		return err
	}
	return change{
		verb: "Hard-reboot",
		plan: func(ctx context.Context, h *host) (step, error) { return planHardReboot(ctx, cmd, client, h) },
		note: "A host may get no time to shut down, and no before hook takes it out of service.",
	}.run(cmd, hosts)
}

func planHardReboot(ctx context.Context, cmd *cobra.Command, client *fluence.Client, h *host) (step, error) {
	settings := readSettings(cmd, h)
	vm, err := client.VM(ctx, h.vmID())
	if err != nil {
		return step{}, fmt.Errorf("%s: cannot find its VM: %w", h.Label, withFluenceAdvice(err))
	}
	reboot := hardReboot{host: h, client: client, settings: settings}
	line := fmt.Sprintf("Fluence restarts the VM %s, whose status is %s", vm.Name, vm.Status)
	return step{lines: append([]string{line}, warnOfSecretsInMemory(settings)...), run: reboot.run}, nil
}

// A hardReboot restarts one host through Fluence.
type hardReboot struct {
	host     *host
	client   *fluence.Client
	settings changeSettings
}

func (r hardReboot) run(ctx context.Context, events func(deploy.Event)) (string, error) {
	h := r.host
	before := r.statusIfAnswering(ctx)
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s: interrupted. The host was not changed", h.Label)
	}
	restarting, cancel := context.WithTimeout(ctx, hardRebootTimeout)
	defer cancel()

	events(deploy.Event{Kind: deploy.Rebooting})
	seen, err := r.client.RestartAndAwaitVM(restarting, h.vmID(), func(fluence.VM) {})
	if err != nil {
		return "", fmt.Errorf("%s: Fluence was not seen to restart the VM: %w\n\nA restart that it has accepted goes on",
			h.Label, withFluenceAdvice(err))
	}
	conn, err := r.awaitHost(restarting, before.BootID, events)
	if err != nil {
		return "", fmt.Errorf("%w\n\nFluence has accepted the restart. The VM's console shows how far it has come",
			h.explain(ctx, err))
	}
	defer conn.Close()

	report, err := r.check(ctx, conn, before)
	if !seen && before.BootID == "" {
		report = joinLines("\n", report, "Warning: Fluence never showed the VM as restarting. Check its uptime.")
	}
	return report, err
}

// statusIfAnswering gives an empty status for a host that does not answer.
func (r hardReboot) statusIfAnswering(ctx context.Context) *deploy.Status {
	ctx, cancel := context.WithTimeout(ctx, r.host.access.timeout)
	defer cancel()
	conn, err := r.host.openOnce(ctx)
	if err != nil {
		return &deploy.Status{}
	}
	defer conn.Close()
	status, err := conn.Inspect(ctx, deploy.Query{})
	if err != nil {
		return &deploy.Status{}
	}
	return status
}

// awaitHost returns a connection to the host in another boot than the one with that ID.
func (r hardReboot) awaitHost(ctx context.Context, oldBoot string, events func(deploy.Event)) (*deploy.Host, error) {
	routes, err := r.host.routes()
	if err != nil {
		return nil, err
	}
	routes.Timeout = hardRebootTimeout
	conn, err := deploy.Open(ctx, routes, events)
	if err != nil {
		return nil, err
	}
	if err := conn.AwaitOtherBoot(ctx, oldBoot); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// check judges a host that is back as any reboot does, and runs the after hooks that it is still owed.
func (r hardReboot) check(ctx context.Context, conn *deploy.Host, before *deploy.Status) (string, error) {
	var warning string
	err := conn.CheckBoot(ctx, r.settings.Request, before.FailedUnits)
	if failure, ok := errors.AsType[*deploy.Failure](err); ok && before.BootID == "" {
		// The host did not say which units had failed before, so these may have nothing to do with the restart.
		warning = "Warning: these units have failed: " + strings.Join(failure.FailedUnits, ", ")
	} else if err != nil {
		return "", r.host.explain(ctx, err)
	}
	planned, err := conn.PlanCheck(ctx, r.settings.Settings)
	if err != nil {
		return warning, r.host.explain(ctx, err)
	}
	report, err := r.host.interveneOver(ctx, conn, r.settings, planned.Request)
	return joinLines("\n", report, warning), err
}
