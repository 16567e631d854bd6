package deploy

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestFirstSystemOfAHostThenNothingToDo(t *testing.T) {
	f := newBareFixture(t)
	request := f.build(system{})
	request.SSH.HostKey = ""
	result := f.deploy(request)
	f.wantOn(string(request.System))
	wantEqual(t, "actions", f.actions(), "test boot")
	wantEqual(t, "generation", result.Status.Generation, 1)
	wantEqual(t, "connections", f.relay.Connections(), 2)

	request.Previous = request.System
	wantEqual(t, "ending", f.deploy(request).Ending, Untouched)
	wantEqual(t, "actions", f.actions(), "test boot")
	wantEqual(t, "connections", f.relay.Connections(), 3)
}

func TestActionsSetWhatTheyName(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{})
	next := string(request.System)

	request.Action = Test
	f.deploy(request)
	f.wantSystems(next, f.old)
	f.host.Run(`nix-store --gc 2>&1; test -e "$1/nixos-version"`, next)

	request = f.build(system{Version: "3"})
	request.Action, request.HealthChecks = Boot, []HealthCheck{{Command: "false"}}
	f.deploy(request)
	f.wantSystems(next, string(request.System))
	wantEqual(t, "actions", f.actions(), "test boot")
}

func TestSpecialisationRunsWhileTheProfileHasTheBase(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{Specialisations: map[string]system{"debug": {Version: "debug"}}})
	target, err := CheckSystem(t.Context(), request.Store, request.System, "debug")
	wantEqual(t, "error", err, nil)

	request.Specialisation = "absent"
	_, err = f.run(request)
	wantError[*SpecialisationError](t, err)
	f.wantOn(f.old)

	request.Specialisation = "debug"
	result := f.deploy(request)
	wantEqual(t, "running system", result.Status.Running, string(target))
	wantEqual(t, "profile", result.Status.Boot, string(request.System))
	wantEqual(t, "ending of a second run", f.deploy(request).Ending, Untouched)
}

func TestGenerationsStayUnlessPrunedAfterConfirmation(t *testing.T) {
	f := newFixture(t, system{})
	f.deploy(f.build(system{Version: "2"}))
	third := f.build(system{Version: "3"})
	f.deploy(third)
	all := "system-1-link system-2-link system-3-link"
	wantEqual(t, "generations", f.generations(), all)

	for cause, spec := range map[hostjob.Cause]system{
		hostjob.CauseActivation: {OnActivate: "false"},
		hostjob.CauseBootLoader: {OnBootloader: "false"},
	} {
		broken := f.build(spec)
		broken.KeepGenerations = 1
		f.fail(broken, cause)
		wantEqual(t, "generations", f.generations(), all)
	}

	before := f.actions()
	third.KeepGenerations = 2
	f.deploy(third)
	wantEqual(t, "generations", f.generations(), "system-2-link system-3-link")
	wantEqual(t, "actions", f.actions(), before+" boot")
}

func TestPruningMakesRoomForTheBootLoader(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{OnBootloader: `set -- /nix/var/nix/profiles/system-*-link
		[ $# = 1 ] || { echo "No space left on device"; false; }`})
	f.host.Run(`mount -t tmpfs -o size=1m tmpfs /boot; ln -s "$1" /boot/default`, f.old)

	failure := f.rollBack(request, hostjob.CauseBootLoader)
	wantText(t, failure.Output, "No space left on device")
	wantEqual(t, "first disk", failure.Disks[0].Mount, "/boot")
	wantEqual(t, "generations", f.generations(), "system-1-link")

	request.KeepGenerations = 1
	f.deploy(request)
	f.wantOn(string(request.System))
}

func TestWrongArchitectureIsRefusedBeforeTheCopy(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{Platform: "riscv64-linux"})
	_, err := f.run(request)
	wantEqual(t, "platform", errorAs[*PlatformError](t, err).Platform, "riscv64-linux")
	f.host.Run(`test ! -e "$1"`, string(request.System))

	// The host checks too, for a system that the deployer does not hold.
	f.host.Copy(f.store, string(request.System))
	f.store.Delete(string(request.System))
	request.Previous = request.System
	_, err = f.run(request)
	wantError[*PlatformError](t, err)
	wantEqual(t, "actions", f.actions(), "")
}

func TestSystemForAnotherPlatformThanTheDeployersIsDeployed(t *testing.T) {
	f := newBareFixture(t)
	f.replace("uname", "echo riscv64")
	request := f.build(system{Platform: "riscv64-linux"})
	f.deploy(request)
	f.wantOn(string(request.System))
}

func TestMissingProgramIsNamed(t *testing.T) {
	f := newBareFixture(t)
	f.host.Hide("mkfifo")
	_, err := f.run(f.build(system{}))
	wantText(t, errorAs[*remote.ExitError](t, err).Stderr, "mkfifo: not found")
}

func TestNothingIsActivatedAfterAFailedCopy(t *testing.T) {
	f := newBareFixture(t)
	f.host.Run(`mount -t tmpfs -o size=256k tmpfs /nix/store`)
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "large"), strings.Repeat("x", 1<<20))
	large := f.store.Run("nix-store", "--add", file)
	_, err := f.run(f.build(system{References: []string{large}}))
	wantError[*push.DiskError](t, err)
	wantEqual(t, "actions", f.actions(), "")
}

func TestSystemThatTheDeployerLacksMustBeWholeOnTheHost(t *testing.T) {
	f := newFixture(t, system{})
	request := f.build(system{})
	path := string(request.System)
	f.host.Copy(f.store, path)
	f.store.Delete(path)

	// A copy that broke off leaves files that Nix does not know.
	partial := "/nix/store/" + strings.Repeat("a", 32) + "-nixos-system"
	f.host.Run(`cp -a "$1" "$2"`, path, partial)
	_, err := f.run(f.request(partial))
	wantError[*nixstore.MissingError](t, err)
	wantEqual(t, "actions", f.actions(), "")

	f.deploy(request)
	f.wantOn(path)
}

func TestGarbageCollectionDuringTheTrialTakesNeitherSystem(t *testing.T) {
	f := newFixture(t, system{})
	// Neither profile nor boot entry holds the running system, and the hold of the copy ends with its connection.
	running := f.build(system{Version: "tested"})
	running.Action = Test
	f.deploy(running)
	request := f.build(system{OnSwitch: gate, OnBootloader: "false"})
	wait := f.start(t.Context(), request)
	f.awaitGate()
	f.host.Run(`rm /nix/var/nix/gcroots/cloudless/running; rm -rf /nix/var/nix/temproots/*
		ln -sfn "$1" /run/current-system; nix-store --gc 2>&1
		test -e "$2" -a -e "$3"`, f.old, string(request.System), string(running.System))
	f.openGate()
	wantEqual(t, "cause", errorAs[*Failure](t, wait()).Cause, hostjob.CauseBootLoader)
	f.wantSystems(string(running.System), f.old)
}

func TestUserWithSudoDeploysUnderAnyLoginShell(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	f := newFixture(t, system{})
	f.host.Run(`sed -i "/^$1:/s|[^:]*\$|$(command -v fish)|" /etc/passwd; grep -q fish /etc/passwd`, testhost.User)
	request := f.build(system{OnActivate: "[ -e /etc/sudoers ] || mv /etc/sudoers.off /etc/sudoers"})
	request.SSH.User, request.Files = testhost.User, []File{secret("db", "one")}
	f.deploy(request)
	f.wantOn(string(request.System))

	// A login that can no longer become root locks the deployer out just as well.
	f.old = string(request.System)
	request = f.build(system{OnActivate: "mv /etc/sudoers /etc/sudoers.off"})
	// The rejection needs no sudo, or this would outlast the test.
	request.SSH.User = testhost.User
	request.ConfirmTimeout = time.Hour
	outcome, err := f.run(request)
	wantEqual(t, "ending", outcome.Ending, RolledBack)
	f.wantOn(f.old)
	_, detail := outcome.Explain("web", err)
	wantText(t, detail, "Every activation rewrites /etc/sudoers")
}

func TestSudoThatStaysRefusedIsNotRetriedForTheWholeJob(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	f := newFixture(t, system{})
	request := f.build(system{OnActivate: "mv /etc/sudoers /etc/sudoers.off; " + gate})
	request.SSH.User = testhost.User
	request.ConfirmTimeout = time.Hour
	wait := f.start(t.Context(), request)
	f.awaitGate()
	// That ends the session which is root already.
	f.relay.Cut()
	summary, _ := Explain(wait())
	wantEqual(t, "summary", summary, "The new system refuses sudo")
}

func TestHostNeedsOnlyTheListedPrograms(t *testing.T) {
	for _, shell := range []string{"dash", "bash", "busybox"} {
		t.Run(shell, func(t *testing.T) {
			f := newFixture(t, system{})
			f.host.Hide("grep", "sed", "awk", "mawk", "gawk", "tar", "curl")
			f.host.Hide("find", "xargs", "cmp", "diff", "getent", "ps", "zstd")
			f.host.Run(`mount --bind "$(command -v "$1")" /bin/sh`, shell)
			request := f.build(system{Units: map[string]testhost.Unit{"db.service": {Script: "true", Oneshot: true}}})
			request.Files, request.KeepGenerations = []File{secret("db", "one", "db.service")}, 1
			f.deploy(request)

			f.old = string(request.System)
			request = f.build(system{Units: map[string]testhost.Unit{"bad.service": {Script: "false", Oneshot: true}}})
			request.Files = []File{secret("db", "two")}
			failure := f.rollBack(request, hostjob.CauseUnits)
			wantEqual(t, "secret", f.secret("db"), "one")
			if output := failure.Output + failure.RollbackOutput; strings.Contains(output, "supervisor") {
				t.Errorf("the shell complained:\n%s", output)
			}
		})
	}
}
