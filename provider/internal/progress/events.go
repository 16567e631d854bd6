package progress

import (
	"fmt"
	"regexp"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

// The stages that the printer itself knows.
const (
	stageCopying        = "copying"
	stageWaitingForTurn = "waiting for a turn"
)

// storePrefix matches what comes before the name in a store path.
var storePrefix = regexp.MustCompile(`/nix/store/[0-9a-z]{32}-`)

// Line words an event as one line for a person: without control characters, and with systems by their names.
func Line(event deploy.Event) string {
	switch event.Kind {
	case deploy.Copying:
		return termtext.ShortLine(copyLine(event.Copy))
	case deploy.Output, deploy.RebuildOutput, deploy.BuildOutput:
		return termtext.ShortLine("| " + termtext.LastOverwrite(event.Subject))
	case deploy.CheckingHealth:
		// A command or URL may hold a token, which does not belong in the log of every CI run.
		return fmt.Sprintf("running health_checks[%d]", event.Count)
	case deploy.Building, deploy.JoiningBuild,
		deploy.Activating, deploy.Arming, deploy.BootingOnTrial, deploy.Installed, deploy.Running:
		event.Subject = storePrefix.ReplaceAllString(event.Subject, "")
	}
	return termtext.ShortLine(event.String())
}

// Observe shows an event of the task's host.
func (t *Task) Observe(event deploy.Event) { t.update(func() { t.observe(event) }) }

func (t *Task) observe(event deploy.Event) {
	text := Line(event)
	switch event.Kind {
	case deploy.Connecting, deploy.WaitingForSSH:
		t.setStatus("connecting", text)
	case deploy.Reconnecting, deploy.LostTrial, deploy.LostBuild:
		t.setStatus("connecting again", text)
	case deploy.WaitingForHost:
		t.notice("waiting for another deployment", text)
	case deploy.Copying:
		t.observeCopy(event.Copy, text)
	case deploy.Building, deploy.JoiningBuild:
		t.step("building", text)
	case deploy.BuildOutput:
		t.hostNix(event.Subject)
	case deploy.WaitingForTurn:
		t.step(stageWaitingForTurn, text)
	case deploy.TakingFirstTurn:
		t.printer.hasExample = true
		t.example = true
		t.notice("starting", text)
	case deploy.TakingTurn:
		t.notice("starting", text)
	case deploy.RunningHook:
		t.step("running hooks", text)
	case deploy.PlacingFile, deploy.RemovingFile:
		t.step("placing files", text)
	case deploy.Activating, deploy.Installing, deploy.Arming, deploy.Rebuilding, deploy.SwitchInhibited:
		t.becomeExample()
		t.step("activating", text)
	case deploy.Output, deploy.RebuildOutput:
		t.output(event.Subject)
	case deploy.Working:
		// Terraform says every ten seconds that the resource is still at work.
	case deploy.LoggingIn, deploy.Rebooted:
		t.setStatus("logging in", text)
	case deploy.CheckingHealth:
		t.step("checking health", text)
	case deploy.Soaking:
		t.step("soaking", text)
	case deploy.Confirming:
		t.step("confirming", text)
	case deploy.Rebooting, deploy.BootingOnTrial:
		t.notice("rebooting", text)
	case deploy.RollingBack, deploy.AwaitingOldSystem, deploy.Resetting:
		t.notice("rolling back", text)
	case deploy.InstallStep:
		t.step("installing NixOS", text)
	case deploy.Installed, deploy.Running:
		t.result = text
	default:
		t.step(t.stage, text)
	}
}

func (t *Task) observeCopy(report push.Progress, text string) {
	if report.TotalBytes > 0 {
		t.copy = report
	}
	finished := report.Event == "" && report.Paths == report.TotalPaths
	if finished {
		t.step(stageCopying, text)
	} else {
		t.setStatus(stageCopying, text)
	}
}

func copyLine(report push.Progress) string {
	switch {
	case report.Event != "":
		return report.Event
	case report.Paths == report.TotalPaths:
		return copied(report)
	}
	return "copying: " + amounts(report.Done(), report.TotalBytes, report.Rate())
}

// copied describes a copy that has ended.
func copied(report push.Progress) string {
	return fmt.Sprintf("copied %s in %s at %s/s, sent as %s",
		size(report.Bytes), duration(report.Sending), size(report.Rate()), size(report.Sent))
}
