package rebuild

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseCommandLine(t *testing.T) {
	for text, wanted := range map[string]CommandLine{
		"switch":                     {Action: "switch"},
		"-vL test --flake=~/fix#web": {Action: "test", Flake: "~/fix#web", Rest: []string{"-v", "--print-build-logs"}},
		"--flake boot":               {Action: "boot"},
		"-c test --diff switch -F .": {Action: "switch", Flake: ".", Rest: []string{"--specialisation", "test", "--diff"}},
	} {
		if got, err := ParseCommandLine(strings.Fields(text)); err != nil || !reflect.DeepEqual(got, wanted) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	for text, wanted := range map[string]string{
		"--diff":                    "name what nixos-rebuild is to do",
		"switch boot":               "one action",
		"repl":                      "none of the actions",
		"switch --rollback":         "cloudless rollback",
		"switch --target-host=next": "the host that you have named",
		"switch -p other":           "--profile-name cannot be passed",
		"switch --option cores":     "needs 2 value(s)",
	} {
		if _, err := ParseCommandLine(strings.Fields(text)); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%q gave %v, want %q", text, err, wanted)
		}
	}
}

// readsBackTheSame reports whether a command line that parses means the same in the form that is passed on.
func readsBackTheSame(words []string) bool {
	line, err := ParseCommandLine(words)
	if err != nil {
		return true
	}
	line.Flake = ""
	again, err := ParseCommandLine(slices.Concat([]string{line.Action}, line.Rest))
	return err == nil && reflect.DeepEqual(again, line)
}

func TestACommandLineIsPassedOnWithItsMeaning(t *testing.T) {
	word := rapid.SampledFrom(strings.Fields("switch test -c -kLj4 --flake -F. --option --diff --cores=2 -v x - --"))
	rapid.Check(t, func(r *rapid.T) {
		if words := rapid.SliceOfN(word, 0, 6).Draw(r, "words"); !readsBackTheSame(words) {
			r.Fatalf("%q changed", words)
		}
	})
}

func FuzzParseCommandLine(f *testing.F) {
	f.Add("-kLj4 switch --flake=.#web --override-input a b")
	f.Fuzz(func(t *testing.T, text string) {
		if !readsBackTheSame(strings.Split(text, " ")) {
			t.Fatalf("%q changed", text)
		}
	})
}
