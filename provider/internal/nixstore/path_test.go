package nixstore

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const someHash = "0123456789abcdfghijklmnpqrsvwxyz"

var anyPath = rapid.Custom(func(t *rapid.T) Path {
	return Path(rapid.StringMatching(`/nix/store/[0-9a-df-np-sv-z]{32}-[A-Za-z0-9+._?=-]{1,20}`).Draw(t, "path"))
})

func TestAPathIsItsHashAndItsName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path, err := ParsePath(string(anyPath.Draw(t, "path")))
		if err != nil {
			t.Fatal(err)
		}
		name, version := path.Package()
		if version != "" {
			name += "-" + version
		}
		if Dir+"/"+path.Hash()+"-"+name != string(path) || name != path.Name() {
			t.Fatalf("%s has the hash %s and the name %s", path, path.Hash(), name)
		}
	})
}

func TestOnlyAWholeStorePathParses(t *testing.T) {
	good := Dir + "/" + someHash + "-a"
	for _, text := range []string{
		"", Dir, good + "/", good + "/bin", good + "\n", good + " b", good + "$(b)", good + "ä", " " + good,
		"/tmp" + good, Dir + "/" + someHash, Dir + "/" + someHash + "-",
		Dir + "/" + someHash[1:] + "-a", Dir + "/e" + someHash[1:] + "-a",
		good + strings.Repeat("a", 211),
	} {
		if _, err := ParsePath(text); err == nil {
			t.Errorf("%q parses", text)
		}
	}
}

func TestNamesSplitIntoPackageAndVersion(t *testing.T) {
	for name, want := range map[string][2]string{
		"hello-2.12":                {"hello", "2.12"},
		"util-linux-2.41-bin":       {"util-linux", "2.41-bin"},
		"python3.13-requests-2.32":  {"python3.13-requests", "2.32"},
		"unit-nginx.service":        {"unit-nginx.service", ""},
		"nixos-system-web-26.11pre": {"nixos-system-web", "26.11pre"},
	} {
		if pkg, version := Path(Dir + "/" + someHash + "-" + name).Package(); [2]string{pkg, version} != want {
			t.Errorf("%s gives %q and %q", name, pkg, version)
		}
	}
}

func TestEveryPathSortsAfterItsReferences(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfDistinct(anyPath, rapid.ID).Draw(t, "paths")
		var infos []Info
		for i, path := range paths {
			references := rapid.SliceOf(rapid.SampledFrom(paths[:i+1])).Draw(t, "references")
			infos = append(infos, Info{Path: path, References: references})
		}
		sorted := sortByReferences(rapid.Permutation(infos).Draw(t, "order"))
		if len(sorted) != len(infos) {
			t.Fatalf("%d paths became %d", len(infos), len(sorted))
		}
		for i, info := range sorted {
			for _, reference := range info.References {
				if !slices.Contains(Paths(sorted[:i+1]), reference) {
					t.Fatalf("%s comes before %s", info.Path, reference)
				}
			}
		}
	})
}
