package deploy

import (
	"context"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// newBootedFixture's host has booted its system, so that it has something to compare a kernel with.
func newBootedFixture(t *testing.T, old system) *fixture {
	t.Helper()
	f := newFixture(t, old)
	testenv.Must(t, f.host.Restart(t.Context()))
	return f
}

func (f *fixture) bootID() string { return f.host.Run("cat /proc/sys/kernel/random/boot_id") }

func TestRebootIsRequiredByKernelInitrdModulesOrParameters(t *testing.T) {
	f := newBootedFixture(t, system{})
	booted := f.bootID()
	for name, spec := range map[string]system{
		"kernel":     {Kernel: "7.0"},
		"initrd":     {Initrd: "2"},
		"modules":    {KernelModules: "2"},
		"parameters": {KernelParams: "quiet splash"},
		"nothing":    {Version: "2"},
	} {
		wantEqual(
			t,
			"reboot required after changing "+name,
			f.deploy(f.build(spec)).Status.RunningNeedsReboot,
			name != "nothing",
		)
	}
	wantEqual(t, "boot ID", f.bootID(), booted)
}

func TestRebootPoliciesRestartOnlyWhenTheySay(t *testing.T) {
	f := newBootedFixture(t, system{})
	step := func(what string, request deployCall, policy RebootPolicy, wantReboot bool) {
		t.Helper()
		before := f.bootID()
		request.Reboot = policy
		wantEqual(t, what+": reboot required", f.deploy(request).Status.RunningNeedsReboot, false)
		wantEqual(t, what+": rebooted", f.bootID() != before, wantReboot)
		f.wantOn(string(request.System))
	}
	step("same kernel", f.build(system{Version: "2"}), RebootIfNeeded, false)

	request := f.build(system{Kernel: "7.0"})
	request.HealthChecks = []HealthCheck{
		{Command: "[ /run/booted-system -ef " + string(request.System) + " ] && touch /var/log/checked"},
	}
	// The host that is going down accepts one connection and never answers it.
	request.Progress = onProgress("rebooting", func() { f.relay.Stall(1) })
	step("new kernel", request, RebootIfNeeded, true)
	f.host.Run("test -e /var/log/checked")

	request = f.build(system{Kernel: "7.0", Version: "3"})
	step("new system", request, RebootAlways, true)
	request.Files = []File{secret("db", "one")}
	step("new secret", request, RebootAlways, false)
}

func TestRebootIsAskedForAgainIfTheLinkLostTheRequest(t *testing.T) {
	f := newBootedFixture(t, system{})
	request := f.build(system{})
	request.Reboot, request.Progress = RebootAlways, onProgress("rebooting", f.relay.Cut)
	f.deploy(request)
	wantEqual(t, "actions", f.actions(), "init test boot init")
}

func TestInhibitedSystemIsRefusedOrBootedInto(t *testing.T) {
	f := newBootedFixture(t, system{Inhibitors: map[string]string{"dbus": "classic"}})
	request := f.build(system{Inhibitors: map[string]string{"dbus": "broker"}})
	wantText(t, f.rollBack(request, hostjob.CauseInhibited).Output, "classic -> broker")
	wantEqual(t, "actions", f.actions(), "init test")

	request.Reboot = RebootIfNeeded
	f.deploy(request)
	f.wantOn(string(request.System))
}

func TestSecretOfABootedSystemGetsItsOwnerAfterTheReboot(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	f := newBootedFixture(t, system{})
	request := f.build(system{OnActivate: "echo postgres:x:71:71::/:/bin/false >>/etc/passwd"})
	request.Action, request.Reboot, request.Files = Boot, RebootAlways, []File{secret("db", "one")}
	request.Files[0].Owner = "postgres"
	f.deploy(request)
	wantEqual(t, "owner", f.host.Run(`stat -c %u "$1"`, request.Files[0].Path), "71")
}

func TestHostThatStaysAwayOrBootsAnotherSystemFailsTheDeployment(t *testing.T) {
	f := newBootedFixture(t, system{})
	request := f.build(system{})
	request.Reboot = RebootAlways
	request.Progress = onProgress("rebooting", func() { f.host.Run(`ln -sfn "$1" /boot/default`, f.old) })
	result, err := f.run(request)
	wantText(t, errorAs[*RebootError](t, err).Error(), "instead of")
	wantEqual(t, "reported running system", result.Status.Running, f.old)

	ctx, cancel := context.WithCancel(t.Context())
	request.Progress = func(line string) {
		onProgress("rebooting", func() { f.relay.Refuse(true) })(line)
		onProgress("waiting for SSH", cancel)(line)
	}
	wantText(t, errorAs[*RebootError](t, f.start(ctx, request)()).Error(), "did not come back")
}
