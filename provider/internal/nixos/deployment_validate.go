package nixos

import (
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

const maxCheckCommand = 16 << 10

func (*deploymentResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var config deploymentModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	config.validateAction(&resp.Diagnostics)
	config.validateCheckTimeouts(ctx, &resp.Diagnostics)
	config.validateFiles(ctx, &resp.Diagnostics)
	if arguments := config.rebuildArguments(); isKnown(ctx, arguments) {
		if _, err := rebuild.ParseArguments(knownStrings(arguments)); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("nixos_rebuild").AtName("arguments"), "Invalid arguments for nixos-rebuild", sentence(err))
		}
	}
}

func (m deploymentModel) validateAction(diags *diag.Diagnostics) {
	if m.action() == deploy.Test && m.reboot() != deploy.RebootNever {
		diags.AddAttributeError(path.Root("reboot"), "A reboot would undo the deployment",
			`With action = "test" the system runs only until the next boot. Use action = "switch", or reboot = "never".`)
	}
	if m.action() == deploy.Boot && m.specialisation() != "" {
		diags.AddAttributeError(path.Root("specialisation"), "A specialisation needs activation",
			`With action = "boot" nothing is activated. Use action = "switch", or leave specialisation out.`)
	}
}

func (m deploymentModel) validateCheckTimeouts(ctx context.Context, diags *diag.Diagnostics) {
	if m.ConfirmTimeout.IsUnknown() || m.Rollback.Equal(types.BoolValue(false)) || m.reboot() != deploy.RebootNever {
		return
	}
	window := deploy.DefaultConfirmTimeout
	if !m.ConfirmTimeout.IsNull() {
		window = duration(m.ConfirmTimeout)
	}
	for i, check := range m.healthChecks(ctx) {
		if window > 0 && check.Timeout > window {
			diags.AddAttributeWarning(path.Root("health_checks").AtListIndex(i).AtName("timeout"), "A health check cannot use its whole timeout",
				fmt.Sprintf("The host goes back after confirm_timeout, which is %s. Raise that above %s.", window, check.Timeout))
		}
	}
}

func (m deploymentModel) validateFiles(ctx context.Context, diags *diag.Diagnostics) {
	if values := m.RuntimeValues.UnderlyingValue(); values != nil && !values.IsNull() && !values.IsUnknown() {
		switch values.(type) {
		case types.Object, types.Map:
		default:
			diags.AddAttributeError(path.Root("runtime_values"), "Invalid runtime_values", "Give an object or a map, such as { peer = \"10.0.0.2\" }, and not its JSON text.")
		}
		if _, err := m.valuesJSON(ctx); err != nil && isKnown(ctx, values) {
			diags.AddAttributeError(path.Root("runtime_values"), "Invalid runtime_values", sentence(err))
		}
	}
	files, _ := m.files(ctx)
	for i, file := range files {
		for _, other := range files[:i] {
			if deploy.Within(file.Path, other.Path) || deploy.Within(other.Path, file.Path) {
				diags.AddAttributeError(file.argument, "Two files collide",
					fmt.Sprintf("%s and %s cannot both be files on the host. Give one of them another path.", other.Path, file.Path))
			}
		}
	}
}

func parseDuration(text string) (time.Duration, error) {
	parsed, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || parsed <= 0 || parsed > 24*time.Hour {
		return 0, fmt.Errorf("%q is not a duration above zero and up to 24 hours, with a unit, such as \"90s\" or \"5m\"", text)
	}
	return parsed, nil
}

func durationRule() []validator.String { return strictRule("Invalid duration", parses(parseDuration)) }

func checkNotBlank(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it cannot be empty")
	}
	return nil
}

func checkCommand(text string) error {
	if len(text) > maxCheckCommand || strings.ContainsRune(text, 0) {
		return fmt.Errorf("a command has at most %d KiB and no NUL; put a longer script in the system", maxCheckCommand>>10)
	}
	return checkNotBlank(text)
}

func checkSpecialisation(name string) error {
	if name = strings.TrimSpace(name); name == "." || name == ".." || strings.ContainsAny(name, "/\x00\n") {
		return errors.New("a specialisation is given by its name in the configuration, which holds no /")
	}
	return nil
}

func checkSecretName(name string) error {
	if err := deploy.CheckPath(deploy.SecretsDir + "/" + name); err != nil {
		return fmt.Errorf("%q cannot name a file below %s: %w", name, deploy.SecretsDir, err)
	}
	return nil
}

// checkSourceFile does not quote the text, which may be the secret itself.
func checkSourceFile(text string) error {
	if strings.ContainsAny(strings.TrimSpace(text), "\n\x00") {
		return errors.New("source_file takes the path of a file, not its content; for content use content_wo")
	}
	return checkNotBlank(text)
}
