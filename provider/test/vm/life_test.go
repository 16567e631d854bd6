//go:build vm

package vm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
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

// countActivation adds a line to a file that each boot starts without.
const countActivation = "echo activated >>/run/activations"

// newStockServer prepares examples/sandbox-vm, whose VM will boot the stock stand-in by BIOS.
func newStockServer(t *testing.T) *server {
	t.Helper()
	s := newServer(t, loader{slug: biosSlug, program: "grub", esp: true})
	s.startCloud(filepath.Join(s.rig, "stock.qcow2"))
	s.set("installer", filepath.Join(s.rig, "installer.tar.gz"))
	s.set("disk_script", s.buildAttribute("diskScript"))

	configuration, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", "sandbox-vm", "main.tf"))
	testenv.Must(t, err)
	s.Write("main.tf", string(configuration))
	s.Run("init")
	return s
}

// The demo boots by EFI, and its strict sandbox puts the public interface first. This test takes the BIOS, and the
// private interface first.
func TestAServersLifeFromAStockImage(t *testing.T) {
	t.Parallel()
	s := newStockServer(t)
	keyFile := filepath.Join(s.rig, "secret", "age.key")
	s.set("age_key_file", keyFile)
	first := s.choose(system{Version: 1, NeedsKey: true, OnActivate: countActivation})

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
	output := s.Run("apply", "-auto-approve")
	s.expectSystem(first, 1)
	s.expectSecretFromFirstBoot(keyFile, output)
	expectText(t, s.console(), "Stand-in for the NixOS installer", "Booting `NixOS'")
	expectText(t, s.Output("host_key"), hostKey)
	s.expect("cat /proc/cmdline", "/kernels/", "init="+first+"/init")
	s.expect("findmnt -no LABEL,FSTYPE /; findmnt -no LABEL,FSTYPE /boot", "nixos ext4", "ESP vfat")
	s.expectCarriedNetwork(addresses)

	s.step("deploy")
	secondSystem := system{Version: 2, NeedsKey: true}
	second := s.choose(secondSystem)
	s.Run("apply", "-auto-approve")
	s.expectSystem(second, 2)
	s.expect("cat /boot/grub/grub.cfg", "Configuration 1", "Configuration 2")

	s.step("break SSH and roll back")
	lockout := s.choose(system{Version: 3, NeedsKey: true, SSHD: "PubkeyAuthentication no"})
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
	s.choose(secondSystem)
	// The failed apply recorded its system in the install, which acts on none after its creation. Nothing else differs.
	expectText(t, s.Run("plan"),
		"cloudless_nixos_install.web will be updated in-place", "0 to add, 1 to change, 0 to destroy")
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

// expectSecretFromFirstBoot checks that the activation of the first boot decrypted the secret, that no other has run
// since, and that the key stayed out of the CLI's output and the state.
func (s *server) expectSecretFromFirstBoot(keyFile, output string) {
	s.t.Helper()
	s.expect("cat /run/secrets/token", "the decrypted token")
	if activations := s.run("root", "cat /run/activations"); activations != "activated" {
		s.t.Errorf("want the boot's activation alone, got %q", activations)
	}
	if boots := strings.Count(s.console(), "Booting `NixOS'"); boots != 1 {
		s.t.Errorf("the installed system has booted %d times, want once", boots)
	}
	if strings.Contains(s.console(), "The activation failed") {
		s.t.Error("the activation failed at the first boot")
	}
	// The secret proves something only if the activation cannot do without the key.
	s.expect(`unshare --mount sh -c 'mount -t tmpfs tmpfs /var/lib/cloudless; ! /run/current-system/activate' 2>&1`,
		"age.key: no such file")

	content, err := os.ReadFile(keyFile)
	testenv.Must(s.t, err)
	_, key, found := strings.Cut(strings.TrimSpace(string(content)), "AGE-SECRET-KEY-")
	if !found {
		s.t.Fatalf("%s holds no key", keyFile)
	}
	places := map[string]string{"the CLI's output": output, "the state": s.state(), "the console": s.console()}
	for place, text := range places {
		if strings.Contains(text, key) || strings.Contains(text, base64.StdEncoding.EncodeToString(content)) {
			s.t.Errorf("the key is in %s", place)
		}
	}
}

// state returns the state file, followed by each resource's private state, which the file holds in Base64.
func (s *server) state() string {
	s.t.Helper()
	file, err := os.ReadFile(filepath.Join(s.Dir, "terraform.tfstate"))
	testenv.Must(s.t, err)
	var state struct {
		Resources []struct{ Instances []struct{ Private []byte } }
	}
	testenv.Must(s.t, json.Unmarshal(file, &state))
	for _, resource := range state.Resources {
		for _, instance := range resource.Instances {
			if len(instance.Private) == 0 {
				continue
			}
			// The framework encodes each value once more.
			var values map[string][]byte
			testenv.Must(s.t, json.Unmarshal(instance.Private, &values))
			for _, value := range values {
				file = append(file, value...)
			}
		}
	}
	return string(file)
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
