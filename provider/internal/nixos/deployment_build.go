package nixos

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// validateBuild refuses settings that name two places to build in.
func (m deploymentModel) validateBuild(diags *diag.Diagnostics) {
	m.validateDerivation(m.System, diags)
	if m.NixOSRebuild.IsNull() || m.NixOSRebuild.IsUnknown() {
		return
	}
	arguments, _ := rebuild.ParseArguments(knownStrings(m.rebuildArguments()))
	if m.BuildOnTarget.ValueBool() {
		diags.AddAttributeError(path.Root("build_on_target"), "build_on_target does not go with nixos_rebuild",
			"Leave nixos_rebuild out, which also brings rollback back. To stay with nixos-rebuild, leave "+
				"build_on_target and derivation out, and put --build-host among its arguments.")
	} else if arguments.BuildHost != "" && trimmed(m.Derivation) != "" {
		diags.AddAttributeError(path.Root("derivation"), "derivation does not go with --build-host",
			"derivation builds the system on this machine, and --build-host on another. Leave one of them out.")
	}
}

// planBuild builds a system from its derivation if the host needs it.
//
// The plan that is made again before the apply may run on another machine, and must know all that this one knows.
// So what it learns must not depend on what the local store happens to hold.
func (p *planner) planBuild(ctx context.Context, system plannedSystem) plannedSystem {
	wanted := p.build.buildableSystem(p.plan.System)
	if p.isHeld(system.path) || p.build.postponed(ctx, wanted) {
		return system
	}
	familiar := p.hostHasHad(system) && !p.runsNixOSRebuild(ctx, system)
	onHost := familiar && p.reachesRefreshedHost(ctx) && p.hostRunsOrBoots(system.path)
	switch {
	case p.build.BuildOnTarget.ValueBool():
		if !onHost {
			p.planBuildOnTarget(ctx, wanted)
		}
	case onHost && p.stateHasContents(system):
	case familiar:
		// The host has drifted from the system or has moved, and usually still holds it.
		system.contents = p.existingContents(ctx, system.path)
		system.local = system.contents == nil && p.buildHere(ctx, wanted)
	default:
		system.local = p.buildHere(ctx, wanted)
	}
	return system
}

// hostHasHad reports whether the system was deployed to this very machine as it is now planned, or runs there.
func (p *planner) hostHasHad(system plannedSystem) bool {
	deployed := string(system.path) == p.state.SystemPath.ValueString() && system.target == p.deployedTarget()
	running := string(system.target) == p.state.RunningSystem.ValueString()
	return p.sameMachine() && system.target != "" && (deployed || running)
}

// reachesRefreshedHost reports whether what state says of the host is sure to hold for the one that the apply reaches.
// Another host key may be that of a new machine, and so may another address where no instance_id says otherwise.
func (p *planner) reachesRefreshedHost(ctx context.Context) bool {
	identified := namesInstance(p.state.InstanceID) && namesInstance(p.plan.InstanceID)
	return (identified || p.plan.Host.Equal(p.state.Host)) && !p.hostKey(ctx).IsUnknown()
}

func (p *planner) hostRunsOrBoots(system nixstore.Path) bool {
	return string(system) == p.state.RunningSystem.ValueString() || string(system) == p.state.BootSystem.ValueString()
}

// runsNixOSRebuild reports whether the apply calls nixos-rebuild, which takes even a system that the host holds
// from the local store.
func (p *planner) runsNixOSRebuild(ctx context.Context, system plannedSystem) bool {
	if p.plan.NixOSRebuild.IsNull() {
		return false
	}
	request := p.plan.request(ctx)
	request.System = system.path
	request.Repeat = p.private.Unfinished
	reinstalls := request.InstallBootloader && !p.state.InstallBootloader.ValueBool()
	return reinstalls || deploy.Plan(request, p.lastStatus(system.target)).ChangesSystem()
}

// existingContents reads a system's closure in the local store, or else on the host. It is nil if neither has it.
func (p *planner) existingContents(ctx context.Context, system nixstore.Path) (contents *deploy.Contents) {
	if local, _ := p.store.Has(ctx, system); local {
		contents, _ = contentsOfLocal(ctx, p.shared, system)
		return contents
	}
	p.askHost(ctx, func(ctx context.Context, host *deploy.Host) {
		if status, err := host.Inspect(ctx, deploy.Query{ClosureOf: hostjob.Link(system)}); err == nil {
			contents = deploy.ContentsOf(status.Closure)
		}
	})
	return contents
}

// buildHere reports whether the local store holds the system afterwards.
func (p *planner) buildHere(ctx context.Context, wanted buildable) bool {
	if p.plan.SubstituteOnTarget.ValueBool() {
		// A machine without Nix can still apply a saved plan, if the host's caches have the system.
		if _, err := p.store.Has(ctx, wanted.outputPath()); errors.Is(err, nixstore.ErrNoNix) {
			return false
		}
	}
	p.build.provide(ctx, p.store, wanted, p.diags)
	return !p.diags.HasError() && p.fetch(ctx, wanted.outputPath())
}

func (p *planner) planBuildOnTarget(ctx context.Context, wanted buildable) {
	if p.build.provide(ctx, p.store, wanted, p.diags); p.diags.HasError() {
		return
	}
	p.diags.AddAttributeWarning(path.Root("build_on_target"), "The system will be built on the host", fmt.Sprintf(
		"The apply builds %s on %s, unless it is there already. So this plan cannot tell whether it builds, which "+
			"packages change or which units restart. A build that fails changes nothing on the host.",
		wanted.outputPath().Name(), p.plan.memberName()))
}

// withDerivation adds to a request what the configuration says about building its system.
func (b buildArguments) withDerivation(request deploy.Request) deploy.Request {
	request.BuildOnTarget = b.BuildOnTarget.ValueBool()
	request.Derivation = nixstore.Path(trimmed(b.Derivation))
	// The plan has built the system if the host needed it then. Should the host have drifted since, nixos-rebuild
	// must not build the flake in its place, since it would do so without the values.
	if request.Rebuild != nil && request.Derivation != "" {
		request.Rebuild.Flake = ""
	}
	return request
}
