package install_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestInstallsOnceAndThenAdopts(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	colleague := testhost.NewKey(t)
	s.request.AuthorizedKeys = []string{colleague.Public}
	s.request.Kexec = testenv.WriteFile(t, filepath.Join(t.TempDir(), "kexec.tar.gz"), "")
	s.mustInstall()

	if got, want := s.host.Read("/root/.ssh/authorized_keys"), colleague.Public+"\n"+s.host.Key.Public; got != want {
		t.Errorf("root's keys = %q, want the chosen one and the one that logged in", got)
	}
	if got := s.host.Run("stat -c %a /root/.ssh/authorized_keys"); got != "600" {
		t.Errorf("mode of authorized_keys = %s, want 600", got)
	}
	if target, kexec := s.argument("--target-host"), s.argument("--kexec"); target != "ubuntu@127.0.0.1" || kexec != s.request.Kexec {
		t.Errorf("target = %q, kexec = %q", target, kexec)
	}
	for _, flag := range []string{"-i", "--extra-files"} {
		if _, err := os.Stat(s.argument(flag)); err == nil {
			t.Errorf("the file of %s is left behind", flag)
		}
	}

	// State is lost, the image's user is gone and the system is not even built.
	s.request.System = "/nowhere"
	result, err := s.run()
	testenv.Must(t, err)
	if want := (install.Result{HostKey: s.host.HostKey, Adopted: true}); result != want {
		t.Errorf("result = %+v, want %+v", result, want)
	}
	s.wantRuns(1)
	s.wantErasures(1)
}

func TestInterruptedInstallResumesAndErasesOnce(t *testing.T) {
	t.Parallel()
	for phase, resumed := range map[string]string{
		"kexec": "", "disko": "disko,install,reboot", "reboot": "install,reboot",
	} {
		t.Run("before "+phase, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testhost.System{})
			colleague := testhost.NewKey(t).Public
			s.host.Run(`printf '%s\n' "$1" "restrict $2" >>/home/ubuntu/.ssh/authorized_keys`, colleague, testhost.NewKey(t).Public)
			s.anywhere.Before(phase, "echo the power failed; exit 1")
			_ = s.mustFail("the power failed")

			s.anywhere.Before(phase, "")
			s.mustInstall()
			s.wantErasures(1)
			if got := s.argument("--phases"); got != resumed {
				t.Errorf("resumed with phases %q, want %q", got, resumed)
			}
			if got := s.host.Run(`grep -c . /root/.ssh/authorized_keys; grep -cF "$1" /root/.ssh/authorized_keys`, colleague); got != "2\n1" {
				t.Errorf("root's keys are not the user's unrestricted ones:\n%s", s.host.Read("/root/.ssh/authorized_keys"))
			}
		})
	}
}

func TestEachPhaseMayHaveItsOwnPort(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{SSHD: fmt.Sprint("Port ", defaultPort+1)})
	s.host.ConfigureSSHD(fmt.Sprint("Port ", defaultPort+2))
	s.request.SSH.Port, s.request.InstalledPort = defaultPort+2, defaultPort+1
	s.mustInstall()
}

func TestLoginKeyFromElsewhereIsCarriedIntoTheInstaller(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	s.host.Run(`mv /root/.ssh/authorized_keys /etc/ssh/keys; : >/home/ubuntu/.ssh/authorized_keys`)
	s.host.ConfigureSSHD("AuthorizedKeysFile /etc/ssh/keys")
	s.mustInstall()
}

func TestRefusalsLeaveTheHostAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	good := s.request
	for want, change := range map[string]func(*install.Request){
		"is not on a disk":           func(r *install.Request) { r.DiskScript = s.store.DiskScript("cloudless-disk") },
		"is built for riscv64-linux": func(r *install.Request) { r.System = s.store.System(testhost.System{Platform: "riscv64-linux"}) },
		"is not a NixOS system":      func(r *install.Request) { r.System = r.DiskScript },
		"is not a script":            func(r *install.Request) { r.DiskScript = r.System },
		"cannot use kexec":           func(r *install.Request) { r.Kexec = "missing.tar.gz" },
		"is not on PATH":             func(r *install.Request) { r.Program = "no-such-program" },
		"has changed":                func(r *install.Request) { r.SSH.HostKey = testhost.NewKey(t).Public },
		// Root's key works, but a stock system is erased only through the login that the user named.
		"refused the login as debian": func(r *install.Request) { r.SSH.User, r.SSH.LoginPatience = "debian", time.Nanosecond },
	} {
		s.request = good
		change(&s.request)
		_ = s.mustFail(want)
	}
	if _, err := install.Adopt(t.Context(), good); !errors.Is(err, install.ErrNotNixOS) {
		t.Errorf("Adopt = %v, want ErrNotNixOS", err)
	}
	s.wantRuns(0)
}

func TestAnySignOfNixOSSparesTheDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	for _, sign := range []string{
		`echo 'ID="nixos"' >/etc/os-release`,
		`printf 'ID=snowflake\nID_LIKE="linux nixos"\n' >/etc/os-release`,
		`rm /etc/os-release; touch /etc/NIXOS`,
		`rm /etc/NIXOS; mkdir /run/current-system; touch /run/current-system/nixos-version`,
	} {
		s.host.Run(sign)
		if result, err := s.run(); err != nil || !result.Adopted {
			t.Errorf("after %s: %+v, %v; want the host adopted", sign, result, err)
		}
	}
	s.wantRuns(0)
}

func TestRescueInstallerBesideAnInstalledSystemIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	// A guest has no block device, so a stand-in blkid reports the label.
	s.host.Run(`printf 'ID=nixos\nVARIANT_ID=installer\n' >/etc/os-release
		printf '#!/bin/sh\necho DEVNAME=/dev/vda3; echo LABEL=nixos\n' >/tmp/blkid; chmod +x /tmp/blkid
		mount --bind /tmp/blkid "$(PATH=$PATH:/usr/sbin:/sbin command -v blkid)"`)
	if _, ok := errors.AsType[*install.RefusedError](s.mustFail("/dev/vda3 looks like an installed NixOS")); !ok {
		t.Error("the error is no RefusedError")
	}
	s.host.Run(`mkdir -p /mnt/nix/var/nix /mnt/etc; echo 0123 >/mnt/etc/machine-id`)
	if _, ok := errors.AsType[*install.RefusedError](s.mustFail("/mnt holds a system that has run before")); !ok {
		t.Error("the error is no RefusedError")
	}
	s.wantRuns(0)
}

func TestAnotherMachineInMidInstallStopsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	s.anywhere.Before("disko", `on_host 'cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -t ed25519 -N "" -f ssh_host_ed25519_key; sshd-service restart'
		until on_host true; do sleep 0.2; done`)
	if _, ok := errors.AsType[*remote.HostKeyError](s.mustFail("has changed")); !ok {
		t.Error("the error is no HostKeyError")
	}
	s.wantErasures(0)
}

func TestSystemThatComesUpInMidRunIsNotErased(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	s.anywhere.Before("disko", `on_host 'echo ID=nixos >/etc/os-release; reboot' || true
		while on_host true; do sleep 0.2; done
		until grep -q ready `+filepath.Join(s.anywhere.Bin, "up")+` 2>/dev/null; do sleep 0.1; done`)
	done := make(chan error, 1)
	go func() {
		_, err := s.run()
		done <- err
	}()
	testhost.Eventually(t, "the host is back", func() bool {
		if s.host.Read("/etc/os-release") != "ID=nixos" {
			return false
		}
		conn, err := remote.Dial(t.Context(), remote.Config{Host: s.host.Address, PrivateKeyFile: s.host.Key.File, ConfigFile: "none"})
		return err == nil && conn.Close() == nil
	})
	testenv.WriteFile(t, filepath.Join(s.anywhere.Bin, "up"), "ready")
	testenv.Must(t, <-done)
	s.wantErasures(0)
}

func TestReturnToTheStockImageIsAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	s.anywhere.Before("kexec", "on_host '$([ $(id -u) = 0 ] || echo sudo) reboot' || true; exit 0")
	_ = s.mustFail("the host runs Ubuntu")
}

func TestCancellingStopsNixosAnywhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, testhost.System{})
	s.anywhere.Before("kexec", "echo stuck; while :; do sleep 1; done")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.request.Log = func(line string) {
		if line == "stuck" {
			cancel()
		}
	}
	if _, err := install.Run(ctx, s.request); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want a cancellation", err)
	}
}
