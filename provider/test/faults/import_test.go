package faults_test

import (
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
	b.plans("", stack...)
	return b
}

func TestARebuiltCatalogImageDoesNotReplaceAnImportedVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{web}.With(`"image_id": "${image}"`, `"os_image": "ubuntu-24-04-x64"`)
		b := a.imports(stack...)
		b.plans("replace web", stack.With("ubuntu-24-04", "debian-12")...)
		b.rewrites("GET /v3/images", `"id":"[0-9a-f]{8}`, `"id":"00000000`)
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
		b.plans("", web)
	})
}

func TestAnImportPlansNothingWhereTheAddressTookTheDefaultRole(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.imports(plugintest.Stack{plugintest.InCluster("public_ip", "ip"), web}.With(
			`{"type": "public"}`, `{"type": "private", "default": true}, {"type": "public", "public_ip_id": "${ip.id}"}`)...)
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
		stack := append(plugintest.Stack{plugintest.InCluster("security_group", "group")}, plugintest.Server("web", "${group.id}")...)
		b := a.imports(stack...)
		testenv.Must(a.t, b.Import(a.t.Context(), stack[len(stack)-1], a.Expand("${web.id}:${web-firewall.id}")))
		b.plans("", stack...)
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
