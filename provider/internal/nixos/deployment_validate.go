package nixos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
)

// ValidateConfig applies the engine's rules that span several arguments. The schema has those for one.
func (*deploymentResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var config deploymentModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	if resp.Diagnostics.HasError() {
		return
	}
	config.validateAction(ctx, &resp.Diagnostics)
	config.validateCheckTimeouts(ctx, &resp.Diagnostics)
	config.validateFiles(ctx, &resp.Diagnostics)
	config.validateRootKeys(&resp.Diagnostics)
	config.validateBuild(&resp.Diagnostics)
	if arguments := config.rebuildArguments(); isKnown(ctx, arguments) {
		if _, err := rebuild.ParseArguments(knownStrings(arguments)); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("nixos_rebuild").AtName("arguments"),
				"Invalid arguments for nixos-rebuild", deploy.Sentence(err))
		}
	}
}

func (m deploymentModel) validateAction(ctx context.Context, diags *diag.Diagnostics) {
	switch err := m.request(ctx).CheckAction(); {
	case errors.Is(err, deploy.ErrRebootAfterTest):
		diags.AddAttributeError(path.Root("reboot"), "A reboot would undo the deployment", deploy.Sentence(err))
	case errors.Is(err, deploy.ErrSpecialisationAtBoot):
		diags.AddAttributeError(path.Root("specialisation"), "A specialisation needs activation", deploy.Sentence(err))
	}
}

// validateCheckTimeouts compares each check with the longest time that the host may wait for a confirmation.
func (m deploymentModel) validateCheckTimeouts(ctx context.Context, diags *diag.Diagnostics) {
	if m.Rollback.Equal(types.BoolValue(false)) || m.ConfirmTimeout.IsUnknown() || m.BootTimeout.IsUnknown() ||
		m.Reboot.IsUnknown() {
		return
	}
	name, window := "confirm_timeout", cmp.Or(duration(m.ConfirmTimeout), deploy.DefaultConfirmTimeout)
	bootWindow := cmp.Or(duration(m.BootTimeout), deploy.DefaultBootTimeout)
	if m.reboot() != deploy.RebootNever && bootWindow > window {
		name, window = "boot_timeout", bootWindow
	}
	for i, check := range m.healthChecks(ctx) {
		if check.Timeout > window {
			diags.AddAttributeWarning(path.Root("health_checks").AtListIndex(i).AtName("timeout"),
				"A health check cannot use its whole timeout",
				fmt.Sprintf("The host goes back after %s, which is %s. Raise that above %s.", name, window, check.Timeout))
		}
	}
}

func (m deploymentModel) validateFiles(ctx context.Context, diags *diag.Diagnostics) {
	if values := m.RuntimeValues.UnderlyingValue(); values != nil && !values.IsNull() && !values.IsUnknown() {
		switch values.(type) {
		case types.Object, types.Map:
		default:
			diags.AddAttributeError(path.Root("runtime_values"), "Invalid runtime_values",
				`Give an object or a map, such as { peer = "10.0.0.2" }, and not its JSON text.`)
		}
	}

	files, _ := m.files(ctx)
	if len(files) > 0 && files[0].Path == deploy.ValuesPath && !files[0].Secret && isKnown(ctx, m.RuntimeValues) {
		if _, err := m.content(ctx, files[0]); err != nil {
			diags.AddAttributeError(files[0].argument, "Invalid runtime_values", deploy.Sentence(err))
		}
	}
	validateSecrets(files, diags)
}

func parseDuration(text string) (time.Duration, error) {
	parsed, err := time.ParseDuration(normalDuration(text))
	if err != nil || parsed <= 0 || parsed > 24*time.Hour {
		const rule = `a duration above zero and up to 24 hours, with a unit, such as "90s" or "5m"`
		return 0, fmt.Errorf("%q is not %s", text, rule)
	}
	return parsed, nil
}

// normalDuration respells "1M 30S" as Go reads it.
func normalDuration(text string) string {
	return strings.ToLower(strings.Join(strings.Fields(text), ""))
}

func durationRule() []validator.String { return strictRule("Invalid duration", parses(parseDuration)) }

func checkNotBlank(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it cannot be empty")
	}
	return nil
}
