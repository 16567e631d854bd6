//go:build linux

package systemd

import (
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

func secret(name, content, owner string, units ...string) deploy.File {
	data, _ := deploy.NewContent([]byte(content + "\n"))
	return deploy.File{
		Path: deploy.SecretsDir + "/" + name, Owner: owner, Group: owner, Mode: 0o400,
		Content: data, Secret: true, RestartUnits: units,
	}
}

// reader is a service that notes a secret at each start. Like most on NixOS, it has a mount namespace of its own.
func reader(name, user, secret string) string {
	return service(name, user, "cat "+deploy.SecretsDir+"/"+secret) + "ProtectSystem=strict\n"
}

func TestChangedSecretsRestartTheirUnitsOnce(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	units := map[string]string{"db.service": reader("db", "root", "a"), "vpn.service": reader("vpn", "root", "c")}
	secrets := func(a, b, c string) []deploy.File {
		return []deploy.File{
			secret("a", a, "root", "db.service"),
			secret("b", b, "root", "db.service"),
			secret("c", c, "root", "vpn.service"),
		}
	}

	first := h.build(system{name: "first", units: units})
	h.deploy(h.request(first, secrets("a1", "b1", "c1")...))
	h.expectLog("db", "a1")

	switches := h.read("/var/log/switch.log")
	h.deploy(h.request(first, secrets("a2", "b2", "c1")...))
	h.expectLog("db", "a1 a2")
	h.expectLog("vpn", "c1")
	if h.read("/var/log/switch.log") != switches {
		t.Error("a change of secrets alone activated the system")
	}

	// The switch itself restarts one unit, and must not be followed by a second restart.
	units["db.service"] += "Environment=CHANGED=1\n"
	h.deploy(h.request(h.build(system{name: "second", units: units}), secrets("a3", "b2", "c2")...))
	h.expectLog("db", "a1 a2 a3")
	h.expectLog("vpn", "c1 c2")
	h.run("! grep cloudless/secrets /proc/self/mountinfo")
}

func TestASecretReachesANewUserBeforeItsServiceStarts(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	// systemd-sysusers and userborn make users later than the activation script does.
	late := "[Unit]\nDefaultDependencies=no\nBefore=sysinit-reactivation.target\n" +
		service("userborn", "root", "/usr/sbin/useradd --system --user-group late")

	h.deploy(h.request(h.build(system{name: "new", users: []string{"early"}, units: map[string]string{
		"userborn.service": late,
		"early.service":    reader("early", "early", "a"),
		"late.service":     reader("late", "late", "b"),
	}}), secret("a", "a1", "early"), secret("b", "b1", "late", "late.service")))

	// A start that came too soon would have noted its error.
	h.expectLog("early", "a1")
	h.expectLog("late", "b1")
	h.run(`test -z "$(find /run/systemd/system -name 'cloudless*')"`)
}

func TestAnUnconfirmedSecretIsTakenBack(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old", units: map[string]string{
		"db.service": service("db", "root", "cat "+deploy.SecretsDir+"/a 2>/dev/null || true"),
	}})
	h.deploy(h.request(h.first, secret("a", "good", "root", "db.service")))

	request := h.request(h.build(system{name: "failing", units: map[string]string{
		"db.service":     reader("db", "root", "a"),
		"doomed.service": service("doomed", "root", "exit 1"),
	}}), secret("a", "bad", "root", "db.service"))
	h.fail(request, hostjob.CauseUnits)
	h.expectLog("db", "good bad good")

	// The host is reset while it waits for the confirmation, so none of our scripts gets a say.
	request = h.request(h.build(system{name: "reset", units: map[string]string{"db.service": reader("db", "root", "a")}}),
		secret("a", "worse", "root", "db.service"))
	request.HealthChecks = []deploy.HealthCheck{
		{Command: "if mkdir /var/log/reset; then systemctl reboot --force; sleep 600; fi"},
	}
	h.fail(request, deploy.CauseRestarted)
	h.await("systemctl is-active db.service")
	h.expectLog("db", "good bad good worse good")
}

func TestASecretReachesItsServiceOnADiskThatTheNewSystemMounts(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	h.deploy(h.request(h.first, secret("a", "a1", "root")))
	units := map[string]string{
		"var-lib-cloudless.mount": "[Mount]\nWhat=tmpfs\nWhere=/var/lib/cloudless\nType=tmpfs\n",
		"db.service":              "[Unit]\nRequiresMountsFor=/var/lib/cloudless\n" + reader("db", "root", "a 2>/dev/null"),
	}
	request := h.request(h.build(system{name: "new", units: units}), secret("a", "a2", "root", "db.service"))
	request.HealthChecks = []deploy.HealthCheck{{Command: "false", Timeout: time.Second}}
	h.fail(request, deploy.CauseHealth)
	h.run(`test "$(cat "$1/a")" = a1 && ! grep cloudless/secrets /proc/self/mountinfo`, deploy.SecretsDir)

	request.HealthChecks = nil
	h.deploy(request)
	h.expectLog("db", "a2 a2")
}

func TestAServiceThatCrashesUntilItsSecretIsPutBackIsNotAtFault(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "old"})
	// At its first start it deletes the secret and crashes. It then runs, so that the switch sees no failure.
	script := "if mkdir /run/crashed; then rm " + deploy.SecretsDir + "/a; exit 1; fi; exec sleep infinity"
	next := h.build(system{
		name: "new",
		units: map[string]string{
			"db.service": "[Service]\nEnvironment=PATH=/usr/bin\nRestart=always\nExecStart=/bin/sh -c '" + script + "'\n",
		},
		settle: `until [ "$(systemctl show --value -p NRestarts db)" = 1 ] && systemctl is-active db; do sleep 0.1; done`,
	})

	h.deploy(h.request(next, secret("a", "a1", "root")))

	h.run(`test "$(cat "$1/a")" = a1`, deploy.SecretsDir)
}
