package testenv

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// Kernel returns a kernel image for QEMU to boot, and its lib/modules/VERSION folder.
func Kernel(t testing.TB) (image, modules string) {
	t.Helper()
	unpacked := func(pattern string) string {
		matches, _ := filepath.Glob(filepath.Join(Root(t), ".tools", "kernel", pattern))
		return cmp.Or(matches...)
	}
	image = cmp.Or(os.Getenv("CLOUDLESS_TEST_KERNEL"), unpacked("boot/vmlinuz-*"))
	modules = cmp.Or(os.Getenv("CLOUDLESS_TEST_MODULES"), unpacked("lib/modules/*"))
	if image == "" || modules == "" {
		t.Fatal("there is no kernel to boot: run `make test-kernel`, or use `nix develop`")
	}
	return image, modules
}
