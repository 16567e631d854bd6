package deploy

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// stage opens the host and stages a request, as a caller does that composes the steps itself.
func (f *fixture) stage(request deployCall) (*Host, Changes) {
	f.Helper()
	host, err := request.open(f.Context())
	testenv.Must(f, err)
	f.Cleanup(host.Close)
	status, err := host.Stage(f.Context(), request.Request)
	testenv.Must(f, err)
	return host, Plan(request.Request, status)
}

func TestStagingChangesNothingAndACallerMayRejectAHealthyTrial(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{})
	request.HealthChecks = []HealthCheck{{Command: "echo checked >>/var/log/checks"}}
	host, changes := f.stage(request)
	wantEqual(t, "host key", host.Key(), f.host.HostKey)
	f.host.Run(`nix-store --gc 2>&1; test -e "$1/nixos-version"`, string(request.System))
	wantEqual(t, "actions", f.actions(), "")

	trial, err := host.Activate(t.Context(), changes)
	testenv.Must(t, err)
	f.wantSystems(string(request.System), f.old)
	testenv.Must(t, trial.Check(t.Context()))
	testenv.Must(t, trial.Check(t.Context()))
	wantEqual(t, "checks", f.host.Read("/var/log/checks"), "checked\nchecked")
	wantEqual(t, "connections", f.relay.Connections(), 2)

	reason := errors.New("the balancer sees errors")
	outcome, err := trial.Reject(t.Context(), reason)
	wantEqual(t, "the error is the reason", errors.Is(err, reason), true)
	wantEqual(t, "ending", outcome.Ending, RolledBack)
	f.wantOn(f.old)
}

func TestConfirmChecksATrialThatWasNotCheckedOrFailedItsCheck(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{})
	request.HealthChecks = []HealthCheck{failingCheck}
	for _, checkFirst := range []bool{false, true} {
		host, changes := f.stage(request)
		trial, err := host.Activate(t.Context(), changes)
		testenv.Must(t, err)
		if checkFirst {
			wantError[*HealthError](t, trial.Check(t.Context()))
		}
		_, err = trial.Confirm(t.Context())
		wantEqual(t, "cause", errorAs[*Failure](t, err).Cause, CauseHealth)
		f.wantOn(f.old)
	}
}

func TestChangesThatAnotherDeploymentOvertookAreNotMade(t *testing.T) {
	f := newFixture(t, system{})
	host, changes := f.stage(f.build(system{Version: "late"}))
	early := f.build(system{Version: "early"})
	f.deploy(early)
	trial, err := host.Activate(t.Context(), changes)
	testenv.Must(t, err)
	outcome, err := trial.Confirm(t.Context())
	wantEqual(t, "error", err, ErrStale)
	wantEqual(t, "ending", outcome.Ending, Untouched)
	f.wantOn(string(early.System))
}

func TestLargeSourceThatChangesBeforeItIsSentChangesNothing(t *testing.T) {
	f := newFixture(t, system{})
	source := testenv.WriteFile(t, filepath.Join(t.TempDir(), "large"), strings.Repeat("a", 2*maxHeldSize))
	request := f.request(f.old)
	request.Files = []File{secret("large", "")}
	var err error
	request.Files[0].Content, err = ReadContent(source)
	testenv.Must(t, err)

	testenv.WriteFile(t, source, strings.Repeat("b", 2*maxHeldSize))
	outcome, err := f.run(request)
	wantError[*hostjob.ContentError](t, err)
	wantEqual(t, "ending", outcome.Ending, Untouched)
	f.host.Run(`test ! -e "$1"`, request.Files[0].Path)

	testenv.WriteFile(t, source, strings.Repeat("a", 2*maxHeldSize))
	f.deploy(request)
	wantEqual(t, "the secret arrived", f.secret("large") == strings.Repeat("a", 2*maxHeldSize), true)
}
