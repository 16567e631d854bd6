package deployment_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
)

func TestRebootThatIsDueShowsAndIsPlanned(t *testing.T) {
	f := newFixture(t)
	f.host.Switch(f.store, f.store.System(system{}))
	testenv.Must(t, f.host.Restart(t.Context()))
	path := f.store.System(
		system{Kernel: "7.0", Specialisations: map[string]system{"debug": {Kernel: "7.0", Version: "debug"}}},
	)
	f.set(path, `specialisation = "debug"`)
	f.apply()
	wantEqual(t, "reboot_required", f.instance().Attributes.RebootRequired, true)

	f.set(path, `specialisation = "debug"`, `reboot = "if_needed"`)
	f.apply()
	wantEqual(t, "reboot_required", f.instance().Attributes.RebootRequired, false)
	f.wantOn(f.host.Run(`readlink -e "$1/specialisation/debug"`, path), path)
	f.wantEmptyPlan()
}

func TestNixOSRebuildKeepsDriftDetectionSecretsAndChecks(t *testing.T) {
	f := newFixture(t)
	rebuild := testflake.NewRebuild(t)
	f.Env = append(f.Env, "PATH="+rebuild.Dir+":"+strings.TrimPrefix(f.store.Env()[2], "PATH="))
	path := f.store.System(system{OnActivate: "cat " + secretsDir + "db >/var/log/seen"})
	f.Write("db.key", "one")
	f.set(
		path,
		"nixos_rebuild = {}",
		`secrets = { db = { source_file = "db.key" } }`,
		`health_checks = [{ command = "touch /var/log/checked" }]`,
	)
	wantText(t, f.apply(), "Warning: nixos-rebuild deploys without rollback")
	f.wantOn(path, path)
	wantEqual(t, "secret during activation", f.host.Run("test -e /var/log/checked; cat /var/log/seen"), "one")

	f.Write("db.key", "two")
	f.apply()
	wantEqual(t, "runs of nixos-rebuild", len(rebuild.Calls()), 1)

	f.host.Switch(f.store, f.store.System(system{Version: "manual"}))
	f.apply()
	f.wantOn(path, path)
	wantEqual(t, "runs of nixos-rebuild", len(rebuild.Calls()), 2)
}

func TestSystemMayComeFromTheDeployersCacheOrTheHosts(t *testing.T) {
	f := newFixture(t)
	cache := func(spec system, dir string) string {
		path := f.store.System(spec)
		f.store.Run("nix", "--extra-experimental-features", "nix-command",
			"copy", "--to", "file://"+dir+"?compression=none", path)
		f.store.Delete(path)
		return path
	}
	const settings = "substituters = file://%s\nrequire-sigs = false\n"

	onHost := cache(nginx("1.26.0"), f.host.Path("/var/cache/nix"))
	f.host.Run(`printf %s "$1" >>/etc/nix/nix.conf`, fmt.Sprintf(settings, "/var/cache/nix"))
	f.set(onHost, "substitute_on_target = true")
	f.apply()
	f.wantOn(onHost, onHost)
	wantEqual(t, "nginx", f.instance().Attributes.Packages["nginx"], "1.26.0")

	dir := filepath.Join(t.TempDir(), "cache")
	f.Env = append(f.Env, "NIX_CONFIG="+testenv.NixConfig+fmt.Sprintf(settings, dir))
	onDeployer := cache(nginx("1.27.0"), dir)
	f.set(onDeployer)
	f.Run("plan", "-out=plan")
	f.store.Delete(onDeployer)
	f.apply("plan")
	f.wantOn(onDeployer, onDeployer)
}

func TestGenerationThatOnlyTheHostHasIsDeployed(t *testing.T) {
	f := newFixture(t)
	first := f.store.System(nginx("1.26.0"))
	f.host.Switch(f.store, first)
	f.store.Delete(first)
	f.set(f.store.System(nginx("1.27.0")))
	f.apply()

	f.set(first)
	f.apply()
	f.wantOn(first, first)
	wantEqual(t, "nginx", f.instance().Attributes.Packages["nginx"], "1.26.0")
}

func TestTurningInstallBootloaderOnInstallsItOnce(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{OnBootloader: `echo "${NIXOS_INSTALL_BOOTLOADER:-0}" >>/var/log/installs`})
	f.set(path)
	f.apply()
	f.set(path, "install_bootloader = true")
	f.apply()
	f.set(path, "install_bootloader = true", "keep_generations = 5")
	f.apply()
	wantEqual(t, "NIXOS_INSTALL_BOOTLOADER in each run", f.host.Read("/var/log/installs"), "0\n1")
}
