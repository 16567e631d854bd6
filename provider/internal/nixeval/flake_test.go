package nixeval

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseFlake(t *testing.T) {
	t.Setenv("HOME", "/home/ada")
	for text, wanted := range map[string]Flake{
		".#web":                           {".", "web"},
		"#web\r\n":                        {".", "web"},
		`../infra#"web.example.org"`:      {"../infra", "web.example.org"},
		"~/infra#my%20web":                {"/home/ada/infra", "my web"},
		"git+file://~/infra?ref=main#db":  {"git+file:/home/ada/infra?ref=main", "db"},
		"github:example/infra?dir=a#100%": {"github:example/infra?dir=a", "100%"},
		"github:example/dotfiles.nix#web": {"github:example/dotfiles.nix", "web"},
		"infra#web":                       {"infra", "web"},
		"./infra":                         {"./infra", ""},
	} {
		if got, err := ParseFlake(text); got != wanted || err != nil {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for text, wanted := range map[string]string{
		" ": "empty", ".#a#b": "more than one", "--impure#a": "like an option",
		".#a\nb": "control", "web": `write ".#web"`,
		"configuration.nix": "nix-build", "./hosts/web.nix": "nixos-config=./hosts/web.nix",
		"<nixpkgs/nixos>": "nix-build",
	} {
		if _, err := ParseFlake(text); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%q gave %v, want %q", text, err, wanted)
		}
	}
}

// roundTrips reports whether nixos-rebuild would be told the flake that we evaluate.
func roundTrips(text string) bool {
	flake, err := ParseFlake(text)
	if err != nil {
		return true
	}
	again, err := ParseFlake(flake.String())
	_, name, _ := strings.Cut(flake.String(), "#")
	return err == nil && again == flake && !strings.ContainsAny(name, `"#`)
}

func TestAFlakeSurvivesBeingWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(path:|~/|\./)?[a-c/ ?=]{0,6}#["a.% 25é]{0,8}`).Draw(t, "flake")
		if !roundTrips(text) {
			t.Fatalf("%q changed", text)
		}
	})
}

func FuzzParseFlake(f *testing.F) {
	f.Add(`~/infra?ref=main#"web.example.org"`)
	f.Fuzz(func(t *testing.T, text string) {
		if !roundTrips(text) {
			t.Fatalf("%q changed", text)
		}
	})
}
