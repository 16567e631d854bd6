// Package install_test drives cloudless_nixos_install and the ssh settings through the real CLI.
package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// The key and the address become known only during the apply.
const server = `
variable "key" {
  type      = string
  sensitive = true
}
variable "address" { type = string }
variable "system" { type = string }
variable "disk_script" { type = string }
variable "kexec" { type = string }

resource "terraform_data" "vm" {
  input            = var.address
  triggers_replace = var.address
}

provider "cloudless" {
  ssh = { private_key = terraform_data.vm.id == "" ? "" : var.key, config_file = "none" }
}

resource "cloudless_nixos_install" "web" {
  system      = var.system
  disk_script = var.disk_script
  kexec       = var.kexec
  host        = terraform_data.vm.output
  instance_id = terraform_data.vm.id
  ssh         = { user = "ubuntu" }
}

resource "cloudless_nixos_deployment" "web" {
  system      = var.system
  host        = terraform_data.vm.output
  instance_id = terraform_data.vm.id
  ssh         = { host_key = cloudless_nixos_install.web.host_key }
}

output "host_key" { value = cloudless_nixos_install.web.host_key }
`

func wantIn(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("want %q in:\n%s", part, output)
		}
	}
}

func TestDiskIsErasedOncePerMachine(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{Stock: true})
	store := testhost.NewStore(t, testhost.Nix{})
	log := filepath.Join(t.TempDir(), "log")
	w := tftest.NewWorkspace(t, append(store.Env(),
		fmt.Sprint("CLOUDLESS_SSH_PORT=", host.Port), "TF_LOG_PROVIDER=trace", "TF_LOG_PATH="+log)...)
	set := func(name, value string) { w.Env = append(w.Env, "TF_VAR_"+name+"="+value) }
	apply := func(host *testhost.Host, system string) {
		t.Helper()
		set("address", host.Address)
		set("system", system)
		w.Run("apply", "-auto-approve")
		if erased := host.Read("/var/log/erased"); erased != "erased" || host.Running() != system {
			t.Fatalf("%q, running %q; want one erasure and %q", erased, host.Running(), system)
		}
	}
	set("key", strings.ReplaceAll(host.Key.Private, "\n", "\r\n"))
	set("disk_script", store.DiskScript("disko"))
	set("kexec", testhost.Installer(t))
	w.Configure(server)

	apply(host, store.System(testhost.System{}))
	if got := w.Output("host_key"); got != host.HostKey {
		t.Errorf("host_key = %q, want %q", got, host.HostKey)
	}
	second := store.System(testhost.System{Version: "2"})
	apply(host, second)

	state := filepath.Join(w.Dir, "terraform.tfstate")
	secret := strings.Split(host.Key.Private, "\n")[3]
	for _, file := range []string{state, log} {
		content, err := os.ReadFile(file)
		testenv.Must(t, err)
		if strings.Contains(string(content), secret) {
			t.Errorf("the private key is in %s", file)
		}
	}

	testenv.Must(t, os.Remove(state))
	apply(host, second)

	w.Run("state", "rm", "cloudless_nixos_install.web")
	w.Run("import", "cloudless_nixos_install.web", host.Address)
	apply(host, second)
	w.Run("plan", "-detailed-exitcode")

	replacement := testhost.Start(t, testhost.Options{Stock: true, Port: host.Port, Key: host.Key})
	apply(replacement, second)

	w.Run("destroy", "-auto-approve")
	if got := replacement.Running(); got != second {
		t.Errorf("after destroy the host runs %q", got)
	}
}

func TestSecretsReachTheFirstBootAndNeitherStateNorLog(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{Stock: true})
	host.Before("disk-script", "cp /tmp/disk.key /var/log/at-format; cat /tmp/disk.key")
	store := testhost.NewStore(t, testhost.Nix{})
	system := store.System(testhost.System{OnActivate: "cp /var/lib/cloudless/secrets/age.key /var/log/at-boot"})
	hostKey := testhost.NewKey(t)
	log := filepath.Join(t.TempDir(), "log")
	w := tftest.NewWorkspace(t, append(store.Env(), fmt.Sprint("CLOUDLESS_SSH_PORT=", host.Port),
		"TF_LOG_PROVIDER=trace", "TF_LOG_PATH="+log, "TF_VAR_passphrase=open-sesame")...)
	w.Write("age.key", "AGE-SECRET-KEY-1")
	w.Configure(fmt.Sprintf(`
variable "passphrase" {
  type      = string
  ephemeral = true
}
variable "allow_erase" {
  type    = bool
  default = true
}
resource "cloudless_nixos_install" "web" {
  system       = %q
  disk_script  = %q
  kexec        = %q
  host         = %q
  ssh          = { user = "ubuntu", private_key_file = %q, config_file = "none" }
  allow_erase  = var.allow_erase
  disk_secrets = { "disk.key" = { content_wo = var.passphrase } }
  secrets = {
    "age.key" = { source_file = "age.key" }
    host      = { source_file = "host_key", path = "/etc/ssh/ssh_host_ed25519_key" }
  }
}
output "host_key" { value = cloudless_nixos_install.web.host_key }
`, system, store.DiskScript("disko"), testhost.Installer(t), host.Address, host.Key.File))

	w.Write("host_key", hostKey.Public)
	wantIn(t, w.Fail("plan"), "cannot be a host key")
	w.Write("host_key", hostKey.Private)
	wantIn(t, w.Fail("plan", "-var=allow_erase=false"), "needs your consent", "Ubuntu")

	w.Run("apply", "-auto-approve")
	got := host.Read("/var/log/at-format") + " " + host.Read("/var/log/at-boot")
	if got != "open-sesame AGE-SECRET-KEY-1" {
		t.Errorf("the disk script and the first boot saw %q", got)
	}
	if got := w.Output("host_key"); !strings.HasPrefix(hostKey.Public, got) {
		t.Errorf("host_key = %q, want %q", got, hostKey.Public)
	}
	state := filepath.Join(w.Dir, "terraform.tfstate")
	stored := testrepo.ReadFile(t, state) + testrepo.ReadFile(t, log)
	for _, secret := range []string{"open-sesame", "AGE-SECRET", strings.Split(hostKey.Private, "\n")[3]} {
		if strings.Contains(stored, secret) {
			t.Errorf("%s is in state or in the log", secret)
		}
	}

	// A host that runs NixOS needs no consent.
	testenv.Must(t, os.Remove(state))
	w.Run("apply", "-auto-approve", "-var=allow_erase=false")
}

func TestMistakesFailAtPlan(t *testing.T) {
	t.Parallel()
	key, store := testhost.NewKey(t), testhost.NewStore(t, testhost.Nix{})
	w := tftest.NewWorkspace(t, store.Env()...)
	w.Write("key", key.Private)
	w.Configure(`
resource "cloudless_nixos_install" "web" {
  system          = "result"
  disk_script     = "result"
  host            = "-oProxyCommand=true"
  authorized_keys = [file("key")]
  kexec           = "ftp://example.org/kexec.tar.gz"
  kexec_sha256    = "abc"
  disk_secrets    = { "/mnt/key" = { source_file = "key" } }
  ssh = {
    user             = "two words"
    port             = 0
    private_key_file = file("key")
    host_key         = "~/.ssh/known_hosts"
    jump_host        = "a,,b"
    options          = ["ConectTimeout=5"]
  }
}
`)
	out := w.Fail("validate")
	wantIn(t, out, "is not a host name", "authorized_keys[0]: it is a private key", "neither an HTTP(S) URL",
		"not a SHA-256 checksum", "is not a user name", "between 1 and 65535", "would put that key in state",
		"stays in memory", "Read the key with file()", "the host name is empty", "conecttimeout")
	if strings.Contains(out, strings.Split(key.Private, "\n")[3]) {
		t.Error("an error shows the private key")
	}

	script := store.DiskScript("disko")
	const install = `
provider "cloudless" {
  ssh = { private_key = %q }
}
resource "cloudless_nixos_install" "web" {
  system      = %q
  disk_script = %q
  host        = "127.0.0.1:1"
  ssh         = { private_key_file = "made-later" }
}
`
	w.Configure(fmt.Sprintf(install, key.Public, script, script))
	wantIn(t, w.Fail("plan"), "ssh.private_key: it is a public key")
	w.Configure(fmt.Sprintf(install, "", script, script))
	wantIn(t, w.Fail("plan"), "is not a NixOS system")
	w.Configure(fmt.Sprintf(install, "", store.System(testhost.System{}), script))
	wantIn(t, w.Run("plan"), "This may erase a disk", "made-later does not exist")
}
