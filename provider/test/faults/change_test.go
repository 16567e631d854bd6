package faults_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestInterfaceChangesTakeOneRestartAtMost(t *testing.T) {
	underBothReadings(t, func(a account) {
		subnet := func(name string) plugintest.Resource {
			return plugintest.Resource{
				Type: "cloudless_subnet", Name: name,
				Config: `{"name": "` + name + `", "vpc_id": "${vpc.id}"}`,
			}
		}
		parts := plugintest.Stack{
			plugintest.InCluster("vpc", "vpc"), subnet("a"), subnet("b"), subnet("c"),
			plugintest.InCluster("public_ip", "ip"),
			plugintest.InCluster("security_group", "group", `"vpc_id": "${vpc.id}"`),
		}
		blocks := strings.NewReplacer(
			"A", `{"type": "private", "subnet_id": "${a.id}"}`, "B", `{"type": "private", "subnet_id": "${b.id}"}`,
			"C", `{"type": "private", "subnet_id": "${c.id}"}`, "G",
			`{"type": "private", "subnet_id": "${c.id}", "security_group_id": "${group.id}"}`,
			"N", `{"type": "public"}`, "R", `{"type": "public", "public_ip_id": "${ip.id}"}`)
		stack := func(nics string) plugintest.Stack {
			return append(slices.Clone(parts),
				plugintest.VM("web", plugintest.InlineBoot, `"network_interface": [`+blocks.Replace(nics)+`]`))
		}
		a.apply(stack("A")...)
		for _, nics := range []string{"A,B", "C,B", "G", "G,N", "G,R", "N,C", "C"} {
			before := a.Find(sandbox.KindVM, "web")
			a.Warnings()
			a.plans("update web", stack(nics)...)
			mentions(a.t, a.Warnings(), "VM web may restart")
			a.apply(stack(nics)...)
			if restarts := a.Find(sandbox.KindVM, "web").Restarts - before.Restarts; restarts > 1 {
				a.t.Errorf("%s: %d restarts", nics, restarts)
			}
			vm := a.Do("GET", "/v3/vms/"+before.ID, "")
			count := len(vm["interfaceIds"].([]any))
			if count != strings.Count(nics, ",")+1 || vm["restartRequired"] == true {
				a.t.Errorf("%s: the VM is %v", nics, vm)
			}
			usesReserved := a.Get("web.public_ip_address") == a.Get("ip.address")
			if usesReserved != strings.Contains(nics, "R") {
				a.t.Errorf("%s: the address is %q", nics, a.Get("web.public_ip_address"))
			}
		}
		a.holds("a", "b", "c", "group", "ip", "vpc", "web", "web-boot")

		// Terraform destroys these before it updates the VM that stops using them.
		a.apply(stack("G,B,R")...)
		parts = plugintest.Stack{parts[0], parts[3]}
		a.apply(stack("C")...)
		a.holds("c", "vpc", "web", "web-boot")
		a.apply()
		a.holds()
	})
}

func TestAnInterruptedUpdateStillGetsItsRestart(t *testing.T) {
	underBothReadings(t, func(a account) {
		both := plugintest.Stack{web}.With(`{"type": "public"}`, `{"type": "private"}, {"type": "public"}`)
		private := plugintest.Stack{web}.With("public", "private")
		a.apply(both...)
		ctx, interrupt := context.WithCancel(a.t.Context())
		a.Inject(sandboxtest.Fault{Operation: "DELETE /v3/vms/{vm_id}/interfaces/{interface_id}", After: interrupt})
		mentions(a.t, fmt.Sprint(a.Apply(ctx, private)), "interrupted")
		a.apply(private...)
		a.holds("web", "web-boot")
		if got := a.Find(sandbox.KindVM, "web").Restarts; got != 1 {
			a.t.Errorf("%d restarts, want 1", got)
		}
	})
}

func TestOnlyARealChangeReplacesAVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		custom := plugintest.Stack{web}.With(`"image_id": "${image}"`,
			`"os_image": "https://example.org/a.qcow2?v=1", "boot_mode": "EFI", "replicated": true`)
		a.apply(custom...)
		a.holds("web", "web", "web-ip")
		if disk := a.Do("GET", "/v3/storages/"+a.Get("web.boot_disk_id"),
			""); disk["replicated"] != true || disk["bootMode"] != "EFI" {
			a.t.Errorf("the boot disk is %v", disk)
		}
		for _, edit := range [][]string{
			{"v=1", "v=2"},
			{"EFI", "BIOS"},
			{"true", "false"},
			{`"name"`, `"cloud_init": "x", "name"`},
		} {
			a.plans("replace web", custom.With(edit...)...)
		}
		a.plans("replace web", web)
		a.plans("", custom.With(`"name"`, `"ssh_key_ids": [], "name"`)...)
		a.records("update web", custom.With(`"name"`, `"cloud_init": "", "name"`)...)
		a.apply()
		a.holds()
	})
}

func TestDriftIsMended(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{
			plugintest.InCluster("security_group", "group",
				`"ingress_mode": "allow_listed", "ingress": [{"protocol": "tcp", "ports": "22", "cidr": "::/0"}]`),
			plugintest.InCluster("vpc", "vpc"),
			{
				Type: "cloudless_subnet", Name: "subnet",
				Config: `{"name": "subnet", "vpc_id": "${vpc.id}", "is_default": true, "egress": false}`,
			},
			plugintest.InCluster("storage", "disk", `"volume_gb": 1`),
		}
		a.apply(stack...)
		a.Do("PATCH", a.Expand("/v3/security-groups/${group.id}"), `{"ingressRules": {"type": "allowAll"}}`)
		a.Do("PATCH", a.Expand("/v3/subnets/${subnet.id}"), `{"egress": true}`)
		a.SetStatus(a.Get("disk.id"), "removed")
		a.plans("update group, update subnet, create disk", stack...)
		a.apply(stack...)
		a.fails(stack.With(`"is_default": true`, `"is_default": false`), "cannot be cleared")
		a.apply()
		a.holds()
	})
}

func TestTheFirstGenerationsBootDiskNeedsNoImage(t *testing.T) {
	underBothReadings(t, func(a account) {
		const described = `"name": "own", "storage_type": "NVME", "volume_gb": 25, "replicated": false`
		disk, inline := plugintest.InCluster("storage", "disk",
			`"volume_gb": 25, "os_image": "${image}"`), plugintest.VM("web", `"boot_disk": {`+described+`}`)
		testenv.Must(a.t, plugintest.Validate(a.t, inline))
		a.apply(plugintest.Stack{disk, inline}.With(described, described+`, "storage_id": "${disk.id}"`)...)
		a.plans("replace web", disk, inline)
		a.apply(disk, inline)
		a.holds("disk", "own", "web")
	})
}

func TestANamedBootDiskGrowsAndIsRenamedWithoutItsVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		vm := plugintest.VM("web", `"boot_disk": {"storage_id": "${disk.id}", "name": "ignored", "volume_gb": 25}`)
		a.apply(plugintest.InCluster("storage", "disk", `"volume_gb": 25, "os_image": "${image}"`), vm)
		a.apply(plugintest.InCluster("storage", "disk", `"volume_gb": 30, "os_image": "${image}"`), vm)
	})
}

func TestAnInterfaceCanGiveUpTheDefaultRoute(t *testing.T) {
	simulate(t, sandboxtest.Options{}, func(a account) {
		both := plugintest.Stack{web}.With(`{"type": "public"}`, `{"type": "private"}, {"type": "public"}`)
		a.apply(both...)
		a.apply(both.With(`"private"`, `"private", "default": false`)...)
		if got := a.Get("web.network_interface.1.default"); got != "true" {
			a.t.Errorf("the public interface has default = %s", got)
		}
	})
}

func TestAnotherOrderOrSpellingPlansNothing(t *testing.T) {
	underBothReadings(t, func(a account) {
		const (
			ssh   = `{"protocol": "tcp", "ports": "22", "cidr": "10.0.0.0/8"}`
			peers = `{"protocol": "all", "security_group_id": "${peers.id}"}`
			inA   = `{"type": "private", "subnet_id": "${a.id}"}`
			inB   = `{"type": "private", "subnet_id": "${b.id}"}`
		)
		stack := plugintest.Stack{
			plugintest.InCluster("vpc", "vpc"), subnetInVPC("a", `"ipv6_cidr": ""`), subnetInVPC("b"),
			plugintest.InCluster("security_group", "peers", `"vpc_id": "${vpc.id}"`),
			plugintest.InCluster("security_group", "group", `"vpc_id": "${vpc.id}"`,
				`"ingress_mode": "allow_listed", "ingress": [`+ssh+`,`+peers+`]`),
			plugintest.InCluster("storage", "one", `"volume_gb": 1`),
			plugintest.InCluster("storage", "two", `"volume_gb": 1`),
			plugintest.VM("web", plugintest.InlineBoot, `"data_disk_ids": ["${one.id}","${two.id}"]`,
				`"network_interface": [`+inA+`,`+inB+`,{"type": "public"}]`),
		}
		a.apply(stack...)
		a.plans("", stack.With(
			ssh+`,`+peers, peers+`,`+strings.Replace(ssh, "10.0.0.0", "10.1.2.3", 1), inA+`,`+inB, inB+`,`+inA,
			`"${one.id}","${two.id}"`, `"${two.id}","${one.id}"`, `"image_id": "${image}"`,
			`"os_image": "ubuntu-24-04-x64"`,
			"${cluster}", strings.ToUpper(strings.ReplaceAll(a.Get("web.cluster_id"), "-", "")))...)
		// Terraform accepts no plan in which a block that names a subnet has none, so this swap is an update.
		a.records("update web", stack.With(inB+`,{"type": "public"}`, `{"type": "public"},`+inB)...)
	})
}

func TestThePrivateStateOfTheFirstReleaseStillCounts(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.RefuseScope("account:read")
		a.apply(web)
		a.SetPrivate("web", map[string]string{"restart_owed": "true"})
		a.plans("update web", web)
		a.apply(web)

		a.SetPrivate("web", map[string]string{"cloud": `{"version": 2}`})
		a.fails(nil, "newer provider")

		// With "borrowed", the old half of a replacement spares what the new one names.
		a.SetPrivate("web", map[string]string{
			"remote":   "true",
			"borrowed": a.Expand(`"${web.boot_disk_id} ${web.public_ip_id}"`),
		})
		a.apply()
		a.holds("web-boot", "web-ip")
	})
}
