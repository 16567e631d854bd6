package nixos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const diskScriptArgument = "disk_script"

func (m installModel) system() buildable { return m.buildableSystem(m.System) }

func (m installModel) diskScript() buildable {
	return buildable{
		output:         m.DiskScript,
		outputName:     diskScriptArgument,
		derivation:     m.DiskScriptDerivation,
		derivationName: "disk_script_derivation",
	}
}

func (m installModel) validateBuild(diags *diag.Diagnostics) {
	m.validateDerivation(m.System, diags)
	m.diskScript().validate(diags)
}

// withPayload adds to a request what a configuration says is to be installed.
func (m installModel) withPayload(request install.Request) install.Request {
	request.System = trimmed(m.System)
	request.DiskScript = trimmed(m.DiskScript)
	if m.BuildOnTarget.ValueBool() {
		request.BuildOnTarget = true
		request.Derivation = m.system().derivationPath()
		request.DiskScriptDerivation = m.diskScript().derivationPath()
	}
	return request
}

// planPayload builds and checks the system and the disk script of a configuration, as far as they are known.
func (m installModel) planPayload(ctx context.Context, diags *diag.Diagnostics) {
	ready := !m.System.IsUnknown() && !m.DiskScript.IsUnknown()
	// The disk script comes first: evaluating the flake again for it also brings the system's derivation.
	for _, wanted := range []buildable{m.diskScript(), m.system()} {
		switch {
		case !isSet(wanted.derivation) || diags.HasError():
		case m.postponed(ctx, wanted):
			ready = false
		default:
			m.provide(ctx, nixstore.Store{}, wanted, diags)
		}
	}
	if !ready || diags.HasError() {
		return
	}
	if err := install.Check(ctx, m.withPayload(install.Request{})); err != nil {
		diags.Append(installDiagnostic(m.Host.ValueString(), err))
	} else if m.BuildOnTarget.ValueBool() {
		diags.AddAttributeWarning(path.Root("build_on_target"), "The system will be built on the host",
			"The install builds "+m.system().outputPath().Name()+" on the new disk, so this plan cannot tell "+
				"whether it builds. If it does not, the host stays in the installer, and the next apply goes on "+
				"from there.")
	}
}
