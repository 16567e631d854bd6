package nixos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

// Rollouts holds the rollout groups that the deployments of a provider block have named in one plan or apply.
type Rollouts struct{ groups rollout.Groups }

func (r *Rollouts) rolloutGroups() *rollout.Groups { return &r.groups }

// groupsFrom finds the groups in what the provider hands to Configure, which is nil during validation.
func groupsFrom(providerData any) *rollout.Groups {
	if data, ok := providerData.(interface{ rolloutGroups() *rollout.Groups }); ok {
		return data.rolloutGroups()
	}
	return nil
}

type rolloutModel struct {
	Group       types.String `tfsdk:"group"`
	MaxParallel types.Int64  `tfsdk:"max_parallel"`
	Soak        types.String `tfsdk:"soak"`
}

type hookModel struct {
	Command types.String `tfsdk:"command"`
	Local   types.Bool   `tfsdk:"local"`
	Timeout types.String `tfsdk:"timeout"`
}

func deploymentRollout() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"rollout": schema.SingleNestedAttribute{
			MarkdownDescription: "Changes the hosts of a group a few at a time. The first goes alone, and after " +
				"a failure no further one is changed. All members must give the same settings.",
			Optional: true,
			Attributes: map[string]schema.Attribute{
				"group": schema.StringAttribute{
					MarkdownDescription: "The name that the group's deployments share, in any module.",
					Required:            true,
					Validators:          strictRule("Invalid rollout group", checkGroupName),
				},
				"max_parallel": schema.Int64Attribute{
					MarkdownDescription: "How many hosts may change at once, after the first. Defaults to `1`.",
					Optional:            true,
					Validators:          []validator.Int64{int64validator.Between(1, 1_000_000)},
				},
				"soak": schema.StringAttribute{
					MarkdownDescription: "How long a host's health checks must go on passing before it is " +
						"confirmed. It is added to `confirm_timeout` and `boot_timeout`. Defaults to `0s`.",
					Optional:   true,
					Validators: optionalRule("Invalid duration", parses(parseSoak)),
				},
			},
		},
		"hooks": schema.SingleNestedAttribute{
			MarkdownDescription: "Commands that take the host out of service and put it back. They are told " +
				"`CLOUDLESS_HOST`, `CLOUDLESS_GROUP`, `CLOUDLESS_FIRST_DEPLOY`, `CLOUDLESS_OLD_SYSTEM` and " +
				"`CLOUDLESS_NEW_SYSTEM`.",
			Optional: true,
			Attributes: map[string]schema.Attribute{
				"before": hooksAttribute("Run in order before a system is activated, a file changes or the host " +
					"reboots. If one fails, the host is not changed."),
				"after": hooksAttribute("Run in order once the host is well again, also after a rollback or " +
					"Ctrl-C, or else by the next apply. They are also told `CLOUDLESS_RUNNING_SYSTEM` and " +
					"`CLOUDLESS_OUTCOME`: `applied`, `rolled-back` or `unchanged`."),
			},
		},
	}
}

func hooksAttribute(description string) schema.Attribute {
	return schema.ListNestedAttribute{
		MarkdownDescription: description,
		Optional:            true,
		Validators:          []validator.List{listvalidator.NoNullValues()},
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"command": schema.StringAttribute{
				MarkdownDescription: "Runs under `/bin/sh`, and succeeds by exiting with 0.",
				Required:            true,
				Validators:          strictRule("Invalid hook", deploy.CheckCommand),
			},
			"local": schema.BoolAttribute{
				MarkdownDescription: "Runs the command on the machine that runs Terraform, in its working " +
					"directory. By default it runs on the host, as root.",
				Optional: true,
			},
			"timeout": schema.StringAttribute{
				MarkdownDescription: "The command is stopped, and has failed, after this time. Defaults to `5m`.",
				Optional:            true,
				Validators:          durationRule(),
			},
		}},
	}
}

func checkGroupName(name string) error {
	const maxLength = 200
	if len(name) > maxLength || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New(`a group's name is one short line, such as "app"`)
	}
	return checkNotBlank(name)
}

// parseSoak is parseDuration, but also takes zero for no soak.
func parseSoak(text string) (time.Duration, error) {
	if parsed, err := time.ParseDuration(normalDuration(text)); err == nil && parsed == 0 {
		return 0, nil
	}
	return parseDuration(text)
}

// joinGroup returns the deployment's rollout group, or nil if it has none or its settings are not known yet.
// The CLI plans every deployment, also one without changes, so a plan finds each member that disagrees.
func (r *deploymentResource) joinGroup(ctx context.Context, m deploymentModel, diags *diag.Diagnostics) *rollout.Group {
	settings, set := objectAs[rolloutModel](ctx, m.Rollout)
	if r.groups == nil || !set || !isKnown(ctx, m.Rollout) {
		return nil
	}
	soak, _ := parseSoak(settings.Soak.ValueString())
	group, err := r.groups.Join(trimmed(settings.Group), m.memberName(), rollout.Settings{
		MaxParallel: int(settings.MaxParallel.ValueInt64()),
		Soak:        soak,
	})
	if err != nil {
		diags.AddAttributeError(path.Root("rollout"), "The members of a rollout group disagree", deploy.Sentence(err)+
			"\n\nGive them all the same rollout, from a local value for example, or give each kind its own group.")
	}
	return group
}

// stopOnError stops the group if the deployment has failed, also where that was before it reached the host.
func (m deploymentModel) stopOnError(group *rollout.Group, diags *diag.Diagnostics) {
	if diags.HasError() {
		group.Stop(m.memberName())
	}
}

func (m deploymentModel) memberName() string { return cmp.Or(trimmed(m.Host), "a new host") }

func (m deploymentModel) hooks(ctx context.Context) rollout.Hooks {
	read := func(name string) []deploy.Hook {
		var hooks []deploy.Hook
		list, _ := m.Hooks.Attributes()[name].(types.List)
		for i, element := range list.Elements() {
			hook, _ := objectAs[hookModel](ctx, element)
			hooks = append(hooks, deploy.Hook{
				Name:    fmt.Sprintf("hooks.%s[%d]", name, i),
				Command: hook.Command.ValueString(),
				Local:   hook.Local.ValueBool(),
				Timeout: duration(hook.Timeout),
			})
		}
		return hooks
	}
	return rollout.Hooks{Before: read("before"), After: read("after")}
}

// owesAfterHooks reports whether the host was left drained, and warns of it, since the plan shows no other reason.
func (p *planner) owesAfterHooks(ctx context.Context) bool {
	owed := p.private.Drained && len(p.plan.hooks(ctx).After) > 0
	if owed {
		p.diags.AddAttributeWarning(path.Root("hooks"), "A host is still drained",
			trimmed(p.state.Host)+" has not had its after hooks since it was last drained. "+
				"The apply runs them once the host is well.")
	}
	return owed
}

// member returns the deployment's part in its rollout, all but its Timeout.
func (a *applier) member(ctx context.Context, report reporter) rollout.Member {
	name := a.plan.memberName()
	address, _ := remote.ParseAddress(name)
	return rollout.Member{
		Name:        name,
		Address:     address.Name,
		Group:       a.joinGroup(ctx, a.plan, a.diags),
		Hooks:       a.plan.hooks(ctx),
		FirstDeploy: a.prior == nil,
		Drained:     a.private.Drained,
		Unfinished:  a.private.Unfinished,
		Events: func(event deploy.Event) {
			if event.Kind == deploy.PlacingFile {
				a.written = append(a.written, event.Subject)
			}
			report.observe(event)
		},
	}
}

// report adds the diagnostics of a deployment's result.
func (a *applier) report(name string, result rollout.Result) {
	for _, warning := range result.Warnings {
		a.diags.AddWarning("Deployment to "+name, warning)
	}
	if result.Err != nil {
		a.diags.AddError(result.Explain(name))
	}
	if result.AfterErr != nil {
		a.diags.AddError(result.ExplainAfter(name))
	} else if result.Drained {
		a.diags.AddWarning("A host is still drained",
			name+" is not known to be well, so its after hooks have not run. The next apply runs them once it is.")
	}
}
