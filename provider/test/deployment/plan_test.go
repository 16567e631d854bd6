package deployment_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func nginx(version string) system {
	return system{Version: version, Packages: map[string]string{"nginx": version, "openssl": "3.4.1"}}
}

func TestPlanShowsPackagesAndDriftAndDestroyLeavesTheHost(t *testing.T) {
	f := newFixture(t)
	first := f.store.System(nginx("1.26.0"))
	f.set(first)
	wantText(t, f.apply(), "packages = (known after apply)")
	f.wantOn(first, first)
	wantEqual(t, "host_key", f.instance().Attributes.HostKey, f.host.HostKey)

	connections, switches := f.relay.Connections(), f.switches()
	wantText(t, f.apply(), "No changes")
	wantEqual(t, "connections for an unchanged host", f.relay.Connections()-connections, 1)
	wantEqual(t, "activations", f.switches(), switches)

	// The deployer holds neither the system in state nor the one that the host was given by hand.
	manual := f.store.System(nginx("1.25.0"))
	f.host.Switch(f.store, manual)
	f.store.Delete(manual)
	second := f.store.System(nginx("1.27.0"))
	f.set(second)
	out := f.apply()
	wantText(t, out, `"nginx" = "1.25.0" -> "1.27.0"`, fmt.Sprintf("running_system = %q -> %q", manual, second))
	wantEqual(t, "an unchanged package is listed", strings.Contains(out, "openssl"), false)
	f.wantOn(second, second)

	f.host.Run(`nix-env -p /nix/var/nix/profiles/system --set "$1"`, manual)
	wantText(t, f.apply(), fmt.Sprintf("boot_system = %q -> %q", manual, second))
	f.wantOn(second, second)

	f.relay.Refuse(true)
	wantText(t, f.Run("destroy", "-auto-approve"), "1 destroyed")
	wantEqual(t, "running system", f.host.Running(), second)
	f.store.CollectGarbage()
	if _, err := os.Stat(f.store.Path(second)); !os.IsNotExist(err) {
		t.Errorf("the deployer still roots the system: %v", err)
	}
}

func TestSavedPlanDeploysWhereTheLinkLedAtPlan(t *testing.T) {
	f := newFixture(t)
	first, second, third := f.store.System(nginx("1")), f.store.System(nginx("2")), f.store.System(nginx("3"))
	// Nothing but nix-store is needed on the deployer.
	nixStore := f.Write(
		"bin/nix-store",
		fmt.Sprintf("#!/bin/sh\nPATH='%s' exec '%s' \"$@\"\n", os.Getenv("PATH"), f.store.Nix.Program(t, "nix-store")),
	)
	testenv.Must(t, os.Chmod(nixStore, 0o755))
	f.Env = append(f.Env, "PATH="+filepath.Dir(nixStore))

	f.linkResult(third)
	f.set("./result")
	f.Run("plan", "-out=plan")
	f.linkResult(first)
	f.apply("plan")
	f.wantOn(first, first)

	f.linkResult(second)
	wantText(t, f.Run("plan", "-out=plan"), `"nginx" = "1" -> "2"`)
	f.linkResult(third)
	f.apply("plan")
	f.wantOn(second, second)

	f.apply("-refresh=false")
	f.wantOn(third, third)

	testenv.Must(t, os.Remove(filepath.Join(f.Dir, "result")))
	wantText(t, f.Run("destroy", "-auto-approve"), "1 destroyed")
}

func TestValuesUnknownAtPlanReachTheHost(t *testing.T) {
	f := newFixture(t)
	configure := func(path, peer string) {
		f.Write("provider.tf", "")
		f.Configure(fmt.Sprintf(`
resource "terraform_data" "made" {
  input = { system = %q, host = %q, peer = %q, key = "${path.cwd}/key", id = "vm-1" }
  provisioner "local-exec" { command = "cp %s key && echo made >db.key" }
}
locals { made = terraform_data.made.output }
resource "cloudless_nixos_deployment" "web" {
  system         = local.made.system
  host           = local.made.host
  instance_id    = local.made.id
  ssh            = { private_key_file = local.made.key, config_file = "none" }
  runtime_values = { peer = local.made.peer, ports = [80, 443], tls = { on = true } }
  secrets        = { "it's $db" = { source_file = "db.key" } }
  health_checks  = [{ command = "grep -q ${local.made.peer} /var/lib/cloudless/values.json" }]
  timeouts { read = "1m" }
}`, path, f.relay.Endpoint(), peer, f.host.Key.File))
	}
	path := f.store.System(system{})
	configure(path, "10.0.0.2")
	wantText(t, f.apply(), "Warning: A file does not exist yet", "db.key does not exist")
	wantEqual(t, "secret", f.host.Read("/var/lib/cloudless/secrets/it's $db"), "made")

	switches := f.switches()
	configure(path, "10.0.0.3")
	f.apply()
	wantEqual(
		t,
		"values",
		f.host.Read("/var/lib/cloudless/values.json"),
		`{"peer":"10.0.0.3","ports":[80,443],"tls":{"on":true}}`,
	)
	wantEqual(t, "activations", f.switches(), switches)
	f.wantOn(path, path)
	f.wantEmptyPlan()
}

func TestAKeyThatCannotSignShowsBeforeTheHostExists(t *testing.T) {
	t.Parallel()
	w, key := tftest.NewWorkspace(t), testhost.NewKey(t)
	w.Configure(`
variable "key" {
  type    = string
  default = null
}
resource "terraform_data" "vm" {}
resource "cloudless_nixos_deployment" "web" {
  system = terraform_data.vm.id
  host   = terraform_data.vm.id
  ssh    = { private_key_file = var.key, host_key = terraform_data.vm.id, config_file = "none" }
}`)
	wantText(t, w.Run("plan", "-var=key="+key.File+".pub"), "Warning: Unusable SSH settings", "it is a public key")
	wantText(t, w.Run("plan"), "Warning: Unusable SSH settings", "No key was found to offer")
	wantEqual(t, "a warning about a sound key", strings.Contains(w.Run("plan", "-var=key="+key.File), "Warning"), false)
}

func TestSSHPortsImportWithTheirPort(t *testing.T) {
	t.Parallel()
	w := tftest.NewWorkspace(t)
	w.Configure(`resource "cloudless_ssh_ports" "web" {
  host = "127.0.0.1"
  port = 2222
}`)
	wantText(t, w.Fail("import", "cloudless_ssh_ports.web", "127.0.0.1"), "Give the host and the port")
	w.Run("import", "cloudless_ssh_ports.web", "127.0.0.1:2222")
	w.Run("plan", "-detailed-exitcode")
}

func TestSSHPortsCloseByTheRouteOfTheDeployment(t *testing.T) {
	f := newFixture(t)
	// The host's name means something only to this ssh_config.
	config := f.Write("ssh_config", fmt.Sprintf("Host web.invalid\n  ProxyCommand ssh -F none -i %s -p %d "+
		"-o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -W %s:%%p root@%[3]s\n",
		f.host.Key.File, f.host.Port, f.host.Address))
	move := func(port int) string {
		f.Configure(fmt.Sprintf(`resource "cloudless_ssh_ports" "web" {
  host = "web.invalid"
  port = %d
  ssh  = { config_file = %q }
}
output "open" { value = tostring(length(cloudless_ssh_ports.web.open)) }`, port, config))
		f.apply()
		f.apply("-refresh-only")
		return f.Output("open")
	}
	move(f.host.Port)
	wantEqual(t, "open ports while the new one is silent", move(testhost.FreePort(t, f.host.Address)), "2")
	wantEqual(t, "open ports once it answers", move(f.host.Port), "1")
}

func TestImportByHostPlansNothing(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(nginx("1.26.0"))
	f.linkResult(path)
	f.Configure(fmt.Sprintf(`resource "cloudless_nixos_deployment" "web" {
  system = "./result"
  host   = "root@%s"
}`, f.relay.Endpoint()))
	wantText(t, f.Fail("import", address, "root@"+f.relay.Endpoint()), "runs no NixOS system")

	f.host.Switch(f.store, path)
	f.Run("import", address, "root@"+f.relay.Endpoint())
	f.wantOn(path, path)
	wantEqual(t, "nginx", f.instance().Attributes.Packages["nginx"], "1.26.0")
	f.wantEmptyPlan()

	next := f.store.System(nginx("1.27.0"))
	f.linkResult(next)
	f.apply()
	f.wantOn(next, next)
}

// Without an instance_id, only the host and its key tell that state is about another machine.
func TestTheDeployedSystemIsBuiltAgainForAnotherMachine(t *testing.T) {
	f := newFixture(t)
	derivation, path := f.store.Derivation(system{})
	fromDerivation := fmt.Sprintf("derivation = %q", derivation)
	f.set(path, fromDerivation)
	f.apply()

	f.store = testhost.NewStore(t, f.store.Nix)
	f.store.Derivation(system{})
	f.Env = append(f.Env, f.store.Env()...)
	other := testhost.Start(t, testhost.Options{})
	f.set(path, fromDerivation, fmt.Sprintf("host = %q", other.Endpoint()),
		fmt.Sprintf("ssh = { host_key = %q, private_key_file = %q }", other.HostKey, other.Key.File))
	f.apply()
	wantEqual(t, "running system", other.Running(), path)
}

func TestBadSystemsFailAtPlan(t *testing.T) {
	f := newFixture(t)
	plain := f.store.Run("nix-store", "--add", f.Write("package/bin/hello", "hello"))
	derivation := f.store.Run("nix-store", "--query", "--deriver", f.store.System(system{}))
	gone := "/nix/store/" + strings.Repeat("b", 32) + "-gone"
	cases := []struct{ arguments, want string }{
		{fmt.Sprintf("system = %q\nderivation = \"%[1]s.drv\"", gone), "Set derivation_from"},
		{fmt.Sprintf("system = %q\nderivation = %q", gone, derivation), "The derivation makes something else"},
		{
			fmt.Sprintf("system = \"%s-too\"\nderivation = %q\nbuild_on_target = true", gone, derivation),
			"and not " + gone + "-too",
		},
		{`system = "./result"`, `The system "./result" does not exist`},
		{`system = "package"`, "neither a store path"},
		{
			fmt.Sprintf(`system = "/nix/store/%s-gone"`, strings.Repeat("a", 32)),
			"neither in the local Nix store nor in its binary caches",
		},
		{fmt.Sprintf(`system = %q`, plain), "is not a NixOS system"},
		{
			fmt.Sprintf("system = %q\nspecialisation = \"debug\"", f.store.System(system{})),
			`has no specialisation "debug"`,
		},
	}
	f.wantRefused("plan", cases)
	wantEqual(t, "connections, to ask for the system that is gone", f.relay.Connections(), 1)
}

func TestBadArgumentsAreRefusedWithTheirRule(t *testing.T) {
	f := newFixture(t)
	derivation := fmt.Sprintf("derivation = \"/nix/store/%s-system.drv\"\n", strings.Repeat("a", 32))
	cases := []struct{ arguments, want string }{
		{`action = "dry-activate"`, `must be one of: ["switch" "boot" "test"]`},
		{"action = \"test\"\nreboot = \"always\"", "A reboot would undo the deployment"},
		{"action = \"boot\"\nspecialisation = \"a\"", "A specialisation needs activation"},
		{`confirm_timeout = 60`, `"60" is not a duration`},
		{`boot_timeout = "soon"`, `"soon" is not a duration`},
		{"reboot = \"always\"\nhealth_checks = [{ command = \"true\", timeout = \"6m\" }]", "after boot_timeout"},
		{`keep_generations = 0`, "keep_generations value must be between 1"},
		{`health_checks = [{ url = "example.org" }]`, "starts with http:// or https://"},
		{`health_checks = [{ timeout = "1s" }]`, "one (and only one) of"},
		{`health_checks = [{ command = "true", timeout = "5m" }]`, "cannot use its whole timeout"},
		{`ignore_failed_units = ["a; reboot"]`, "is not the name of a systemd unit"},
		{`runtime_values = jsonencode({ a = 1 })`, "not its JSON text"},
		{`secrets = { "../x" = { source_file = "x" } }`, "cannot name a file below"},
		{`secrets = { a = { source_file = "x", mode = "rw" } }`, "is not a mode in octal"},
		{`secrets = { a = { source_file = "x", path = "/nix/store/x" } }`, "choose a path outside it"},
		{`secrets = { a = { source_file = "x", owner = "a:b" } }`, "not the name or number of a user"},
		{`secrets = { a = { source_file = "BEGIN\nKEY" } }`, "not its content"},
		{`secrets = { a = {} }`, `Give secrets["a"] one (and only one) of source_file`},
		{`secrets = { b = { source_file = "x", content_wo = "x", content_wo_version = 1 } }`, `Give secrets["b"] one`},
		{`secrets = { a = { content_wo = "x" } }`, `content_wo_version" must be specified`},
		{
			`secrets = { a = { source_file = "x", path = "/k" }, b = { source_file = "x", path = "/k/b" } }`,
			"Two files collide",
		},
		{`nixos_rebuild = { arguments = ["--rollback"] }`, "Invalid arguments for nixos-rebuild"},
		{`derivation = "./result"`, "is not a store path that ends in .drv"},
		{derivation, "A derivation needs a store path"},
		{`build_on_target = true`, "build_on_target needs a derivation"},
		{"build_on_target = true\nnixos_rebuild = {}", "build_on_target does not go with nixos_rebuild"},
		{derivation + `nixos_rebuild = { arguments = ["--build-host", "b"] }`, "does not go with --build-host"},
	}
	for i := range cases {
		cases[i].arguments += "\nsystem = \"./result\""
	}
	f.wantRefused("validate", cases)
}

func TestPlanWarnsOfARebootThatCannotBeATrial(t *testing.T) {
	const warning = "A reboot would have no rollback"
	f := newFixture(t)
	first := f.store.System(system{BootLoader: "limine"})
	f.set(first, `reboot = "if_needed"`)
	wantText(t, f.apply(), warning, "neither GRUB nor systemd-boot")

	second := f.store.System(system{BootLoader: "limine", Kernel: "7.0"})
	f.set(second, `reboot = "if_needed"`)
	wantText(t, f.Run("plan"), warning)
	f.set(second, `reboot = "if_needed"`, "rollback = false")
	wantEqual(t, "a warning without rollback", strings.Contains(f.Run("plan"), warning), false)
	f.set(first, `reboot = "if_needed"`, `boot_timeout = "1m"`)
	wantEqual(t, "a warning for the same system", strings.Contains(f.Run("plan"), warning), false)
}

// wantRefused puts every case in one configuration, since the CLI reports all their errors at once.
func (f *fixture) wantRefused(command string, cases []struct{ arguments, want string }) {
	f.t.Helper()
	var config strings.Builder
	for i, c := range cases {
		fmt.Fprintf(
			&config,
			"resource \"cloudless_nixos_deployment\" \"case%d\" {\nhost = %q\n%s\n}\n",
			i,
			f.relay.Endpoint(),
			c.arguments,
		)
	}
	f.Configure(config.String())
	out := f.Fail(command)
	for _, c := range cases {
		wantText(f.t, out, c.want)
	}
}
