package faults_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
)

var (
	largerSize = sandbox.Size{Class: "regular", VCPU: 4, RAMGB: 8}.ID()

	keptWeb = plugintest.Stack{
		plugintest.InCluster("storage", "data", `"volume_gb": 1`),
		plugintest.VM("web", plugintest.InlineBoot, `"keep_boot_disk": true`, `"data_disk_ids": ["${data.id}"]`,
			`"network_interface": [{"type": "private"}, {"type": "public"}]`),
	}
	largerWeb = keptWeb.With("${size}", largerSize)
)

// lasting returns what a relaunch must keep.
func (a account) lasting() string {
	return a.Expand("${web.first_id} ${web.boot_disk_id} ${web.data_disk_ids.0} " +
		"${web.public_ip_address} ${web.private_ip_address}")
}

// stoppedRelaunches has ways to stop a relaunch after the old VM has ended. Each leaves the account able to go on.
var stoppedRelaunches = map[string]func(a account){
	"refused": func(a account) {
		a.SetBalance("0")
		a.fails(largerWeb, "insufficient")
		a.SetBalance("1000")
	},
	"failed launch": func(a account) {
		a.FailLaunches(1)
		a.fails(largerWeb, "did not start in time")
	},
	"killed before the new VM": func(a account) { a.killAfter("POST /v3/vms/{vm_id}/terminate") },
	"killed with a new VM":     func(a account) { a.killAfter("POST /v3/vms/{vm_id}/provision") },
}

func (a account) killAfter(operation string) {
	ctx, cancel := context.WithCancel(a.t.Context())
	defer cancel()
	fired := a.Inject(sandboxtest.Fault{Operation: operation, After: func() {
		a.Kill()
		cancel()
	}})
	if err := a.Apply(ctx, largerWeb); err == nil || !fired() {
		a.t.Fatalf("the run was not killed after %s: %v", operation, err)
	}
	time.Sleep(heldReply)
	a.Recover()
}

func TestTheApplyAfterAStoppedRelaunchFinishesIt(t *testing.T) {
	for name, stop := range stoppedRelaunches {
		t.Run(name, func(t *testing.T) {
			underBothReadings(t, func(a account) {
				// The first free address is then not the VM's own, so the new one must ask for that.
				earlier := plugintest.VM("earlier", plugintest.InlineBoot)
				a.apply(earlier)
				a.apply(append(plugintest.Stack{earlier}, keptWeb...)...)
				a.apply(keptWeb...)
				before := a.lasting()
				stop(a)
				a.plans("update web", largerWeb...)
				mentions(a.t, a.Warnings(), "The relaunch of VM web did not finish")
				a.apply(largerWeb...)
				if after := a.lasting(); after != before || a.Get("web.configuration_id") != largerSize {
					a.t.Errorf("the VM has %s at the size %s; it had %s", after, a.Get("web.configuration_id"), before)
				}
				a.holds("data", "web", "web-boot", "web-ip")
			})
		})
	}
}

func TestDestroyAfterAStoppedRelaunchLeavesNothing(t *testing.T) {
	for name, stop := range stoppedRelaunches {
		t.Run(name, func(t *testing.T) {
			underBothReadings(t, func(a account) {
				a.apply(keptWeb...)
				stop(a)
				a.apply()
				a.holds()
			})
		})
	}
}

func TestARelaunchThatEndedNothingIsForgotten(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(keptWeb...)
		a.RefuseScope("vms:write")
		a.fails(largerWeb, "vms:write")
		a.Heal()
		a.plans("", keptWeb...)
	})
}

func TestKeepBootDiskRelaunchesWhatWouldBeReplaced(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(keptWeb...)
		a.plans("replace web", largerWeb.With(`"keep_boot_disk": true,`, "")...)
		disk := a.Get("web.boot_disk_id")

		moved := keptWeb.With(`"private"`, `"private", "static_ips": ["10.255.0.9"]`, `"volume_gb": 25`, `"volume_gb": 30`)
		a.apply(moved...)
		a.SetStatus(a.Get("web.id"), "failed")
		a.apply(moved...)
		const facts = "${web.boot_disk_id} ${web.private_ip_address} ${web.status} ${web.instance_id}"
		want := fmt.Sprint(disk, " 10.255.0.9 launched ", a.Get("web.first_id"), "/relaunched-as/", a.Get("web.id"))
		if got := a.Expand(facts); got != want {
			a.t.Errorf("the VM has %s, want %s", got, want)
		}
	})
}

func TestARelaunchAtAnAddressThatCannotBeHadEndsNothing(t *testing.T) {
	underBothReadings(t, func(a account) {
		both := append(plugintest.Stack{plugintest.VM("other", plugintest.InlineBoot)}, keptWeb...)
		a.apply(both...)
		id := a.Get("web.id")
		refusals := map[string]string{"192.0.2.9": "is outside the subnet", a.Get("other.private_ip_address"): "VM other has"}
		for address, refusal := range refusals {
			a.fails(both.With(`"private"`, fmt.Sprintf(`"private", "static_ips": [%q]`, address)), refusal)
			a.plans("", both...)
		}
		if now := a.Get("web.id"); now != id {
			a.t.Errorf("the VM was %s, and is %s", id, now)
		}
	})
}

func TestARelaunchAtAnotherPrivateAddressSaysSo(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(keptWeb...)
		address := a.Get("web.private_ip_address")
		a.SetBalance("0")
		a.fails(largerWeb, "insufficient")
		a.SetBalance("1000")
		a.elsewhere().apply(plugintest.VM("other", plugintest.InlineBoot))

		a.fails(largerWeb, "It runs again, but Fluence refused it "+address)
		a.plans("", largerWeb...)
	})
}
