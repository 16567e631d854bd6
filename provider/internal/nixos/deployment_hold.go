package nixos

import (
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

// holds reports whether the hold that the last refresh found keeps a system from the host of that state.
// A plan and its apply both go by this, so a hold that ends between them brings no change that was not shown.
func (p deploymentPrivate) holds(system nixstore.Path, state deploymentModel) bool {
	if system == "" || state.RunningSystem.IsNull() {
		return false
	}
	status := &deploy.Status{Held: p.Held}
	if string(system) == state.SystemPath.ValueString() {
		status.Target = p.Target
	}
	return deploy.Request{System: system}.HeldBy(status)
}

// isHeld reports whether the host is to stay as it is in place of getting that system.
func (p *planner) isHeld(system nixstore.Path) bool {
	return p.sameMachine() && p.private.holds(system, p.state)
}

// warnOfHold tells of a hold that applies to the system, or that may once the system is known.
func (p *planner) warnOfHold(system nixstore.Path) {
	mayBeHeld := system == "" && p.sameMachine() && p.private.Held != ""
	if !p.isHeld(system) && !mayBeHeld {
		return
	}
	host := trimmed(p.state.Host)
	p.diags.AddAttributeWarning(path.Root("system"), "The host is held", fmt.Sprintf(
		"%s was rolled back from %s, and applies do not bring that system back. It stays on %s, and still gets "+
			"secrets and runtime values.\n\n%s",
		host, p.private.Held, p.state.RunningSystem.ValueString(), holdAdvice(host)))
}

// refuseToReplaceHeld stops a replacement that would drop a held host from state, and then fail to deploy to it.
// The CLI plans the new half of a replacement as a creation, but with the private state of the old half.
func (p *planner) refuseToReplaceHeld(system nixstore.Path) {
	mayBeAnotherMachine := p.plan.Host.IsUnknown() || p.plan.InstanceID.IsUnknown()
	if !p.creating || mayBeAnotherMachine || system == "" || string(system) != p.private.Held {
		return
	}
	host := trimmed(p.plan.Host)
	p.diags.AddAttributeError(path.Root("system"), "The host is held", fmt.Sprintf(
		"%s was rolled back from %s, so a new deployment cannot bring it that system.\n\n%s",
		host, system, holdAdvice(host)))
}

func holdAdvice(host string) string {
	return fmt.Sprintf("Any other system deploys, and ends the hold. "+
		"To deploy this one again, run `cloudless release %s`.", host)
}

// reportWithHold is report, with words for a hold that the plan did not know as it now is.
func (a *applier) reportWithHold(name string, result rollout.Result) {
	if held, ok := errors.AsType[*deploy.HeldError](result.Err); ok && a.prior == nil {
		a.diags.AddError("The host is held", fmt.Sprintf(
			"%s was rolled back from %s. Nothing was changed.\n\nAny other system deploys, and ends the hold. "+
				"To keep the host as it is, import it into this deployment. To deploy this system again, "+
				"delete %s on the host.", name, held.System, hostjob.HoldFile))
		result.Err = nil
	} else if ok {
		a.diags.AddError("The host is held", fmt.Sprintf(
			"%s was rolled back from %s, which this plan did not know. Nothing was changed. "+
				"A new plan leaves the host on its system.\n\n%s", name, held.System, holdAdvice(name)))
		result.Err = nil
	} else if errors.Is(result.Err, deploy.ErrSystemMoved) {
		a.diags.AddError("The host has changed since the plan", fmt.Sprintf(
			"%s is held, and no longer runs %s as it did at the plan. Nothing was changed. Plan again.",
			name, a.prior.RunningSystem.ValueString()))
		result.Err = nil
	}
	a.report(name, result)
}
