//go:build vm && linux && amd64

package machines

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const kernelArguments = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"

var kernelModules = []string{"virtio_pci", "virtio_blk", "virtio_net", "isofs", "button", "evdev", "af_packet"}

// shell runs a script in a folder, with the programs that Debian keeps off an ordinary user's PATH.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	args = append([]string{"-euc", "PATH=$PATH:/usr/sbin:/sbin\n" + script, "sh"}, args...)
	cmd := exec.CommandContext(t.Context(), "sh", args...)
	cmd.Dir = dir
	return testenv.Output(t, cmd)
}

// buildImage returns a raw disk image that is one FAT file system. A BIOS boots it through SYSLINUX, and OVMF through
// the script that its shell runs.
func buildImage(t *testing.T) string {
	t.Helper()
	kernel, modules := testenv.Kernel(t)
	dir := t.TempDir()

	base, version, _ := strings.Cut(modules, "/lib/modules/")
	depends := shell(t, dir, "modprobe \"$@\"",
		append([]string{"--dirname", base, "--set-version", version, "--show-depends", "--all"}, kernelModules...)...)
	var files []string
	for _, match := range regexp.MustCompile(`(?m)^insmod (\S+)`).FindAllStringSubmatch(depends, -1) {
		if !slices.Contains(files, match[1]) {
			files = append(files, match[1])
		}
	}

	initScript, err := filepath.Abs("testdata/init.sh")
	testenv.Must(t, err)
	testenv.WriteFile(t, filepath.Join(dir, "syslinux.cfg"), "DEFAULT vmlinuz initrd=initrd "+kernelArguments+"\n")
	testenv.WriteFile(t, filepath.Join(dir, "startup.nsh"), `fs0:\vmlinuz initrd=\initrd `+kernelArguments+"\r\n")
	shell(t, dir, `
		cp "$1" vmlinuz
		install -D "$2" root/init
		install -D "$3" root/bin/busybox
		shift 3
		for module; do
			install -D "$module" "root/modules/${module##*/}"
			echo "/modules/${module##*/}" >>root/modules/order
		done
		(cd root && busybox find . | busybox cpio -o -H newc -R 0:0) >initrd
		mkfs.vfat -C disk.raw 32768
		mcopy -i disk.raw vmlinuz initrd syslinux.cfg startup.nsh ::
		syslinux --install disk.raw
	`, append([]string{kernel, initScript, testenv.Tool(t, "busybox")}, files...)...)
	return filepath.Join(dir, "disk.raw")
}
