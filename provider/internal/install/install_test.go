package install_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestInstallsOnceAndThenAdopts(t *testing.T) {
	s := newSite(t, testhost.System{})
	colleague := testhost.NewKey(t)
	s.request.AuthorizedKeys = []string{colleague.Public}
	s.mustInstall()

	if got, want := s.host.Read("/root/.ssh/authorized_keys"), colleague.Public+"\n"+s.host.Key.Public; got != want {
		t.Errorf("root's keys = %q, want the chosen one and the one that logged in", got)
	}
	const wantFiles = "600 authorized_keys\n600 ssh_host_ed25519_key\n644 ssh_host_ed25519_key.pub"
	got := s.host.Run("cd /root/.ssh; stat -c '%a %n' *; cd /etc/ssh; stat -c '%a %n' ssh_host_*")
	if got != wantFiles {
		t.Errorf("the installed system has\n%s\nwant\n%s", got, wantFiles)
	}
	if logins := strings.Count(s.host.Read("/var/log/console.log"), "Accepted publickey"); logins != 3 {
		t.Errorf("%d logins, want one for each of the three boots", logins)
	}

	// State is lost, the image's user is gone and the system is not even built.
	s.request.System = "/nowhere"
	result, err := s.run()
	testenv.Must(t, err)
	if result.HostKey != s.host.HostKey || !result.Adopted {
		t.Errorf("result = %+v, want an adoption with the key %s", result, s.host.HostKey)
	}
	s.wantErasures(1)
}

func TestInterruptedInstallResumesAndErasesOnce(t *testing.T) {
	t.Parallel()
	steps := []string{"starting the installer", "running the disk script", "copying the system", "rebooting"}
	for _, step := range steps {
		t.Run("at "+step, func(t *testing.T) {
			s := newSite(t, testhost.System{})
			colleague := testhost.NewKey(t).Public
			s.host.Run(`printf '%s\n' "$1" "restrict $2" >>/home/ubuntu/.ssh/authorized_keys`,
				colleague, testhost.NewKey(t).Public)
			if err := s.interruptAt(step); !errors.Is(err, context.Canceled) {
				t.Fatalf("error = %v, want a cancellation", err)
			}

			s.mustInstall()
			if keys := s.host.Read("/root/.ssh/authorized_keys"); keys != s.host.Key.Public+"\n"+colleague {
				t.Errorf("root's keys are not the user's unrestricted ones:\n%s", keys)
			}
		})
	}
}

func TestFailedStepShowsItsOutputAndIsTriedAgain(t *testing.T) {
	s := newSite(t, testhost.System{})
	for _, step := range []string{"kexec", "disk-script", "nixos-install"} {
		s.host.Before(step, "echo trouble in "+step+"; exit 1")
	}
	if _, ok := errors.AsType[*install.RefusedError](s.mustFail("trouble in kexec")); !ok {
		t.Error("a kernel that does not load the installer gives no RefusedError")
	}
	s.host.Before("kexec", "")
	_ = s.mustFail("the disk script failed: exit status 1: trouble in disk-script")
	s.host.Before("disk-script", "")
	_ = s.mustFail("nixos-install failed: exit status 1: trouble in nixos-install")
	s.host.Before("nixos-install", "")
	s.mustInstall()
}

func TestConnectionLostDuringTheDiskScriptCausesNoSecondErase(t *testing.T) {
	s := newSite(t, testhost.System{})
	// The script ends every SSH session, prints, and is still running when the deployer is back.
	s.host.Before("disk-script", `
		logins() { grep -c 'Accepted publickey' /var/log/console.log; }
		before=$(logins)
		for process in /proc/[0-9]*; do
			if grep -q '^sshd.*: root' $process/cmdline; then kill -KILL ${process#/proc/}; fi
		done
		while [ "$(logins)" = "$before" ]; do sleep 0.1; done
		sleep 1
		echo still formatting`)
	s.mustInstall()
	if !strings.Contains(s.log, "resuming: lost the SSH connection") {
		t.Error("the connection was never lost")
	}
}

func TestEachPhaseMayHaveItsOwnPort(t *testing.T) {
	s := newSite(t, testhost.System{SSHD: fmt.Sprint("Port ", defaultPort+1)})
	s.host.ConfigureSSHD(fmt.Sprint("Port ", defaultPort+2))
	s.request.SSH.Port = defaultPort + 2
	s.request.InstalledPort = defaultPort + 1
	s.mustInstall()
}

func TestLoginKeyFromElsewhereIsCarriedIntoTheInstaller(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.host.Run(`mv /root/.ssh/authorized_keys /etc/ssh/keys; : >/home/ubuntu/.ssh/authorized_keys`)
	s.host.ConfigureSSHD("AuthorizedKeysFile /etc/ssh/keys")
	s.mustInstall()
}

func TestAnySignOfNixOSSparesTheDisk(t *testing.T) {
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
	s.wantErasures(0)
}

func TestAnotherMachineInMidInstallStopsIt(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.host.Before("installer", `cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -t ed25519 -N "" -f ssh_host_ed25519_key`)
	if _, ok := errors.AsType[*remote.HostKeyError](s.mustFail("has changed")); !ok {
		t.Error("the error is no HostKeyError")
	}
	s.wantErasures(0)
}

func TestSystemThatComesUpInMidRunIsNotErased(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.host.Before("disk-script", `echo ID=nixos >/etc/os-release; reboot; sleep 60`)
	_, err := s.run()
	testenv.Must(t, err)
	s.wantErasures(0)
}

func TestReturnToTheStockImageIsAnError(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.host.Before("kexec", "(sleep 0.2; reboot) & exit 0")
	_ = s.mustFail("after starting the installer, the host runs Ubuntu")
}

func TestReturnToTheInstallerCausesNoSecondErase(t *testing.T) {
	s := newSite(t, testhost.System{})
	// No boot entry is written, and what was mounted is gone after the reboot.
	s.host.Before("nixos-install", "rm -rf /mnt; exit 0")
	_ = s.mustFail("after the install, the host runs NixOS installer")
	s.wantErasures(1)
}
