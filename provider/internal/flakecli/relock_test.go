package flakecli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

const (
	address = "example.org/a/b"
	opening = `provider "` + address + `" {` + "\n"
	mended  = opening + `  version = "2.0.0"
  hashes = [
    "h1:new",
  ]
}
`
	fromRegistry = opening + `  version = "1.0.0"
  hashes = [
    "h1:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
    "zh:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
  ]
}
`
)

// relock runs the command on a file, with two versions of one provider from Nix. It returns what was printed.
func relock(t *testing.T, path string) (output string, status int) {
	t.Helper()
	mirror := t.TempDir()
	testenv.WriteFile(t, filepath.Join(mirror, "lock"), address+" 1.5.0 h1:older\n"+address+" 2.0.0 h1:new\n")
	var printed strings.Builder
	cli, err := New("terraform", mirror, &printed, &printed)
	testenv.Must(t, err)
	status = cli.Relock(".", []string{filepath.Dir(path)})
	return printed.String(), status
}

func writeLockFile(t *testing.T, content string) string {
	t.Helper()
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), lockFileName), content)
}

func TestRelockMendsEntries(t *testing.T) {
	const conflict = "<<<<<<< ours\n  version = \"1.0.0\"\n=======\n  version = \"1.1.0\"\n>>>>>>> theirs\n"
	const otherConflict = "provider \"example.org/a/c\" {\n" + conflict + "}\n"
	older := strings.NewReplacer("2.0.0", "1.5.0", "h1:new", "h1:older").Replace(mended)
	constrained := strings.Replace(mended,
		"version = \"2.0.0\"\n", "version     = \"2.0.0\"\n  constraints = \">= 1.0\"\n", 1)

	for name, test := range map[string]struct{ before, after string }{
		"a version that is gone":       {fromRegistry, mended},
		"a version that Nix still has": {opening + "version = \"1.5.0\"\n}\n", older},
		"an empty entry":               {opening + "}", mended},
		"a merge conflict":             {opening + conflict + "}\n", mended},
		"a list that is cut short":     {opening + "  hashes = [\n    \"h1:ab\n}\n", mended},
		"constraints":                  {opening + "constraints=\">= 1.0\"\n}\n", constrained},
		"damaged constraints":          {opening + "  constraints = \"${\"\n}\n", mended},
		"damage in another entry":      {otherConflict + fromRegistry, otherConflict + mended},
		"a comment in Latin-1":         {"# caf\xe9\n" + fromRegistry, "# caf\xe9\n" + mended},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeLockFile(t, test.before)
			output, status := relock(t, path)
			if got := testrepo.ReadFile(t, path); status != 0 || got != test.after {
				t.Errorf("status %d, %s\ngot:\n%s\nwant:\n%s", status, output, got, test.after)
			}
		})
	}
}

func TestRelockKeepsTheMode(t *testing.T) {
	path := writeLockFile(t, fromRegistry)
	testenv.Must(t, os.Chmod(path, 0o640))
	relock(t, path)
	info, err := os.Stat(path)
	testenv.Must(t, err)
	if info.Mode() != 0o640 || testrepo.ReadFile(t, path) != mended {
		t.Errorf("the file has mode %v and holds:\n%s", info.Mode(), testrepo.ReadFile(t, path))
	}
}

func TestRelockRefusesUTF16(t *testing.T) {
	output, status := relock(t, writeLockFile(t, "\xff\xfep\x00r\x00"))
	if status != 1 || !strings.Contains(output, "Save it as UTF-8") {
		t.Errorf("status %d, %s", status, output)
	}
}

func FuzzRelock(f *testing.F) {
	f.Add(fromRegistry)
	f.Add(strings.Replace(fromRegistry, address, "example.org/a/c", 1) + `provider "` + address + `" {`)
	f.Add("\uFEFFprovider \"" + address + "\" { constraints = \"%s\" }\r\n\xff")
	f.Add(`provider "` + address + `" { constraints = ">= 1.0.0-rc1, ~> 2.0" }`)
	f.Add(`provider "` + address + "\" { constraints = \"1\n}\"")

	f.Fuzz(func(t *testing.T, before string) {
		path := writeLockFile(t, before)
		output, status := relock(t, path)
		refused := status != 0
		if refused && !strings.Contains(output, "no closing brace") && !strings.Contains(output, "UTF-16") {
			t.Errorf("relock failed: %s", output)
		}
		once := testrepo.ReadFile(t, path)
		if (refused || !strings.Contains(before, address)) && once != before {
			t.Errorf("a file with nothing to mend became %q", once)
		}
		relock(t, path)
		if twice := testrepo.ReadFile(t, path); twice != once {
			t.Errorf("a second relock changed %q to %q", once, twice)
		}
	})
}
