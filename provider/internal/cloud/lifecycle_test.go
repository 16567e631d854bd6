package cloud_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// currentHCL has every argument of the existing provider's API v3 generation.
func currentHCL(key string, edits ...string) string {
	return strings.NewReplacer(edits...).Replace(`
resource "cloudless_ssh_key" "a" {
  name       = "@one"
  public_key = "` + key + ` comment"
}
resource "cloudless_vpc" "a" {
  cluster_id = local.cluster_id
  name       = "@one"
}
resource "cloudless_subnet" "a" {
  vpc_id    = cloudless_vpc.a.id
  name      = "@one"
  ipv4_cidr = "10.77.0.9/24"
  egress    = true
}
variable "ports" { default = ["22", "8000-8099"] }
variable "mode" { default = "allow_listed" }
resource "cloudless_security_group" "a" {
  vpc_id       = cloudless_vpc.a.id
  name         = "@one"
  ingress_mode = var.mode
  egress_mode  = "allow_all"
  dynamic "ingress" {
    for_each = var.ports
    content {
      protocol = "tcp"
      ports    = ingress.value
      cidr     = "0.0.0.0/0"
    }
  }
  ingress {
    protocol = "icmp"
    cidr     = "2001:db8::1/32"
  }
  # rule
}
resource "cloudless_storage" "data" {
  cluster_id   = local.cluster_id
  name         = "@one"
  storage_type = "NVME"
  volume_gb    = 10
  replicated   = false
}
resource "cloudless_vm" "a" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "@one"
  ssh_key_ids      = [cloudless_ssh_key.a.id]
  data_disk_ids    = []
  cloud_init       = "#cloud-config\n"
  boot_disk {
    volume_gb = 25
    image_id  = local.image_id
  }
  network_interface {
    type              = "public"
    security_group_id = cloudless_security_group.a.id
  }
  network_interface {
    type       = "private"
    subnet_id  = cloudless_subnet.a.id
    static_ips = ["10.77.0.20"]
  }
  timeouts { create = "20m" }
}
output "addresses" { value = [cloudless_vm.a.public_ip_address, cloudless_vm.a.private_ip_address] }
`)
}

// olderHCL has every argument of the existing provider's API v1 generation.
const olderHCL = `
resource "cloudless_vpc" "a" {
  cluster_id      = local.cluster_id
  name            = "@old"
  enable_external = true
}
resource "cloudless_subnet" "a" {
  vpc_id     = cloudless_vpc.a.id
  cluster_id = local.cluster_id
  name       = "@old"
}
resource "cloudless_security_group" "a" {
  cluster_id   = local.cluster_id
  name         = "@old"
  ingress_mode = "allow_listed"
  egress_mode  = "deny_all"
  ingress {
    protocol          = "tcp"
    cidr              = "0.0.0.0/0"
    security_group_id = ""
  }
}
resource "cloudless_storage" "boot" {
  cluster_id   = local.cluster_id
  name         = "@old"
  storage_type = "NVME"
  volume_gb    = 25
  replicated   = false
  os_image     = "https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img"
}
resource "cloudless_public_ip" "a" {
  cluster_id   = local.cluster_id
  name         = "@old"
  address_type = "V4"
}
resource "cloudless_vm" "a" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "@old"
  boot_disk { storage_id = cloudless_storage.boot.id }
}
resource "cloudless_vm_public_ip_attachment" "a" {
  vm_id        = cloudless_vm.a.id
  public_ip_id = cloudless_public_ip.a.id
}
resource "cloudless_security_group_attachment" "a" {
  network_interface_id = cloudless_vm.a.network_interface_ids[0]
  security_group_id    = cloudless_security_group.a.id
}
`

func TestAccCurrentGenerationChangesInPlace(t *testing.T) {
	t.Parallel()
	target, key := acctest.Start(t, sandboxtest.Options{Strict: true}), newPublicKey(t)
	inPlace := expect(plancheck.ResourceActionUpdate, "cloudless_ssh_key.a", "cloudless_vpc.a", "cloudless_subnet.a",
		"cloudless_security_group.a", "cloudless_storage.data", "cloudless_vm.a")
	inPlace.PreApply = append(inPlace.PreApply, plancheck.ExpectKnownOutputValue("addresses",
		knownvalue.ListExact([]knownvalue.Check{knownvalue.NotNull(), knownvalue.StringExact("10.77.0.20")})))
	tftest.Run(t, resource.TestCase{CheckDestroy: target.CheckDestroy, Steps: []resource.TestStep{{
		Config: hcl(target, currentHCL(key)),
		Check:  restarts(target, "one", 0),
	}, {
		Config: hcl(target, currentHCL(key,
			" comment", ` other\r\n`, `["22", "8000-8099"]`, `["8000-8099", "22"]`, "local.cluster_id",
			"upper(local.cluster_id)",
			"10.77.0.9/24", "10.77.0.0/24", "image_id  = local.image_id", `os_image = "ubuntu-24-04-x64"`)),
		PlanOnly: true,
	}, {
		Config: hcl(target, currentHCL(key,
			"@one", "@two", "= 10\n", "= 11\n", "= 25\n", "= 26\n", "= []", "= [cloudless_storage.data.id]",
			"# rule", "ingress {\nprotocol = \"udp\"\ncidr = \"10.0.0.0/8\"\n}")),
		ConfigPlanChecks: inPlace,
		Check:            restarts(target, "two", 1),
	}}})
}

func TestAccImportByIdentity(t *testing.T) {
	t.Parallel()
	if tftest.OpenTofu() {
		t.Skip("OpenTofu 1.11 has no resource identity")
	}
	target := acctest.Start(t, sandboxtest.Options{})
	steps := []resource.TestStep{{Config: hcl(target, olderHCL)}}
	for _, kind := range []string{"public_ip", "vm_public_ip_attachment"} {
		steps = append(steps, resource.TestStep{
			ResourceName: "cloudless_" + kind + ".a", ImportState: true,
			ImportStateKind: resource.ImportBlockWithResourceIdentity,
		})
	}
	tftest.Run(t, resource.TestCase{CheckDestroy: target.CheckDestroy, Steps: steps})
}

func TestAccOlderGenerationAppliesUnchanged(t *testing.T) {
	t.Parallel()
	target := acctest.Start(t, sandboxtest.Options{Strict: true})
	tftest.Run(t, resource.TestCase{CheckDestroy: target.CheckDestroy, Steps: []resource.TestStep{{
		Config: hcl(target, olderHCL),
		Check:  resource.TestCheckResourceAttr("cloudless_storage.boot", "role", "BOOT"),
	}, {
		RefreshState: true,
		Check: resource.ComposeTestCheckFunc(
			resource.TestCheckResourceAttrPair("cloudless_vm.a", "public_ip_address", "cloudless_public_ip.a",
				"address"),
			resource.TestCheckResourceAttrPair("cloudless_storage.boot", "attached_to.0", "cloudless_vm.a", "id"),
			resource.TestCheckResourceAttr("cloudless_vpc.a", "subnets_count", "1"),
			resource.TestCheckResourceAttr("cloudless_vm.a", "restart_required", "false"),
		),
	}}})
}

const serverHCL = `
variable "disks" { default = 2 }
resource "cloudless_public_ip" "a" {
  cluster_id = local.cluster_id
  name       = "@host"
}
resource "cloudless_security_group" "a" {
  cluster_id = local.cluster_id
  name       = "@host"
}
resource "cloudless_storage" "data" {
  count      = var.disks
  cluster_id = local.cluster_id
  name       = "@${count.index}"
  volume_gb  = 1
}
resource "cloudless_vm" "a" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "@host"
  cloud_init       = "#cloud-config\n# first\n"
  data_disk_ids    = [for disk in cloudless_storage.data : disk.id]
  boot_disk {
    volume_gb = 25
    os_image  = local.image_id
  }
  network_interface {
    type              = "public"
    public_ip_id      = cloudless_public_ip.a.id
    security_group_id = cloudless_security_group.a.id
  }
}
`

func TestAccReplacedVMKeepsItsAddressAndDisks(t *testing.T) {
	t.Parallel()
	target := acctest.Start(t, sandboxtest.Options{Strict: true})
	oneDisk := strings.Replace(serverHCL, "default = 2", "default = 1", 1)
	replaced := expect(plancheck.ResourceActionReplace, "cloudless_vm.a")
	replaced.PreApply = append(replaced.PreApply,
		expect(plancheck.ResourceActionNoop, "cloudless_public_ip.a", "cloudless_storage.data[0]").PreApply...)
	serves := resource.ComposeTestCheckFunc(
		resource.TestCheckResourceAttrPair("cloudless_vm.a", "public_ip_address", "cloudless_public_ip.a", "address"),
		resource.TestCheckResourceAttr("cloudless_vm.a", "data_disk_ids.#", "1"),
	)
	tftest.Run(t, resource.TestCase{CheckDestroy: target.CheckDestroy, Steps: []resource.TestStep{{
		Config: hcl(target, serverHCL),
		Check:  restarts(target, "host", 1),
	}, {
		Config:           hcl(target, oneDisk),
		ConfigPlanChecks: expect(plancheck.ResourceActionUpdate, "cloudless_vm.a"),
		Check:            resource.ComposeTestCheckFunc(serves, restarts(target, "host", 2)),
	}, {
		Config:           hcl(target, strings.Replace(oneDisk, "first", "second", 1)),
		ConfigPlanChecks: replaced,
		Check:            serves,
	}}})
}
