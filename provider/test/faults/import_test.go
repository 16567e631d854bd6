package faults_test

import (
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// imports applies a stack, and returns another state into which each of its resources is imported.
func (a account) imports(stack ...plugintest.Resource) account {
	a.t.Helper()
	a.apply(stack...)
	b := a.elsewhere()
	for _, resource := range stack {
		testenv.Must(a.t, b.Import(a.t.Context(), resource, a.Get(resource.Name+".id")))
	}
	return b
}

// records checks that the stack plans the given updates, and that they change nothing but state.
func (a account) records(updates string, stack ...plugintest.Resource) {
	a.t.Helper()
	a.plans(updates, stack...)
	a.appliesToStateOnly(stack...)
}

func (a account) appliesToStateOnly(stack ...plugintest.Resource) {
	a.t.Helper()
	a.ResetRequests()
	a.apply(stack...)
	for _, r := range a.Requests() {
		if !strings.HasPrefix(r.Operation, "GET ") {
			a.t.Errorf("the update sent %s", r.Operation)
		}
	}
}

func TestAnImportPlansNothingWhereTheAPIReturnsEverything(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{
			plugintest.InCluster("storage", "boot", `"volume_gb": 25, "os_image": "debian-12-x64"`),
			plugintest.InCluster("public_ip", "ip"),
			plugintest.VM("named", `"boot_disk": {"storage_id": "${boot.id}"}`,
				`"network_interface": [{"type": "public", "public_ip_id": "${ip.id}"}]`),
			plugintest.VM("inline", `"network_interface": [{"type": "private"}, {"type": "public"}]`,
				`"boot_disk": {"volume_gb": 25, "image_id": "${image}", "storage_type": "NVME", "replicated": false}`),
		}
		b := a.imports(stack...)
		b.plans("", stack...)
		if a.Get("inline.imported") != "false" || b.Get("inline.imported") != "true" {
			a.t.Errorf("imported is %q for the new VM and %q after the import", a.Get("inline.imported"),
				b.Get("inline.imported"))
		}
		b.records("update named, update inline",
			stack.With(`"network_interface"`, `"adopt_inline": false, "network_interface"`)...)
		if b.Get("inline.imported") != "true" || b.Get("inline.boot_disk.storage_id") != "" {
			a.t.Error("the first update did not keep imported, or did not clear storage_id")
		}
	})
}

func TestWhatTheAPINeverReturnsIsRecordedOnceAndThenCounts(t *testing.T) {
	underBothReadings(t, func(a account) {
		const image = `"os_image": "https://example.org/one.img"`
		stack := plugintest.Stack{plugintest.InCluster("storage", "disk", `"volume_gb": 25`, image), web}.With(
			`"image_id": "${image}"`, image, `"network_interface"`, `"cloud_init": "first", "network_interface"`)
		b := a.imports(stack...)
		b.records("update disk, update web", stack...)
		b.plans("replace web", stack.With("first", "second")...)
		b.plans("replace disk, replace web", stack.With("one.img", "two.img")...)
	})
}

func TestARebuiltCatalogImageDoesNotReplaceAnImportedVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{web}.With(`"image_id": "${image}"`, `"os_image": "ubuntu-24-04-x64"`)
		b := a.imports(stack...)
		b.plans("replace web", stack.With("ubuntu-24-04", "debian-12")...)
		b.rewrites("GET /v3/images", `"id":"[0-9a-f]{8}`, `"id":"00000000`)
		b.plans("", stack...)

		// An import after the rebuild cannot learn the slug.
		testenv.Must(a.t, b.Import(a.t.Context(), web, a.Get("web.id")))
		b.plans("", stack...)
		mentions(a.t, b.Warnings(), "no longer in the catalog")
	})
}

func TestABootDiskThatNamesNoImageDoesNotReplaceAnImportedVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(web)
		b := a.elsewhere()
		b.rewrites("GET /v3/storages.*", `"(bootMode|imageId)":"[^"]*"`, `"$1":null`)
		testenv.Must(a.t, b.Import(a.t.Context(), web, a.Get("web.id")))
		b.records("update web", web)
	})
}

func TestAnImportMovesNoRouteWhereTheAddressTookTheDefaultRole(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{plugintest.InCluster("public_ip", "ip"), web}.With(
			`{"type": "public"}`,
			`{"type": "private", "default": true}, {"type": "public", "public_ip_id": "${ip.id}"}`)
		a.imports(stack...).appliesToStateOnly(stack...)
	})
}

func TestCloudInitCountsOnceAnImportHasBeenUpdated(t *testing.T) {
	underBothReadings(t, func(a account) {
		with := plugintest.Stack{web}.With(`"name"`, `"cloud_init": "x", "name"`)
		b := a.imports(with...)
		b.apply(plugintest.Stack{web}.With(`"name"`, `"adopt_inline": true, "name"`)...)
		b.plans("replace web", with...)
	})
}

func TestAGroupAttachmentImportsWithItsVMsID(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := append(plugintest.Stack{plugintest.InCluster("security_group", "group")},
			plugintest.Server("web", "${group.id}")...)
		b := a.imports(stack...)
		testenv.Must(a.t, b.Import(a.t.Context(), stack[len(stack)-1], a.Expand("${web.id}:${web-firewall.id}")))
		// The VM has no block for its interfaces, which leave its state and stay as they are.
		b.records("update web", stack...)
	})
}

func TestAnInheritedVMOwnsTheAddressThatItMade(t *testing.T) {
	underBothReadings(t, func(a account) {
		for _, status := range []string{"launched", "failed", "terminated"} {
			a.apply(web)
			a.Forget("web", "owned_storage_ids", "owned_public_ip_ids", "address_type")
			a.rewrites("GET .*", `"readySince":"[^"]*"`, `"readySince":null`)
			if status == "launched" {
				a.plans("", web)
			} else {
				a.SetStatus(a.Get("web.id"), status)
			}
			a.apply()
			a.holds()
		}
	})
}
