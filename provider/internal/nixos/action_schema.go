package nixos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/action/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/action/schema"
	resourceschema "github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// An actionKind is what tells one hostAction from another.
type actionKind struct {
	suffix, description string
	// attributes are those that only this kind has.
	attributes map[string]schema.Attribute
	plan       func(*deploy.Host, context.Context, deploy.Settings) (deploy.Intervention, error)
}

var rebootKind = actionKind{
	suffix: "_nixos_reboot",
	description: "Reboots a NixOS host over SSH, waits until it is back, and checks its units and its health. " +
		"A system with a new kernel, or one that does not run yet, boots on trial where the host allows that.",
	attributes: map[string]schema.Attribute{
		"instance_id": schema.StringAttribute{
			MarkdownDescription: "The Fluence VM of this ID is restarted if it hangs in a trial boot.",
			Optional:            true,
		},
		"specialisation": schema.StringAttribute{
			MarkdownDescription: "If the host runs this specialisation, it does so again after the reboot.",
			Optional:            true,
			Validators:          optionalRule("Invalid specialisation", deploy.CheckSpecialisation),
		},
		"boot_timeout": schema.StringAttribute{
			MarkdownDescription: "How long the host has to start its services. A system that boots on trial must " +
				"also pass its health checks in this time, or the host restarts into the old one. Defaults to `5m`.",
			Optional:   true,
			Validators: durationRule(),
		},
	},
	plan: (*deploy.Host).PlanReboot,
}

var activateKind = actionKind{
	suffix: "_nixos_activate",
	description: "Activates the system that a NixOS host runs once more, under the same trial as a deployment. " +
		"That reruns its activation scripts and starts the units that have stopped or failed. " +
		"It copies nothing, and changes neither secrets nor the boot default.",
	attributes: map[string]schema.Attribute{
		"activation_timeout": schema.StringAttribute{
			MarkdownDescription: "The host stops an activation that takes longer. Defaults to `10m`.",
			Optional:            true,
			Validators:          durationRule(),
		},
		"confirm_timeout": schema.StringAttribute{
			MarkdownDescription: "The new login and all health checks must fit in this time. Defaults to `60s`.",
			Optional:            true,
			Validators:          durationRule(),
		},
	},
	plan: (*deploy.Host).PlanReactivation,
}

func (a *hostAction) Schema(ctx context.Context, _ action.SchemaRequest, resp *action.SchemaResponse) {
	// An action can take a resource's attributes, as long as they are neither computed nor have a default.
	healthChecks := deploymentActivation()["health_checks"].(resourceschema.ListNestedAttribute)
	healthChecks.MarkdownDescription = "Checks that must pass afterwards, in order. " +
		"Each is tried again until its timeout."
	attributes := map[string]schema.Attribute{
		"host": deploymentTarget()["host"],
		"host_key": schema.StringAttribute{
			MarkdownDescription: "The key that the host must show: the `host_key` of its deployment or module. " +
				"An action has no state in which to pin one. `ssh.host_key` wins over it.",
			Required:   true,
			Validators: strictRule("Invalid SSH host key", checkHostKey),
		},
		"ssh":           sshAttribute(),
		"health_checks": healthChecks,
		"ignore_failed_units": unitsAttribute("Units whose failure does not fail the action. `*` and `?` match as "+
			"in a shell. A unit that had failed before does not either.", deploy.ParseUnitPattern),
	}
	for name, attribute := range deploymentRollout() {
		attributes[name] = attribute
	}
	for name, attribute := range a.kind.attributes {
		attributes[name] = attribute
	}

	limits := timeouts.BlockWithOpts(ctx, timeouts.Opts{
		InvokeDescription: "How long the action may take, without its hooks and the wait for its turn. " +
			"Defaults to `30m`.",
	}).(schema.SingleNestedBlock)
	limits.MarkdownDescription = "Time limits, waits for the host included."
	resp.Schema = schema.Schema{
		MarkdownDescription: a.kind.description,
		Attributes:          attributes,
		Blocks:              map[string]schema.Block{"timeouts": limits},
	}
}
