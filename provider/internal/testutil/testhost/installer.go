package testhost

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

//go:embed installer
var installerScripts embed.FS

// Installer writes a stand-in for the kexec installer of nixos-images, and returns the tarball's path.
// It turns a stock guest into an installer and then into NixOS, but runs no kexec and needs no disk.
func Installer(t testing.TB) string {
	t.Helper()
	var content bytes.Buffer
	compressor := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressor)
	for _, name := range []string{"run", "nix-store", "nixos-install", "first-boot"} {
		script, err := installerScripts.ReadFile("installer/" + name + ".sh")
		testenv.Must(t, err)
		testenv.Must(t, archive.WriteHeader(&tar.Header{Name: "kexec/" + name, Mode: 0o755, Size: int64(len(script))}))
		_, err = archive.Write(script)
		testenv.Must(t, err)
	}
	testenv.Must(t, archive.Close())
	testenv.Must(t, compressor.Close())
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "installer.tar.gz"), content.String())
}

// InstallerOverride returns a Terraform override file that gives blocks, such as `module "web"`,
// the stand-in installer. Without it their hosts would download the real one.
func InstallerOverride(t testing.TB, blocks ...string) string {
	t.Helper()
	tarball := Installer(t)
	var text string
	for _, block := range blocks {
		text += fmt.Sprintf("%s {\n  kexec = %q\n}\n", block, tarball)
	}
	return text
}

// Before sets shell commands that the stand-ins run on the host ahead of a step of an install:
// kexec, installer (its boot), disk-script, nixos-install, or boot-loader (where the real nixos-install
// activates the system). "exit 1" fails the step.
func (h *Host) Before(step, script string) {
	h.t.Helper()
	testenv.WriteFile(h.t, h.Path("/etc/before-"+step), script+"\n")
}

const diskScript = `#!/bin/sh
if [ -e /etc/before-disk-script ]; then . /etc/before-disk-script; fi
echo erased >>/var/log/erased
rm -rf /mnt
mkdir /mnt
`

// DiskScript adds a stand-in disk script to the store. Each run of it adds a line to the host's /var/log/erased.
func (s *Store) DiskScript(name string) string {
	s.t.Helper()
	file := testenv.WriteFile(s.t, filepath.Join(s.t.TempDir(), name), diskScript)
	testenv.Must(s.t, os.Chmod(file, 0o755))
	return s.Run("nix-store", "--add", file)
}

const buildDiskScript = `{ busybox, text, onBuild }: derivation {
  name = "disko";
  system = builtins.currentSystem;
  builder = "${builtins.path { path = busybox; name = "busybox-static"; }}/busybox";
  args = [ "sh" "-ec" "${onBuild}\nprintf %s \"$text\" >$out; $builder chmod +x $out" ];
  inherit text;
}`

// DiskScriptDerivation is DiskScript for a host that is to build it. Its builder first runs the commands onBuild.
func (s *Store) DiskScriptDerivation(onBuild string) (derivation, output string) {
	s.t.Helper()
	return s.Instantiate("--expr", buildDiskScript,
		"--argstr", "busybox", s.Busybox, "--argstr", "text", diskScript, "--argstr", "onBuild", onBuild)
}
