package nixos

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/changes"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

func changesAttribute() schema.SingleNestedAttribute {
	names := func(description string) schema.Attribute {
		return schema.SetAttribute{MarkdownDescription: description, ElementType: types.StringType, Computed: true}
	}
	return schema.SingleNestedAttribute{
		MarkdownDescription: "What the planned update does to the host, worked out before anything is copied. State " +
			"keeps that of the latest update. It is null for an update that activates and restarts nothing, and " +
			"after one that could not be foretold, such as the first deployment to a machine.",
		Computed: true,
		Attributes: map[string]schema.Attribute{
			"start":        names("Units that are not active, and start."),
			"stop":         names("Units that stop. One that a socket starts comes back at the next connection."),
			"restart":      names("Units that restart, or stop and start. `systemd` stands for systemd itself."),
			"reload":       names("Units that reload."),
			"keep_running": names("Units that have changed, but go on as they were started."),
			"reboot":       schema.BoolAttribute{MarkdownDescription: "Whether the host reboots.", Computed: true},
			"reboot_reasons": names("Why a reboot is due, even if `reboot = \"never\"` forbids it: `kernel`, " +
				"`initrd`, `kernel-modules`, `kernel-params`, `inhibitor` or `always`."),
			"inhibitors": names("What makes NixOS refuse to switch, each with its old and new value."),
			"summary": schema.StringAttribute{
				MarkdownDescription: "All of this as text for people. A plan shows it whole, while it hides " +
					"what the other attributes have in common with the last update.",
				Computed: true,
			},
		},
	}
}

func changesTypes() map[string]attr.Type {
	return changesAttribute().GetType().(types.ObjectType).AttrTypes
}

// The reasons for a reboot beside changes.BootParts.
const (
	reasonInhibitor = "inhibitor"
	reasonAlways    = "always"
)

// A forecast is the value of the changes attribute.
type forecast struct {
	changes.Units
	reboot                    bool
	rebootReasons, inhibitors []string
}

// refused reports whether the switch fails, with no reboot to take its place.
func (f forecast) refused() bool { return len(f.inhibitors) > 0 && !f.reboot }

// value returns the attribute for the update of that number.
func (f forecast) value(update int) types.Object {
	return types.ObjectValueMust(changesTypes(), map[string]attr.Value{
		"start":          stringSet(f.Start),
		"stop":           stringSet(f.Stop),
		"restart":        stringSet(f.Restart),
		"reload":         stringSet(f.Reload),
		"keep_running":   stringSet(f.KeepRunning),
		"reboot":         types.BoolValue(f.reboot),
		"reboot_reasons": stringSet(f.rebootReasons),
		"inhibitors":     stringSet(f.inhibitors),
		"summary":        types.StringValue(f.summary(update)),
	})
}

// summary starts with the update's number. Terraform hides a value that equals the one in state, which would hide
// a restart that the last update had too, but it shows every line of a text in which one line differs.
func (f forecast) summary(update int) string {
	rebootLabel := "reboot required, but not done"
	if f.reboot {
		rebootLabel = "reboot, which restarts every unit"
	}
	inhibitorLabel := "switch inhibited"
	if f.refused() {
		inhibitorLabel = "the apply fails, as the switch is inhibited"
	}
	lines := wrapList(inhibitorLabel, f.inhibitors) + wrapList(rebootLabel, f.rebootReasons) +
		wrapList("stop", f.Stop) + wrapList("restart", f.Restart) + wrapList("reload", f.Reload) +
		wrapList("start", f.Start) + wrapList("changed, but keep running", f.KeepRunning)
	if lines == "" {
		lines = "no unit is touched\n"
	}
	return fmt.Sprintf("Update %d:\n%s", update, lines)
}

// wrapList returns the lines of "LABEL: a, b, c", and none for no items.
func wrapList(label string, items []string) string {
	const width = 90
	if len(items) == 0 {
		return ""
	}
	lines := ""
	line := label + ": " + items[0]
	for _, item := range items[1:] {
		if len(line)+len(item) > width {
			lines += line + ",\n"
			line = "  " + item
		} else {
			line += ", " + item
		}
	}
	return lines + line + "\n"
}

// plannedChanges returns the changes attribute. It must be the same when Terraform plans again during the apply, so
// it rests only on the configuration, the refreshed state and the new system's files, and never asks the host.
func (p *planner) plannedChanges(ctx context.Context, system plannedSystem) types.Object {
	unknown := types.ObjectUnknown(changesTypes())
	files, filesKnown := p.changingFiles(ctx)
	argumentsKnown := !p.plan.InstanceID.IsUnknown() && !p.plan.Action.IsUnknown() && !p.plan.Reboot.IsUnknown() &&
		!p.plan.NixOSRebuild.IsUnknown()
	if !p.sameMachine() || !argumentsKnown || !filesKnown {
		return unknown
	}

	running := p.state.RunningSystem.ValueString()
	request := p.plan.request(ctx)
	request.System = system.path
	request.Repeat = p.private.Unfinished
	request.ReactivateForFiles = turnsOnReactivate(ctx, p.state, p.plan)
	if p.isHeld(system.path) {
		system.target = nixstore.Path(running)
		request = request.StayingOn(system.target)
	}
	if system.target == "" {
		return unknown
	}
	var restart []string
	for _, file := range files {
		restart = append(restart, file.RestartUnits...)
		request.ReactivateForFiles = request.ReactivateForFiles || file.Reactivate
	}
	job := deploy.Plan(request, p.lastStatus(system.target))
	rebootIsDue := request.Reboot != deploy.RebootNever && p.state.RebootRequired.ValueBool()
	if !job.Activate && !job.ChangesSystem() && !rebootIsDue && len(restart) == 0 {
		return types.ObjectNull(changesTypes())
	}

	old := p.private.Host.system(running)
	if old == nil || !p.private.Host.Seen {
		return unknown
	}
	next := p.describeTarget(ctx, system)
	if next == nil {
		return unknown
	}
	host := changes.Host{System: old, Active: p.private.Host.Active}
	result := foretell(job, host, p.private.Host.Booted, next, restart)
	if result.refused() {
		p.warnOfInhibitors(result.inhibitors)
	}
	return result.value(p.private.Updates + 1)
}

// describeTarget gives nil if the system cannot be described.
func (p *planner) describeTarget(ctx context.Context, system plannedSystem) *changes.System {
	described := p.private.Host.system(string(system.target))
	// The apply does not need the system in state, so the deployer may lose that between the two plans.
	if described != nil || !system.local || system.target == p.deployedTarget() {
		return described
	}
	described, err := deploy.DescribeLocal(ctx, p.shared, system.target)
	if err != nil {
		p.refuseSystem(err)
	}
	return described
}

// foretell follows what deploy.Host.Deploy does with a job. restart has the units of the files that change.
func foretell(
	job deploy.Changes, host changes.Host, booted changes.Parts, next *changes.System, restart []string,
) forecast {
	request := job.Request
	result := forecast{rebootReasons: next.NewBootParts(booted)}
	if job.Activate {
		result.inhibitors = changes.Inhibitors(host.System, next)
	}
	if len(result.inhibitors) > 0 {
		result.rebootReasons = append(result.rebootReasons, reasonInhibitor)
	}
	if request.Reboot == deploy.RebootAlways && job.ChangesSystem() {
		result.rebootReasons = append(result.rebootReasons, reasonAlways)
	}
	// An inhibitor makes nixos-rebuild fail, and no reboot follows that.
	rebuildFails := request.Rebuild != nil && len(result.inhibitors) > 0
	result.reboot = request.Reboot != deploy.RebootNever && len(result.rebootReasons) > 0 && !rebuildFails

	if !job.Activate && !result.reboot {
		next = nil
	}
	result.Units = changes.Predict(host, next, restart)
	if result.reboot {
		result.Units = result.AfterReboot()
	}
	return result
}

// changingFiles returns the files that will change, of those whose change restarts a unit or activates the system.
// It goes by state and not by their sources, which may change until the apply.
func (p *planner) changingFiles(ctx context.Context) (changing []managedFile, known bool) {
	if !p.plan.knowsEffectsOfFiles(ctx) {
		return nil, false
	}
	files, _ := p.plan.files(ctx)
	before, _ := p.state.files(ctx)
	for _, file := range files {
		if len(file.RestartUnits) == 0 && !file.Reactivate {
			continue
		}
		index := slices.IndexFunc(before, func(old managedFile) bool { return old.Path == file.Path })
		current := types.StringValue(fileCurrent).Equal(p.state.Files.Elements()[file.Path])
		if index < 0 || !current || p.differs(ctx, before[index], file) {
			changing = append(changing, file)
		}
	}
	return changing, true
}

// knowsEffectsOfFiles reports whether each file is either wholly known, or sure to restart and activate nothing.
func (m deploymentModel) knowsEffectsOfFiles(ctx context.Context) bool {
	for _, element := range m.Secrets.Elements() {
		secret, ok := objectAs[secretModel](ctx, element)
		quiet := ok && isEmpty(secret.RestartUnits) && !secret.Reactivate.IsUnknown() && !secret.Reactivate.ValueBool()
		// Only the version of a write-only content counts.
		object, _ := element.(types.Object)
		for name, value := range object.Attributes() {
			ok = ok && (quiet || name == "content_wo" || isKnown(ctx, value))
		}
		if !ok {
			return false
		}
	}
	valuesKnown := isKnown(ctx, m.RuntimeValues) && isKnown(ctx, m.RuntimeValuesRestartUnits)
	return !m.Secrets.IsUnknown() && (valuesKnown || isEmpty(m.RuntimeValuesRestartUnits))
}

func isEmpty(set types.Set) bool { return !set.IsUnknown() && len(set.Elements()) == 0 }

// differs reports whether the plan gives a file of the state other content or permissions.
func (p *planner) differs(ctx context.Context, old, file managedFile) bool {
	if !file.Secret {
		before, _ := encodeJSON(ctx, p.state.RuntimeValues)
		after, _ := encodeJSON(ctx, p.plan.RuntimeValues)
		return string(before) != string(after)
	}
	samePermissions := old.Owner == file.Owner && old.Group == file.Group && old.Mode == file.Mode
	sameContent := old.secret.SourceFile.Equal(file.secret.SourceFile) &&
		old.secret.ContentWOVersion.Equal(file.secret.ContentWOVersion)
	return !samePermissions || !sameContent
}

func (p *planner) warnOfInhibitors(inhibitors []string) {
	advice := `Set reboot = "if_needed" to boot the system instead, or action = "boot" and reboot later.`
	if !p.plan.NixOSRebuild.IsNull() {
		advice = `Set action = "boot" and reboot = "always" to boot the system instead.`
	}
	p.diags.AddAttributeWarning(path.Root("reboot"), "NixOS will refuse this switch",
		fmt.Sprintf("%s cannot switch to this system while it runs, because of:\n\n%s\n\n%s",
			trimmed(p.plan.Host), indented(strings.Join(inhibitors, "\n")), advice))
}

func stringSet(texts []string) types.Set {
	var elements []attr.Value
	for _, text := range slices.Compact(slices.Sorted(slices.Values(texts))) {
		elements = append(elements, types.StringValue(text))
	}
	return types.SetValueMust(types.StringType, elements)
}
