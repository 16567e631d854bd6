package deploy

import (
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestHostWaitsLongerByTheSoakOnlyWhereTheSystemRuns(t *testing.T) {
	request := Request{System: "new", Soak: time.Hour, Reboot: RebootIfNeeded}
	status := &Status{Running: "old", Boot: "old", Target: "new", Fallback: "old"}
	job := newJob(t.Context(), Plan(request, status))
	wantEqual(t, "wait after activation", job.ConfirmTimeout, DefaultConfirmTimeout+time.Hour)

	status.TargetNeedsReboot = true
	armed := Plan(request, status)
	job = newJob(t.Context(), armed)
	wantEqual(t, "wait before the reboot", job.ConfirmTimeout, DefaultConfirmTimeout)
	wantEqual(t, "wait of the trial boot", job.BootTimeout, DefaultBootTimeout+time.Hour)

	booted := &Status{Running: "new", Boot: "old", Target: "new"}
	wantEqual(t, "soak in the trial boot", planInTrialBoot(armed, booted).soak(), time.Hour)
}

func TestCheckThatNeverPassesGetsNoneOfTheSoaksTime(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{})
	request.HealthChecks = []HealthCheck{{Command: "false", Timeout: time.Hour}}
	request.Soak = time.Hour
	host, changes := f.stage(request)
	trial, err := host.Activate(t.Context(), changes)
	testenv.Must(t, err)
	// The login is left out, so that a loaded machine cannot spend the short time below on it.
	trial.loggedIn = true
	trial.deadline = time.Now().Add(time.Hour + time.Second)
	wantEqual(t, "cause", errorAs[*Failure](t, trial.Check(t.Context())).Cause, CauseHealth)

	// A trial boot may have used up its own time before the deployer gets in.
	_, err = trial.Confirm(t.Context())
	wantEqual(t, "cause", errorAs[*Failure](t, err).Cause, hostjob.CauseUnconfirmed)
	wantText(t, err.Error(), "too little time was left for the soak")
	f.wantOn(f.old)
}
