package deploy

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

var failingUnit = testhost.Unit{Script: "false", Oneshot: true}

func TestFailedActivationReturnsToTheExactGeneration(t *testing.T) {
	f := newFixture(t, system{})
	// The operator went back by hand, and then tested a third system.
	f.host.Switch(f.store, f.store.System(system{Version: "abandoned"}))
	tested := f.store.System(system{Version: "tested"})
	f.host.Copy(f.store, tested)
	f.host.Run(`nix-env -p /nix/var/nix/profiles/system --rollback 2>&1
		"$1/bin/switch-to-configuration" boot
		"$2/bin/switch-to-configuration" test 2>&1`, f.old, tested)

	fail := func(spec system, cause hostjob.Cause) {
		t.Helper()
		failure := f.fail(f.build(spec), cause)
		wantText(t, failure.Output, "last words")
		wantEqual(t, "ending", failure.Ending, RolledBack)
		f.wantSystems(tested, f.old)
		wantEqual(t, "profile", f.host.Run("readlink /nix/var/nix/profiles/system"), "system-1-link")
		wantEqual(t, "generations", f.generations(), "system-1-link system-2-link")
	}
	fail(system{OnActivate: "seq 10000; echo last words; false"}, hostjob.CauseActivation)
	fail(system{OnBootloader: "ln -sfn /nowhere /boot/default; echo last words; false"}, hostjob.CauseBootLoader)
	f.replace("nix-env", "exit 1")
	fail(system{OnActivate: "echo last words"}, hostjob.CauseProfile)
}

func TestFailureOnAHostWithoutASystemSaysSo(t *testing.T) {
	f := newBareFixture(t)
	request := f.build(system{OnActivate: "test -e /var/log/mended"})
	failure := f.fail(request, hostjob.CauseActivation)
	wantEqual(t, "ending", failure.Ending, PartlyRolledBack)
	wantEqual(t, "profile", f.host.Profile(), "")

	f.host.Run("touch /var/log/mended")
	f.deploy(request)
	f.wantOn(string(request.System))
}

func TestSystemThatRunsAfterAFailedActivationIsNotTakenForDeployed(t *testing.T) {
	f := newBareFixture(t)
	request := f.build(system{OnActivate: "test -e /var/log/mended"})
	request.Action = Test
	f.fail(request, hostjob.CauseActivation)
	f.fail(request, hostjob.CauseActivation)

	f.host.Run("touch /var/log/mended")
	wantEqual(t, "ending", f.deploy(request).Ending, Applied)
	wantEqual(t, "ending of a second run", f.deploy(request).Ending, Untouched)
}

func TestFailedUnitsAreNamedUnlessIgnoredOrFailingBefore(t *testing.T) {
	f := newFixture(t, system{})
	f.host.Run("mkdir -p /run/units; touch /run/units/sick.service.failed")
	units := map[string]testhost.Unit{"a.service": failingUnit, "backup@home.service": failingUnit}
	request := f.build(system{Units: units})
	wantEqual(
		t,
		"failed units",
		strings.Join(f.rollBack(request, hostjob.CauseUnits).FailedUnits, " "),
		"a.service backup@home.service",
	)

	// Status 4 hides that the activation script failed as well.
	masked := f.build(system{Units: units, OnActivate: "false"})
	masked.IgnoreFailedUnits = []string{"*"}
	f.rollBack(masked, hostjob.CauseActivation)

	request.IgnoreFailedUnits = []string{"a.service", "backup@*"}
	wantText(t, strings.Join(f.deploy(request).Warnings, " "), "sick.service")
	f.wantOn(string(request.System))
}

func TestSystemThatBreaksNewLoginsIsRolledBack(t *testing.T) {
	for name, settings := range map[string]func(*fixture) string{
		"key refused": func(*fixture) string { return "AuthorizedKeysFile none" },
		"port moved":  func(f *fixture) string { return fmt.Sprintf("Port %d", testhost.FreePort(f, f.host.Address)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, system{})
			request := f.build(system{SSHD: settings(f)})
			request.ConfirmTimeout, request.SSH.LoginTimeout = 4*time.Second, time.Second
			f.rollBack(request, CauseLogin)
			wantEqual(t, "actions", f.actions(), "test test")
		})
	}
}

// noWayBack is a system that cannot be switched to once /run/broken exists.
var noWayBack = system{OnSwitch: "if [ -e /run/broken ]; then exit 1; fi"}

func TestLockedOutHostThatCannotSwitchBackRestarts(t *testing.T) {
	for name, activation := range map[string]string{"activation passes": "true", "activation fails": "false"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, noWayBack)
			booted := f.bootID()
			request := f.build(system{SSHD: "AuthorizedKeysFile none", OnActivate: "touch /run/broken; " + activation})
			request.ConfirmTimeout, request.SSH.LoginTimeout = 4*time.Second, time.Second
			if outcome, err := f.run(request); outcome.Ending != Restarting && outcome.Ending != Restarted {
				t.Fatalf("the outcome does not tell of the restart: %+v, %v", outcome, err)
			}
			testhost.Eventually(t, "the host has booted", func() bool { return strings.Contains(f.actions(), "init") })
			request = f.request(f.old)
			request.SSH.LoginTimeout = time.Minute
			f.deploy(request)
			wantEqual(t, "restarted", f.bootID() != booted, true)
			f.wantOn(f.old)
		})
	}
}

func TestReachableHostThatCannotSwitchBackStaysUp(t *testing.T) {
	f := newFixture(t, noWayBack)
	request := f.build(system{OnActivate: "touch /run/broken; false"})
	request.HealthChecks = []HealthCheck{failingCheck}
	failure := f.fail(request, hostjob.CauseActivation)
	wantEqual(t, "ending", failure.Ending, PartlyRolledBack)
	f.wantSystems(string(request.System), f.old)
}

func TestNewPortAndUserConfirmWhatTheOldOnesDeployed(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	f := newFixture(t, system{})
	port := testhost.FreePort(t, f.host.Address)
	request := f.build(system{SSHD: fmt.Sprintf("Port %d\nPermitRootLogin no", port)})
	request.FormerSSH = new(request.SSH)
	request.SSH.Host = fmt.Sprintf("%s@%s:%d", testhost.User, f.host.Address, port)
	f.deploy(request)
	f.wantOn(string(request.System))

	// A deployer that died before it saved state tries the old settings in vain.
	f.deploy(request)

	// Settings that no activation makes true are not accepted just because the old ones work.
	request.FormerSSH = new(request.SSH)
	request.SSH.User, request.SSH.LoginTimeout = "root", time.Second
	_, err := f.run(request)
	wantError[*remote.LoginError](t, err)
}

func TestHungActivationIsStoppedAndUndone(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{OnActivate: "sleep 600"})
	request.ActivationTimeout = 10 * time.Second
	f.rollBack(request, hostjob.CauseTimeout)
}

func TestSlowSilentActivationOutlastsTheConfirmTimeout(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{OnActivate: "sleep 16"})
	request.ConfirmTimeout = 15 * time.Second
	f.deploy(request)
	f.wantOn(string(request.System))
}

func TestWithoutRollbackAFailedSystemStaysAndIsNotCalledRestored(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{Units: map[string]testhost.Unit{"a.service": failingUnit}})
	request.NoRollback, request.Files = true, []File{secret("db", "one")}
	wantEqual(t, "ending", f.fail(request, hostjob.CauseUnits).Ending, Applied)
	f.wantSystems(string(request.System), f.old)
	f.wantTidy("db")

	request = f.build(system{})
	request.NoRollback, request.HealthChecks = true, []HealthCheck{failingCheck}
	result, err := f.run(request)
	wantError[*HealthError](t, err)
	wantEqual(t, "ending", result.Ending, Applied)
	f.wantOn(string(request.System))
}

func TestTwoDeploymentsTakeTurns(t *testing.T) {
	f := newFixture(t, system{})
	// The daemon would hold the lock for ever if it inherited it.
	first := f.build(system{OnActivate: "setsid sleep 600 & " + gate})
	second := f.build(system{Version: "2"})
	waitFirst := f.start(t.Context(), first)
	f.awaitGate()

	impatient, cancel := context.WithCancel(t.Context())
	second.Progress = onProgress("waiting for another", cancel)
	if err := f.start(impatient, second)(); err == nil || !strings.Contains(err.Error(), ErrBusy.Error()) {
		t.Errorf("error = %v, want %v", err, ErrBusy)
	}
	second.Progress = onProgress("waiting for another", f.openGate)
	waitSecond := f.start(t.Context(), second)
	testenv.Must(t, waitFirst())
	testenv.Must(t, waitSecond())
	wantEqual(
		t,
		"log",
		f.host.Read("/var/log/switch.log"),
		fmt.Sprintf("test %s\nboot %[1]s\ntest %s\nboot %[2]s", first.System, second.System),
	)
}

func TestSupervisorKeepsItsToolsWhenTheSystemIsSwitched(t *testing.T) {
	// As on NixOS, PATH leads through a link that activation changes.
	f := newFixture(t, system{})
	f.host.Run(`mkdir /run/tools.old; cp "$(command -v env)" /run/tools.old/; ln -s /run/tools.old /run/tools`)
	f.host.Hide("env")
	f.useTools()
	request := f.build(system{OnActivate: "rm /run/tools; false"})
	f.rollBack(request, hostjob.CauseActivation)
}

// onProgress calls do whenever a line of progress starts with that text.
func onProgress(start string, do func()) func(string) {
	return func(line string) {
		if strings.HasPrefix(line, start) {
			do()
		}
	}
}
