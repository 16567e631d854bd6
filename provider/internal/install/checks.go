package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
)

// Each check returns a *RefusedError, and all of them come before anything is erased.

const (
	// bootPartitions is what nix/nixos/make-disk.sh puts before the root partition.
	bootPartitions = 1025 << 20
	// workingMemory is what the installer needs beside its own files, to run and to import the system.
	workingMemory = 512 << 20
)

func (h *host) checkPlatform(payload payload) error {
	if deploy.CheckPlatform(payload.platform, h.machine) != nil {
		return h.refuse("The system is built for %s, but the host is %s. "+
			"Check that this is the right host, or set nixpkgs.hostPlatform to suit it.", payload.platform, h.machine)
	}
	if payload.diskScriptDerivation != nil {
		return h.checkCanBuild(*payload.diskScriptDerivation)
	}
	return nil
}

func (h *host) checkCanBuild(derivation hostbuild.Derivation) error {
	if !derivation.BuildsOn(deploy.PlatformsOf(h.machine)) {
		return h.refuse("%s must be built on %s, but the host is %s. Leave nixpkgs.buildPlatform unset, and take "+
			"no package from another platform's packages.", derivation.Path, derivation.Platform, h.machine)
	}
	return nil
}

// checkPrograms takes names that scripts/inspect.sh looks for.
func (h *host) checkPrograms(needed ...string) error {
	missing := slices.DeleteFunc(slices.Clone(needed), h.has)
	switch {
	case len(missing) == 0:
		return nil
	case h.phase == installer:
		return h.refuse("The installer lacks %s. Restart the machine, and give an installer of nixos-images as kexec.",
			strings.Join(missing, ", "))
	}
	return h.refuse("The install needs programs that the stock image lacks: %s. Install them on the host with its "+
		"package manager (for a new VM, with `packages` in cloud_init) and apply again, or choose another image.",
		strings.Join(missing, ", "))
}

func (h *host) has(program string) bool { return !slices.Contains(h.missingPrograms, program) }

func (h *host) checkKexecAllowed() error {
	const otherWay = "choose another stock image, or boot a NixOS image from a URL."
	switch {
	case h.lockdown != "":
		return h.refuse("The kernel is in lockdown (%s) and will not kexec into the installer, which is unsigned. "+
			"Secure Boot is the usual cause: turn it off, %s", h.lockdown, otherWay)
	case h.kexecDisabled:
		return h.refuse("kexec is turned off by the sysctl kernel.kexec_load_disabled. "+
			"Remove that setting and restart the host, %s", otherWay)
	}
	return nil
}

// checkMemory allows for the installer twice: its initrd is in memory while the kernel unpacks it into memory.
func (h *host) checkMemory(installerSize int64) error {
	if needed := 2*installerSize + workingMemory; h.memory != 0 && h.memory < needed {
		return h.refuse("The installer runs in memory and needs %s, but the host has %s. "+
			"Choose a larger size, or boot a NixOS image from a URL.", gigabytes(needed), gigabytes(h.memory))
	}
	return nil
}

// checkRoom compares the system with the disk that will hold it. Where that is not known,
// as with disko, the system must at least fit on all the disks together.
func (h *host) checkRoom(payload payload, disk string) error {
	size, known := h.diskSizes[disk]
	if !known {
		disk = "the host's disks"
		for _, each := range h.diskSizes {
			size += each
		}
	}
	// Whole blocks for small files and the file system's own tables add about a fifth.
	needed := payload.systemSize + payload.systemSize/5
	if payload.erasesRootDisk() {
		needed += bootPartitions
	}
	if size != 0 && size < needed {
		return h.refuse("The system does not fit: it needs %s on %s, of %s in all. "+
			"Choose a larger boot disk, or install a smaller system.", gigabytes(needed), disk, gigabytes(size))
	}
	return nil
}

func gigabytes(bytes int64) string { return fmt.Sprintf("%.2f GB", float64(bytes)/1e9) }
