package nixeval

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// tracedFlake names its system after an expression, and says in Nix's log when it is evaluated.
const tracedFlake = `{
  %s
  outputs = { self, ... }@inputs: let
    system = terraform: {
      extendModules = extension: system extension.specialArgs.terraform;
      config.warnings = [ "about ${terraform.text}" ];
      config.system.build.toplevel = builtins.trace "evaluated" (derivation {
        name = %s; system = "none"; builder = "/none";
      });
    };
  in { nixosConfigurations = { web = system { text = "web"; }; db = system { text = "db"; }; }; };
}`

// A cacheFixture has a flake of a few lines, which keeps the many runs of Nix short.
type cacheFixture struct {
	*fixture
	name string
}

func eachNixWithCache(t *testing.T, test func(f *cacheFixture)) {
	for name, nix := range testhost.Nixes() {
		t.Run(name, func(t *testing.T) {
			f := &cacheFixture{fixture: newFixture(t, nix, "unused"), name: "web"}
			f.dir = filepath.Join(filepath.Dir(f.dir), "infra")
			t.Setenv(cacheVariable, "")
			test(f)
		})
	}
}

func (f *cacheFixture) write(name, content string) {
	testenv.WriteFile(f, filepath.Join(f.dir, name), content)
}

func (f *cacheFixture) writeFlake(attributes, systemName string) {
	f.write("flake.nix", fmt.Sprintf(tracedFlake, attributes, systemName))
	testflake.Track(f, f.dir)
}

// plan asks for the system in a new run, and expects its name and whether Nix evaluated it.
func (f *cacheFixture) plan(after string, req Request, wantedName string, wantedEvaluation bool) System {
	f.Helper()
	var log []string
	onLine := req.Log
	req.Log = func(line string) {
		log = append(log, line)
		if onLine != nil {
			onLine(line)
		}
	}
	f.newRun()
	system := f.system(f.dir+"#"+f.name, req)
	evaluated := slices.Contains(log, "trace: evaluated")
	if system.Path.Name() != wantedName || evaluated != wantedEvaluation || !f.has(system.Derivation) {
		f.Errorf("after %s: got %s, evaluated: %t; want %s, evaluated: %t, and its derivation\n%s",
			after, system.Path, evaluated, wantedName, wantedEvaluation, strings.Join(log, "\n"))
	}
	return system
}

func (f *cacheFixture) evaluates(after string, req Request, wantedName string) System {
	f.Helper()
	return f.plan(after, req, wantedName, true)
}

func (f *cacheFixture) reuses(after string, req Request, wantedName string) System {
	f.Helper()
	return f.plan(after, req, wantedName, false)
}

func TestTheCacheFollowsTheFlakeAndTheRequest(t *testing.T) {
	eachNixWithCache(t, func(f *cacheFixture) {
		f.write("name", "one")
		f.writeFlake("", `"${builtins.readFile ./name}-${toString (self.revCount or 0)}-${terraform.text}"`)
		commit(f, f.dir)
		first := f.evaluates("nothing", Request{}, "one-1-web")
		f.write("untracked", "")
		again := f.reuses("a file that Nix cannot see", Request{}, "one-1-web")
		if !reflect.DeepEqual(again, first) || !slices.Equal(again.Warnings, []string{"about web"}) {
			f.Errorf("the cache gave %+v, want %+v with its warning", again, first)
		}
		testrepo.Git(f, f.dir, "-c", "user.name=a", "-c", "user.email=a@example.org",
			"commit", "--allow-empty", "--message", "nothing")
		f.evaluates("a commit of the same files", Request{}, "one-2-web")

		f.write("name", "two")
		f.evaluates("an edit", Request{}, "two-0-web")
		f.reuses("no change to a dirty tree", Request{}, "two-0-web")
		editWhileEvaluating := Request{Log: func(line string) {
			if line == "trace: evaluated" {
				f.write("name", "ten")
			}
		}}
		f.write("name", "six")
		f.evaluates("an edit of the same size to a dirty tree", editWhileEvaluating, "six-0-web")
		f.write("name", "six")
		f.evaluates("an evaluation during which the flake changed", Request{}, "six-0-web")

		f.name = "db"
		f.evaluates("a change of name", Request{}, "six-0-db")
		f.evaluates("new values", Request{Values: text(t, "private")}, "six-0-private")
		f.evaluates("other values", Request{Values: text(t, "other")}, "six-0-other")
		f.reuses("the earlier values", Request{Values: text(t, "private")}, "six-0-private")
		f.fails(f.dir+"#db", Request{Installer: true}, "no system.build.diskoScript")

		testenv.Must(f, os.RemoveAll(filepath.Join(os.Getenv("HOME"), ".local", "state")))
		f.store.CollectGarbage()
		f.evaluates("a garbage collection", Request{}, "six-0-db")

		f.Setenv(cacheVariable, " Off ")
		f.evaluates("switching the cache off", Request{}, "six-0-db")
		f.Setenv(cacheVariable, "never")
		f.fails(f.dir+"#db", Request{}, cacheVariable, "on or off")
	})
}

func TestTheCacheFollowsInputs(t *testing.T) {
	eachNixWithCache(t, func(f *cacheFixture) {
		outside := testhost.TempDir(f)
		input := func(dir, name string) {
			testenv.WriteFile(f, filepath.Join(dir, "flake.nix"), `{ outputs = _: { name = "`+name+`"; }; }`)
		}
		lock := func() {
			testenv.Must(f, os.RemoveAll(filepath.Join(f.dir, "flake.lock")))
			f.store.Run("nix", "--extra-experimental-features", "nix-command flakes", "flake", "lock", f.dir)
			testflake.Track(f, f.dir)
		}
		input(outside+"/base", "a")
		input(f.dir+"/inner", "x")
		f.writeFlake(`inputs.base.url = "path:`+outside+`/base"; inputs.inner.url = "path:./inner";`,
			"inputs.base.name + inputs.inner.name")
		f.evaluates("nothing", Request{}, "ax")
		if again := f.reuses("no change", Request{}, "ax"); !strings.Contains(fmt.Sprint(again), "nix flake lock") {
			f.Errorf("the missing lock file is no longer reported: %q", again.Warnings)
		}
		input(outside+"/base", "b")
		f.evaluates("a change to an input that is not locked", Request{}, "bx")
		input(f.dir+"/inner", "y")
		f.evaluates("a change to a relative input", Request{}, "by")
		lock()
		f.evaluates("locking", Request{}, "by")
		input(outside+"/base", "c")
		f.reuses("a change that the lock file keeps out", Request{}, "by")
		lock()
		f.evaluates("an update of the lock file", Request{}, "cy")

		override := Request{Arguments: []string{"--override-input", "base", outside + "/fork"}}
		input(outside+"/fork", "d")
		testflake.Track(f, outside+"/fork")
		f.evaluates("an override", override, "dy")
		f.reuses("the same override", override, "dy")
		input(outside+"/fork", "e")
		f.evaluates("an edit to the override's dirty tree", override, "ey")
	})
}

func TestTheCacheFollowsSettingsAndKeepsNothingImpure(t *testing.T) {
	eachNixWithCache(t, func(f *cacheFixture) {
		const name = `"with-" + builtins.getEnv "FLAVOUR"`
		f.writeFlake("", name)
		f.evaluates("nothing", Request{}, "with-")
		f.Setenv("FLAVOUR", "salt")
		f.Setenv("NIX_CONFIG", testenv.NixConfig+"access-tokens = example.org=new")
		f.reuses("changes that a pure evaluation cannot see", Request{}, "with-")
		f.Setenv("NIX_ABORT_ON_WARN", "1")
		f.evaluates("a change to Nix's environment", Request{}, "with-")
		f.Setenv("NIX_CONFIG", testenv.NixConfig+"allow-import-from-derivation = false")
		f.evaluates("a change to nix.conf", Request{}, "with-")
		f.evaluates("a new argument", Request{Arguments: []string{"--allow-import-from-derivation"}}, "with-")

		for _, flavour := range []string{"salt", "lime"} {
			f.Setenv("FLAVOUR", flavour)
			f.evaluates("--impure", Request{Arguments: []string{"--impure"}}, "with-"+flavour)
		}

		f.writeFlake("", fmt.Sprintf(`builtins.exec [ "cat" %q ]`, filepath.Join(f.dir, "..", "word")))
		f.Setenv("NIX_CONFIG", testenv.NixConfig+"allow-unsafe-native-code-during-evaluation = true")
		for _, word := range []string{"one", "two"} {
			f.write("../word", quote(word))
			f.evaluates("running a program", Request{}, word)
		}

		f.Setenv("NIX_CONFIG", testenv.NixConfig+"experimental-features = flakes\naccept-flake-config = true")
		f.writeFlake("nixConfig.pure-eval = false;", `"any"`)
		f.evaluates("a nixConfig that allows anything", Request{}, "any")
		f.evaluates("a nixConfig that allows anything", Request{}, "any")
	})
}

func TestEverySpellingOfAnImpureArgumentCounts(t *testing.T) {
	for args, wanted := range map[string]bool{
		"--show-trace --override-input a ./store --max-jobs 4": true,
		"--no-pure-eval":            false,
		"--option pure-eval false":  false,
		"--extra-plugin-files a.so": false,
		"--eval-store /tmp/store":   false,
		"-L --refresh":              false,
	} {
		if got := allowsReuse(strings.Fields(args)); got != wanted {
			t.Errorf("%s: got %t", args, got)
		}
	}
}

// The metadata here is written by hand, for releases of Nix that leave hashes out.
func TestASourceWithoutAHashIsNotCached(t *testing.T) {
	const hashed = `{"type": "git", "narHash": "sha256-a"}`
	for _, c := range []struct {
		flake, input string
		pinned       bool
	}{
		{hashed, `{"locked": {"type": "github", "rev": "abc"}}`, true},
		{hashed, `{"locked": {"type": "path", "path": "./a"}, "parent": []}`, true},
		{hashed, `{"locked": {"type": "path", "path": "./a"}}`, false},
		{hashed, `{"locked": {"type": "path", "path": "/a", "rev": "abc"}}`, false},
		{hashed, `{"locked": {"type": "git", "dirtyRev": "abc-dirty"}}`, false},
		{`{"type": "git", "dirtyRev": "abc-dirty"}`, `{"locked": ` + hashed + `}`, false},
	} {
		metadata := fmt.Appendf(nil, `{"locked": %s, "locks": {"root": "r", "nodes": {"r": {}, "a": %s}}}`,
			c.flake, c.input)
		if err := checkPinned(metadata); (err == nil) != c.pinned {
			t.Errorf("%s: got %v", metadata, err)
		}
	}
}

func TestACacheThatCannotBeWrittenOnlyCostsTime(t *testing.T) {
	f := &cacheFixture{fixture: newFixture(t, testhost.Nix{}, "infra"), name: "web"}
	f.writeFlake("", `"any"`)
	t.Setenv(cacheVariable, "on")
	testenv.WriteFile(t, filepath.Join(os.Getenv("XDG_CACHE_HOME"), "cloudless"), "a file in place of the folder")
	f.evaluates("nothing", Request{}, "any")
}

func entry(warning string) description {
	return description{System: &output{Derivation: "a.drv"}, Warnings: []string{warning}}
}

func TestAnEntryIsPrivateAndDamageIsAMiss(t *testing.T) {
	files := cacheFolder(filepath.Join(t.TempDir(), "cache"))
	key, other := cacheKey{1}, cacheKey{2}
	testenv.Must(t, files.store(key, entry("about a private value")))
	testenv.Must(t, files.store(other, entry("another")))
	sound, err := os.ReadFile(files.file(key))
	if err != nil || bytes.Contains(sound, []byte("private")) {
		t.Fatalf("the entry holds %q (%v)", sound, err)
	}
	misplaced, err := os.ReadFile(files.file(other))
	testenv.Must(t, err)

	damaged := [][]byte{misplaced, make([]byte, maxCacheEntrySize+1)}
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 1
		damaged = append(damaged, flipped, sound[:i])
	}
	var got description
	for _, content := range damaged {
		testenv.WriteFile(t, files.file(key), string(content))
		if files.load(key, &got) {
			t.Fatalf("a damaged entry gave %+v", got)
		}
	}
	testenv.Must(t, files.store(key, entry("anew")))
	if !files.load(key, &got) || !reflect.DeepEqual(got, entry("anew")) {
		t.Errorf("the replaced entry gave %+v", got)
	}
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	files := cacheFolder(t.TempDir())
	used, unused := cacheKey{1}, cacheKey{2}
	for i, key := range []cacheKey{used, unused} {
		testenv.Must(t, files.store(key, entry("old")))
		testenv.Must(t, os.Chtimes(files.file(key), time.Time{}, time.Unix(int64(i+1), 0)))
	}
	for i := range maxCacheEntries - 2 {
		testenv.WriteFile(t, filepath.Join(string(files), fmt.Sprint("partial-", i)), "")
	}
	files.load(used, &description{})
	testenv.Must(t, files.store(cacheKey{3}, entry("new")))
	if files.store(cacheKey{4}, entry(strings.Repeat("a", maxCacheEntrySize))) == nil {
		t.Error("an entry over the limit was stored")
	}
	entries, err := os.ReadDir(string(files))
	testenv.Must(t, err)
	if len(entries) != maxCacheEntries || !exists(files.file(used)) || exists(files.file(unused)) {
		t.Errorf("%d entries remain, want %d without the one that was not used", len(entries), maxCacheEntries)
	}
}

func TestParallelRunsSeeOnlyWholeEntries(t *testing.T) {
	files := cacheFolder(t.TempDir())
	wanted := entry(strings.Repeat("long ", 5000))
	var runs sync.WaitGroup
	for range 8 {
		runs.Go(func() {
			for range 10 {
				var got description
				err := files.store(cacheKey{}, wanted)
				if err != nil || !files.load(cacheKey{}, &got) || !reflect.DeepEqual(got, wanted) {
					t.Errorf("an entry that was just stored is not whole (%v)", err)
				}
			}
		})
	}
	runs.Wait()
}
