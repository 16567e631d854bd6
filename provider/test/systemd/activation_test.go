//go:build linux

package systemd

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

// crashing is a service that systemd keeps meaning to restart, and so never marks as failed.
const crashing = "[Service]\nExecStart=/usr/bin/false\nRestart=always\nRestartSec=1h\n"

// crashed is shell that succeeds once it has got there.
const crashed = `systemctl show --property=SubState crashing.service | grep -q =auto-restart`

const awaitCrash = "until " + crashed + "; do sleep 0.1; done"

func app(command string) map[string]string {
	return map[string]string{"app.service": service("app", "root", command)}
}

func TestActivationOutlivesSshdAndItsSessions(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old", units: app("echo old")})
	// The switch restarts sshd between stopping the old app and starting the new one.
	request := h.request(h.build(system{name: "new", units: app("echo new"), sshd: "Environment=CHANGED=1\n"}))
	var reconnected atomic.Bool
	request.Progress = func(line string) { reconnected.CompareAndSwap(false, strings.Contains(line, "connecting again")) }

	h.deploy(request)

	if !reconnected.Load() {
		t.Error("the session outlived sshd, so the test shows nothing")
	}
	h.expectLog("app", "old new")
	if switches := h.read("/var/log/switch.log"); strings.Count(switches, " cloudless-deploy-") != 2 {
		t.Errorf("want test and boot to run in a unit of the deployment's own:\n%s", switches)
	}
	h.await(`test -z "$(systemctl list-units --all --no-legend 'cloudless*')"`)
}

func TestASystemThatLocksTheDeployerOutIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]system{
		"no key":        {keyless: true, sshd: "Environment=CHANGED=1\n"},
		"sshd is deaf":  {sshd: "Type=simple\nExecStart=\nExecStart=/usr/bin/sleep infinity\n"},
		"sshd is wrong": {sshd: "ExecStart=\nExecStart=/usr/sbin/sshd -D -o NoSuchSetting=1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := boot(t, system{name: "old", units: app("echo old")})
			bootID := h.bootID()
			broken.name, broken.units = "new", app("echo new")
			request := h.request(h.build(broken))
			// No session is left through which to reject the system, so the host has to act by itself.
			request.ConfirmTimeout = 3 * time.Second

			h.fail(request, hostjob.CauseUnconfirmed, hostjob.CauseUnits)

			h.expectLog("app", "old new old")
			if h.bootID() != bootID {
				t.Error("the host rebooted")
			}
		})
	}
}

func TestFailedUnitsAreNamed(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	request := h.request(h.build(system{name: "new", settle: awaitCrash, units: map[string]string{
		"doomed.service":   service("doomed", "root", "exit 1"),
		"crashing.service": crashing,
		"fine.service":     service("fine", "root", "true"),
	}}))

	failure := h.fail(request, hostjob.CauseUnits)

	got := slices.Sorted(slices.Values(failure.FailedUnits))
	if !slices.Equal(got, []string{"crashing.service", "doomed.service"}) {
		t.Errorf("failed units = %v", got)
	}
	wantJournal(t, &failure, "doomed.service", "doomed.service: Failed with result 'exit-code'")
	h.run(`! systemctl is-active fine.service crashing.service && test "$(systemctl is-system-running)" = running`)

	request.IgnoreFailedUnits = []string{"doomed.service", "crash*"}
	h.deploy(request)
}

func TestUnitsThatHadFailedBeforeDoNotBlockADeploy(t *testing.T) {
	t.Parallel()
	units := map[string]string{
		"doomed.service": service("doomed", "root", "exit 1"),
		"app.service":    service("app", "root", "exit 1"),
	}
	h := boot(t, system{name: "old", units: units})
	h.run(`printf %s "$1" >/run/systemd/system/crashing.service; systemctl start crashing.service`, crashing)
	h.await(crashed)
	units["app.service"] = service("app", "root", "echo mended")

	result := h.deploy(h.request(h.build(system{name: "new", units: units})))

	h.expectLog("app", "mended")
	warnings := strings.Join(result.Warnings, "\n")
	namesBoth := strings.Contains(warnings, "doomed.service") && strings.Contains(warnings, "crashing.service")
	if !namesBoth || strings.Contains(warnings, "app.service") {
		t.Errorf("want a warning about the two units that still fail, got %q", warnings)
	}
}

func TestAHostInEmergencyModeRebootsIntoItsOldSystem(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})

	// Emergency mode stops sshd, D-Bus and every unit that has the default dependencies.
	h.fail(h.request(h.build(system{name: "new", units: map[string]string{
		"data.mount": "[Mount]\nWhat=/no/such/folder\nWhere=/data\nType=no-such-type\n",
	}})), deploy.CauseRestarted)
}

func TestASystemThatStopsDBusIsRolledBack(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})

	h.fail(h.request(h.build(system{name: "new", units: app("systemctl stop dbus.socket; exit 1")})), hostjob.CauseUnits)
}

// On NixOS, logind goes on running after D-Bus has restarted, but never answers again. Here systemd stops it with
// the bus, so a signal silences it instead.
func TestALogindThatDoesNotAnswerIsRestarted(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old", logind: true, units: app("echo old")})
	const silence = "systemctl kill --signal=STOP systemd-logind"

	h.fail(h.request(h.build(system{name: "broken", logind: true, units: app(silence + "; exit 1")})), hostjob.CauseUnits)
	h.expectLog("app", "old old")

	h.run(silence)
	h.deploy(h.request(h.build(system{name: "next", logind: true, units: app("echo next")})))
	h.expectLog("app", "old old next")
}

// untilTold is a service that runs until the file /run/NAME appears, and then ends with that status.
func untilTold(name string, status int, settings string) string {
	return fmt.Sprintf("[Service]\nEnvironment=PATH=/usr/bin\n%s\n"+
		"ExecStart=/bin/sh -c 'until rm /run/%s 2>/dev/null; do sleep 0.1; done; exit %d'\n", settings, name, status)
}

func TestAUnitThatFailsBeforeTheConfirmationFailsTheDeploy(t *testing.T) {
	t.Parallel()
	rude := "[Service]\nX-StopIfChanged=false\nEnvironment=PATH=/usr/bin\n" +
		"ExecStart=/bin/sh -c 'trap \"exit 143\" TERM; sleep infinity & wait'\n"
	h := boot(t, system{name: "old", units: map[string]string{"rude.service": rude}})
	request := h.request(h.build(system{name: "new", units: map[string]string{
		"dead.service":      untilTold("dead", 1, ""),
		"recovered.service": untilTold("recovered", 1, "Restart=always"),
		// Neither a clean exit nor a bad status on being stopped is a failure.
		"periodic.service": untilTold("periodic", 0, "Restart=always\nRestartSec=1h"),
		"rude.service":     rude + "Environment=CHANGED=1\n",
	}}))
	request.HealthChecks = []deploy.HealthCheck{{Timeout: time.Minute, Command: `
		touch /run/dead /run/recovered /run/periodic
		until systemctl is-failed dead && [ "$(systemctl show --value -p NRestarts recovered)" = 1 ] &&
			[ "$(systemctl show --value -p SubState periodic)" = auto-restart ]; do sleep 0.1; done
		journalctl --sync`}}

	failure := h.fail(request, hostjob.CauseUnits)

	if got := strings.Join(failure.FailedUnits, " "); got != "dead.service recovered.service" {
		t.Errorf("failed units = %s", got)
	}
	h.run("journalctl --unit rude | grep 'Failed with result'")
	// That the units failed a moment ago is no excuse the second time.
	h.fail(request, hostjob.CauseUnits)
}

func TestAServiceThatFailsSoonAfterItsStartNeedsNoHealthCheck(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	brief := "[Service]\nExecStart=/bin/sh -c 'echo no such table; /usr/bin/sleep 1; exit 1'\n"
	request := h.request(h.build(system{name: "new", units: map[string]string{"brief.service": brief}}))

	failure := h.fail(request, hostjob.CauseUnits)

	wantJournal(t, &failure, "brief.service", "no such table")
}

// wantJournal checks that the error quotes a text once, and does so from the unit's journal.
func wantJournal(t *testing.T, err error, unit, text string) {
	t.Helper()
	_, detail := deploy.Explain(err)
	before, journal, _ := strings.Cut(detail, "The journal of "+unit+" ended with:")
	if strings.Contains(before, text) || !strings.Contains(journal, text) {
		t.Errorf("want %q from the journal of %s alone, got:\n%s", text, unit, detail)
	}
}

func TestUsersUnitsAreToldFromTheSystems(t *testing.T) {
	t.Parallel()
	users := []string{"alice"}
	h := boot(t, system{name: "old", logind: true, users: users})
	h.await("loginctl enable-linger alice && systemctl is-active user@$(id -u alice)")

	failure := h.fail(h.request(h.build(system{
		name: "broken", logind: true, users: users,
		userUnits: map[string]string{"sync.service": "[Service]\nType=oneshot\nExecStart=/usr/bin/false\n"},
	})), hostjob.CauseUnits)
	if got := strings.Join(failure.FailedUnits, " "); got != "sync.service (user alice)" {
		t.Errorf("failed units = %s", got)
	}
	wantJournal(t, &failure, "sync.service (user alice)", "sync.service: Failed with result")

	// The switch says nothing of a unit that fails after it has started.
	request := h.request(h.build(system{
		name: "quiet", logind: true, users: users,
		userUnits: map[string]string{"quiet.service": "[Service]\nExecStart=/usr/bin/false\n"},
	}))
	request.HealthChecks = []deploy.HealthCheck{{Command: "journalctl | grep 'quiet.service: Failed with result'"}}
	if got := strings.Join(h.fail(request, hostjob.CauseUnits).FailedUnits, " "); got != "quiet.service (user alice)" {
		t.Errorf("failed units = %s", got)
	}

	// As at the end of a session, logind still lists the user, whose manager no longer listens.
	h.run("cd /run/user/$(id -u alice); rm -f bus systemd/private")
	result := h.deploy(h.request(h.build(system{name: "fine", logind: true, users: users})))
	if warnings := strings.Join(result.Warnings, "\n"); !strings.Contains(warnings, "alice") {
		t.Errorf("want a warning about alice, got %q", warnings)
	}
}

func TestATimeoutNamesTheUnitThatHangs(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	request := h.request(h.build(system{name: "new", units: app("sleep infinity")}))
	request.ActivationTimeout = 20 * time.Second

	failure := h.fail(request, hostjob.CauseTimeout)

	if !strings.Contains(failure.Error(), "app.service") {
		t.Errorf("the error does not name the unit: %v", &failure)
	}
}

func TestRebootWaitsForTheNewBoot(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	bootID := h.bootID()
	request := h.request(h.build(system{name: "same-kernel"}))
	request.Reboot = deploy.RebootIfNeeded

	h.deploy(request)
	if h.bootID() != bootID {
		t.Fatal("the host rebooted for a system with the same kernel")
	}

	request = h.request(h.build(system{name: "new-kernel", kernel: "new"}))
	request.Reboot = deploy.RebootIfNeeded
	request.HealthChecks = []deploy.HealthCheck{{Command: "readlink /run/booted-system/kernel >>/var/log/checked"}}
	result := h.deploy(request)

	if h.bootID() == bootID || result.Status.RunningNeedsReboot {
		t.Error("the host did not reboot for a new kernel")
	}
	h.expectLog("checked", "/boot/linux-new")
}
