package install_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func (s *site) mustRefuse(want string) {
	s.t.Helper()
	if _, ok := errors.AsType[*install.RefusedError](s.mustFail(want)); !ok {
		s.t.Errorf("the error with %q is no RefusedError", want)
	}
}

func TestBadRequestsLeaveTheHostAlone(t *testing.T) {
	s := newSite(t, testhost.System{})
	good := s.request
	standardDisk := s.store.DiskScript("cloudless-disk")
	foreign := s.store.System(testhost.System{Platform: "riscv64-linux"})
	for want, change := range map[string]func(*install.Request){
		"is not on a disk":           func(r *install.Request) { r.DiskScript = standardDisk },
		"is built for riscv64-linux": func(r *install.Request) { r.System = foreign },
		"is not a NixOS system":      func(r *install.Request) { r.System = r.DiskScript },
		"is not a script":            func(r *install.Request) { r.DiskScript = r.System },
		"cannot use kexec":           func(r *install.Request) { r.Kexec = "missing.tar.gz" },
		"could not be unpacked":      func(r *install.Request) { r.Kexec = s.host.Key.File },
		"has changed":                func(r *install.Request) { r.SSH.HostKey = testhost.NewKey(t).Public },
		// Root's key works, but a stock system is erased only through the login that the user named.
		"refused the login as debian": func(r *install.Request) {
			r.SSH.User = "debian"
			r.SSH.LoginTimeout = time.Nanosecond
		},
	} {
		s.request = good
		change(&s.request)
		_ = s.mustFail(want)
	}
	if _, err := install.Adopt(t.Context(), good); !errors.Is(err, install.ErrNotNixOS) {
		t.Errorf("Adopt = %v, want ErrNotNixOS", err)
	}
	s.wantStock()
}

func TestHostThatCannotTakeTheInstallIsLeftAlone(t *testing.T) {
	s := newSite(t, testhost.System{})
	// Each fault is one that is checked ahead of those before it.
	s.kernelFile("/proc/meminfo", "MemTotal:         480000 kB")
	s.mustRefuse("needs 0.54 GB, but the host has 0.49 GB")
	s.kernelFile("/sys/block/vda/device/vendor", "0x1af4")
	s.kernelFile("/sys/block/vda/size", "8")
	s.mustRefuse("The system does not fit")
	s.kernelFile("/sys/kernel/security/lockdown", "none [integrity] confidentiality")
	s.mustRefuse("lockdown (integrity)")
	s.host.Hide("cpio", "gzip")
	s.mustRefuse("the stock image lacks: gzip, cpio")
	s.wantStock()

	s.kernelFile("/sys/block/vda/size", "20000000")
	s.kernelFile("/sys/kernel/security/lockdown", "[none] integrity confidentiality")
	testenv.Must(t, s.host.Restart(t.Context()))
	s.mustInstall()
}

func TestInstallerWithoutNixosInstallErasesNothing(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.host.Before("installer", "rm /root/.nix-profile/bin/nixos-install")
	s.mustRefuse("The installer lacks nixos-install")
	s.wantErasures(0)
}

func TestRescueInstallerBesideAnInstalledSystemIsRefused(t *testing.T) {
	s := newSite(t, testhost.System{})
	// A guest has no block device, so a stand-in blkid reports the label.
	s.host.Run(`printf 'ID=nixos\nVARIANT_ID=installer\n' >/etc/os-release
		mkdir -p /run/current-system/sw/bin; cd /run/current-system/sw/bin
		printf '#!/bin/sh\necho DEVNAME=/dev/vda3; echo LABEL=nixos\n' >blkid
		: >nixos-install; chmod +x blkid nixos-install`)
	s.request.SSH.User = "root"
	s.mustRefuse("/dev/vda3 looks like an installed NixOS")
	s.host.Run(`mkdir -p /mnt/nix/var/nix /mnt/etc; echo 0123 >/mnt/etc/machine-id`)
	s.mustRefuse("/mnt holds a system that has run before")
	s.wantErasures(0)
}
