//go:build vm

package vm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// installedImage boots a disk on which the system is installed, as a server does right after its install.
var installedImage = loader{name: "GRUB by BIOS", slug: "https://example.org/installed.raw", program: "grub"}

// databaseConfiguration takes the members of data_disks.
const databaseConfiguration = `
variable "image" {}
variable "private_key_file" {}
variable "host_key" {}
variable "system" {}
variable "size" { default = "cpu-shared-2vcpu-2gb" }

resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file("${var.private_key_file}.pub")
}

module "db" {
  source = "./modules/host"

  name        = "web"
  region      = "DE"
  size        = var.size
  image_url   = var.image
  system      = var.system
  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = var.private_key_file, host_key = var.host_key }

  # The rig's systems have no cloud-init, which would tell two interfaces apart.
  private_network = false
  tcp_ports       = [8080]
  health_checks   = [{ command = "systemctl is-active db && mountpoint /var/lib/db", timeout = "2m" }]
  confirm_timeout = "4m"

  data_disks = {
    %s
  }
}

output "address" {
  value = module.db.address
}
`

// The database adds a row at each start. Like NixOS's PostgreSQL, it tells systemd where its data is.
const databaseUnit = `[Service]
StateDirectory=db
ExecStartPre=/bin/sh -c 'echo started >>/var/lib/db/rows && sync /var/lib/db/rows /var/lib/db'
ExecStart=/bin/sleep infinity
`

// The archiver does not, and is named in its disk's services.
const archiverUnit = `[Service]
Type=oneshot
RemainAfterExit=true
ExecStart=/bin/touch /srv/old-rows/archive
`

// A dataDisk is a member of the option fluence.dataDisks.
type dataDisk struct {
	MountPoint string   `json:"mountPoint"`
	Services   []string `json:"services,omitempty"`
}

// buildWithDisks is build for a system that mounts data disks.
func (s *server) buildWithDisks(wanted system, disks map[string]dataDisk) string {
	s.t.Helper()
	settings, err := json.Marshal(struct {
		system
		Loader    string              `json:"loader"`
		ESP       bool                `json:"esp"`
		DataDisks map[string]dataDisk `json:"dataDisks"`
	}{wanted, s.loader.program, s.loader.esp, disks})
	testenv.Must(s.t, err)
	return s.buildAttribute("custom", "--argstr", "settings", string(settings))
}

// It boots three times: the first VM, its replacement, and one of another size.
func TestADatabaseKeepsItsDataDisk(t *testing.T) {
	t.Parallel()
	s := newServer(t, installedImage)
	units := map[string]string{"db.service": databaseUnit}
	mounts := map[string]dataDisk{"db": {MountPoint: "/var/lib/db"}}
	first := s.buildWithDisks(system{Version: 1, Units: units}, mounts)
	hostKey := testhost.NewKey(t)
	s.startCloud(s.makeDisk(first, hostKey))
	s.set("host_key", hostKey.Public)
	s.set("system", first)
	testenv.Must(t, os.CopyFS(filepath.Join(s.Dir, "modules"), os.DirFS(filepath.Join(testenv.Root(t), "modules"))))

	configure := func(disks ...string) { s.Configure(fmt.Sprintf(databaseConfiguration, strings.Join(disks, "\n"))) }
	apply := func(arguments ...string) string {
		t.Helper()
		return s.Run(append([]string{"apply", "-auto-approve"}, arguments...)...)
	}
	const theVM = "module.db.cloudless_vm.this"

	s.step("boot a system that wants a disk without a file system")
	configure(`db = { size_gb = 1, format = "ext4", protect = true }`)
	// The address waits for the firewall's rules.
	apply("-target="+theVM, "-target=module.db.cloudless_security_group_ingress.private")
	s.address = s.Output("address")
	s.awaitConsole("multi-user.target", 1)
	s.expect(`echo "$(systemctl is-system-running --wait), db is $(systemctl is-active db)"`, "running, db is inactive")
	s.run("root", "test ! -e /var/lib/db/rows")

	s.step("format the disk, and find the database up in the same apply")
	if out := apply(); strings.Contains(out, "Warning") {
		t.Errorf("the apply warned:\n%s", out)
	}
	s.expectSystem(first, 1)
	diskID := s.cloud.Find(sandbox.KindStorage, "web-db").ID
	s.expect("findmnt --noheadings --raw --output LABEL,UUID /var/lib/db", "db "+diskID)
	s.run("root", "echo precious >>/var/lib/db/rows; sync")

	s.step("grow the disk, and add one to the running server")
	units["archiver.service"] = archiverUnit
	mounts["old-rows"] = dataDisk{MountPoint: "/srv/old-rows", Services: []string{"archiver"}}
	second := s.buildWithDisks(system{Version: 2, Units: units}, mounts)
	s.set("system", second)
	const added = `old-rows = { size_gb = 1, format = "ext4" }`
	configure(`db = { size_gb = 2, format = "ext4", protect = true }`, added)
	s.run("root", "mkdir -p /srv/old-rows; touch /srv/old-rows/in-the-way")
	expectText(t, s.Fail("apply", "-auto-approve"), "would hide the files there, such as /srv/old-rows/in-the-way")
	// No system has been activated, so only the disk's own growth can have grown the file system.
	s.await("root", `[ "$(df --output=size --block-size=1M /var/lib/db | tail -n 1)" -gt 1500 ]`)
	s.run("root", "rm /srv/old-rows/in-the-way")
	apply()
	s.expectSystem(second, 2)
	s.expect("findmnt --noheadings --output LABEL --target /srv/old-rows/archive", "old-rows")

	expectData := func(starts int) {
		t.Helper()
		s.expectSystem(second, 2)
		rows := "started\nprecious" + strings.Repeat("\nstarted", starts-1)
		if got := s.run("root", "sync; test -e /srv/old-rows/archive; cat /var/lib/db/rows"); got != rows {
			t.Errorf("the database holds\n%s\nwant\n%s", got, rows)
		}
	}
	expectData(1)

	s.step("replace the VM")
	expectText(t, apply("-replace="+theVM), "This plan erases the boot disk of VM web")
	expectData(2)

	s.step("give it another size")
	s.run("root", "echo kept >/root/on-the-boot-disk; sync")
	s.set("size", "cpu-regular-2vcpu-4gb")
	apply()
	s.expect("cat /root/on-the-boot-disk", "kept")
	expectData(3)

	s.step("destroy")
	expectText(t, s.Fail("destroy", "-auto-approve"), "The disk web-db is protected")
	configure(`db = { size_gb = 2, format = "ext4" }`, added)
	apply()
	expectText(t, s.Run("destroy", "-auto-approve"),
		"erases the disk web-db (2 GB)", "erases the disk web-old-rows (1 GB)")
	if billed := s.cloud.Billed(); len(billed) > 0 {
		t.Errorf("still billed: %v", billed)
	}
}
