//go:build vm

package vm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// With grubBIOS, /boot is a folder of the root and GRUB reads kernels from the store.
// With the others it is a FAT file system of 64 MiB, of which a kernel and an initrd take 13.
var (
	grubBIOS    = loader{name: "GRUB by BIOS", slug: biosSlug, program: "grub"}
	grubEFI     = loader{name: "GRUB by EFI", slug: efiSlug, program: "grub", esp: true}
	systemdBoot = loader{name: "systemd-boot", slug: efiSlug, program: "systemd-boot", esp: true}
)

// installedConfiguration takes further arguments of the deployment.
const installedConfiguration = `
variable "image" {}
variable "private_key_file" {}
variable "host_key" {}
variable "system" {}

provider "cloudless" {
  ssh = { private_key_file = var.private_key_file }
}

data "cloudless_cluster" "main" {
  region = "DE"
}

data "cloudless_vm_configuration" "small" {
  slug = "cpu-shared-2vcpu-2gb"
}

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file("${var.private_key_file}.pub")
}

resource "cloudless_security_group" "web" {
  name         = "web"
  cluster_id   = data.cloudless_cluster.main.id
  ingress_mode = "allow_listed"

  dynamic "ingress" {
    for_each = ["22", "8080"]
    content {
      protocol = "tcp"
      ports    = ingress.value
      cidr     = "0.0.0.0/0"
    }
  }
}

resource "cloudless_vm" "web" {
  name             = "web"
  cluster_id       = data.cloudless_cluster.main.id
  configuration_id = data.cloudless_vm_configuration.small.id
  ssh_key_ids      = [cloudless_ssh_key.operator.id]

  boot_disk {
    volume_gb = 25
    os_image  = var.image
  }

  network_interface {
    type              = "public"
    default           = true
    security_group_id = cloudless_security_group.web.id
  }
}

resource "cloudless_nixos_deployment" "web" {
  system = var.system
  host   = cloudless_vm.web.public_ip_address
  ssh    = { host_key = var.host_key }

  %s
}

output "address" {
  value = cloudless_vm.web.public_ip_address
}
`

// newInstalledServer returns a server that runs version 1 and has its deployment in the state.
// It costs one boot, since the VM's image has the system installed.
func newInstalledServer(t *testing.T, l loader) *server {
	t.Helper()
	s := newServer(t, l)
	s.first = s.build(system{Version: 1})
	hostKey := testhost.NewKey(t)
	s.startCloud(s.makeDisk(s.first, hostKey))
	s.set("host_key", hostKey.Public)
	s.set("system", s.first)
	s.configure("")

	s.step("boot with " + l.name)
	s.Run("apply", "-auto-approve", "-target=cloudless_vm.web")
	s.address = s.Output("address")
	// A connection that is made during the boot would stay silent until it times out.
	s.awaitConsole("multi-user.target", 1)
	s.step("adopt version 1")
	s.Run("apply", "-auto-approve")
	s.step("ready")
	return s
}

// configure replaces the further arguments of an installed server's deployment, each given as HCL.
func (s *server) configure(arguments ...string) {
	s.t.Helper()
	s.Configure(fmt.Sprintf(installedConfiguration, strings.Join(arguments, "\n  ")))
}

// makeDisk returns a disk image on which a system is installed.
func (s *server) makeDisk(system string, hostKey testhost.Key) string {
	s.t.Helper()
	folder := testhost.TempDir(s.t)
	private, err := os.ReadFile(hostKey.File)
	testenv.Must(s.t, err)
	sshFolder := filepath.Join(folder, "root", "etc", "ssh")
	testenv.Must(s.t, os.MkdirAll(sshFolder, 0o755))
	testenv.WriteFile(s.t, filepath.Join(sshFolder, "ssh_host_ed25519_key"), string(private))

	script := filepath.Join(testenv.Root(s.t), "scripts", "vm-rig", "installed", "make-disk.sh")
	cmd := exec.CommandContext(s.t.Context(), script, system, folder)
	cmd.Env = s.store.Command("nix").Env
	testenv.Output(s.t, cmd)
	return filepath.Join(folder, "disk.raw")
}
