package nixstore_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	m.Run()
}

var (
	library = testhost.Package{
		Path:  testhost.StorePath("library-1.0", ""),
		Files: map[string]testhost.File{"share/version": {Contents: []byte("1.0")}},
	}
	top = testhost.Package{
		Path:       testhost.StorePath("top", ""),
		References: []string{library.Path},
		Files: map[string]testhost.File{
			"nixos-version":    {Contents: []byte("26.11")},
			"specialisation/a": {Target: library.Path},
			"relative":         {Target: "specialisation/a/share"},
			"loop":             {Target: "loop"},
			"outside":          {Target: "/etc/passwd"},
		},
	}
	libraryPath, topPath = nixstore.Path(library.Path), nixstore.Path(top.Path)
	absent               = nixstore.Path(testhost.StorePath("absent", ""))
)

func open(t *testing.T, s *testhost.Store, env ...string) nixstore.Store {
	return nixstore.Store{
		Program: s.Nix.Program(t, "nix-store"),
		Env:     slices.Concat(s.Env(), []string{"HOME=" + t.TempDir()}, env),
	}
}

func withEachNix(t *testing.T, test func(*testing.T, *testhost.Store)) {
	for name, nix := range testhost.Nixes() {
		t.Run(name, func(t *testing.T) {
			s := testhost.NewStore(t, nix)
			s.Add(library, top)
			test(t, s)
		})
	}
}

// startDaemon serves a store as a multi-user installation does.
func startDaemon(t *testing.T, s *testhost.Store) nixstore.Store {
	socket := filepath.Join(testhost.TempDir(t), "socket")
	daemon := s.Command("nix-daemon", "--store", s.Root)
	daemon.Env = append(daemon.Env, "NIX_DAEMON_SOCKET_PATH="+socket)
	testenv.Must(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() })
	store := open(t, s, "NIX_REMOTE=unix://"+socket+"?root="+s.Root)
	testhost.Eventually(t, "the daemon answers", func() bool {
		_, err := store.Has(t.Context(), topPath)
		return err == nil
	})
	return store
}

func TestAClosureIsReadFromAChrootStoreAndThroughTheDaemon(t *testing.T) {
	withEachNix(t, func(t *testing.T, s *testhost.Store) {
		for _, store := range []nixstore.Store{open(t, s), startDaemon(t, s)} {
			session, err := store.Open(t.Context())
			testenv.Must(t, err)
			defer session.Close()
			_, err = session.Closure(topPath, absent)
			if missing, ok := errors.AsType[*nixstore.MissingError](err); !ok || missing.Path != absent {
				t.Errorf("a missing path gives %v", err)
			}

			infos, err := session.Closure(topPath)
			if err != nil || !slices.Equal(nixstore.Paths(infos), []nixstore.Path{libraryPath, topPath}) {
				t.Fatalf("got %v, %v", infos, err)
			}
			next := session.Dump(nixstore.Paths(infos))
			for _, info := range infos {
				size, err := io.Copy(io.Discard, next())
				hash := s.Run("nix-store", "--query", "--hash", string(info.Path))
				if err != nil || size != info.NarSize || info.NarHash != hash {
					t.Errorf("%+v has an archive of %d bytes: %v", info, size, err)
				}
			}
		}
	})
}

func TestFilesAreReadThroughLinksInAChrootStore(t *testing.T) {
	withEachNix(t, func(t *testing.T, s *testhost.Store) {
		store := open(t, s)
		for name, want := range map[string]string{"nixos-version": "26.11", "relative/version": "1.0"} {
			if got, err := store.ReadFile(t.Context(), topPath, name); err != nil || string(got) != want {
				t.Errorf("%s holds %q, %v", name, got, err)
			}
		}
		for name, want := range map[string]bool{
			"specialisation": true, "nixos": false, "nixos-version/x": false, "outside": false,
		} {
			if got, err := store.Exists(t.Context(), topPath, name); err != nil || got != want {
				t.Errorf("%s exists: %v, %v", name, got, err)
			}
		}
		if _, err := store.ReadFile(t.Context(), topPath, "specialisation"); err == nil {
			t.Error("a folder was read as a file")
		}
		if _, err := store.Exists(t.Context(), absent, "x"); !errors.As(err, new(*nixstore.MissingError)) {
			t.Errorf("a missing path gives %v", err)
		}
	})
}

func TestASharedStoreStartsNixOnce(t *testing.T) {
	withEachNix(t, func(t *testing.T, s *testhost.Store) {
		store, starts := open(t, s), filepath.Join(t.TempDir(), "starts")
		store.Program = testenv.WriteFile(t, starts+".sh", "#!/bin/sh\necho >>"+starts+"\nexec "+store.Program+` "$@"`)
		testenv.Must(t, os.Chmod(store.Program, 0o755))
		store, done := store.Shared()
		defer done()

		testenv.Must(t, store.Fetch(t.Context(), topPath))
		if got, err := store.ReadFile(t.Context(), topPath, "relative/version"); err != nil || string(got) != "1.0" {
			t.Errorf("the file holds %q, %v", got, err)
		}
		if closure, err := store.Closure(t.Context(), topPath); err != nil || len(closure) != 2 {
			t.Errorf("the closure is %v, %v", closure, err)
		}
		if lines, err := os.ReadFile(starts); err != nil || len(lines) != 1 {
			t.Errorf("nix-store started %d times: %v", len(lines), err)
		}
	})
}

func TestLinksResolveToStorePaths(t *testing.T) {
	s := testhost.NewStore(t, testhost.Nix{})
	s.Add(library, top)
	store := open(t, s)
	t.Chdir(t.TempDir())
	for link, target := range map[string]string{
		"result": top.Path, "again": "./result", "stale": string(absent), "here": ".", "loop": "loop",
	} {
		testenv.Must(t, os.Symlink(target, link))
	}
	for name, want := range map[string]nixstore.Path{
		top.Path: topPath, top.Path + "/": topPath, "here/again": topPath, "stale": absent,
		"result/specialisation/a": libraryPath,
	} {
		if got, err := store.Resolve(t.Context(), name); err != nil || got != want {
			t.Errorf("%s gives %s, %v", name, got, err)
		}
	}
	for name, want := range map[string]string{
		"here": "neither a store path", "/nix/store/short-hash": "neither a store path",
		top.Path + "/nixos-version": "neither a store path",
		"loop":                      "too many levels", "nothing": fs.ErrNotExist.Error(),
	} {
		if got, err := store.Resolve(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %s, %v", name, got, err)
		}
	}
}

func TestAMissingPathIsFetchedFromTheCaches(t *testing.T) {
	withEachNix(t, func(t *testing.T, s *testhost.Store) {
		cache := "file://" + t.TempDir() + "?compression=none"
		s.Run("nix", "--extra-experimental-features", "nix-command", "copy", "--to", cache, top.Path)
		settings := strings.Join([]string{testenv.NixConfig, "require-sigs = false", "substituters = " + cache}, "\n")
		store := open(t, testhost.NewStore(t, s.Nix), "NIX_CONFIG="+settings)
		store, done := store.Shared()
		defer done()

		testenv.Must(t, store.Fetch(t.Context(), topPath))
		for _, path := range []nixstore.Path{topPath, libraryPath} {
			if has, err := store.Has(t.Context(), path); !has {
				t.Errorf("%s was not fetched: %v", path, err)
			}
		}
		if err := store.Fetch(t.Context(), absent); !errors.As(err, new(*nixstore.MissingError)) {
			t.Errorf("a path in no cache gives %v", err)
		}
	})
}

func TestAStoreThatCannotBeOpenedSaysWhy(t *testing.T) {
	_, err := nixstore.Store{Env: []string{"NIX_REMOTE=nonsense://"}}.Has(t.Context(), topPath)
	if err == nil || !strings.Contains(err.Error(), "nonsense") {
		t.Errorf("got %v", err)
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := (nixstore.Store{}).Has(t.Context(), topPath); !errors.Is(err, nixstore.ErrNoNix) {
		t.Errorf("without Nix: %v", err)
	}
}

func TestRootsAreBoundedByCountAndAge(t *testing.T) {
	withEachNix(t, func(t *testing.T, s *testhost.Store) {
		t.Setenv("XDG_STATE_HOME", t.TempDir())
		var paths []nixstore.Path
		for _, name := range []string{"a", "b", "c"} {
			paths = append(paths, nixstore.Path(s.Add(testhost.Package{Path: testhost.StorePath(name, "")})))
		}
		survivors := func() []nixstore.Path {
			s.CollectGarbage()
			return slices.DeleteFunc(slices.Clone(paths), func(path nixstore.Path) bool {
				_, err := os.Stat(s.Path(string(path)))
				return err != nil
			})
		}
		roots := nixstore.Roots{
			Store:  open(t, s),
			Kind:   "test",
			Owner:  "../any text",
			Limit:  1,
			MaxAge: time.Hour,
			Batch:  time.Now(),
		}
		testenv.Must(t, roots.Keep(t.Context(), paths...))
		if got := survivors(); len(got) != 3 {
			t.Errorf("of one batch, only %v survive", got)
		}

		roots.Batch, roots.Limit = time.Time{}, 2
		testenv.Must(t, roots.Keep(t.Context(), paths[2], paths[1]))
		if got := survivors(); !slices.Equal(got, paths[1:]) || !slices.Equal(roots.Paths(), paths[1:]) {
			t.Errorf("%v survive, and %v are listed", got, roots.Paths())
		}

		owners, err := filepath.Glob(os.Getenv("XDG_STATE_HOME") + "/cloudless/*/test/*")
		testenv.Must(t, err)
		testenv.Must(t, os.Chtimes(owners[0], time.Time{}, time.Now().Add(-2*time.Hour)))
		roots.Owner = "another"
		testenv.Must(t, roots.Keep(t.Context(), paths[2]))
		if got := survivors(); !slices.Equal(got, paths[2:]) {
			t.Errorf("after one owner has expired, %v survive", got)
		}
	})
}
