package nixos

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// deploymentModel is a configuration, a plan or a state.
// Its methods read validated values, and take an unknown one for an unset one.
type deploymentModel struct {
	System                    types.String   `tfsdk:"system"`
	Host                      types.String   `tfsdk:"host"`
	InstanceID                types.String   `tfsdk:"instance_id"`
	SSH                       types.Object   `tfsdk:"ssh"`
	InitialSSH                types.Object   `tfsdk:"initial_ssh"`
	SubstituteOnTarget        types.Bool     `tfsdk:"substitute_on_target"`
	NixOSRebuild              types.Object   `tfsdk:"nixos_rebuild"`
	Timeouts                  timeouts.Value `tfsdk:"timeouts"`
	Action                    types.String   `tfsdk:"action"`
	Reboot                    types.String   `tfsdk:"reboot"`
	Specialisation            types.String   `tfsdk:"specialisation"`
	InstallBootloader         types.Bool     `tfsdk:"install_bootloader"`
	Rollback                  types.Bool     `tfsdk:"rollback"`
	ConfirmTimeout            types.String   `tfsdk:"confirm_timeout"`
	BootTimeout               types.String   `tfsdk:"boot_timeout"`
	ActivationTimeout         types.String   `tfsdk:"activation_timeout"`
	HealthChecks              types.List     `tfsdk:"health_checks"`
	IgnoreFailedUnits         types.Set      `tfsdk:"ignore_failed_units"`
	KeepGenerations           types.Int64    `tfsdk:"keep_generations"`
	RuntimeValues             types.Dynamic  `tfsdk:"runtime_values"`
	RuntimeValuesRestartUnits types.Set      `tfsdk:"runtime_values_restart_units"`
	Secrets                   types.Map      `tfsdk:"secrets"`
	RootKeys                  types.List     `tfsdk:"root_keys"`
	Rollout                   types.Object   `tfsdk:"rollout"`
	Hooks                     types.Object   `tfsdk:"hooks"`
	buildArguments
	hostFacts
}

// hostFacts are the computed attributes.
type hostFacts struct {
	SystemPath     types.String `tfsdk:"system_path"`
	RunningSystem  types.String `tfsdk:"running_system"`
	BootSystem     types.String `tfsdk:"boot_system"`
	HostKey        types.String `tfsdk:"host_key"`
	Packages       types.Map    `tfsdk:"packages"`
	Files          types.Map    `tfsdk:"files"`
	Generation     types.Int64  `tfsdk:"generation"`
	ClosureSize    types.Int64  `tfsdk:"closure_size"`
	RebootRequired types.Bool   `tfsdk:"reboot_required"`
	PreviousSystem types.String `tfsdk:"previous_system"`
	Reachable      types.Bool   `tfsdk:"reachable"`
	FailedUnits    types.Set    `tfsdk:"failed_units"`
	Changes        types.Object `tfsdk:"changes"`
}

type healthCheckModel struct {
	Command types.String `tfsdk:"command"`
	URL     types.String `tfsdk:"url"`
	Timeout types.String `tfsdk:"timeout"`
}

// request returns what the arguments ask of the engine, all but the files.
func (m deploymentModel) request(ctx context.Context) deploy.Request {
	return deploy.Request{
		System:            nixstore.Path(m.SystemPath.ValueString()),
		Specialisation:    m.specialisation(),
		Substitute:        m.SubstituteOnTarget.ValueBool(),
		Rebuild:           m.rebuild(),
		Action:            m.action(),
		Reboot:            m.reboot(),
		InstallBootloader: m.InstallBootloader.ValueBool(),
		KeepGenerations:   int(m.KeepGenerations.ValueInt64()),
		NoRollback:        !m.Rollback.ValueBool(),
		HealthChecks:      m.healthChecks(ctx),
		IgnoreFailedUnits: unitNames(m.IgnoreFailedUnits),
		ActivationTimeout: duration(m.ActivationTimeout),
		BootTimeout:       duration(m.BootTimeout),
		ConfirmTimeout:    duration(m.ConfirmTimeout),
	}
}

func (m deploymentModel) action() deploy.Action {
	return cmp.Or(deploy.Action(strings.ToLower(m.Action.ValueString())), deploy.Switch)
}

func (m deploymentModel) reboot() deploy.RebootPolicy {
	return cmp.Or(deploy.RebootPolicy(strings.ToLower(m.Reboot.ValueString())), deploy.RebootNever)
}

// specialisation may also be named among the arguments for nixos-rebuild.
func (m deploymentModel) specialisation() string {
	arguments, _ := rebuild.ParseArguments(knownStrings(m.rebuildArguments()))
	return cmp.Or(trimmed(m.Specialisation), arguments.Specialisation)
}

func (m deploymentModel) rebuildArguments() types.List {
	if arguments, ok := m.NixOSRebuild.Attributes()["arguments"].(types.List); ok {
		return arguments
	}
	return types.ListNull(types.StringType)
}

func (m deploymentModel) rebuild() *deploy.Rebuild {
	if m.NixOSRebuild.IsNull() {
		return nil
	}
	settings := &deploy.Rebuild{Arguments: knownStrings(m.rebuildArguments())}
	text, _ := m.NixOSRebuild.Attributes()["flake"].(types.String)
	if flake, err := nixeval.ParseFlake(text.ValueString()); err == nil {
		settings.Flake = flake.String()
	}
	return settings
}

func (m deploymentModel) healthChecks(ctx context.Context) []deploy.HealthCheck {
	var checks []deploy.HealthCheck
	for _, element := range m.HealthChecks.Elements() {
		check, _ := objectAs[healthCheckModel](ctx, element)
		checks = append(checks, deploy.HealthCheck{
			Command: check.Command.ValueString(),
			URL:     check.URL.ValueString(),
			Timeout: duration(check.Timeout),
		})
	}
	return checks
}

func (m deploymentModel) sshTarget(pinnedKey string) sshTarget {
	return sshTarget{Host: m.Host, InstanceID: m.InstanceID, SSH: m.SSH, PinnedKey: pinnedKey}
}

// system returns the one of the host's systems that packages describes.
func (f hostFacts) system(action deploy.Action) string {
	if action.Activates() {
		return f.RunningSystem.ValueString()
	}
	return f.BootSystem.ValueString()
}

// observe records what a host reported.
func (f *hostFacts) observe(status *deploy.Status, action deploy.Action, hostKey string) {
	if len(status.Closure) > 0 || action.System(status) != f.system(action) {
		f.describe(deploy.ContentsOf(status.Closure))
	}
	f.PreviousSystem = f.systemBefore(status.Running)
	f.Reachable = types.BoolValue(true)
	f.FailedUnits = stringSet(slices.DeleteFunc(slices.Clone(status.FailedUnits), isNoUnitName))
	f.RunningSystem = stringOrNull(status.Running)
	f.BootSystem = stringOrNull(status.Boot)
	f.HostKey = types.StringValue(hostKey)
	f.RebootRequired = types.BoolValue(action.RebootRequired(status))
	f.Generation = types.Int64Null()
	if status.Generation > 0 {
		f.Generation = types.Int64Value(int64(status.Generation))
	}
}

// systemBefore returns previous_system for a host that had these facts, and is now found to run a system.
func (f hostFacts) systemBefore(running string) types.String {
	if last := f.RunningSystem.ValueString(); last != "" && last != running {
		return f.RunningSystem
	}
	return f.PreviousSystem
}

func isNoUnitName(text string) bool { return !changes.IsUnitName(text) }

// describe records a closure. Without one the next refresh asks the host.
func (f *hostFacts) describe(contents *deploy.Contents) {
	f.Packages = types.MapNull(types.StringType)
	f.ClosureSize = types.Int64Null()
	if contents != nil {
		f.Packages = stringMap(contents.Packages)
		f.ClosureSize = types.Int64Value(contents.Size)
	}
}

// forgetHost drops all that was seen of a machine which another has replaced.
func (f *hostFacts) forgetHost() {
	*f = hostFacts{
		SystemPath:  f.SystemPath,
		Files:       types.MapNull(types.StringType),
		FailedUnits: types.SetNull(types.StringType),
		Changes:     types.ObjectNull(changesTypes()),
	}
	f.describe(nil)
}

func duration(text types.String) time.Duration {
	parsed, _ := parseDuration(text.ValueString())
	return parsed
}

func unitNames(units types.Set) []string {
	var names []string
	for _, element := range units.Elements() {
		text, _ := element.(types.String)
		if name, err := deploy.ParseUnitPattern(text.ValueString()); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// objectAs reads an element of a nested attribute, unless that is null or unknown as a whole.
func objectAs[T any](ctx context.Context, element attr.Value) (model T, ok bool) {
	object, _ := element.(types.Object)
	if object.IsNull() || object.IsUnknown() {
		return model, false
	}
	diags := object.As(ctx, &model, basetypes.ObjectAsOptions{})
	return model, !diags.HasError()
}

func isKnown(ctx context.Context, value attr.Value) bool {
	raw, err := value.ToTerraformValue(ctx)
	return err == nil && raw.IsFullyKnown()
}

func trimmed(text types.String) string { return strings.TrimSpace(text.ValueString()) }

func stringOrNull(text string) types.String {
	if text == "" {
		return types.StringNull()
	}
	return types.StringValue(text)
}

func stringMap(texts map[string]string) types.Map {
	elements := make(map[string]attr.Value, len(texts))
	for key, text := range texts {
		elements[key] = types.StringValue(text)
	}
	return types.MapValueMust(types.StringType, elements)
}
