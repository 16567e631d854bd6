package nixos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A planner works out one plan. Terraform plans again just before it applies and
// fails if a known value differs, so what may change meanwhile is left unknown.
type planner struct {
	deploymentResource
	plan, state deploymentModel
	creating    bool
	remembered  memory
	diags       *diag.Diagnostics
}

// A plannedSystem has an empty path or target where that is not known yet.
type plannedSystem struct {
	path, target nixstore.Path
	local        bool
}

func (r *deploymentResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	p := planner{deploymentResource: *r, creating: req.State.Raw.IsNull(), remembered: loadMemory(ctx, req.Private), diags: &resp.Diagnostics}
	p.diags.Append(req.Plan.Get(ctx, &p.plan)...)
	if !p.creating {
		p.diags.Append(req.State.Get(ctx, &p.state)...)
	}
	if p.diags.HasError() {
		return
	}

	// An import knows only the store path, so a link to that path is no change.
	imported := p.state.System.Equal(p.state.SystemPath)
	quiet := !p.creating && (imported || p.plan.System.Equal(p.state.System)) && p.sameSettings(ctx, req) && p.settled(ctx)
	system := p.resolveSystem(ctx, quiet)
	if quiet && system != "" && string(system) == p.state.SystemPath.ValueString() {
		resp.Plan.Raw = req.State.Raw
		return
	}

	var done func()
	p.store, done = r.store.Shared()
	defer done()
	planned := p.checkSystem(ctx, system)
	if p.diags.HasError() {
		return
	}
	if p.creating && !isStorePath(p.plan.System) {
		// With no state to carry it, where a link led at plan is forgotten by the apply.
		planned = plannedSystem{}
	}
	p.plan.hostFacts = p.facts(ctx, planned)
	p.warnOfRebuild(planned)
	p.warnOfLocalFiles(ctx)
	p.diags.Append(resp.Plan.Set(ctx, p.plan)...)
}

// sameSettings reports whether every argument but system is as in state.
func (p *planner) sameSettings(ctx context.Context, req resource.ModifyPlanRequest) bool {
	settings, scratch := p.plan, req.Plan
	settings.System, settings.hostFacts = p.state.System, p.state.hostFacts
	return !scratch.Set(ctx, settings).HasError() && scratch.Raw.Equal(req.State.Raw)
}

// settled reports whether the host is as the last apply left it, with nothing owing.
func (p *planner) settled(ctx context.Context) bool {
	state, action := p.state, p.state.action()
	files, _ := state.files(ctx)
	switch {
	case p.remembered.Unfinished || p.remembered.Unsettled,
		action.Activates() && state.RunningSystem.ValueString() != string(p.deployedTarget()),
		action.Installs() && !state.BootSystem.Equal(state.SystemPath),
		state.RebootRequired.ValueBool() && state.reboot() != deploy.RebootNever,
		!state.Files.Equal(allCurrent(files)):
		return false
	}
	// A refresh has compared the sources already, but a plan can be made without one.
	return !slices.ContainsFunc(files, func(file managedFile) bool {
		return file.condition(p.remembered.Seals[file.Path], nil) != fileCurrent
	})
}

func (p *planner) deployedTarget() nixstore.Path {
	if p.state.specialisation() == "" {
		return nixstore.Path(p.state.SystemPath.ValueString())
	}
	return nixstore.Path(p.remembered.Target)
}

// resolveSystem returns the store path to deploy, or "" if it is not known.
func (p *planner) resolveSystem(ctx context.Context, quiet bool) nixstore.Path {
	if p.plan.System.IsUnknown() {
		return ""
	}
	unchanged := p.plan.System.Equal(p.state.System)
	deployed, refreshed := p.state.SystemPath.ValueString(), p.remembered.Link
	// An empty plan is never made again before an apply, so it may look at the link afresh.
	if unchanged && refreshed != "" && (!quiet || refreshed != deployed) {
		return nixstore.Path(refreshed)
	}
	system, err := p.resolve(ctx, p.plan.System)
	switch {
	case err != nil && unchanged:
		// An error would also block destroy, which plans first.
		p.diags.AddAttributeWarning(path.Root("system"), "System not found", fmt.Sprintf("%s\n\nThe host keeps %s.", sentence(err), deployed))
		return nixstore.Path(deployed)
	case err != nil:
		p.diags.AddAttributeError(path.Root("system"), "System not found", sentence(err)+"\n\n"+systemAdvice)
	}
	return system
}

func (r *deploymentResource) resolve(ctx context.Context, system types.String) (nixstore.Path, error) {
	name := trimmed(system)
	resolved, err := r.store.Resolve(ctx, remote.UserFile(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the system %q does not exist", name)
	} else if err != nil {
		return "", err
	}
	// A store path may itself be a link to the system, and the host reports where that ends.
	if end, err := filepath.EvalSymlinks(string(resolved)); err == nil {
		if system, err := nixstore.ParsePath(end); err == nil {
			return system, nil
		}
	}
	return resolved, nil
}

func isStorePath(system types.String) bool {
	return strings.HasPrefix(trimmed(system), nixstore.Dir+"/")
}

// checkSystem makes sure that a system can be deployed, as far as that can be known here.
func (p *planner) checkSystem(ctx context.Context, system nixstore.Path) plannedSystem {
	planned := plannedSystem{path: system}
	if system == "" {
		return planned
	}
	specialisation := p.plan.specialisation()
	specialisationKnown := !p.plan.Specialisation.IsUnknown() && !p.plan.NixOSRebuild.IsUnknown() && isKnown(ctx, p.plan.rebuildArguments())
	if specialisationKnown && specialisation == "" {
		planned.target = system
	}

	// The host has had this system, so the deployer need not hold it any more.
	deployed := string(system) == p.state.SystemPath.ValueString()
	if deployed && specialisationKnown && specialisation == p.state.specialisation() {
		planned.target = p.deployedTarget()
	}
	if deployed {
		planned.local, _ = p.store.Has(ctx, system)
	} else if err := p.store.Fetch(ctx, system); err == nil {
		planned.local = true
	} else if _, missing := errors.AsType[*nixstore.MissingError](err); !p.suppliedElsewhere() || !missing && !errors.Is(err, nixstore.ErrNoNix) {
		p.refuseSystem(err)
	}
	if planned.local {
		target, err := deploy.CheckSystem(ctx, p.store, system, specialisation)
		if err != nil {
			p.refuseSystem(err)
		} else if specialisationKnown {
			planned.target = target
		}
	}
	return planned
}

func (p *planner) suppliedElsewhere() bool {
	return !p.plan.SubstituteOnTarget.Equal(types.BoolValue(false)) || !p.plan.NixOSRebuild.IsNull()
}

func (p *planner) refuseSystem(err error) {
	argument := "system"
	if _, ok := errors.AsType[*deploy.SpecialisationError](err); ok {
		argument = "specialisation"
	}
	summary, detail := describeDeployError(err)
	p.diags.AddAttributeError(path.Root(argument), summary, detail)
}

func (p *planner) sameMachine() bool {
	return !p.creating && p.plan.InstanceID.Equal(p.state.InstanceID)
}

func (p *planner) facts(ctx context.Context, system plannedSystem) hostFacts {
	facts := hostFacts{
		SystemPath: pathOrUnknown(system.path), RunningSystem: types.StringUnknown(), BootSystem: types.StringUnknown(), HostKey: types.StringUnknown(),
		Packages: types.MapUnknown(types.StringType), Files: types.MapUnknown(types.StringType),
		Generation: types.Int64Unknown(), ClosureSize: types.Int64Unknown(), RebootRequired: types.BoolUnknown(),
	}
	if files, complete := p.plan.files(ctx); complete {
		facts.Files = allCurrent(files)
	}
	if key := p.state.HostKey.ValueString(); p.sameMachine() {
		if config, err := p.defaults.remoteConfig(ctx, p.plan.sshTarget(key)); err == nil && remote.HostKeyListed(config.HostKey, key) {
			facts.HostKey = p.state.HostKey
		}
	}
	if p.plan.Action.IsUnknown() {
		return facts
	}

	action := p.plan.action()
	if action.Activates() {
		facts.RunningSystem = pathOrUnknown(system.target)
	}
	if action.Installs() {
		facts.BootSystem = pathOrUnknown(system.path)
	}
	switch wanted := facts.system(action); {
	case p.creating || wanted == "":
	case wanted == p.state.system(p.state.action()) && !p.state.Packages.IsNull():
		facts.Packages, facts.ClosureSize = p.state.Packages, p.state.ClosureSize
	case system.local:
		contents, err := deploy.LocalContents(ctx, p.store, system.path)
		if err != nil {
			p.refuseSystem(err)
		}
		facts.describe(contents)
	}
	return facts
}

func pathOrUnknown(path nixstore.Path) types.String {
	if path == "" {
		return types.StringUnknown()
	}
	return types.StringValue(string(path))
}

func (p *planner) warnOfLocalFiles(ctx context.Context) {
	p.defaults.warnOfKeys(ctx, p.diags, p.plan.Host, p.plan.SSH)
	files, _ := p.plan.files(ctx)
	for _, file := range files {
		warnIfMissing(p.diags, file.argument, trimmed(file.secret.SourceFile))
	}
}

func (p *planner) warnOfRebuild(system plannedSystem) {
	activates := system.target == "" || string(system.target) != p.state.system(p.plan.action()) || !p.sameMachine()
	if activates && !p.plan.NixOSRebuild.IsNull() && !p.plan.NixOSRebuild.IsUnknown() && p.plan.Rollback.ValueBool() {
		p.diags.AddAttributeWarning(path.Root("nixos_rebuild"), "nixos-rebuild deploys without rollback",
			"nixos-rebuild will copy and activate this system. There is then no rollback, no confirmation over a new login, "+
				"no check of the disk and no delta copy, and ignore_failed_units does not apply. "+
				"Drift detection, the pinned host key, secrets, runtime values, health checks and reboots still do.\n\n"+
				"Set rollback = false (use_nixos_rebuild = true in modules/nixos) to accept this.")
	}
}
