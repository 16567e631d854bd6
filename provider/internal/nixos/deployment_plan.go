package nixos

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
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
	// state is empty while creating.
	plan, state deploymentModel
	creating    bool
	private     deploymentPrivate
	// build comes from the configuration.
	build buildArguments
	// shared is store with one session for all queries. That session remembers a path as missing, so it must not be
	// asked about one that is yet to be built.
	shared nixstore.Store
	diags  *diag.Diagnostics
}

// A plannedSystem has an empty path or target where that is not known yet.
type plannedSystem struct {
	// target is what the host runs after switching to path: a specialisation, or path itself.
	path, target nixstore.Path
	// local says that the deployer's store holds it.
	local bool
	// contents may be set for a system that is not local.
	contents *deploy.Contents
}

func (r *deploymentResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() {
		return
	}
	p := planner{deploymentResource: *r, creating: req.State.Raw.IsNull(), diags: &resp.Diagnostics}
	p.private = loadPrivate(ctx, req.Private, p.diags)
	p.diags.Append(req.Plan.Get(ctx, &p.plan)...)
	if !p.creating {
		p.diags.Append(req.State.Get(ctx, &p.state)...)
	}
	// The CLI plans each deployment again during the apply, where an error here is a failure of the rollout.
	group := r.joinGroup(ctx, p.plan, p.diags)
	defer p.plan.stopOnError(group, p.diags)
	if p.diags.HasError() {
		return
	}

	// With these, the only change that remains possible is that `system` leads to another path.
	upToDate := !p.creating && !p.owesAfterHooks(ctx) && p.sameArguments(ctx, req) && p.hostMatchesState(ctx)
	system := p.resolveSystem(ctx, upToDate)
	p.warnOfHold(system)
	p.refuseToReplaceHeld(system)
	if upToDate && system != "" && string(system) == p.state.SystemPath.ValueString() {
		resp.Plan.Raw = req.State.Raw
		return
	}

	var config deploymentModel
	if p.diags.Append(req.Config.Get(ctx, &config)...); p.diags.HasError() {
		return
	}
	p.build = config.buildArguments
	var done func()
	p.shared, done = r.store.Shared()
	defer done()
	planned := p.checkSystem(ctx, system)
	if p.diags.HasError() {
		return
	}
	if p.creating && !isStorePath(p.plan.System) {
		// The second plan has no state to learn from where the link led at the first, so it could differ.
		planned = plannedSystem{}
	}
	p.plan.hostFacts = p.facts(ctx, planned)
	p.plan.Changes = p.plannedChanges(ctx, planned)
	if p.sameMachine() && !p.plan.InstanceID.IsUnknown() && p.plan.RunningSystem.Equal(p.state.RunningSystem) {
		p.plan.PreviousSystem = p.state.PreviousSystem
	}
	if !p.isHeld(planned.path) {
		p.warnOfRebuild(ctx, planned)
		p.warnOfRebootWithoutTrial(ctx, planned)
	}
	p.defaults.warnOfKeys(ctx, p.diags, p.plan.Host, p.plan.SSH)
	files, _ := p.plan.files(ctx)
	deployed, _ := p.state.files(ctx)
	checkSources(files, deployed, p.diags)
	p.diags.Append(resp.Plan.Set(ctx, p.plan)...)
}

// sameArguments reports whether the configuration is as in state.
func (p *planner) sameArguments(ctx context.Context, req resource.ModifyPlanRequest) bool {
	arguments := p.plan
	arguments.hostFacts = p.state.hostFacts
	// An import knows only the store path, so a link to that path is no change.
	if p.state.System.Equal(p.state.SystemPath) {
		arguments.System = p.state.System
	}
	encoded := req.Plan
	return !encoded.Set(ctx, arguments).HasError() && encoded.Raw.Equal(req.State.Raw)
}

// hostMatchesState reports whether applying the state's own arguments again would do nothing.
func (p *planner) hostMatchesState(ctx context.Context) bool {
	request := p.state.request(ctx)
	request.Repeat = p.private.Unfinished
	target := p.deployedTarget()
	if p.isHeld(request.System) {
		target = nixstore.Path(p.state.RunningSystem.ValueString())
		request = request.StayingOn(target)
	}
	if len(p.private.Leftovers) > 0 || !deploy.Plan(request, p.lastStatus(target)).Empty() {
		return false
	}
	// Plan cannot judge the files, since state holds neither their content nor their digests.
	// A refresh has compared the sources already, but a plan can be made without one.
	files, _ := p.state.files(ctx)
	current := allCurrent(files)
	return p.state.Files.Equal(current) && refreshConditions(files, p.private, nil, current).Equal(current)
}

// lastStatus returns what state knows of the host, as its answer about a system that runs as target.
func (p *planner) lastStatus(target nixstore.Path) *deploy.Status {
	return &deploy.Status{
		Running:            p.state.RunningSystem.ValueString(),
		Boot:               p.state.BootSystem.ValueString(),
		RunningNeedsReboot: p.state.RebootRequired.ValueBool(),
		BootNeedsReboot:    p.state.RebootRequired.ValueBool(),
		Busy:               p.private.Unsettled,
		Target:             string(target),
	}
}

// deployedTarget returns what the host should run by the last apply.
func (p *planner) deployedTarget() nixstore.Path {
	return nixstore.Path(p.private.deployedTarget(p.state))
}

// resolveSystem returns the store path to deploy, or "" if it is not known.
func (p *planner) resolveSystem(ctx context.Context, upToDate bool) nixstore.Path {
	if p.plan.System.IsUnknown() {
		return ""
	}
	unchanged := p.plan.System.Equal(p.state.System)
	deployed := p.state.SystemPath.ValueString()
	// A plan with changes is made again before the apply, and must then find the same path, so it takes the
	// refresh's. An empty plan is never made again, and may look at the link afresh.
	wouldBeEmpty := upToDate && p.private.Link == deployed
	if unchanged && p.private.Link != "" && !wouldBeEmpty {
		return nixstore.Path(p.private.Link)
	}
	system, err := p.resolve(ctx, p.plan.System)
	switch {
	case err != nil && unchanged:
		// An error would also block destroy, which plans first.
		p.diags.AddAttributeWarning(path.Root("system"), "System not found",
			fmt.Sprintf("%s\n\nThe host keeps %s.", deploy.Sentence(err), deployed))
		return nixstore.Path(deployed)
	case err != nil:
		p.diags.AddAttributeError(path.Root("system"), "System not found",
			deploy.Sentence(err)+"\n\n"+deploy.SystemAdvice)
	}
	return system
}

// resolve returns the store path that the system argument leads to.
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
	specialisationKnown := !p.plan.Specialisation.IsUnknown() && !p.plan.NixOSRebuild.IsUnknown() &&
		isKnown(ctx, p.plan.rebuildArguments())
	if specialisationKnown && specialisation == "" {
		planned.target = system
	}
	deployed := string(system) == p.state.SystemPath.ValueString()
	if deployed && specialisationKnown && specialisation == p.state.specialisation() {
		planned.target = p.deployedTarget()
	}

	switch {
	case isSet(p.build.Derivation):
		planned = p.planBuild(ctx, planned)
	case deployed:
		// The host has had this system, so the deployer need not hold it any more.
		planned.local, _ = p.shared.Has(ctx, system)
	default:
		planned.local = p.fetch(ctx, system)
	}

	if planned.local {
		target, err := deploy.CheckSystem(ctx, p.shared, system, specialisation)
		if err != nil {
			p.refuseSystem(err)
		} else if specialisationKnown {
			planned.target = target
		}
	}
	return planned
}

// fetch reports whether the local store holds a system or gets it from a cache, and refuses one that nobody has.
func (p *planner) fetch(ctx context.Context, system nixstore.Path) (local bool) {
	err := p.shared.Fetch(ctx, system)
	_, missing := errors.AsType[*nixstore.MissingError](err)
	notHere := missing || errors.Is(err, nixstore.ErrNoNix)
	excused := notHere && (p.suppliedElsewhere() || p.hostHolds(ctx, system))
	if err != nil && !excused {
		p.refuseSystem(err)
	}
	return err == nil
}

// suppliedElsewhere reports whether the host's caches or nixos-rebuild may bring a system that the deployer lacks.
func (p *planner) suppliedElsewhere() bool {
	return !p.plan.SubstituteOnTarget.Equal(types.BoolValue(false)) || !p.plan.NixOSRebuild.IsNull()
}

// hostHolds asks the host for a system that the deployer lacks, such as an earlier generation.
// A host that cannot be asked does not hold it.
func (p *planner) hostHolds(ctx context.Context, system nixstore.Path) (held bool) {
	p.askHost(ctx, func(ctx context.Context, host *deploy.Host) { held, _ = host.Holds(ctx, system) })
	return held
}

// askHost calls ask if the host is known and lets us in.
func (p *planner) askHost(ctx context.Context, ask func(context.Context, *deploy.Host)) {
	var prior *deploymentModel
	if p.sameMachine() {
		prior = &p.state
	}
	routes, err := p.routes(ctx, p.plan, prior)
	if err != nil || p.plan.InstanceID.IsUnknown() {
		return
	}
	limit, _ := p.plan.Timeouts.Read(unlogged, defaultReadTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	host, err := deploy.Open(ctx, routes, nil)
	if err != nil {
		return
	}
	defer host.Close()
	ask(ctx, host)
}

func (p *planner) refuseSystem(err error) {
	argument := "system"
	if _, ok := errors.AsType[*deploy.SpecialisationError](err); ok {
		argument = "specialisation"
	}
	summary, detail := deploy.Explain(err)
	p.diags.AddAttributeError(path.Root(argument), summary, detail)
}

func (p *planner) sameMachine() bool {
	return !p.creating && sameMachine(p.state.InstanceID, p.plan.InstanceID)
}

// facts returns the computed attributes as the apply will leave them, as far as that is certain.
func (p *planner) facts(ctx context.Context, system plannedSystem) hostFacts {
	facts := hostFacts{
		SystemPath:     pathOrUnknown(system.path),
		RunningSystem:  types.StringUnknown(),
		BootSystem:     types.StringUnknown(),
		HostKey:        p.hostKey(ctx),
		Packages:       types.MapUnknown(types.StringType),
		Files:          types.MapUnknown(types.StringType),
		Generation:     types.Int64Unknown(),
		ClosureSize:    types.Int64Unknown(),
		RebootRequired: types.BoolUnknown(),
		PreviousSystem: types.StringUnknown(),
		FailedUnits:    types.SetUnknown(types.StringType),
		// No apply succeeds without reaching the host.
		Reachable: types.BoolValue(true),
	}
	if files, complete := p.plan.files(ctx); complete {
		facts.Files = allCurrent(files)
	}
	if p.isHeld(system.path) {
		facts.RunningSystem = p.state.RunningSystem
		facts.Packages = p.state.Packages
		facts.ClosureSize = p.state.ClosureSize
		return facts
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
	switch {
	case p.creating || facts.system(action) == "":
		// A new resource's plan would list every package.
	case p.stateHasContents(system):
		facts.Packages = p.state.Packages
		facts.ClosureSize = p.state.ClosureSize
	case system.local || system.contents != nil:
		facts.describe(p.contentsOf(ctx, system))
		if isSet(p.build.Derivation) {
			// The machine that applies a saved plan may build the system again, and not every build is reproducible.
			facts.ClosureSize = types.Int64Unknown()
		}
	}
	return facts
}

// stateHasContents reports whether packages and closure_size in state are those of the planned system.
func (p *planner) stateHasContents(system plannedSystem) bool {
	wanted := system.path
	if p.plan.action().Activates() {
		wanted = system.target
	}
	return string(wanted) == p.state.system(p.state.action()) && !p.state.Packages.IsNull()
}

func (p *planner) contentsOf(ctx context.Context, system plannedSystem) *deploy.Contents {
	if system.contents != nil {
		return system.contents
	}
	contents, err := contentsOfLocal(ctx, p.shared, system.path)
	if err != nil {
		p.refuseSystem(err)
	}
	return contents
}

// hostKey is the key in state while that stays trusted, and unknown otherwise.
func (p *planner) hostKey(ctx context.Context) types.String {
	key := p.state.HostKey.ValueString()
	machine, err := p.defaults.target(ctx, p.plan.sshTarget(key))
	if err == nil && key != "" && p.sameMachine() && remote.HostKeyListed(machine.Config().HostKey, key) {
		return p.state.HostKey
	}
	return types.StringUnknown()
}

func pathOrUnknown(path nixstore.Path) types.String {
	if path == "" {
		return types.StringUnknown()
	}
	return types.StringValue(string(path))
}

func (p *planner) warnOfRebuild(ctx context.Context, system plannedSystem) {
	if p.plan.NixOSRebuild.IsNull() || p.plan.NixOSRebuild.IsUnknown() || !p.plan.Rollback.ValueBool() {
		return
	}
	request := p.plan.request(ctx)
	request.System = system.path
	if p.sameMachine() && system.target != "" && !deploy.Plan(request, p.lastStatus(system.target)).ChangesSystem() {
		return
	}
	p.diags.AddAttributeWarning(path.Root("nixos_rebuild"), "nixos-rebuild deploys without rollback",
		"nixos-rebuild will copy and activate this system. There is then no rollback, no confirmation over a new "+
			"login, no check of the disk and no delta copy, and ignore_failed_units does not apply. Drift detection, "+
			"the pinned host key, secrets, runtime values, health checks and reboots still do.\n\n"+
			"Set rollback = false (use_nixos_rebuild = true in modules/nixos) to accept this.")
}

// warnOfRebootWithoutTrial asks a host that may be rebooted whether it could go back from that.
func (p *planner) warnOfRebootWithoutTrial(ctx context.Context, system plannedSystem) {
	request := p.plan.request(ctx)
	request.System = system.path
	if !request.WantsTrialBoot() {
		return
	}
	if p.sameMachine() && system.target != "" && !p.state.RebootRequired.ValueBool() &&
		!deploy.Plan(request, p.lastStatus(system.target)).ChangesSystem() {
		return
	}
	p.askHost(ctx, func(ctx context.Context, host *deploy.Host) {
		if obstacle, _ := host.TrialBootObstacle(ctx, request); obstacle != "" {
			p.diags.AddAttributeWarning(path.Root("reboot"), "A reboot would have no rollback",
				fmt.Sprintf("%s cannot boot a system on trial, because %s.\n\nIf this deployment reboots it, the new "+
					"system is the boot default by then. Have its console at hand, or set reboot = \"never\".",
					trimmed(p.plan.Host), obstacle))
		}
	})
}
