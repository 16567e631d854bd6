package nixos

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval"
)

const defaultConfirmTimeout = "60s"

func (*deploymentResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	attributes := deploymentTarget()
	maps.Copy(attributes, deploymentActivation())
	maps.Copy(attributes, deploymentRollout())
	maps.Copy(attributes, deploymentFiles())
	maps.Copy(attributes, deploymentFacts())
	resp.Schema = schema.Schema{
		MarkdownDescription: "Copies a NixOS system to a host over SSH and activates it. The host goes " +
			"back by itself unless a new login confirms the deployment. Destroying it leaves the host as it is.",
		Blocks: timeoutsBlock(ctx, timeouts.Opts{
			Create:            true,
			CreateDescription: "Limit of the first deployment, such as `20m`. Defaults to `60m`.",
			Update:            true,
			UpdateDescription: "Limit of each later deployment. Defaults to `60m`. With `rollout` or `hooks`, " +
				"either limit starts again after the wait for a turn and the `before` hooks.",
			Read:              true,
			ReadDescription:   "How long a refresh waits for the host before it warns. Defaults to `10s`.",
			Delete:            true,
			DeleteDescription: "Has no effect: destroying a deployment waits for nothing.",
		}),
		Attributes: attributes,
	}
}

func deploymentTarget() map[string]schema.Attribute {
	initialSSH := sshAttribute()
	initialSSH.MarkdownDescription = "Other settings to try when `ssh` does not connect, such as the port and " +
		"user of a fresh machine that the system then changes. `{}` stands for the defaults. The confirmation " +
		"always uses `ssh`."
	return map[string]schema.Attribute{
		"system": schema.StringAttribute{
			MarkdownDescription: "Store path of a NixOS toplevel, or a link to one such as `./result`. One that " +
				"the local store lacks is built from `derivation`, or else sought in this machine's binary caches.",
			Required:   true,
			Validators: strictRule("Invalid system", checkNotBlank),
		},
		"derivation": derivationAttribute("The derivation that makes `system`, from a `cloudless_nixos_system` " +
			"with `build = false`. The plan then builds the system if the host needs it, and otherwise neither " +
			"builds nor fetches it."),
		"derivation_from": derivationFromAttribute(),
		"build_on_target": buildOnTargetAttribute("Builds `derivation` on the host during the apply, and nothing " +
			"on this machine. The plan then cannot tell whether the system builds, nor its `packages` or `changes`. " +
			"A build that fails changes nothing. Turning it on or off plans no change. Defaults to `false`."),
		"host": schema.StringAttribute{
			MarkdownDescription: "`[user@]name[:port]`, an address or an ssh_config alias.",
			Required:            true,
			Validators:          hostValidators(),
		},
		"instance_id": schema.StringAttribute{
			MarkdownDescription: "Identifies the machine. A change from one value to another means a new one: its " +
				"host key is learnt, and it is deployed to. Setting or dropping it keeps the pinned key. " +
				"The Fluence VM of this ID is restarted if it hangs in a trial boot.",
			Optional: true,
		},
		"ssh":         sshAttribute(),
		"initial_ssh": initialSSH,
		"substitute_on_target": schema.BoolAttribute{
			MarkdownDescription: "Lets the host fetch from its own binary caches first; the rest is pushed. The " +
				"system then need not be in the local store, but one with a `derivation` is still built. Defaults " +
				"to `false`.",
			Optional: true,
			Computed: true,
			Default:  booldefault.StaticBool(false),
		},
		"nixos_rebuild": schema.SingleNestedAttribute{
			MarkdownDescription: "Has the real `nixos-rebuild` copy and activate the system, without rollback.",
			Optional:            true,
			Attributes: map[string]schema.Attribute{
				"flake": schema.StringAttribute{
					MarkdownDescription: "What to build when `system` is not in the local store, such as `.#web`. " +
						"It must evaluate to `system`.",
					Optional:   true,
					Validators: optionalRule("Invalid flake", parses(nixeval.ParseFlake)),
				},
				"arguments": schema.ListAttribute{
					MarkdownDescription: "Further arguments for `nixos-rebuild`, such as `--build-host`.",
					ElementType:         types.StringType,
					Optional:            true,
					Validators:          []validator.List{listvalidator.NoNullValues()},
				},
			},
		},
	}
}

func deploymentActivation() map[string]schema.Attribute {
	choice := func(description string, values ...string) schema.Attribute {
		return schema.StringAttribute{
			MarkdownDescription: description,
			Optional:            true,
			Computed:            true,
			Default:             stringdefault.StaticString(values[0]),
			Validators:          []validator.String{stringvalidator.OneOfCaseInsensitive(values...)},
		}
	}
	return map[string]schema.Attribute{
		"action": choice("`switch` (the default) runs the system now and at boot, `boot` only at boot, and `test` "+
			"only until the next boot.",
			string(deploy.Switch), string(deploy.Boot), string(deploy.Test)),
		"reboot": choice("`never` (the default); `if_needed` when the kernel, initrd, modules or parameters "+
			"changed or a switch inhibitor applies; or `always` when the system changed. With `rollback`, the "+
			"system boots once on trial, and becomes the default only when it is confirmed.",
			string(deploy.RebootNever), string(deploy.RebootIfNeeded), string(deploy.RebootAlways)),
		"specialisation": schema.StringAttribute{
			MarkdownDescription: "Activates this specialisation of the system. The profile gets the base system.",
			Optional:            true,
			Validators:          optionalRule("Invalid specialisation", deploy.CheckSpecialisation),
		},
		"install_bootloader": schema.BoolAttribute{
			MarkdownDescription: "Installs the boot loader itself whenever its entries are written, as " +
				"`nixos-rebuild --install-bootloader` does, and once when it is turned on. A system with another " +
				"boot loader than the host's needs it. Defaults to `false`.",
			Optional: true,
		},
		"rollback": schema.BoolAttribute{
			MarkdownDescription: "Whether the host returns to its previous system, secrets and values when the " +
				"deployment fails or is not confirmed. Defaults to `true`.",
			Optional: true,
			Computed: true,
			Default:  booldefault.StaticBool(true),
		},
		"confirm_timeout": schema.StringAttribute{
			MarkdownDescription: "The host goes back by itself unless confirmed within this time of activation " +
				"ending. The new login and all health checks must fit in it. Defaults to `60s`.",
			Optional:   true,
			Computed:   true,
			Default:    stringdefault.StaticString(defaultConfirmTimeout),
			Validators: durationRule(),
		},
		"activation_timeout": schema.StringAttribute{
			MarkdownDescription: "The host stops an activation that takes longer, and goes back. Defaults to " +
				"`10m`, and is at most two thirds of what is left of `timeouts`.",
			Optional:   true,
			Validators: durationRule(),
		},
		"boot_timeout": schema.StringAttribute{
			MarkdownDescription: "A system that boots on trial restarts into the old one unless confirmed within this " +
				"time of its kernel starting. The boot, the new login and all health checks must fit in it. Defaults " +
				"to `5m`, and is at most two thirds of what is left of `timeouts`.",
			Optional:   true,
			Validators: durationRule(),
		},
		"health_checks": schema.ListNestedAttribute{
			MarkdownDescription: "Checks that must pass, in order, before the deployment is confirmed. Each is " +
				"tried again until its timeout.",
			Optional:   true,
			Validators: []validator.List{listvalidator.NoNullValues()},
			NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
				"command": schema.StringAttribute{
					MarkdownDescription: "Runs on the host as root, under `/bin/sh`, and passes by exiting with 0.",
					Optional:            true,
					Validators: append(strictRule("Invalid health check", deploy.CheckCommand),
						stringvalidator.ExactlyOneOf(sibling("url"))),
				},
				"url": schema.StringAttribute{
					MarkdownDescription: "Is fetched from the machine that runs Terraform, and passes with a 2xx " +
						"status after redirects.",
					Optional:   true,
					Validators: strictRule("Invalid health check", parses(deploy.ParseCheckURL)),
				},
				"timeout": schema.StringAttribute{
					MarkdownDescription: "How long the check may take to pass. Defaults to `30s`.",
					Optional:            true,
					Validators:          durationRule(),
				},
			}},
		},
		"ignore_failed_units": unitsAttribute("Units whose failure does not fail the deployment. `*` and `?` "+
			"match as in a shell.", deploy.ParseUnitPattern),
		"keep_generations": schema.Int64Attribute{
			MarkdownDescription: "Once a deployment is confirmed, deletes all but this many generations of the " +
				"system profile. Unset keeps all.",
			Optional:   true,
			Validators: []validator.Int64{int64validator.Between(1, 1_000_000)},
		},
	}
}

func deploymentFiles() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"runtime_values": schema.DynamicAttribute{
			MarkdownDescription: "An object that is written as JSON to `" + deploy.ValuesPath + "`, with no rebuild. " +
				"It is kept in state, and every user of the host can read it.",
			Optional: true,
		},
		"runtime_values_restart_units": unitsAttribute(
			"Units to restart when `runtime_values` changes.", deploy.ParseUnit),
		"root_keys": rootKeysAttribute(),
		"secrets": secretsAttribute("Files that reach the host before activation, by name. " +
			"Their content is kept out of the Nix store, state, plans and logs."),
	}
}

func deploymentFacts() map[string]schema.Attribute {
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Computed: true}
	}
	number := func(description string) schema.Attribute {
		return schema.Int64Attribute{MarkdownDescription: description, Computed: true}
	}
	table := func(description string) schema.Attribute {
		return schema.MapAttribute{MarkdownDescription: description, ElementType: types.StringType, Computed: true}
	}
	return map[string]schema.Attribute{
		"system_path":    text("The store path that `system` stood for when it was deployed."),
		"running_system": text("What `/run/current-system` leads to on the host."),
		"boot_system":    text("What `/nix/var/nix/profiles/system` leads to on the host."),
		"host_key":       text("The host's public SSH key, to which later connections are held."),
		"packages": table("The version of each package in the host's system, so that a plan shows what an " +
			"update changes."),
		"files": table("The condition of each secret and of the values file, by path: `current`, or why " +
			"it will be sent again."),
		"generation": number("The number of the system profile's generation."),
		"closure_size": number("The size of the system's closure in bytes. With `derivation`, that of a new " +
			"system is known only after the apply."),
		"reboot_required": schema.BoolAttribute{
			MarkdownDescription: "Whether the system's kernel, initrd, modules or kernel parameters differ from " +
				"those that the host booted.",
			Computed: true,
		},
		"previous_system": text("The system that the host ran before `running_system`. Null until it has been " +
			"seen to change."),
		"reachable": schema.BoolAttribute{
			MarkdownDescription: "Whether the last refresh or apply could log in and read the host. While it is " +
				"false, the other attributes are as they were last seen.",
			Computed: true,
		},
		"failed_units": schema.SetAttribute{
			MarkdownDescription: "The system units that have failed, or that wait to be restarted after a failure, " +
				"as the last refresh or apply found them. `ignore_failed_units` hides none.",
			ElementType: types.StringType,
			Computed:    true,
		},
		"changes": changesAttribute(),
	}
}

func unitsAttribute(description string, parse func(string) (string, error)) schema.Attribute {
	return schema.SetAttribute{
		MarkdownDescription: description,
		ElementType:         types.StringType,
		Optional:            true,
		Validators: []validator.Set{
			setvalidator.NoNullValues(),
			setvalidator.ValueStringsAre(strictRule("Invalid unit", parses(parse))...),
		},
	}
}

func sibling(name string) path.Expression { return path.MatchRelative().AtParent().AtName(name) }
