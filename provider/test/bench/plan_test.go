package bench_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

// repeatedPlan plans one unchanged host through modules/nixos, on a store that has all that the plan needs.
func repeatedPlan(s *suite, b *testing.B) bench.Case {
	store := testhost.NewStore(b, s.nix)
	flake, input := costlyFlake(b, store)
	w := s.newProject(b, store)
	w.Configure(throughNixOSModule(flake, testhost.Start(b, testhost.Options{Nix: s.nix})))
	apply := w.Command("apply", "-auto-approve")
	apply.Env = append(apply.Env, "CLOUDLESS_EVALUATION_CACHE=off")
	testenv.Output(b, apply)

	runs := bench.Runs{bench.FirstPlan: timeCommand(b, bench.FirstPlan, emptyPlan(w))}
	runs[bench.RepeatedPlan] = medianOfFive(func() bench.Run { return timeCommand(b, bench.RepeatedPlan, emptyPlan(w)) })
	if s.withPeers() {
		nix := func(args ...string) *exec.Cmd {
			return nixCommand(store, append(args, flake+"#nixosConfigurations.web.config.system.build.toplevel")...)
		}
		// This fills Nix's own cache of evaluations, so both peers are timed as repeats.
		testenv.Output(b, nix("build", "--no-link"))
		runs[bench.NixEval] = timeCommand(b, bench.NixEval, nix("eval", "--raw"))
		runs[bench.NixBuild] = medianOfFive(func() bench.Run {
			return timeCommand(b, bench.NixBuild, nix("build", "--no-link"))
		})
	}
	return bench.Case{Input: input, Runs: runs}
}

// realEvaluation is an expression that instantiates a NixOS web server, without making the result depend on it.
const realEvaluation = `builtins.hashString "sha256" (inputs.nixpkgs.lib.nixosSystem { modules = [ {
  nixpkgs.hostPlatform = "x86_64-linux";
  boot.loader.grub.device = "/dev/vda";
  fileSystems."/" = { device = "/dev/vda1"; fsType = "ext4"; };
  services.openssh.enable = true;
  services.nginx.enable = true;
  system.stateVersion = "25.05";
} ]; }).config.system.build.toplevel.drvPath`

// costlyFlake commits a flake whose stand-in system, web, holds the result of a long evaluation:
// that of real NixOS if NIXPKGS names a folder, and otherwise that of testdata/costly.nix.
func costlyFlake(b *testing.B, store *testhost.Store) (dir, description string) {
	dir = testhost.TempDir(b)
	nixpkgs := os.Getenv("NIXPKGS")
	if nixpkgs == "" {
		testenv.Must(b, os.CopyFS(dir, os.DirFS("testdata")))
		testflake.Write(b, dir, `web = nixosSystem (_: { files.evaluated = import ./costly.nix; });`)
		commit(b, dir)
		return dir, "one host, and a stand-in for the evaluation of NixOS"
	}
	if !filepath.IsAbs(nixpkgs) {
		nixpkgs = filepath.Join(testenv.Root(b), nixpkgs)
	}
	// Users' nixpkgs comes as an archive. As a path: input it would add many seconds of copying to each evaluation.
	archive := filepath.Join(testhost.TempDir(b), "nixpkgs.tar")
	testenv.Output(b, exec.CommandContext(b.Context(), testenv.Tool(b, "tar"),
		"-cf", archive, "--exclude=.git", "--transform=s,^\\.,nixpkgs,S", "-C", nixpkgs, "."))
	testflake.Write(b, dir, `web = nixosSystem (_: { files.evaluated = `+realEvaluation+`; });`)
	text, err := os.ReadFile(filepath.Join(dir, "flake.nix"))
	testenv.Must(b, err)
	withInput := strings.Replace(string(text), "{", fmt.Sprintf("{ inputs.nixpkgs.url = %q;", "file://"+archive), 1)
	testenv.WriteFile(b, filepath.Join(dir, "flake.nix"), withInput)
	testenv.Output(b, nixCommand(store, "flake", "lock", dir))
	commit(b, dir)
	return dir, "one host, and the evaluation of a NixOS web server"
}

// commit gives a flake a clean git tree, which Nix's own cache needs.
func commit(b *testing.B, dir string) {
	testflake.Track(b, dir)
	testrepo.Git(b, dir, "-c", "user.name=bench", "-c", "user.email=bench@example.org", "commit", "--message", "flake")
}

// builtSystem is a stand-in system with 40 packages of 1 MB, each from a derivation.
const builtSystem = `web = nixosSystem (_: {
  diskScript = "true";
  references = builtins.genList (number: derivation {
    name = "package-${toString number}";
    system = import ./platform.nix;
    builder = "${./busybox}/busybox";
    args = [ "sh" "-c" "$builder yes $name | $builder head -c 1000000 >$out" ];
  }) 40;
});`

// planOnEmptyStore deploys a host in three ways, and plans each again as a new CI runner would: with the state alone.
func planOnEmptyStore(s *suite, b *testing.B) bench.Case {
	flake := testhost.TempDir(b)
	testflake.Write(b, flake, builtSystem)
	commit(b, flake)
	laptop := testhost.NewStore(b, s.nix)
	runs := bench.Runs{}
	measure := func(method string, w *tftest.Workspace, hcl string) {
		w.Configure(hcl)
		w.Run("apply", "-auto-approve")
		runner := testhost.NewStore(b, s.nix)
		w.Env = append(w.Env, runner.Env()...)
		w.Env = append(w.Env, "XDG_CACHE_HOME="+b.TempDir(), "XDG_STATE_HOME="+b.TempDir())
		run := timeCommand(b, method, emptyPlan(w))
		run.BuiltPaths = builtPaths(b, runner)
		fmt.Fprintf(os.Stdout, "    It built or fetched %d paths.\n", run.BuiltPaths)
		runs[method] = run
	}
	newHost := func() *testhost.Host { return testhost.Start(b, testhost.Options{Nix: s.nix}) }

	measure(bench.EagerBuild, s.newProject(b, laptop), throughDataSource(flake, newHost()))
	measure(bench.NixOSModule, s.newProject(b, laptop), throughNixOSModule(flake, newHost()))

	w := s.newProject(b, laptop)
	w.Env = append(w.Env, sandboxtest.Start(b, sandboxtest.Options{Guests: true}).Env()...)
	w.Write("override.tf", testhost.InstallerOverride(b, `module "web"`))
	measure(bench.HostModule, w, throughHostModule(flake, testhost.NewKey(b)))
	return bench.Case{Input: "one host, and a stand-in system with 40 packages", Runs: runs}
}

// builtPaths counts the outputs of derivations in a store. The rest are derivations and their sources.
func builtPaths(b *testing.B, store *testhost.Store) (count int) {
	var paths map[string]struct {
		Deriver string `json:"deriver"`
	}
	out := testenv.Output(b, nixCommand(store, "path-info", "--all", "--json"))
	testenv.Must(b, json.Unmarshal([]byte(out), &paths))
	for _, info := range paths {
		if info.Deriver != "" {
			count++
		}
	}
	return count
}

// newProject returns a workspace that has the modules, and uses a store.
func (s *suite) newProject(b *testing.B, store *testhost.Store) *tftest.Workspace {
	w := tftest.NewWorkspace(b, store.Env()...)
	testenv.Must(b, os.CopyFS(filepath.Join(w.Dir, "modules"), os.DirFS(filepath.Join(testenv.Root(b), "modules"))))
	return w
}

func connection(host *testhost.Host) string {
	return fmt.Sprintf("host = %q\nssh = { user = \"root\", port = %d, private_key_file = %q, host_key = %q }",
		host.Address, host.Port, host.Key.File, host.HostKey)
}

func throughDataSource(flake string, host *testhost.Host) string {
	return fmt.Sprintf(`
data "cloudless_nixos_system" "web" {
  flake = "%s#web"
}
resource "cloudless_nixos_deployment" "web" {
  system = data.cloudless_nixos_system.web.path
  %s
}`, flake, connection(host))
}

func throughNixOSModule(flake string, host *testhost.Host) string {
	return fmt.Sprintf(`
module "web" {
  source = "./modules/nixos"
  flake  = "%s#web"
  %s
}`, flake, connection(host))
}

func throughHostModule(flake string, key testhost.Key) string {
	return fmt.Sprintf(`
resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = %q
}
module "web" {
  source      = "./modules/host"
  name        = "web"
  region      = "DE"
  size        = "cpu-regular-2vcpu-4gb"
  flake       = "%s#web"
  ssh_key_ids = [cloudless_ssh_key.operator.id]
  ssh         = { private_key_file = %q }
}`, key.Public, flake, key.File)
}

// emptyPlan prepares a plan that fails if it finds a change.
func emptyPlan(w *tftest.Workspace) *exec.Cmd { return w.Command("plan", "-detailed-exitcode") }

func nixCommand(store *testhost.Store, args ...string) *exec.Cmd {
	return store.Command("nix", append([]string{"--extra-experimental-features", "nix-command flakes"}, args...)...)
}

// timeCommand measures a command that must succeed. Its CPU time includes the provider's, and that of Nix.
func timeCommand(b *testing.B, method string, cmd *exec.Cmd) bench.Run {
	earlierChildren := children()
	start := time.Now()
	out, err := cmd.CombinedOutput()
	took := time.Since(start)
	if err != nil {
		b.Fatalf("%s: %v\n%s", method, err, out)
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime() + waitForOrphans(b, earlierChildren)
	run := bench.Run{Seconds: took.Seconds(), CPUSeconds: cpu.Seconds()}
	fmt.Fprintf(os.Stdout, "  %-24s %-35s %7.2f s %7.2f s CPU\n",
		path.Base(b.Name()), method, run.Seconds, run.CPUSeconds)
	return run
}

// medianOfFive repeats a run that is too short to be steady.
func medianOfFive(measure func() bench.Run) bench.Run {
	var runs [5]bench.Run
	for i := range runs {
		runs[i] = measure()
	}
	slices.SortFunc(runs[:], func(x, y bench.Run) int { return cmp.Compare(x.CPUSeconds, y.CPUSeconds) })
	return runs[len(runs)/2]
}
