package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

// intervene logs in to a host and carries out what was planned for it, as a deployment's turn in a rollout would.
// The report has the warnings, and without an error starts with what the host runs.
func (h *host) intervene(
	ctx context.Context, settings changeSettings, request deploy.Request, events func(deploy.Event),
) (report string, _ error) {
	conn, err := h.open(ctx, events)
	if err != nil {
		return "", h.explain(ctx, err)
	}
	defer conn.Close()
	return h.interveneOver(ctx, conn, settings, request)
}

func (h *host) interveneOver(
	ctx context.Context, conn *deploy.Host, settings changeSettings, request deploy.Request,
) (report string, _ error) {
	address, _ := remote.ParseAddress(strings.TrimSpace(h.Host))
	member := rollout.Member{
		Name:    h.Label,
		Address: address.Name,
		Hooks:   settings.hooks,
		Timeout: cmp.Or(h.Timeouts.Update.value(), defaultChangeTimeout),
	}
	if h.group() != "" {
		// The command takes the turns itself. The group gives the soak, and its name to the hooks.
		// Its first member cannot disagree with another.
		member.Group, _ = new(rollout.Groups).Join(h.group(), h.Label, rollout.Settings{Soak: settings.soak})
	}
	result := member.Deploy(ctx, conn, request)

	var lines []string
	if result.Err == nil {
		lines = append(lines, describeSystems(result.Status))
	}
	for _, warning := range result.Warnings {
		lines = append(lines, "Warning: "+warning)
	}
	if result.Drained && result.AfterErr == nil {
		lines = append(lines, "Warning: the host is not known to be well, so its after hooks have not run. "+
			"The next apply, rollback, activate or reboot runs them once it is.")
	}
	return strings.Join(lines, "\n"), h.explainResult(ctx, result)
}

// explainResult words what has gone wrong, or gives nil.
func (h *host) explainResult(ctx context.Context, result rollout.Result) error {
	var failure, afterHooks string
	hook, inHook := errors.AsType[*deploy.HookError](result.Err)
	switch {
	case result.Err == nil:
	case ctx.Err() != nil:
		failure = "interrupted. " + describeInterruption(result)
	case errors.Is(result.Err, deploy.ErrSystemMoved):
		failure = result.Err.Error() + ". It was left as it is. Run the command again to see what it would do now."
	case inHook:
		failure = fmt.Sprintf("%s\n\nThe host was not changed. --%s goes ahead without hooks.", hook, skipHooksFlag)
	default:
		summary, detail := result.Explain(h.Label)
		failure = joinLines("\n\n", summary, detail, flagAdvice(result.Err))
	}
	if result.AfterErr != nil {
		_, afterHooks = result.ExplainAfter(h.Label)
	}
	if text := joinLines("\n\n", failure, afterHooks); text != "" {
		return errors.New(h.Label + ": " + text)
	}
	return nil
}

func describeInterruption(result rollout.Result) string {
	switch result.Ending {
	case deploy.Untouched:
		return "The host was not changed."
	case deploy.RolledBack:
		return "The host has undone the change, and " + describeSystems(result.Status) + "."
	case deploy.Unconfirmed:
		return "The change was not confirmed, so the host undoes it by itself."
	}
	return "The host finishes what it has begun by itself. `cloudless status` shows what it runs."
}

// flagAdvice names the flag that gets past a failure, where the engine's advice is to change the configuration.
func flagAdvice(err error) string {
	switch failure, _ := errors.AsType[*deploy.Failure](err); {
	case failure == nil:
	case failure.Cause == deploy.CauseHealth || failure.Cause == deploy.CauseSoak:
		return "The checks are those of the last apply. If they do not suit this system, give --" + skipChecksFlag + "."
	case failure.Cause == hostjob.CauseInhibited:
		return "`cloudless rollback --" + rebootFlag + "` boots the system without a change to the configuration."
	}
	return ""
}

// describeSystems says what a host runs, and what it boots if that is something else. It follows the host's name.
func describeSystems(status *deploy.Status) string {
	text := "runs " + systemLabel(status.Running)
	if status.Boot != status.Running {
		text += ", and boots " + systemLabel(status.Boot)
	}
	if status.RunningNeedsReboot {
		text += "; its kernel comes into use with a reboot"
	}
	return text
}

// systemLabel names a system with the start of its hash, since most changes leave the rest of the name as it is.
func systemLabel[Path ~string](system Path) string {
	const hashLength = 7
	hash, name, found := strings.Cut(path.Base(string(system)), "-")
	if !found || len(hash) < hashLength {
		return cmp.Or(string(system), "no system")
	}
	return fmt.Sprintf("%s (%s)", name, hash[:hashLength])
}
