//go:build vm && linux && amd64

package disk

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// The programs whose real behaviour matters. BusyBox supplies the rest.
var programs = []string{
	"bash", "blkid", "dd", "dmsetup", "e2label", "findmnt", "flock", "lsblk", "mkfs.ext4", "mkfs.vfat",
	"mount", "mountpoint", "sfdisk", "umount",
}

var kernelModules = []string{
	"virtio_pci", "virtio_blk", "ext4", "crc32c", "vfat", "nls_cp437", "nls_ascii", "nls_iso8859-1", "dm_mod",
}

var scripts = []string{
	"provider/internal/install/scripts/record-disk.sh",
	"provider/internal/install/scripts/progress.sh",
	"nix/nixos/make-disk.sh",
	"nix/nixos/link-boot-disk.sh",
}

// tool prepares a program that Debian may keep off an ordinary user's PATH.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := exec.LookPath("/usr/sbin/" + name)
	if _, missing := exec.LookPath(name); missing == nil || err != nil {
		path = testenv.Tool(t, name)
	}
	return exec.CommandContext(t.Context(), path, args...)
}

// buildInitramfs returns an archive of the guest's whole root file system.
func buildInitramfs(t *testing.T, modules string) string {
	t.Helper()
	root := t.TempDir()
	add := func(from, to string) {
		content, err := os.ReadFile(from)
		testenv.Must(t, err)
		testenv.Must(t, os.Chmod(testenv.WriteFile(t, filepath.Join(root, to), string(content)), 0o755))
	}

	add("testdata/init.sh", "init")
	add(testenv.Tool(t, "busybox"), "usr/bin/busybox")
	for _, script := range scripts {
		add(filepath.Join(testenv.Root(t), script), "usr/bin/"+filepath.Base(script))
	}

	var paths []string
	for _, name := range programs {
		path := tool(t, name).Path
		// NixOS puts setuid wrappers in front of mount and umount.
		if strings.HasPrefix(path, "/run/wrappers/") {
			path = filepath.Join(filepath.Dir(tool(t, "findmnt").Path), name)
		}
		add(path, "usr/bin/"+name)
		paths = append(paths, path)
	}
	linked := testenv.Output(t, tool(t, "ldd", paths...))
	libraries := regexp.MustCompile(`(/\S+)(?: => /\S+)? \(0x`).FindAllStringSubmatch(linked, -1)
	for _, library := range libraries {
		add(library[1], library[1])
	}

	base, version, _ := strings.Cut(modules, "/lib/modules/")
	options := []string{"--dirname", base, "--set-version", version, "--show-depends", "--all"}
	modprobe := tool(t, "modprobe", append(options, kernelModules...)...)
	// Kernels differ in which character sets they have, so a missing module is no error yet.
	depends, _ := modprobe.Output()
	var order []string
	for _, module := range regexp.MustCompile(`(?m)^insmod (\S+)`).FindAllStringSubmatch(string(depends), -1) {
		name := "/modules/" + filepath.Base(module[1])
		if _, err := os.Stat(filepath.Join(root, name)); err != nil {
			add(module[1], name)
			order = append(order, name)
		}
	}
	testenv.WriteFile(t, filepath.Join(root, "modules", "order"), strings.Join(order, "\n")+"\n")

	archive := filepath.Join(t.TempDir(), "initramfs")
	pack := tool(t, "sh", "-c", `busybox find . | busybox cpio -o -H newc -R 0:0 >"$0"`, archive)
	pack.Dir = root
	testenv.Output(t, pack)
	return archive
}
