package sandbox_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

func TestAVMPassesThroughItsStatusesAndLeavesItsDiskAndAddress(t *testing.T) {
	underBothReadings(t, func(a account) {
		receipt := a.do(`POST vms {"name":"web","interfaces":[%s]}`, newPublic)
		vm := receipt.at("id")
		disk, address := receipt.at("createdResources.storageIds.0"), receipt.at("createdResources.publicIpIds.0")
		a.billed("")
		a.answers("409 vm_not_live", "POST vms/%s/terminate", vm)

		statuses := []string{a.do("POST vms/%s/provision", vm).at("status")}
		for statuses[len(statuses)-1] != "launched" {
			a.wait(step)
			statuses = append(statuses, a.do("GET vms/%s", vm).at("status"))
		}
		a.equal(strings.Join(slices.Compact(statuses), " "), "new launching launched")
		a.equal(a.do("GET public-ips").at("items.0.status"), a.either("ready", "created"))
		a.answers("409 vm_not_draft", "POST vms/%s/provision", vm)
		a.answers("409 vm_not_draft", "DELETE vms/%s", vm)
		a.billed("vm storage public_ip")

		a.settle()
		ip := a.do("GET public-ips").at("items.0.address")
		if !netip.MustParseAddr(ip).IsLoopback() {
			a.t.Errorf("the address %s leaves the machine", ip)
		}
		a.equal(a.do("GET vms/%s/interfaces", vm).at("items.0.assignedIps"), a.either("["+ip+"]", "[]"))

		retained := a.do("POST vms/%s/terminate", vm)
		a.equal(retained.at("retainedResources.storageIds.0")+retained.at("retainedResources.publicIpIds.0"), disk+address)
		a.answers(a.either(`202 "storageIds":[]`, "409 cleanup_snapshot_unavailable"), "POST vms/%s/terminate", vm)
		a.equal(a.do("GET storages/%s", disk).at("attachedVmIds.#"), a.either("1", "0"))
		a.answers("409 attached_to_vm", "DELETE storages/%s", disk)
		a.settle()
		a.answers(a.either("200 terminated", "404"), "GET vms/%s", vm)
		a.billed("storage public_ip")

		a.do("DELETE storages/%s", disk)
		a.do("DELETE public-ips/%s", address)
		a.settle()
		a.billed("")
		a.equal(a.do("GET public-ips?ids[0]=%s", a.address()).at("items.0.address"),
			a.either(netip.MustParseAddr(ip).Next().String(), ip))
	})
}

func TestDiscardingADraft(t *testing.T) {
	underBothReadings(t, func(a account) {
		borrowed := a.disk()
		vm := a.do(`POST vms {"interfaces":[%s],"dataDisks":[{"kind":"new"},{"kind":"existing","storageId":%q}]}`,
			newPublic, borrowed).at("id")
		a.answers("422 diskInUse", `POST vms {"dataDisks":[{"kind":"existing","storageId":%q}]}`, borrowed)
		a.do("DELETE vms/%s", vm)
		a.settle()
		a.answers("404", "GET vms/%s", vm)
		a.billed(a.either("storage", "storage public_ip"))
		a.answers("200 removing", "DELETE storages/%s", borrowed)
	})
}

func TestADraftTakesDefaultsAndEditsThatALiveVMRefuses(t *testing.T) {
	underBothReadings(t, func(a account) {
		key := a.do(`POST ssh-keys {"name":"me","publicKey":%q}`, publicKey).at("id")
		vm := a.do("POST vms").at("id")
		draft := a.do("GET vms/%s", vm)
		a.equal(draft.at("sshKeyIds"), "["+key+"]")
		a.equal(a.do("GET vms/%s/interfaces", vm).at("items.0.kind"), "private")

		a.wait(step)
		a.equal(a.do(`PUT vms/%s/cloud-init {"userData":"#cloud-config"}`, vm).at("hasCloudInit"), "true")
		elsewhere := catalog.Clusters[1].ID()
		move := `POST vms/%s/cluster {"clusterId":%q,"expectedUpdatedAt":%q}`
		a.answers("409 draft_revision_stale", move, vm, elsewhere, draft.at("updatedAt"))
		a.equal(a.do(move, vm, elsewhere, a.do("DELETE vms/%s/cloud-init", vm).at("updatedAt")).at("clusterId"), elsewhere)

		data := a.do(`POST vms/%s/storages {"volumeGb":5}`, vm).at("id")
		a.equal(a.do(`PATCH vms/%s/storages/%s {"volumeGb":2}`, vm, data).at("volumeGb"), "2")
		edits := []string{
			`PATCH vms/%s {"configurationId":"` + catalog.Sizes[1].ID() + `"}`,
			`PUT vms/%s/ssh-keys {"sshKeys":["` + key + `"]}`,
			`PUT vms/%s/cloud-init {"userData":"x"}`,
			`POST vms/%s/storages {"volumeGb":1}`,
			`POST vms/%s/boot-disk {"volumeGb":30,` +
				`"source":{"type":"http","url":"https://example.org/a.qcow2?v=1","bootMode":"EFI"}}`,
		}
		for _, edit := range edits {
			a.do(edit, vm)
		}
		a.ready("POST vms/%s/provision", vm)
		a.billed("vm storage storage storage")
		for _, edit := range edits {
			a.answers("409 vm_not_draft", edit, vm)
		}
		a.answers("409 storage_not_draft", `PATCH vms/%s/storages/%s {"volumeGb":9}`, vm, data)
		a.answers("200 token", "POST vms/%s/vm-api-access-token", vm)

		a.do("DELETE ssh-keys/%s", key)
		a.equal(a.do(`PATCH vms/%s {"name":"other"}`, vm).at("sshKeyIds.#"), a.either("1", "0"))
	})
}

func TestProvisioningNamesWhatStandsInItsWay(t *testing.T) {
	underBothReadings(t, func(a account) {
		refused := func(want, spec string, args ...any) {
			a.t.Helper()
			a.answers(want, "POST vms/%s/provision", a.do("POST vms "+spec, args...).at("id"))
		}
		refused("422 admission_refused missingInterface", `{"interfaces":[]}`)
		refused("422 multiplePublicInterfaces notExactlyOneDefault", `{"interfaces":[%s,%[1]s]}`, newPublic)
		refused("422 computeCapacity", `{"clusterId":%q,"configurationId":%q}`,
			catalog.Clusters[1].ID(), sandbox.Size{Class: "shared", VCPU: 2, RAMGB: 2}.ID())
		refused("422 priceUnavailable", `{"configurationId":%q}`, sandbox.Size{Class: "premium", VCPU: 64, RAMGB: 128}.ID())
		young := a.do(`POST vpcs/%s/subnets {"name":"a","ipv4Cidr":"10.0.0.0/24"}`, a.vpc("net")).at("id")
		refused("422 materializing", `{"interfaces":[{"kind":"private","subnetId":%q,"default":true}]}`, young)
		a.SetBalance("0.10")
		refused("422 account insufficient_balance", `{}`)
		a.billed("")
		a.SetBalance("0.11")
		refused("200", `{}`)
	})
}

func TestAFailedVMCanBeCleanedUp(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.FailLaunches(1)
		vm := a.launch(`{}`)
		view := a.do("GET vms/%s", vm)
		a.equal(view.at("status")+" "+view.at("failure.code"), "failed deadlineExceeded")
		a.billed("storage")
		a.answers(a.either("202", "409 vm_not_live"), "POST vms/%s/terminate", vm)
		a.settle()
		a.ready("DELETE storages/%s", view.at("bootDiskId"))
		if left := a.Objects(); len(left) > 0 {
			a.t.Errorf("left %v", left)
		}
		a.equal(a.do("GET vms/%s", a.launch(`{}`)).at("status"), "launched")
	})
}

func TestThePlatformCanChangeAVMsStatus(t *testing.T) {
	underReading(t, false, func(a account) {
		vm := a.launch(`{}`)
		for _, status := range []string{"unknown", "launched", "suspended", "terminated"} {
			a.SetStatus(vm, status)
			a.settle()
			a.equal(a.do("GET vms/%s", vm).at("status"), status)
		}
		a.billed("storage")
		if a.Sandbox.SetStatus(vm, "launched") == nil {
			a.t.Error("a terminated VM came back")
		}
	})
}

func TestDataDisksComeAndGoAndGrow(t *testing.T) {
	underBothReadings(t, func(a account) {
		vm, disk := a.launch(`{"name":"db"}`), a.disk()
		restartRequired := func() string { return a.do("GET vms/%s", vm).at("restartRequired") }
		a.answers("422 storage_not_attachable isBootDisk",
			`POST vms/%s/storages %q`, vm, a.do("GET vms/%s", vm).at("bootDiskId"))

		a.equal(a.do(`POST vms/%s/storages %q`, vm, disk).at("attachedVmIds.0"), vm)
		a.equal(restartRequired(), "false")
		a.answers(a.either("200", "409 conflict"), `PATCH vms/%s {"name":"db"}`, vm)
		a.settle()
		a.equal(restartRequired(), a.either("false", "true"))
		a.ready("POST vms/%s/softreboot", vm)
		a.equal(restartRequired(), a.either("false", "true"))
		a.do("POST vms/%s/restart", vm)
		a.answers("409 conflict", "POST vms/%s/restart", vm)
		a.answers(a.either("409 conflict", "406 not_acceptable"), "DELETE vms/%s/storages/%s", vm, disk)
		a.settle()
		a.equal(restartRequired(), "false")

		a.answers("422 must_grow", `PATCH storages/%s {"volumeGb":9}`, disk)
		a.answers("200 updating", `PATCH storages/%s {"volumeGb":20}`, disk)
		a.answers(a.either("200", "422"), `PATCH storages/%s {"volumeGb":20}`, disk)
		a.settle()
		a.equal(restartRequired(), a.either("false", "true"))

		a.do("DELETE vms/%s/storages/%s", vm, disk)
		a.answers(a.either("200", "409 attached_to_vm"), "DELETE storages/%s", disk)
		a.settle()
		a.answers("200", "DELETE storages/%s", disk)
	})
}

func TestTheBalanceFallsByWhatTheEstimateSaid(t *testing.T) {
	underBothReadings(t, func(a account) {
		spec := `{"name":"web","clusterId":%q,"configurationId":%q,"sshKeyIds":[],"interfaces":[%s],"dataDisks":[%s],
			"bootDisk":{"kind":"new","volumeGb":100,"source":{"type":"catalog","imageId":%q}}}`
		with := func(disk string) []any {
			return []any{cluster, catalog.Sizes[0].ID(), newPublic, disk, a.do("GET images").at("items.0.id")}
		}
		fresh := with(`{"kind":"new","volumeGb":10,"replicated":true}`)
		// 0.0147 for the VM, 0.004 for the address, and 120 GB at 0.00011.
		a.equal(a.do("POST vm-estimates "+spec, fresh...).at("hourlyIncremental"), "0.0319")
		a.billed("")

		vm := a.do("POST vms "+spec, fresh...).at("id")
		a.do("POST vms/%s/provision", vm)
		a.wait(10 * time.Hour)
		a.equal(a.do("GET account/balances").at("items.0.balance"), "9999.681")
		saved := a.do("GET vms/%s/estimate", vm)
		a.equal(saved.at("hourlyTotal")+" "+saved.at("hourlyIncremental"), "0.0319 0")

		reusing := a.do("POST vm-estimates "+spec, with(`{"kind":"existing","storageId":"`+a.disk()+`"}`)...)
		a.equal(reusing.at("hourlyTotal")+" "+reusing.at("hourlyIncremental"), "0.0308 0.0297")
	})
}
