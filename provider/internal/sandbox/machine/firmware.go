package machine

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A firmware is read from one of the descriptor files that QEMU and distributions install for finding it.
// The format is QEMU's docs/interop/firmware.json.
type firmware struct {
	Interfaces []string `json:"interface-types"`
	Features   []string `json:"features"`
	Targets    []struct {
		Architecture string   `json:"architecture"`
		Machines     []string `json:"machines"`
	} `json:"targets"`
	Mapping struct {
		Code      flashFile `json:"executable"`
		Variables flashFile `json:"nvram-template"`
	} `json:"mapping"`
}

type flashFile struct {
	Filename string `json:"filename"`
	Format   string `json:"format"`
}

// firmwareFolders lists where descriptors lie: beside QEMU, as with Nix and Homebrew, or in the system's folders.
func firmwareFolders(qemu string) []string {
	if target, err := filepath.EvalSymlinks(qemu); err == nil {
		qemu = target
	}
	beside := filepath.Join(filepath.Dir(qemu), "../share/qemu/firmware")
	return slices.Compact([]string{"/etc/qemu/firmware", beside, "/usr/share/qemu/firmware"})
}

// findFirmware returns the first EFI firmware that is installed and boots unsigned systems.
func findFirmware(folders []string) (firmware, error) {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder) // most of the folders do not exist
		for _, entry := range entries {
			var f firmware
			descriptor, err := os.ReadFile(filepath.Join(folder, entry.Name()))
			if err == nil && json.Unmarshal(descriptor, &f) == nil && f.usable() {
				return f, nil
			}
		}
	}
	return firmware{}, fmt.Errorf("booting by EFI needs the firmware OVMF, and nothing in %s describes it: "+
		"install it (on Debian and Ubuntu, ovmf)", strings.Join(folders, ", "))
}

func (f firmware) usable() bool {
	fitsMachine := false
	for _, target := range f.Targets {
		if target.Architecture == "x86_64" && slices.Contains(target.Machines, "pc-q35-*") {
			fitsMachine = true
		}
	}
	secureBoot := slices.Contains(f.Features, "requires-smm") || slices.Contains(f.Features, "enrolled-keys")
	_, codeErr := os.Stat(f.Mapping.Code.Filename)
	_, variablesErr := os.Stat(f.Mapping.Variables.Filename)
	installed := codeErr == nil && variablesErr == nil
	return slices.Contains(f.Interfaces, "uefi") && fitsMachine && !secureBoot && installed
}
