package nixos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const resumeAdvice = "Apply again to resume: the install goes on from where the host is."

func installDiagnostic(host string, err error) diag.Diagnostic {
	if e, ok := errors.AsType[*install.PayloadError](err); ok {
		return diag.NewAttributeErrorDiagnostic(path.Root(e.Argument), "Cannot install this "+e.Argument, e.Err.Error())
	}
	return diag.NewErrorDiagnostic(explainInstallError(host, err))
}

// consentDiagnostic takes the reason why a host is not known to run NixOS.
func consentDiagnostic(err error) diag.Diagnostic {
	return diag.NewAttributeErrorDiagnostic(path.Root("allow_erase"), "Installing NixOS needs your consent",
		"Unless the host runs NixOS already, the install would erase its system disk. It was not seen to: "+
			err.Error()+".\n\nTo erase the disk and install NixOS, set allow_erase = true. "+
			"modules/host asks for this when its VM was imported. Nothing has been changed.")
}

func explainInstallError(host string, err error) (summary, detail string) {
	if e, ok := errors.AsType[*install.RefusedError](err); ok {
		detail := fmt.Sprintf("%s\n\nNothing was erased on %s, which runs %s.", e.Reason, host, e.Running)
		if strings.Contains(e.Running, "sandbox") {
			detail += " This sandbox guest has no disk to install on. Start the sandbox with --vm, or boot the " +
				"guest from an image URL (image_url in modules/host), which gives a NixOS stand-in."
		}
		return "Refusing to install NixOS", detail
	}
	if e, ok := errors.AsType[*install.BuildError](err); ok {
		if summary, detail, ok := deploy.ExplainBuild(e.Err); ok {
			return summary, detail + "\n\n" + describeInstaller(host, e.Erased)
		}
	}
	if e, ok := errors.AsType[*install.UnfinishedError](err); ok {
		if !e.InstallerStarted {
			return "The installer did not come up on " + host, err.Error() + "\n\nNothing was erased, so a restart " +
				"brings the stock image back. Look at the machine's console. kexec fails on some kernels and with " +
				"little memory: try another stock image or a larger size. " + resumeAdvice
		}
		return "The installed system did not come up on " + host, err.Error() + "\n\nLook at the machine's console. " +
			"The system must import nixosModules.fluence or its like, and run sshd. If that listens on another " +
			"port or refuses root, set installed_port or installed_user. " + resumeAdvice
	}
	if errors.Is(err, install.ErrNotNixOS) {
		return "Cannot import an install on " + host,
			err.Error() + "\n\nTo install NixOS there, apply with -replace for this resource."
	}
	if _, full := errors.AsType[*push.DiskError](err); full {
		return "The system does not fit on the new disk of " + host, err.Error() + "\n\nApply again with a smaller " +
			"system, or replace the VM with one that has a larger boot disk. Do not restart it: its disk is erased."
	}
	if summary, detail, ok := remote.Explain(err); ok {
		if remote.Disconnected(err) {
			detail += "\n\n" + resumeAdvice
		}
		return summary, detail
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "Installing NixOS on " + host + " timed out",
			err.Error() + "\n\nRaise timeouts.create if the host is slow. " + resumeAdvice
	}
	return "Installing NixOS on " + host + " failed", err.Error() + "\n\n" + resumeAdvice
}

// describeInstaller says where a build in the installer has left the host.
func describeInstaller(host string, erased bool) string {
	if erased {
		return host + " waits in the installer. Do not restart it: its disk is erased. " +
			"The next apply builds on that disk, and does not erase it again."
	}
	return "Nothing was erased on " + host + ". It waits in the installer, whose store is in memory. " +
		"The next apply goes on from there, and a restart brings the stock image back."
}
