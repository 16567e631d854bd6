package nixos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	noAnywhereSummary = "nixos-anywhere is not on PATH"
	noAnywhereAdvice  = "Run Terraform or OpenTofu from this provider's flake, whose CLIs carry nixos-anywhere, or put it on PATH."
	resumeAdvice      = "Apply again to resume: the install goes on from where the host is."
)

func installDiagnostic(host string, err error) diag.Diagnostic {
	if e, ok := errors.AsType[*install.PayloadError](err); ok {
		return diag.NewAttributeErrorDiagnostic(path.Root(e.Argument), "Cannot install this "+e.Argument, e.Err.Error())
	}
	if e, ok := errors.AsType[*install.RefusedError](err); ok {
		detail := fmt.Sprintf("%s\n\nNothing was erased on %s, which runs %s.", e.Reason, host, e.Running)
		if strings.Contains(e.Running, "sandbox") {
			detail += " A sandbox guest has no disk to install on: boot it from an image URL (image_url in modules/host), which gives a NixOS stand-in."
		}
		return diag.NewErrorDiagnostic("Refusing to install NixOS", detail)
	}
	if _, ok := errors.AsType[*install.UnfinishedError](err); ok {
		return diag.NewErrorDiagnostic("The installed system did not come up on "+host, err.Error()+"\n\nLook at the machine's console. "+
			"The system must import nixosModules.fluence or its like, and run sshd. If that listens on another port or refuses root, "+
			"set installed_port or installed_user. "+resumeAdvice)
	}
	switch {
	case errors.Is(err, install.ErrNoAnywhere):
		return diag.NewErrorDiagnostic(noAnywhereSummary, "Nothing was erased on "+host+". "+noAnywhereAdvice)
	case errors.Is(err, install.ErrNotNixOS):
		return diag.NewErrorDiagnostic("Cannot import an install on "+host, err.Error()+"\n\nTo install NixOS there, apply with -replace for this resource.")
	}
	if summary, detail, ok := remote.Explain(err); ok {
		if remote.Disconnected(err) {
			detail += "\n\n" + resumeAdvice
		}
		return diag.NewErrorDiagnostic(summary, detail)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return diag.NewErrorDiagnostic("Installing NixOS on "+host+" timed out", err.Error()+"\n\nRaise timeouts.create if the host is slow. "+resumeAdvice)
	}
	return diag.NewErrorDiagnostic("Installing NixOS on "+host+" failed", err.Error()+"\n\n"+resumeAdvice)
}
