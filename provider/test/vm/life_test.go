//go:build vm

package vm

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

// fillDataDisk runs on the stock image. It gives the one blank disk a file system and a file.
const fillDataDisk = `
for disk in /dev/vd?; do sudo blkid -p $disk >/dev/null || sudo mkfs.ext4 -q -L data $disk; done
sudo mount LABEL=data /mnt
echo kept | sudo tee /mnt/note
sudo umount /mnt`

// dataDiskChecksum covers where a partition table would go, and the superblock, which even a mount changes.
const dataDiskChecksum = `head -c 4M "$(findfs LABEL=data)" | sha256sum`

// networkFiles prints the file by which networkd has set up each interface.
const networkFiles = `sed -n 's/^NETWORK_FILE=//p' /run/systemd/netif/links/*`

// The demo boots by EFI, and its strict sandbox puts the public interface first. This test takes the BIOS, and the
// private interface first.
func TestAServersLifeFromAStockImage(t *testing.T) {
	s := newServer(t, "ubuntu-22-04-x64")
	first := s.choose("first")

	s.step("rent a stock VM")
	s.Run("apply", "-auto-approve", "-target=cloudless_vm.web")
	s.address = s.Output("address")
	s.await("ubuntu", "sudo true")
	expectText(t, s.run("ubuntu", "test ! -e /sys/firmware/efi; cat /etc/os-release"), "ID=ubuntu")
	hostKey := strings.Fields(s.run("ubuntu", "cat /etc/ssh/ssh_host_ed25519_key.pub"))[1]
	// The sandbox's guests hold another address than the API's public one.
	addresses := strings.Fields(s.run("ubuntu", "hostname -I"))
	if len(addresses) != 2 || addresses[0] != s.Output("private_address") {
		t.Fatalf("the stock VM has the addresses %v, want the private one and then a public one", addresses)
	}
	s.run("ubuntu", fillDataDisk)
	dataDisk := s.run("ubuntu", "sudo sh -ec '"+dataDiskChecksum+"'")

	s.step("install")
	s.Run("apply", "-auto-approve")
	s.expectSystem(first, 1)
	expectText(t, s.cloud.Console("web"), "Stand-in for the NixOS installer", "Booting `NixOS'")
	expectText(t, s.Output("host_key"), hostKey)
	s.expect("cat /proc/cmdline", "BOOT_IMAGE=/kernels/", "init="+first+"/init")
	s.expect("findmnt -no LABEL,FSTYPE /; findmnt -no LABEL,FSTYPE /boot", "nixos ext4", "ESP vfat")
	s.expectCarriedNetwork(addresses)

	s.step("deploy")
	second := s.choose("second")
	s.Run("apply", "-auto-approve")
	s.expectSystem(second, 2)
	s.expect("cat /boot/grub/grub.cfg", "Configuration 1", "Configuration 2")

	s.step("break SSH and roll back")
	lockout := s.choose("lockout")
	expectText(t, s.Fail("apply", "-auto-approve", "-var=confirm_timeout=15s"), "rolled back", second)
	s.expect("cat /var/log/switch.log", "test "+lockout)
	s.expectSystem(second, 2)
	if menu := s.run("root", "cat /boot/grub/grub.cfg"); strings.Contains(menu, lockout) {
		t.Errorf("GRUB offers the system that was rolled back:\n%s", menu)
	}

	s.step("reboot through the API")
	s.run("root", "touch /run/before-reboot")
	s.cloud.Do(http.MethodPost, fmt.Sprintf("/v3/vms/%s/softreboot", s.cloud.Find(sandbox.KindVM, "web").ID), "")
	s.await("root", "test ! -e /run/before-reboot")
	s.expect("readlink /run/booted-system", second)
	s.expectSystem(second, 2)
	s.choose("second")
	// The failed apply recorded its system in the install, which acts on none after its creation. Nothing else differs.
	expectText(t, s.Run("plan"),
		"cloudless_nixos_install.web will be updated in-place", "0 to add, 1 to change, 0 to destroy")

	s.step("deploy a system that needs a reboot")
	fourth := s.choose("needsReboot")
	s.Run("apply", "-auto-approve")
	s.expect("cat /proc/cmdline", "init="+fourth+"/init", "loglevel=3")
	s.expectSystem(fourth, 4)
	s.expectCarriedNetwork(addresses)
	s.expect(dataDiskChecksum, dataDisk)
	s.expect("mkdir /data; mount -o ro LABEL=data /data; cat /data/note", "kept")

	s.step("destroy")
	if left := s.leftOnThisMachine(); len(left) < 3 {
		t.Errorf("before the destroy there are %v, want two disks and a process", left)
	}
	s.Run("destroy", "-auto-approve")
	if billed, objects := s.cloud.Billed(), s.cloud.Objects(); len(billed)+len(objects) > 0 {
		t.Errorf("after the destroy, %v is billed and %v exists", billed, objects)
	}
	// The sandbox removes a disk's file a moment after the API says that the disk is gone.
	for deadline := time.Now().Add(time.Minute); len(s.leftOnThisMachine()) > 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			t.Fatalf("the destroy left %v", s.leftOnThisMachine())
		}
	}
	s.step("done")
}

// expectCarriedNetwork checks that both interfaces run on the files that the install took from the stock image.
func (s *server) expectCarriedNetwork(addresses []string) {
	s.t.Helper()
	files := s.run("root", networkFiles)
	if strings.Count(files, "/etc/systemd/network/90-cloudless-") != len(addresses) {
		s.t.Errorf("networkd uses %q, want a file of the install for each of %v", files, addresses)
	}
	s.expect("hostname -I", addresses...)
}
