package rebuild

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"pgregory.net/rapid"
)

func TestParseArguments(t *testing.T) {
	for line, wanted := range map[string]Arguments{
		"":                                    {},
		"--fast --use-remote-sudo -vs --diff": {},
		"--build-host root@builder":           {BuildHost: "root@builder"},
		"--build-host=a --build-host b":       {BuildHost: "b"},
		"-c backup --log-format raw":          {Specialisation: "backup"},
		"--newer-flag value --impure":         {Nix: []string{"--impure"}},
		"-kLj4 -I a=b": {
			Nix: []string{"--keep-going", "--print-build-logs", "--max-jobs", "4", "--include", "a=b"},
		},
		"--override-input base ./switch --option cores 2 --sudo": {
			Nix: []string{"--override-input", "base", "./switch", "--option", "cores", "2"},
		},
	} {
		if got, err := ParseArguments(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, wanted) {
			t.Errorf("%q gave %+v, %v", line, got, err)
		}
	}
}

func TestArgumentsThatWouldDriftOrHangAreRefused(t *testing.T) {
	for wanted, args := range map[string][]string{
		"would not run the planned system": {"--rollback"},
		"comes from `flake`":               {"--flake=.#db"},
		"give ./result as `system`":        {"--no-flake"},
		"NIX_REMOTE":                       {"--store", "/tmp/store"},
		"comes from `host`":                {"--target-host", "db"},
		"would never be empty":             {"-vpother"},
		"nobody can answer":                {"--ask-sudo-password"},
		"with `action`":                    {"--fast", "boot"},
		"needs 2 value":                    {"--override-input", "base"},
		"an item of its own":               {"--build-host builder"},
		"neither a flag":                   {"--impure", ""},
	} {
		if _, err := ParseArguments(args); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%q gave %v, want %q", args, err, wanted)
		}
	}
}

// keepsNixFlags reports whether the flags for Nix mean to nixos-rebuild what the originals did.
func keepsNixFlags(args []string) bool {
	before := slices.Clone(args)
	parsed, err := ParseArguments(args)
	if err != nil {
		return slices.Equal(args, before)
	}
	again, err := ParseArguments(parsed.Nix)
	return err == nil && slices.Equal(again.Nix, parsed.Nix) && slices.Equal(args, before)
}

func TestFlagsForNixAreStable(t *testing.T) {
	word := rapid.SampledFrom(
		[]string{
			"--option",
			"--max-jobs=3",
			"-kLj",
			"-I",
			"-j=",
			"--build-host",
			"--impure",
			"--",
			"-",
			"-k-",
			"a",
			"",
		},
	)
	rapid.Check(t, func(t *rapid.T) {
		if args := rapid.SliceOfN(word, 0, 6).Draw(t, "args"); !keepsNixFlags(args) {
			t.Fatalf("%q changed", args)
		}
	})
}

func FuzzParseArguments(f *testing.F) {
	f.Add("-kLj4 --override-input a b --build-host=c")
	f.Fuzz(func(t *testing.T, line string) {
		if !keepsNixFlags(strings.Split(line, " ")) {
			t.Fatalf("%q changed", line)
		}
	})
}

func TestParseSSHOptions(t *testing.T) {
	got, err := ParseSSHOptions(
		"-4qvC -p2222 -l ada -i '~/my keys/id' \\\n -J a,b\r\n-F ssh.conf " +
			"-oBatchMode=yes -o \"ProxyCommand nc %h %p\"\n",
	)
	wanted := SSHOptions{ConfigFile: "ssh.conf", Options: []string{
		"AddressFamily=inet", "Compression=yes", "Port=2222", "User=ada", `IdentityFile="~/my keys/id"`,
		"ProxyJump=a,b", "BatchMode=yes", "ProxyCommand nc %h %p",
	}}
	if err != nil || !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %q, %v", got, err)
	}
	for text, wanted := range map[string]string{
		"Port=22": "write a setting as -o", "-p": "needs a value", "-i 'key": "cannot split",
		"-L 80:a:80": "cannot honour",
	} {
		if _, err := ParseSSHOptions(text); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%q gave %v, want %q", text, err, wanted)
		}
	}
}

func TestSSHOptionsSurviveQuoting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := rapid.SliceOf(rapid.StringMatching(`[A-Z]=[a "'\\$#é-]{1,8}`)).Draw(t, "options")
		var words []string
		for _, option := range options {
			words = append(words, "-o", option)
		}
		if got, err := ParseSSHOptions(shellquote.Join(words...)); err != nil || !slices.Equal(got.Options, options) {
			t.Fatalf("got %q, %v", got.Options, err)
		}
	})
}

func FuzzParseSSHOptions(f *testing.F) {
	f.Add("-4v -p 22 -i 'a b' -o A=b")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, _ := ParseSSHOptions(text)
		if strings.ContainsAny(strings.Join(parsed.Options, ""), "\r\n") {
			t.Fatalf("%q would add a line to an ssh_config", parsed.Options)
		}
	})
}
