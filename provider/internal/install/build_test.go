package install_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// buildOnTarget leaves a system to the installer to build.
func (s *site) buildOnTarget(derivation, output string) {
	s.request.BuildOnTarget = true
	s.request.Derivation = nixstore.Path(derivation)
	s.request.System = output
}

func (s *site) mustFailToBuild(what string, erased bool) {
	s.t.Helper()
	if failed, ok := errors.AsType[*install.BuildError](s.mustFail(what)); !ok || failed.Erased != erased {
		s.t.Errorf("error = %+v, want a BuildError with Erased = %t", failed, erased)
	}
}

// withDarwinPart is a system for this platform with an input, two levels down, that only a Mac can build.
const withDarwinPart = `let
  make = name: system: input: derivation { inherit name system input; builder = "/none"; };
  here = builtins.currentSystem;
in make "nixos-system-mixed" here (make "etc" here (make "tool" "aarch64-darwin" ""))`

func TestTheInstallerBuildsBothAndErasesOnceAndAsLateAsItCan(t *testing.T) {
	s := newEmptySite(t)
	derivation, script := s.store.DiskScriptDerivation("[ -e /var/log/script-cured ]")
	s.request.DiskScriptDerivation = nixstore.Path(derivation)
	s.request.DiskScript = script

	s.buildOnTarget(derivation, script)
	_ = s.mustFail("is not named as a NixOS system is")
	s.buildOnTarget(s.store.Derivation(testhost.System{BuildPlatform: "aarch64-darwin"}))
	_ = s.mustFail("The system is built for aarch64-darwin")
	s.wantStock()

	s.buildOnTarget(s.store.Instantiate("--expr", withDarwinPart))
	_ = s.mustFail("tool.drv must be built on aarch64-darwin")

	s.buildOnTarget(s.store.Derivation(testhost.System{OnBuild: "echo compiling; [ -e /var/log/system-cured ]"}))
	s.host.Run(`cp /etc/nix/nix.conf /root
		printf '%s\n' 'substituters = http://127.0.0.1:1' 'download-attempts = 1' >>/etc/nix/nix.conf`)
	_ = s.mustFail("cannot reach its binary cache")
	s.host.Run("cp /root/nix.conf /etc/nix")
	s.mustFailToBuild("building the disk script", false)
	s.wantErasures(0)

	s.host.Run("touch /var/log/script-cured")
	s.mustFailToBuild("building the system", true)
	s.host.Run(`touch /var/log/system-cured; [ -e "/mnt$1" ] && [ ! -e "$1" ]`, string(s.request.Derivation))
	s.mustInstall()
	if !strings.Contains(s.log, "> compiling") {
		t.Error("the builder's output is not among the progress")
	}
}
