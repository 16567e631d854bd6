package faults_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestAVMThatEndedOutsideIsReplacedWithWhatItMade(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(web)
		for status, warning := range map[string]string{"failed": "has failed", "terminated": "still billed"} {
			a.SetStatus(a.Get("web.id"), status)
			a.plans("replace web", web)
			mentions(a.t, a.Warnings(), warning)
			a.apply(web)
			a.holds("web", "web-boot", "web-ip")
		}
		a.SetStatus(a.Get("web.id"), "terminated")
		a.apply()
		a.holds()
	})
}

func TestSuspendedAndUnknownVMsStayAndCanBeDestroyed(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := append(plugintest.Stack{plugintest.InCluster("security_group", "group")},
			plugintest.Server("web", "${group.id}")...)
		a.apply(stack...)
		a.SetStatus(a.Get("web.id"), "unknown")
		a.plans("", stack...)
		a.SetStatus(a.Get("web.id"), "suspended")
		a.plans("", stack...)
		mentions(a.t, a.Warnings(), "VM web is suspended")
		a.apply()
		a.holds()
	})
}

func TestASpurious404DropsNothing(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := append(plugintest.Stack{plugintest.InCluster("security_group", "group")},
			plugintest.Server("web", "${group.id}")...)
		a.apply(stack...)
		for nth := 1; ; nth++ {
			struck := a.Inject(sandboxtest.Fault{Kind: sandboxtest.NotFound, Nth: nth})
			if a.plans("", stack...); !struck() {
				break
			}
		}
		a.Heal()
		for _, operation := range []string{
			"DELETE /v3/storages/{storage_id}", "DELETE /v3/public-ips/{public_ip_id}",
			"POST /v3/vms/{vm_id}/terminate", "GET /v3/vms",
		} {
			a.Inject(sandboxtest.Fault{Kind: sandboxtest.NotFound, Operation: operation})
		}
		a.apply()
		a.holds()
	})
}

func TestAnotherAccountsKeyDropsNothing(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(web)
		other := http.NewServeMux()
		other.Handle("/", sandboxtest.New(a.t, sandboxtest.Options{}).Handler())
		other.HandleFunc("/v3/account", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"id": "11111111-1111-1111-1111-111111111111"}`)
		})
		a.Redirect(other)
		a.fails(nil, "another account")
		a.reverts()
		a.plans("", web)
	})
}

func TestAnotherKeyThatCannotNameItsAccountDropsNothing(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.RefuseScope("account:read")
		stack := plugintest.Stack{web, plugintest.InCluster("public_ip", "ip")}
		for _, resource := range stack {
			b := a.elsewhere()
			testenv.Must(a.t, b.Apply(a.t.Context(), plugintest.Stack{resource}))
			b.UseAPIKey("another")
			b.Redirect(sandboxtest.New(a.t, sandboxtest.Options{}).Handler())
			b.fails(nil, "may belong to another account", "state rm")

			// A rotated key that has seen the object is believed when it no longer does.
			b.reverts()
			b.plans("", resource)
			b.Redirect(sandboxtest.New(a.t, sandboxtest.Options{}).Handler())
			b.plans("create "+resource.Name, resource)
		}
	})
}

func TestASandboxDropsNothingThatIsAtFluence(t *testing.T) {
	t.Parallel()
	service := sandboxtest.New(t, sandboxtest.Options{})
	service.RefuseScope("account:read")
	a, ip := account{service, plugintest.New(t, service), t}, plugintest.InCluster("public_ip", "ip")
	testenv.Must(t, a.Apply(t.Context(), plugintest.Stack{ip}))
	a.UseEndpoint(sandboxtest.Start(t, sandboxtest.Options{}).URL)
	a.fails(nil, "not a sandbox's")
	a.reverts()
	a.plans("", ip)
}

func TestAFailedCreationLeavesNothingBehind(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.SetBalance("0.001")
		a.fails(plugintest.Stack{web}, "insufficient_balance", "Top up")
		a.holds()
		a.plans("create web", web)

		a.SetBalance("100")
		a.FailLaunches(1)
		a.fails(plugintest.Stack{web}, "deadlineExceeded")
		a.fails(plugintest.Stack{web}.With(`"name"`, `"timeouts": {"create": "1s"}, "name"`), "still had the status",
			"timeouts")
		a.apply()
		a.holds()
	})
}

func TestDestroyKeepsWhatTheVMDidNotMake(t *testing.T) {
	underBothReadings(t, func(a account) {
		owner := a.elsewhere()
		owner.apply(plugintest.InCluster("storage", "boot", `"volume_gb": 25, "os_image": "${image}"`),
			plugintest.InCluster("storage", "data", `"volume_gb": 1`), plugintest.InCluster("public_ip", "ip"))
		a.apply(plugintest.VM("web",
			owner.Expand(`"boot_disk": {"storage_id": "${boot.id}"}, "data_disk_ids": ["${data.id}"],
			"network_interface": [{"type": "private", "default": true},
					{"type": "public", "public_ip_id": "${ip.id}"}]`)))
		a.apply()
		a.holds("boot", "data", "ip")
	})
}

func TestAnImportedVMOwnsItsPartsOnlyOnceAdopted(t *testing.T) {
	underBothReadings(t, func(a account) {
		imported := func() account {
			a.apply(web)
			b := a.elsewhere()
			testenv.Must(a.t, b.Import(a.t.Context(), web, strings.ToUpper(a.Get("web.id"))))
			b.plans("", web)
			return b
		}
		b := imported()
		b.apply()
		mentions(a.t, b.Warnings(), a.Get("web.boot_disk_id"), a.Get("web.public_ip_id"), "adopt_inline")
		a.holds("web-boot", "web-ip")

		b = imported()
		b.apply(plugintest.Stack{web}.With(`"name"`, `"adopt_inline": true, "name"`)...)
		b.apply()
		a.holds()
	})
}

func TestWhatWasInTheAccountIsNotTakenOver(t *testing.T) {
	underBothReadings(t, func(a account) {
		key := plugintest.Resource{
			Type: "cloudless_ssh_key", Name: "key",
			Config: `{"name": "key", "public_key": "` + plugintest.PublicKey + `"}`,
		}
		subnet := plugintest.Resource{
			Type: "cloudless_subnet", Name: "subnet",
			Config: `{"name": "subnet", "vpc_id": "${vpc.id}", "ipv4_cidr": "10.9.0.0/24"}`,
		}
		owner := a.elsewhere()
		owner.apply(key, plugintest.InCluster("vpc", "vpc"), subnet, web)

		a.fails(plugintest.Stack{key}, "import {", `data "cloudless_ssh_key"`, owner.Get("key.id"))
		a.plans("create web", web)
		mentions(a.t, a.Warnings(), "A VM named web already exists", owner.Get("web.id"))

		subnet.Config = owner.Expand(subnet.Config)
		a.Inject(sandboxtest.Fault{Kind: sandboxtest.DropRequest, Operation: "POST /v3/vpcs/{vpc_id}/subnets"})
		// One reading refuses the twin and the other makes it.
		_ = a.Apply(a.t.Context(), plugintest.Stack{subnet})
		a.apply()
		a.holds("key", "subnet", "vpc", "web", "web-boot", "web-ip")
	})
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.RefuseScope("vms:write")
		a.fails(plugintest.Stack{web}, "403", "scope vms:write")
		a.RefuseKey()
		a.fails(plugintest.Stack{web}, "401", "FLUENCE_API_KEY")
		a.Heal()
		a.fails(plugintest.Stack{web}.With(`"image_id": "${image}"`, `"os_image": "nixos"`), "Unknown image",
			"ubuntu-24-04-x64")
		a.fails(plugintest.Stack{web}.With(": 25", ": 24"), "boot_disk.volume_gb must be at least 25")
		a.RefuseScope("account:read")
		a.apply(plugintest.Stack{web}.With(": 25", ": 30")...)
		a.fails(plugintest.Stack{web}, "cannot shrink", "30 GB")
	})
}

func TestFiftyServersUnderARateLimitRefreshInFewRequests(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cloud := sandboxtest.New(t, sandboxtest.Options{})
		driver := plugintest.New(t, cloud)
		cloud.RateLimit(10)
		plugintest.ApplyFleet(t, driver, 50)
		cloud.Heal()
		cloud.ResetRequests()
		testenv.Must(t, driver.Refresh(t.Context()))
		if got := cloud.Count(""); got > 70 {
			t.Errorf("the refresh took %d requests, want at most 70", got)
		}
		cloud.RateLimit(10)
		testenv.Must(t, driver.Apply(t.Context()))
		account{Cloud: cloud, t: t}.holds()
	})
}
