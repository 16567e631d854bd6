package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const outputLines = 40

// conclude turns the last report on a job into the deployment's result.
func (v *supervision) conclude(ctx context.Context, found *hostjob.Report) error {
	host, before := &Status{Status: *found.Host}, v.job.before
	v.result.Host, v.result.Target = host, cmp.Or(host.Target, v.result.Target)
	v.result.Warnings = append(v.result.Warnings, found.Notes...)

	switch result := found.Result; {
	case result == "kept":
		v.result.Applied = true
		v.systemChanged = v.systemChanged || v.job.activate || v.job.install && (v.Reactivate || host.Boot != before.Boot)
		if units := found.StillFailedUnits; len(units) > 0 {
			v.result.Warnings = append(v.result.Warnings,
				"These units had failed before the deployment and still do: "+strings.Join(units, ", "))
		}
		return nil
	case result == "stale":
		return errStale
	case result == "refused":
		return v.refusal(found)
	case host.BootID != before.BootID:
		failure := &Failure{Cause: CauseRestarted, Previous: before.Running}
		if v.objection != nil {
			failure.Err = v.objection
		}
		return failure
	case result == "unstarted":
		return cmp.Or[error](ctx.Err(), &remote.LostError{Address: v.conn.Address(), Err: errors.New("the job did not start on the host")})
	case result == "left":
		v.result.Applied = true
	}
	failure := v.failure(found)
	if failure.Cause == CauseUnconfirmed && failure.Err == nil {
		failure.Err = ctx.Err()
	}
	return failure
}

func (v *supervision) refusal(found *hostjob.Report) error {
	switch found.Cause {
	case "missing":
		return fmt.Errorf("the host lacks the system too: %w", &nixstore.MissingError{Path: v.System})
	case "not-a-system":
		return &NotASystemError{System: v.System, Lacks: "nixos-version or bin/switch-to-configuration"}
	case "specialisation":
		return &SpecialisationError{System: v.System, Name: v.Specialisation}
	case "platform":
		return &PlatformError{Platform: found.Platform, Machine: v.job.before.Machine}
	}
	return v.failure(found)
}

func (v *supervision) failure(found *hostjob.Report) *Failure {
	failure := &Failure{
		Cause:          Cause(found.Cause),
		ExitCode:       found.ExitCode,
		FailedUnits:    found.FailedUnits,
		Output:         v.tail(found.Output),
		RollbackOutput: v.tail(found.RollbackOutput),
		Disks:          found.Disks,
		Undone:         found.Result == hostjob.RolledBack,
		Restored:       found.Restored,
		Restarting:     found.Restarting,
		Previous:       found.Previous,
	}
	switch {
	case failure.Cause == causeRejected || failure.Cause == CauseUnconfirmed:
		objection := cmp.Or(v.objection, &Failure{Cause: CauseUnconfirmed})
		failure.Cause, failure.Err = objection.Cause, objection.Err
	case failure.Cause == CauseTimeout:
		failure.Err = fmt.Errorf("it was stopped after %.0f s", v.job.activationLimit.Seconds())
	}
	return failure
}

func (d *deployment) tail(lines []string) string {
	text := strings.Join(lines[max(0, len(lines)-outputLines):], "\n")
	return strings.ToValidUTF8(d.hide(strings.TrimSpace(text)), "?")
}
