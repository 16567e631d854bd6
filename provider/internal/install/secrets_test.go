package install_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/guest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func secret(t *testing.T, path, text string) deploy.File {
	t.Helper()
	content, err := deploy.NewContent([]byte(text))
	testenv.Must(t, err)
	return deploy.File{Path: path, Owner: "root", Group: "root", Mode: 0o400, Content: content, Secret: true}
}

func TestSecretsAreThereForTheFirstActivationAndDiskSecretsOnlyInTheInstaller(t *testing.T) {
	const key = deploy.SecretsDir + "/age.key"
	s := newSite(t, testhost.System{OnActivate: "cat " + key + " >/var/log/at-boot"})
	odd := `/var/lib/a b/$(touch x)'"\*`
	s.request.Secrets = []deploy.File{
		secret(t, key, "the age key"), secret(t, odd, "odd content"), secret(t, "/run/keys/token", "for memory"),
	}
	s.request.DiskSecrets = []deploy.File{secret(t, "/tmp/disk.key", "the passphrase")}
	s.host.Before("disk-script", `echo "using $(cat /tmp/disk.key)"; cksum </tmp/disk.key >/var/log/at-format`)
	s.host.Before("boot-loader", `tee /var/log/at-install </mnt`+key+`; grep -rl -e memory -e passphrase /mnt/* |
		grep -v ^/mnt/nix/ >/var/log/strays`)

	s.host.Before("nixos-install", "cat /mnt"+key+"; exit 1")
	failure := s.mustFail("nixos-install failed: exit status 1: (secret)")
	s.host.Before("nixos-install", "")
	s.mustInstall()

	for file, want := range map[string]string{
		"/var/log/at-format":  s.host.Run("printf 'the passphrase' | cksum"),
		"/var/log/at-install": "the age key",
		"/var/log/at-boot":    "the age key",
		"/var/log/strays":     "",
		odd:                   "odd content",
	} {
		if got := s.host.Read(file); got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	if got := s.host.Run(`stat -c %a "${1%/*}" "$1" | xargs`, key); got != "711 400" {
		t.Errorf("the modes of the folder and the key are %s", got)
	}
	shown := s.log + failure.Error()
	if !strings.Contains(shown, "using (secret)") || strings.Contains(shown, "the age key") {
		t.Errorf("secrets are not blanked in:\n%s", shown)
	}
}

func TestSecretsGoToOwnersThatActivationMakes(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	s := newSite(t, testhost.System{})
	s.host.Before("boot-loader", `cp /etc/passwd /etc/group /mnt/etc
		echo app:x:71:72::/home/app:/bin/sh >>/mnt/etc/passwd; echo apps:x:72: >>/mnt/etc/group
		chown 71:72 /mnt/home/app`)
	for path, owner := range map[string]string{"/home/app/.config/key": "app", "/var/n": "73", "/var/later": "later"} {
		file := secret(t, path, "x")
		file.Owner = owner
		file.Group = "apps"
		s.request.Secrets = append(s.request.Secrets, file)
	}
	warnings := s.mustInstall()

	got := s.host.Run("stat -c %u:%g /home /home/app/.config /home/app/.config/key /var/n /var/later | xargs")
	if want := "0:0 71:72 71:72 73:72 0:0"; got != want {
		t.Errorf("the owners are %s, want %s", got, want)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "later:apps does not exist yet") {
		t.Errorf("warnings = %q, want one that names the missing owner", warnings)
	}
}

func TestActivationThatFailsInTheInstallIsWarnedOf(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.host.Before("boot-loader", `echo "Activation script snippet 'setupSecrets' failed (1)"; exit 1`)
	if warnings := s.mustInstall(); len(warnings) != 1 || !strings.Contains(warnings[0], `"setupSecrets"`) {
		t.Errorf("warnings = %q, want one that names the step", warnings)
	}
}

func TestUserBringsTheHostKey(t *testing.T) {
	s := newSite(t, testhost.System{})
	brought := testhost.NewKey(t)
	for want, text := range map[string]string{
		"not a private SSH key": brought.Public,
		"ends as on Unix":       strings.ReplaceAll(brought.Private, "\n", "\r\n"),
	} {
		s.request.Secrets = []deploy.File{secret(t, guest.HostKeyFile, text)}
		_ = s.mustFail(want)
	}
	s.wantStock()

	s.request.Secrets = []deploy.File{secret(t, guest.HostKeyFile, brought.Private)}
	var kind, key string
	_, err := fmt.Sscan(brought.Public, &kind, &key)
	testenv.Must(t, err)
	s.host.HostKey = kind + " " + key
	s.mustInstall()
	if got := s.host.Read(guest.HostKeyFile + ".pub"); got != s.host.HostKey {
		t.Errorf("the public half on the host is %s, want %s", got, s.host.HostKey)
	}
}
