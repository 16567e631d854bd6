package cloud_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

const databaseHCL = `
variable "protect" { default = true }
variable "replicated" { default = false }

resource "cloudless_storage" "pg" {
  cluster_id          = local.cluster_id
  name                = "pg"
  volume_gb           = 5
  replicated          = var.replicated
  deletion_protection = var.protect
}

resource "cloudless_public_ip" "db" {
  cluster_id          = local.cluster_id
  name                = "db"
  deletion_protection = var.protect
}

resource "cloudless_vm" "db" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "db"
  data_disk_ids    = [cloudless_storage.pg.id]
  boot_disk {
    volume_gb = 25
    image_id  = local.image_id
  }
}

resource "cloudless_vm_public_ip_attachment" "db" {
  vm_id        = cloudless_vm.db.id
  public_ip_id = cloudless_public_ip.db.id
}
`

const (
	diskIsProtected    = "Error: The disk pg is protected"
	addressIsProtected = "Error: The public IP db is protected"
	erasesDataDisk     = "Warning: This plan erases the disk pg (5 GB)"
	erasesBootDisk     = "Warning: This plan erases the boot disk of VM db"
)

// expectOnly checks which of the four messages about deletion a command printed.
func expectOnly(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, message := range []string{diskIsProtected, addressIsProtected, erasesDataDisk, erasesBootDisk} {
		if want := strings.Count(strings.Join(wanted, "\n"), message); strings.Count(output, message) != want {
			t.Errorf("want %q %d times in:\n%s", message, want, output)
		}
	}
}

// whileTainted runs a check while resources are tainted, and then puts the state back.
func whileTainted(t *testing.T, w *tftest.Workspace, addresses []string, check func()) {
	t.Helper()
	state, err := os.ReadFile(filepath.Join(w.Dir, "terraform.tfstate"))
	testenv.Must(t, err)
	for _, address := range addresses {
		w.Run("taint", address)
	}
	check()
	w.Write("terraform.tfstate", string(state))
}

// The CLIs differ from each other, and from plugintest, in what they tell a provider of a deletion.
func TestNoPlanDeletesADiskUnnoticed(t *testing.T) {
	target, w := sandboxed(t, sandboxtest.Options{})
	w.Configure(hcl(target, databaseHCL))
	expectOnly(t, w.Run("apply", "-auto-approve"))

	const (
		replaceDisk    = "-replace=cloudless_storage.pg"
		replaceAddress = "-replace=cloudless_public_ip.db"
		replaceVM      = "-replace=cloudless_vm.db"
		unprotected    = "-var=protect=false"
	)
	expectOnly(t, w.Fail("plan", "-destroy"), diskIsProtected, addressIsProtected, erasesBootDisk)
	expectOnly(t, w.Fail("plan", replaceDisk, replaceAddress), diskIsProtected, addressIsProtected)
	expectOnly(t, w.Fail("plan", "-var=replicated=true", unprotected), diskIsProtected)
	expectOnly(t, w.Run("plan", replaceVM), erasesBootDisk)
	whileTainted(t, w, []string{"cloudless_storage.pg", "cloudless_public_ip.db"}, func() {
		expectOnly(t, w.Fail("plan"), diskIsProtected, addressIsProtected)
		// Without a refresh the plan cannot know, and the deletions themselves refuse.
		expectOnly(t, w.Fail("apply", "-auto-approve", "-refresh=false"), diskIsProtected, addressIsProtected)
	})
	w.Configure(hcl(target))
	expectOnly(t, w.Fail("plan"), diskIsProtected, addressIsProtected, erasesBootDisk)

	w.Configure(hcl(target, databaseHCL))
	expectOnly(t, w.Run("apply", "-auto-approve", unprotected))
	expectOnly(t, w.Run("plan", unprotected, replaceDisk, replaceAddress), erasesDataDisk)
	expectOnly(t, w.Run("plan", unprotected, "-var=replicated=true"), erasesDataDisk)
	whileTainted(t, w, []string{"cloudless_vm.db"}, func() {
		expectOnly(t, w.Run("plan", unprotected), erasesBootDisk)
	})
	expectOnly(t, w.Run("destroy", "-auto-approve"), erasesDataDisk, erasesBootDisk)
	if billed := target.Sandbox.Billed(); len(billed) > 0 {
		t.Errorf("still billed: %v", billed)
	}
}

func TestProtectionDoesNotHoldAnObjectWhoseCreationFailed(t *testing.T) {
	for _, object := range []plugintest.Resource{
		plugintest.InCluster("storage", "new", `"volume_gb": 1, "deletion_protection": true`),
		plugintest.InCluster("public_ip", "new", `"deletion_protection": true`),
	} {
		synctest.Test(t, func(t *testing.T) {
			driver := plugintest.New(t, sandboxtest.New(t, sandboxtest.Options{StepTime: time.Minute}))
			interrupted, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if err := driver.Apply(interrupted, plugintest.Stack{object}); err == nil || driver.Get("new.id") == "" {
				t.Fatalf("%s: want a tainted object and an error, got %v", object.Type, err)
			}
			testenv.Must(t, driver.Apply(t.Context(), plugintest.Stack{object}))
			if err := driver.Apply(t.Context()); err == nil || !strings.Contains(err.Error(), "new is protected") {
				t.Errorf("%s: the destroy of the replacement gave %v", object.Type, err)
			}
		})
	}
}
