package cloud_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

const publicVMHCL = `
resource "cloudless_vm" "a" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "@web"
  boot_disk {
    volume_gb = 25
    image_id  = local.image_id
  }
  network_interface { type = "public" }
}
`

func sandboxed(t *testing.T, options sandboxtest.Options) (*acctest.Target, *tftest.Workspace) {
	t.Helper()
	t.Parallel()
	if testenv.Live() {
		t.Skip("this needs a sandbox's controls")
	}
	return acctest.Start(t, options), tftest.NewWorkspace(t)
}

func TestCtrlCLosesNothing(t *testing.T) {
	// The VM never finishes booting, so each apply ends only by its signal.
	target, w := sandboxed(t, sandboxtest.Options{Strict: true, BootTime: time.Hour})
	w.Configure(hcl(target, publicVMHCL))
	for _, operation := range []string{"POST /v3/vms", "POST /v3/vms/{vm_id}/provision"} {
		apply := w.Command("apply", "-auto-approve")
		started := make(chan struct{})
		interrupt := func() {
			<-started
			if err := apply.Process.Signal(os.Interrupt); err != nil {
				t.Error(err)
			}
		}
		fault := sandboxtest.Fault{Kind: sandboxtest.DropReply, Operation: operation, After: interrupt}
		struck := target.Sandbox.Inject(fault)
		testenv.Must(t, apply.Start())
		close(started)
		if apply.Wait() == nil || !struck() {
			t.Fatalf("%s: the apply was not interrupted", operation)
		}
	}
	w.Run("destroy", "-auto-approve")
	testenv.Must(t, target.CheckDestroy(nil))
}

func TestUnknownValuesPlanAndApply(t *testing.T) {
	target, w := sandboxed(t, sandboxtest.Options{})
	config := `
resource "terraform_data" "later" {
  input = { key = "key", name = "web", size = 25, ports = ["22"], kinds = ["private", "public"], mode = "allow_listed" }
  triggers_replace = 1
}
locals { later = terraform_data.later.output }
provider "cloudless" {
  endpoint = "` + target.Sandbox.URL + `"
  api_key  = " ${local.later.key}\n"
}
resource "cloudless_security_group" "a" {
  cluster_id   = local.cluster_id
  name         = local.later.name
  ingress_mode = local.later.mode
  dynamic "ingress" {
    for_each = local.later.ports
    content {
      protocol = "tcp"
      ports    = ingress.value
      cidr     = "0.0.0.0/0"
    }
  }
}
resource "cloudless_vm" "a" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = local.later.name
  boot_disk {
    volume_gb = local.later.size
    os_image  = "ubuntu-24-04-x64"
  }
  dynamic "network_interface" {
    for_each = local.later.kinds
    content {
      type              = network_interface.value
      security_group_id = cloudless_security_group.a.id
    }
  }
}
` + target.Catalog()
	w.Configure(config)
	w.Run("apply", "-auto-approve")
	before := target.Sandbox.Find(sandbox.KindVM, "web")
	// The same values are unknown again, now beside existing objects.
	w.Configure(strings.Replace(config, "triggers_replace = 1", "triggers_replace = 2", 1))
	w.Run("apply", "-auto-approve")
	if after := target.Sandbox.Find(sandbox.KindVM, "web"); after != before {
		t.Errorf("the VM was %v and is %v", before, after)
	}
}

func TestTheAPIKeyIsAskedForWhenItIsNeeded(t *testing.T) {
	target, w := sandboxed(t, sandboxtest.Options{})
	w.Configure(strings.TrimPrefix(hcl(target, publicVMHCL), target.ProviderConfig()))
	if out := w.Fail("plan"); !strings.Contains(out, "set FLUENCE_API_KEY") {
		t.Errorf("plan printed %s", out)
	}
}

func TestAReplacementKeepsWhatTheNewVMNamesByID(t *testing.T) {
	target, w := sandboxed(t, sandboxtest.Options{})
	w.Configure(hcl(target, publicVMHCL))
	w.Run("apply", "-auto-approve")
	name := target.Name("web")
	vm := target.Sandbox.Find(sandbox.KindVM, name)
	disk, address := target.Sandbox.Find(sandbox.KindStorage, name+"-boot"), target.Sandbox.Find(sandbox.KindPublicIP,
		name+"-ip")

	// A tainted VM is the hard case: no plan sees both its state and the new configuration.
	w.Run("taint", "cloudless_vm.a")
	w.Configure(hcl(target, strings.NewReplacer(
		"volume_gb = 25", `storage_id = "`+disk.ID+`"`,
		`{ type = "public" }`, "{\n type = \"public\"\n public_ip_id = \""+address.ID+"\"\n}",
	).Replace(publicVMHCL)))
	w.Run("apply", "-auto-approve")
	if target.Sandbox.Find(sandbox.KindVM, name).ID == vm.ID {
		t.Error("the VM was not replaced")
	}
	w.Run("destroy", "-auto-approve")
	if billed := target.Sandbox.Billed(); len(billed) != 2 {
		t.Errorf("the account is billed for %v, want the disk and the address", billed)
	}
}

// Terraform plans an update again at apply, and fails if a value that was known has changed.
func TestRespellingsApplyBesideValuesThatProveUnchanged(t *testing.T) {
	target, w := sandboxed(t, sandboxtest.Options{})
	config := `
resource "terraform_data" "later" {
  input            = { name = "@web", cidr = "10.0.0.0/8", disk = cloudless_storage.data[1].id }
  triggers_replace = 1
}
locals { later = terraform_data.later.output }
resource "cloudless_storage" "data" {
  count      = 2
  cluster_id = local.cluster_id
  name       = "@${count.index}"
  volume_gb  = 1
}
resource "cloudless_security_group" "a" {
  cluster_id   = lower(local.cluster_id)
  name         = "@web"
  ingress_mode = "allow_listed"
  dynamic "ingress" {
    for_each = tolist(["::/0", local.later.cidr])
    content {
      protocol = "icmp"
      cidr     = ingress.value
    }
  }
}
resource "cloudless_vm" "a" {
  cluster_id       = lower(local.cluster_id)
  configuration_id = local.configuration_id
  name             = local.later.name
  data_disk_ids    = tolist([lower(cloudless_storage.data[0].id), local.later.disk])
  boot_disk {
    volume_gb = 25
    image_id  = local.image_id
  }
}`
	w.Configure(hcl(target, config))
	w.Run("apply", "-auto-approve")
	before := target.Sandbox.Find(sandbox.KindVM, target.Name("web"))
	w.Configure(hcl(target, strings.NewReplacer("replace = 1", "replace = 2", "lower(", "upper(", "tolist(", "reverse(",
		"image_id  = local.image_id", `os_image = "ubuntu-24-04-x64"`).Replace(config)))
	w.Run("apply", "-auto-approve")
	if after := target.Sandbox.Find(sandbox.KindVM, target.Name("web")); after != before {
		t.Errorf("the VM was %v and is %v", before, after)
	}
}

func TestAnUpdateLeavesIgnoredChangesAlone(t *testing.T) {
	target, w := sandboxed(t, sandboxtest.Options{})
	config := strings.Replace(publicVMHCL, "  boot_disk {", `
  adopt_inline = false
  lifecycle { ignore_changes = [name, boot_disk.volume_gb, network_interface] }
  boot_disk {`, 1)
	w.Configure(hcl(target, config))
	w.Run("apply", "-auto-approve")
	target.Sandbox.ResetRequests()
	w.Configure(hcl(target, strings.NewReplacer("false", "true", "@web", "@new", "25", "30", "public",
		"private").Replace(config)))
	if out := w.Run("apply", "-auto-approve"); !strings.Contains(out, "1 changed") {
		t.Errorf("apply printed %s", out)
	}
	for _, r := range target.Sandbox.Requests() {
		if !strings.HasPrefix(r.Operation, "GET ") {
			t.Errorf("the update sent %s", r.Operation)
		}
	}
}

// OpenTofu has not saved the address yet when the VM is being made.
var addressThenVMHCL = `
resource "cloudless_public_ip" "a" {
  cluster_id   = local.cluster_id
  name         = "@web"
  address_type = "V4"
}
` + strings.Replace(publicVMHCL, `{ type = "public" }`, `{
    type         = "public"
    public_ip_id = cloudless_public_ip.a.id
  }`, 1)

func TestNoSignalLosesAVM(t *testing.T) {
	for name, c := range map[string]struct {
		signal syscall.Signal
		group  bool
		// saved says that the CLI outlives the signal, so that destroy alone is enough.
		saved bool
	}{
		"SIGTERM to the group": {syscall.SIGTERM, true, true},
		"SIGHUP to the group":  {syscall.SIGHUP, true, false},
		"SIGKILL to the group": {syscall.SIGKILL, true, false},
		"SIGKILL to the CLI":   {syscall.SIGKILL, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			target, w := sandboxed(t, sandboxtest.Options{BootTime: time.Hour})
			w.Configure(hcl(target, addressThenVMHCL))
			apply := w.Command("apply", "-auto-approve")
			apply.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			provisioned := make(chan struct{})
			target.Sandbox.Inject(sandboxtest.Fault{
				Operation: "POST /v3/vms/{vm_id}/provision", After: func() { close(provisioned) },
			})
			// The provider inherits the pipe's writing end, so the reading end shows when it has gone too.
			gone, inherited, err := os.Pipe()
			testenv.Must(t, err)
			defer gone.Close()
			apply.ExtraFiles = []*os.File{inherited}
			testenv.Must(t, apply.Start())
			testenv.Must(t, inherited.Close())
			ended := make(chan error, 1)
			go func() { ended <- apply.Wait() }()
			select {
			case <-provisioned:
			case err := <-ended:
				t.Fatalf("the apply ended before it provisioned: %v", err)
			}

			pid := apply.Process.Pid
			if c.group {
				pid = -pid
			}
			testenv.Must(t, syscall.Kill(pid, c.signal))
			testenv.Must(t, gone.SetReadDeadline(time.Now().Add(2*time.Minute)))
			if _, err := io.ReadAll(gone); err != nil {
				testenv.Must(t, syscall.Kill(-apply.Process.Pid, syscall.SIGKILL))
				t.Fatalf("the CLI or the provider lives on: %v", err)
			}
			<-ended

			if !c.saved {
				target.Sandbox.SetStatus(target.Sandbox.Find(sandbox.KindVM, target.Name("web")).ID, "launched")
				w.Write("timeout_override.tf", "resource \"cloudless_vm\" \"a\" {\n timeouts { create = \"2m\" }\n}")
				w.Run("apply", "-auto-approve")
				if drafts := target.Sandbox.Count("POST /v3/vms"); drafts != 1 {
					t.Errorf("%d drafts were made", drafts)
				}
				if notes := fluence.ReadNotes(fluence.JournalDir(filepath.Join(w.Dir, ".terraform"))); len(notes) > 0 {
					t.Errorf("an apply that ended in order has left %v", notes)
				}
			}
			w.Run("destroy", "-auto-approve")
			testenv.Must(t, target.CheckDestroy(nil))
		})
	}
}
