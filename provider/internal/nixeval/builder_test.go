package nixeval

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

const configurations = `
  web = nixosSystem (_: { diskScript = "true"; });
  "web.example.org" = nixosSystem (_: { name = "dotted"; });
  "it's \"\${odd}\"" = nixosSystem (_: { name = "odd"; });
  echo = nixosSystem ({ terraform }: { files.text = terraform.text; });
  broken = nixosSystem (_: { name = throw "nginx needs a certificate"; });
  forgetful = nixosSystem (_: import (./. + "/new file.nix"));
  foreign = nixosSystem (_: { buildSystem = "riscv64-linux"; });
  failing = nixosSystem (_: { references = [ (derivation {
    name = "failing"; system = import ./platform.nix; builder = "${./busybox}/busybox";
    args = [ "sh" "-c" "echo no compiler; exit 1" ];
  }) ]; });
  warned = nixosSystem (_: builtins.trace "warning: stateVersion is not set" { });
  wordy = nixosSystem (_: builtins.trace "warning: Two lines,\nlogged." {
    warnings = [ "Two lines,\nlogged." "Not logged, as under Lix." ];
  });
  impure = nixosSystem (_: { name = builtins.getEnv "FLAVOUR"; });
`

// A fixture is a user's repository, home and private store.
type fixture struct {
	*testing.T
	dir     string
	store   *testhost.Store
	builder *Builder
}

func newFixture(t *testing.T, nix testhost.Nix, folder string) *fixture {
	home := testhost.TempDir(t)
	t.Setenv("HOME", home)
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("XDG_CACHE_HOME", filepath.Join(home, "cache"))
	t.Setenv("XDG_DATA_HOME", filepath.Join(home, "data"))
	// Most tests evaluate each flake once, so the cache would only slow them down.
	t.Setenv(cacheVariable, "off")
	f := &fixture{T: t, dir: filepath.Join(home, folder), store: testhost.NewStore(t, nix)}
	for _, variable := range f.store.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	testflake.Write(t, f.dir, configurations)
	f.newRun()
	return f
}

func eachNix(t *testing.T, test func(f *fixture)) {
	for name, nix := range testhost.Nixes() {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nix, "infra")
			testflake.Track(t, f.dir)
			test(f)
		})
	}
}

func (f *fixture) newRun() {
	f.builder = NewBuilder(2)
}

func (f *fixture) try(flake string, req Request) (System, error) {
	f.Helper()
	var err error
	req.Flake, err = ParseFlake(flake)
	testenv.Must(f, err)
	return f.builder.System(f.Context(), req)
}

func (f *fixture) system(flake string, req Request) System {
	f.Helper()
	system, err := f.try(flake, req)
	testenv.Must(f, err)
	return system
}

// fails expects an error with all the wanted texts, and returns its message.
func (f *fixture) fails(flake string, req Request, wanted ...string) string {
	f.Helper()
	_, err := f.try(flake, req)
	for _, text := range wanted {
		if err == nil || !strings.Contains(err.Error(), text) {
			f.Errorf("%s: got %v, want an error with %q", flake, err, text)
		}
	}
	return fmt.Sprint(err)
}

func (f *fixture) has(path nixstore.Path) bool { return exists(f.store.Path(string(path))) }

func text(t *testing.T, text string) []byte {
	values, err := json.Marshal(map[string]string{"text": text})
	testenv.Must(t, err)
	return values
}

func TestBuildsWhatNixWould(t *testing.T) {
	eachNix(t, func(f *fixture) {
		evaluated := f.system(f.dir+"#web", Request{Installer: true})
		if f.has(evaluated.Path) || f.has(evaluated.DiskScript) || !f.has(evaluated.Derivation) {
			f.Errorf("evaluating must leave only the derivation of %+v", evaluated)
		}
		built := f.system(f.dir+"#web", Request{Build: true, Installer: true})
		wanted := f.store.Run("nix", "--extra-experimental-features", "nix-command flakes", "eval", "--raw",
			f.dir+"#nixosConfigurations.web.config.system.build.toplevel")
		samePath := string(built.Path) == wanted && built.Path == evaluated.Path
		if !samePath || !f.has(built.Path) || !f.has(built.DiskScript) {
			f.Errorf("built %+v and evaluated %+v, want %s", built, evaluated, wanted)
		}
	})
}

func TestAnyStringSurvives(t *testing.T) {
	const odd = "\"a\" 'b' ''c'' ${d} $${e} \\${f} \\n \\\\ \r\n\r\t\x01\x7f " +
		"<&> %s é 日本 🙂 \u2028 /nix/store/x $"
	eachNix(t, func(f *fixture) {
		for _, wanted := range []string{odd, strings.Repeat("$", inlineLimit-20), strings.Repeat(odd, 10_000)} {
			system := f.system(f.dir+"#echo", Request{Build: true, Values: text(t, wanted)})
			got, err := os.ReadFile(filepath.Join(f.store.Path(string(system.Path)), "text"))
			if err != nil || string(got) != wanted {
				f.Errorf("a text of %d bytes came back as %.200q (%v)", len(wanted), got, err)
			}
		}
		f.fails(f.dir+"#echo", Request{Values: make([]byte, MaxValuesSize+1)}, "the limit is 16 MiB")
		if untracked, err := gitFiles(f.Context(), f.dir, "--others"); err != nil || len(untracked) > 0 {
			f.Errorf("the repository gained %q (%v)", untracked, err)
		}
	})
}

func TestNamesMayHoldDotsAndQuotes(t *testing.T) {
	eachNix(t, func(f *fixture) {
		for name, wanted := range map[string]string{
			`web.example.org`: "dotted", `"web.example.org"`: "dotted", `it's "${odd}"`: "odd",
		} {
			if path := f.system(f.dir+"#"+name, Request{}).Path; !strings.Contains(path.Name(), wanted) {
				f.Errorf("%s gave %s", name, path)
			}
		}
	})
}

func TestFoldersMayHaveAnyName(t *testing.T) {
	for name, nix := range testhost.Nixes() {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nix, "My Café/the flake")
			wanted := f.system("~/My Café/the flake#web", Request{}).Path
			same := func(flake string) {
				if got := f.system(flake, Request{}).Path; got != wanted {
					t.Errorf("%s gave %s, want %s", flake, got, wanted)
				}
			}
			same("path:~/My Café/the flake#web")
			testflake.Track(t, filepath.Dir(f.dir))
			t.Chdir(filepath.Dir(f.dir))
			same("the flake#web")
			t.Chdir(filepath.Join(f.dir, "stand-in"))
			same(".#web")
			testenv.WriteFile(t, filepath.Join(f.dir, "new file.nix"), "{ }")
			f.fails(".#forgetful", Request{}, "git add 'the flake/new file.nix'")
		})
	}
}

func TestFailuresNameTheirCauseAndCure(t *testing.T) {
	eachNix(t, func(f *fixture) {
		f.fails(f.dir+"#wbe", Request{}, `no NixOS configuration named "wbe"`, "warned, web, web.example.org, wordy.")
		f.fails(f.dir, Request{}, "Name a configuration", "web.example.org")
		f.fails(f.dir+"#nixosConfigurations.web", Request{}, f.dir+`#web".`)
		f.fails(f.dir+`#nixosConfigurations."a.b".config.system.build.toplevel`, Request{}, f.dir+`#a.b".`)
		f.fails(
			f.dir+"#foreign",
			Request{Build: true, Arguments: []string{"--builders", "@/dev/null"}},
			"trusted-users",
		)
		f.fails(f.dir+"/nowhere#web", Request{}, "nowhere does not exist")
		f.fails(f.dir+"#broken", Request{}, "nginx needs a certificate")
		f.fails(f.dir+"#echo", Request{}, "Set `values`")
		f.fails(f.dir+"#warned", Request{Installer: true}, "import nixosModules.fluence")
		f.fails(
			f.dir+"#foreign",
			Request{Build: true},
			"cannot build the system, which is for riscv64-linux",
			"build_on_target = true",
		)
		f.fails(f.dir+"#failing", Request{Build: true}, "no compiler")

		if message := f.fails(f.dir+"#forgetful", Request{}, "new file.nix"); strings.Contains(message, "git add") {
			f.Errorf("a file that does not exist got the hint: %s", message)
		}
		testenv.WriteFile(f, filepath.Join(f.dir, "new file.nix"), "{ }")
		f.fails(f.dir+"#forgetful", Request{}, "git add 'new file.nix'")
		testenv.WriteFile(f, filepath.Join(f.dir, "other", "flake.nix"), "{ outputs = _: { }; }")
		f.fails(f.dir+"/other#web", Request{}, "git add other/flake.nix")
		testflake.Track(f, f.dir)
		f.fails(f.dir+"/other#web", Request{}, "no nixosConfigurations output")
	})
}

func TestArgumentsAndWarningsPassThrough(t *testing.T) {
	eachNix(t, func(f *fixture) {
		f.Setenv("FLAVOUR", "salty")
		impure := Request{Build: true, Arguments: []string{"--impure"}}
		if path := f.system(f.dir+"#impure", impure).Path; !strings.Contains(path.Name(), "salty") {
			f.Errorf("--impure gave %s", path)
		}
		path := f.system(f.dir+"#impure", Request{Values: []byte("{}")}).Path
		if strings.Contains(path.Name(), "salty") {
			f.Errorf("values made the evaluation impure: %s", path)
		}
		warnings := f.system(f.dir+"#warned", Request{}).Warnings
		if len(warnings) != 1 || warnings[0] != "stateVersion is not set" {
			f.Errorf("got the warnings %q", warnings)
		}
		warnings = f.system(f.dir+"#wordy", Request{}).Warnings
		if !slices.Equal(warnings, []string{"Two lines,\nlogged.", "Not logged, as under Lix."}) {
			f.Errorf("got the warnings %q", warnings)
		}
	})
}

func TestInputsAndSettingsOfTheFlake(t *testing.T) {
	eachNix(t, func(f *fixture) {
		inputs := testhost.TempDir(f)
		for _, name := range []string{"stable", "patched"} {
			testenv.WriteFile(f, filepath.Join(inputs, name, "flake.nix"), `{ outputs = _: { name = "`+name+`"; }; }`)
		}
		testenv.WriteFile(f, filepath.Join(f.dir, "flake.nix"), `{
		  inputs.base.url = "path:`+inputs+`/stable";
		  nixConfig = { max-jobs = 0; builders = ""; };
		  outputs = { base, ... }: { nixosConfigurations.web.config.system.build.toplevel = derivation {
		    inherit (base) name; system = import ./platform.nix; builder = "${./busybox}/busybox";
		    args = [ "sh" "-c" "echo >$out" ];
		  }; };
		}`)
		unlocked := f.system(f.dir+"#web", Request{})
		reported := len(unlocked.Warnings) == 1 && strings.Contains(unlocked.Warnings[0], "nix flake lock")
		if !reported || exists(filepath.Join(f.dir, "flake.lock")) {
			f.Errorf("a missing lock file must be reported and not written; got %q", unlocked.Warnings)
		}
		f.fails(
			f.dir+"#web",
			Request{Build: true, Arguments: []string{"--accept-flake-config"}},
			"cannot build the system",
		)

		override := Request{Build: true, Arguments: []string{"--override-input", "base", inputs + "/patched"}}
		if system := f.system(f.dir+"#web", override); system.Path.Name() != "patched" || len(system.Warnings) > 0 {
			f.Errorf("the override gave %+v", system)
		}
		testenv.WriteFile(f, filepath.Join(inputs, "patched", "prod.tfvars"), "")
		f.fails(f.dir+"#web", override, "--override-input", "prod.tfvars")
	})
}

func commit(t testing.TB, dir string) {
	testflake.Track(t, dir)
	testrepo.Git(t, dir, "-c", "user.name=a", "-c", "user.email=a@example.org", "commit", "--message", "files")
}

func TestCachesOfAFlakeAreUsedWheneverNixWouldUseThem(t *testing.T) {
	eachNix(t, func(f *fixture) {
		// No machine can build this system, so only the cache can supply it.
		cache := "file://" + testhost.TempDir(f) + "?trusted=1"
		testenv.WriteFile(f, filepath.Join(f.dir, "site", "flake.nix"), `{
		  nixConfig.extra-substituters = [ "`+cache+`" ];
		  outputs = _: { nixosConfigurations.web.config.system.build.toplevel = derivation {
		    name = "cached"; system = "none"; builder = "/none";
		  }; };
		}`)
		commit(f, f.dir)
		testrepo.Git(f, f.dir, "branch", "release")
		archive := filepath.Join(testhost.TempDir(f), "flake.tar.gz")
		testrepo.Git(f, f.dir, "archive", "--prefix=top/", "--output", archive, "HEAD:site")
		local := f.dir + "/site#web"
		path := string(f.system(local, Request{}).Path)
		other := testhost.NewStore(f, f.store.Nix)
		other.Add(testhost.Package{Path: path})
		other.Run("nix", "--extra-experimental-features", "nix-command", "copy", "--to", cache, path)

		fetches := func(flake string, arguments ...string) {
			f.Helper()
			// Nix turns its caches off on a machine without a network, unless told otherwise.
			f.system(flake, Request{Build: true, Arguments: append(arguments, "--substitute")})
			f.store.Run("nix-store", "--delete", "--ignore-liveness", path)
		}
		refuses := func(arguments ...string) {
			f.Helper()
			f.fails(
				local,
				Request{Build: true, Arguments: append(arguments, "--substitute")},
				"cannot build the system",
			)
		}
		// Without a folder for roots, the system can be deleted after each build.
		f.Setenv("XDG_STATE_HOME", os.DevNull)
		refuses()
		fetches(local, "--option", "accept-flake-config", "true")

		answers := filepath.Join(os.Getenv("XDG_DATA_HOME"), "nix", "trusted-settings.json")
		testenv.WriteFile(f, answers, `{"extra-substituters": {"`+cache+`": false, "file:///other": true}}`)
		refuses()
		testenv.WriteFile(f, answers, `{"extra-substituters": {"`+cache+`": true}}`)
		fetches(local)
		testenv.Must(f, os.Remove(answers))

		f.Setenv("NIX_CONFIG", testenv.NixConfig+"experimental-features = flakes\naccept-flake-config = true")
		refuses("--no-accept-flake-config")
		fetches(local)
		evaluated := f.system(local, Request{Arguments: []string{"--substitute"}})
		_, err := f.builder.Realise(f.Context(), evaluated.Derivation, nil)
		testenv.Must(f, err)
		f.store.Run("nix-store", "--delete", "--ignore-liveness", path)
		fetches("file://" + archive + "#web")
		testenv.Must(f, os.Remove(filepath.Join(f.dir, "site", "flake.nix")))
		fetches("git+file://" + f.dir + "?ref=release&dir=site#web")
	})
}

func TestHabitsFromOtherToolsGetAHint(t *testing.T) {
	eachNix(t, func(f *fixture) {
		testenv.WriteFile(f, filepath.Join(f.dir, ".gitignore"), ".terragrunt-cache\nnew*\n")
		testenv.WriteFile(f, filepath.Join(f.dir, "new file.nix"), "{ }")
		f.fails(f.dir+"#forgetful", Request{}, "git add --force 'new file.nix'")

		plain := filepath.Dir(testenv.WriteFile(f, filepath.Join(testhost.TempDir(f), "configuration.nix"), "{ }"))
		f.fails(plain+"#web", Request{}, "no flake.nix", "nixos-config="+plain+"/configuration.nix", "`system`")

		store := filepath.Join(testhost.TempDir(f), "root")
		system := f.system(f.dir+"#web", Request{Build: true, Arguments: []string{"--store", store}})
		if len(system.Warnings) != 1 || !strings.Contains(system.Warnings[0], "NIX_REMOTE="+store) {
			f.Errorf("--store gave the warnings %q", system.Warnings)
		}

		copied := filepath.Join(f.dir, "live", ".terragrunt-cache", "a", "b")
		testenv.WriteFile(f, filepath.Join(copied, "flake.nix"), "{ outputs = _: { }; }")
		f.Chdir(copied)
		for _, flake := range []string{".#web", "../nixos#web"} {
			if message := f.fails(
				flake,
				Request{},
				`"${get_repo_root()}#web"`,
			); strings.Contains(
				message,
				"`git add .",
			) {
				f.Errorf("the copy is to be added to git: %s", message)
			}
		}
	})
}

func TestTheSystemsOfRecentPlansSurviveGarbageCollection(t *testing.T) {
	f := newFixture(t, testhost.Nix{}, "infra")
	build := func(value string) nixstore.Path {
		return f.system(f.dir+"#echo", Request{Build: true, Values: text(t, value)}).Path
	}
	kept := func(paths []nixstore.Path) (count int) {
		f.store.CollectGarbage()
		for _, path := range paths {
			if f.has(path) {
				count++
			}
		}
		return count
	}

	var fleet, later []nixstore.Path
	for host := range keptRuns + 1 {
		fleet = append(fleet, build(fmt.Sprint("host ", host)))
	}
	for plan := range keptRuns {
		if plan == keptRuns-1 && kept(fleet) != len(fleet) {
			t.Fatalf("the fleet of a saved plan was collected after %d more plans", plan)
		}
		f.newRun()
		later = append(later, build(fmt.Sprint("plan ", plan)))
	}
	if old, recent := kept(fleet), kept(later); old != 0 || recent != keptRuns {
		t.Errorf("%d systems of the oldest plan and %d of the %d later ones remain", old, recent, keptRuns)
	}
}

func TestARootThatCannotBeMadeIsAWarning(t *testing.T) {
	f := newFixture(t, testhost.Nix{}, "infra")
	t.Setenv("XDG_STATE_HOME", filepath.Join(f.dir, "flake.nix"))
	system := f.system(f.dir+"#web", Request{Build: true})
	if !f.has(system.Path) || len(system.Warnings) != 1 || !strings.Contains(system.Warnings[0], "XDG_STATE_HOME") {
		t.Errorf("got %+v", system)
	}
}
