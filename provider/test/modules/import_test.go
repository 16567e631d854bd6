package modules_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestImportedVMIsErasedOnlyWithConsent(t *testing.T) {
	p, cloud := newCloudProject(t, sandboxtest.Options{Guests: true})
	key := testhost.NewKey(t)
	p.Write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	p.Write("age.key", "the key")
	system := p.store.System(testhost.System{OnActivate: "cat /var/lib/cloudless/secrets/age.key >>/var/log/seen"})
	arguments := fmt.Sprintf(`
		system          = %q
		disk_script     = %q
		adopt_boot_disk = true
		secrets         = { "age.key" = { source_file = "age.key" } }
		`, system, p.store.DiskScript("disk"))

	// A VM that runs its stock image is rented, and dropped from state.
	p.server(key, arguments)
	p.apply("-target=module.web.cloudless_vm.this")
	p.Run("state", "rm", "module.web.cloudless_vm.this")
	vm := cloud.Find(sandbox.KindVM, "web").ID
	onVM := func(name string) string {
		content, _ := os.ReadFile(filepath.Join(cloud.Guests.Disk(vm), "root", name))
		return string(content)
	}
	p.Write("import.tf", fmt.Sprintf("import {\n  to = module.web.cloudless_vm.this\n  id = %q\n}\n", vm))

	expectText(t, p.Fail("apply", "-auto-approve"), "Installing NixOS needs your consent", "allow_erase = true")
	if onVM("var/log/erased") != "" {
		t.Fatal("the disk was erased without consent")
	}

	p.server(key, arguments+"allow_erase = true")
	p.Run("state", "rm", "module.web.terraform_data.size")
	expectText(t, p.Run("plan", "-var=size=cpu-regular-4vcpu-8gb"), "VM web is relaunched")

	cloud.EditCatalog(func(c *sandbox.Catalog) {
		c.Clusters = append(c.Clusters, sandbox.Cluster{Name: "de-ber-1", Country: "DE", Markup: -50})
	})
	expectText(t, p.Fail("plan", "-replace=module.web.terraform_data.cluster"), "is in another cluster")

	expectText(t, p.apply(), "This may erase a disk")
	if erased, seen := onVM("var/log/erased"), onVM("var/log/seen"); erased != "erased\n" || seen != "the key" {
		t.Errorf("erasures: %q; the activations saw %q, want the key once", erased, seen)
	}
	testenv.Must(t, os.Remove(filepath.Join(p.Dir, "import.tf")))
	p.server(key, arguments)
	p.expectEmptyPlan()

	// An earlier version left a size that differs alone. Its state has no mark of this one.
	p.forgetPrivate("cloudless_vm")
	expectText(t, p.Fail("plan", "-var=size=cpu-regular-4vcpu-8gb"), "has another size than its configuration")
	p.apply()
	expectText(t, p.Run("plan", "-var=size=cpu-regular-4vcpu-8gb"), "VM web is relaunched")

	p.Run("destroy", "-auto-approve")
	expectNothingBilled(t, cloud)
}

// forgetPrivate removes the private state of the stored resources of a type.
func (p *project) forgetPrivate(resourceType string) {
	p.t.Helper()
	file := filepath.Join(p.Dir, "terraform.tfstate")
	stored, err := os.ReadFile(file)
	testenv.Must(p.t, err)
	var state map[string]any
	testenv.Must(p.t, json.Unmarshal(stored, &state))
	for _, item := range state["resources"].([]any) {
		if resource := item.(map[string]any); resource["type"] == resourceType {
			instance := resource["instances"].([]any)[0].(map[string]any)
			delete(instance, "private")
		}
	}
	stored, err = json.Marshal(state)
	testenv.Must(p.t, err)
	testenv.Must(p.t, os.WriteFile(file, stored, 0o600))
}
