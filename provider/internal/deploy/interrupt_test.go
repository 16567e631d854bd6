package deploy

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// A stage is a moment of a deployment: a line of progress, or a gate in one of the system's hooks.
type stage struct {
	progress string
	system   system
	check    string
	// confirmed says that the host has been told to keep the system by then.
	confirmed bool
}

var stages = map[string]stage{
	"copy":         {progress: "copying"},
	"hand-over":    {progress: "activating"},
	"activation":   {system: system{OnActivate: gate}},
	"new login":    {progress: "logging in again"},
	"health check": {check: gate},
	"confirmation": {progress: "confirming"},
	"boot loader":  {system: system{OnBootloader: gate}, confirmed: true},
}

// interrupt deploys a system and a changed secret, and calls disturb at a stage.
func (f *fixture) interrupt(ctx context.Context, at stage, window time.Duration, disturb func()) (deployCall, error) {
	f.host.Run(`mkdir -p "$1"; printf one >"$1/db"`, SecretsDir)
	request := f.build(at.system)
	request.Files, request.ConfirmTimeout = []File{secret("db", "two")}, window
	if at.check != "" {
		request.HealthChecks = []HealthCheck{{Command: at.check, Timeout: time.Minute}}
	}
	if at.progress != "" {
		request.Progress = onProgress(at.progress, sync.OnceFunc(disturb))
	}
	wait := f.start(ctx, request)
	if at.progress == "" {
		f.awaitGate()
		disturb()
		f.openGate()
	}
	err := wait()
	request.Progress = nil
	return request, err
}

func TestCutLinkAtAnyStageIsRiddenOut(t *testing.T) {
	for name, at := range stages {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, system{})
			request, err := f.interrupt(t.Context(), at, 2*time.Minute, f.relay.Cut)
			testenv.Must(t, err)
			f.wantOn(string(request.System))
			wantEqual(t, "actions", f.actions(), "test boot")
			wantEqual(t, "secret", f.secret("db"), "two")
		})
	}
}

func TestLinkThatActivationFreezesIsReplacedInTimeToConfirm(t *testing.T) {
	f := newFixture(t, system{})
	request, err := f.interrupt(t.Context(), stages["activation"], 30*time.Second, f.relay.Freeze)
	testenv.Must(t, err)
	f.wantOn(string(request.System))
}

func TestHostSettlesByItselfWhenTheDeployerVanishes(t *testing.T) {
	for name, at := range stages {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, system{})
			ctx, cancel := context.WithCancel(t.Context())
			// With the link gone first, the deployer has no last word.
			request, err := f.interrupt(ctx, at, 15*time.Second, func() {
				f.relay.Refuse(true)
				f.relay.Cut()
				cancel()
			})
			if err == nil {
				t.Fatal("the deployment succeeded")
			}
			f.awaitIdle()
			wantSystem, wantSecret := f.old, "one"
			if at.confirmed {
				wantSystem, wantSecret = string(request.System), "two"
			}
			f.wantOn(wantSystem)
			wantEqual(t, "secret", f.secret("db"), wantSecret)
			f.wantTidy("db")

			f.relay.Refuse(false)
			request.ConfirmTimeout = 2 * time.Minute
			f.deploy(request)
			f.wantOn(string(request.System))
		})
	}
}

func TestInterruptedDeployerSparesTheHostTheWait(t *testing.T) {
	f := newFixture(t, system{})
	ctx, cancel := context.WithCancel(t.Context())
	request := f.build(system{OnActivate: gate})
	request.ConfirmTimeout = time.Hour
	var (
		outcome Outcome
		err     error
		running sync.WaitGroup
	)
	running.Go(func() { outcome, err = request.run(ctx) })
	f.awaitGate()
	cancel()
	running.Wait()
	wantError[*UnknownOutcomeError](t, err)
	wantEqual(t, "ending", outcome.Ending, Unconfirmed)
	f.openGate()
	f.awaitIdle()
	f.wantOn(f.old)
}

func TestSupervisorOutlivesSSHDAndItsSessions(t *testing.T) {
	f := newFixture(t, system{})
	request, err := f.interrupt(t.Context(), stages["activation"], 2*time.Minute, func() {
		f.signalOnHost("KILL", "sshd*|*/sshd*|*report_job*")
		f.host.Run("sshd-service restart")
	})
	testenv.Must(t, err)
	f.wantOn(string(request.System))
}

func TestKilledSupervisorIsReportedAndTheNextJobCleansUp(t *testing.T) {
	f := newFixture(t, system{})
	request, err := f.interrupt(
		t.Context(),
		stages["health check"],
		2*time.Minute,
		func() { f.signalOnHost("KILL", supervisorProcess) },
	)
	wantEqual(t, "cause", errorAs[*Failure](t, err).Cause, hostjob.CauseDied)
	f.deploy(request)
	f.wantOn(string(request.System))
	f.wantTidy("db")
}

func TestShutdownBeforeConfirmationPutsTheOldSecretsBack(t *testing.T) {
	f := newFixture(t, system{})
	_, err := f.interrupt(t.Context(), stages["health check"], 2*time.Minute, func() {
		f.signalOnHost("TERM", supervisorProcess)
		f.signalOnHost("TERM", "head?-n?1*")
		f.awaitIdle()
	})
	wantError[*Failure](t, err)
	wantEqual(t, "secret", f.secret("db"), "one")
	f.wantTidy("db")
}

const supervisorProcess = "/bin/sh?/run/cloudless/*"

// signalOnHost signals the processes, in the host's own PID namespace, whose command line matches a pattern of case.
func (f *fixture) signalOnHost(signal, pattern string) {
	f.host.Run(`for process in /proc/[0-9]*; do
		[ "${process#/proc/}" != $$ ] || continue
		case $(tr '\0' ' ' <$process/cmdline 2>/dev/null) in
		*'for process in'*) ;;
		`+pattern+`) kill -"$1" "${process#/proc/}" || true ;;
		esac
	done`, signal)
}
