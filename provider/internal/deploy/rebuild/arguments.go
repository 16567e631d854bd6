package rebuild

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Arguments is what a user's arguments for nixos-rebuild imply.
type Arguments struct {
	// Nix holds the flags that an evaluation or a local build must share with
	// nixos-rebuild to arrive at the same system, in the form of the nix command.
	Nix []string
	// BuildHost is empty for a local build.
	BuildHost string
	// Specialisation is empty for the base system.
	Specialisation string
}

// A role says what a flag of nixos-rebuild means to us.
type role int

const (
	// passed flags concern nixos-rebuild alone.
	passed role = iota
	// forNix flags also go to our own evaluation and build.
	forNix
	buildHost
	specialisation
	refused
)

type flag struct {
	role   role
	values int
	// reason says why a flag is refused.
	reason string
}

const (
	fromFlake = "the system comes from `flake`"
	noFlake   = "the system comes from `flake`; build a configuration without one with " +
		"`nix-build '<nixpkgs/nixos>' -A system`, and give ./result as `system`"
	otherStore = "it has no such flag; to use another local store, run Terraform with NIX_REMOTE set to it, " +
		"and to build on another machine, pass --build-host"
	otherProfile = "the plan compares the profile named system, and would never be empty"
	notPlanned   = "the host would not run the planned system; deploy the older configuration instead"
	noPrompt     = "nobody can answer a prompt under Terraform; let the user run sudo without a password"
)

// flags lists those of nixos-rebuild's flags that take values or that matter here.
var flags = map[string]flag{
	"--accept-flake-config": {role: forNix},
	"--builders":            {role: forNix, values: 1},
	"--cores":               {role: forNix, values: 1},
	"--fallback":            {role: forNix},
	"--impure":              {role: forNix},
	"--include":             {role: forNix, values: 1},
	"--keep-failed":         {role: forNix},
	"--keep-going":          {role: forNix},
	"--max-jobs":            {role: forNix, values: 1},
	"--no-net":              {role: forNix},
	"--no-registries":       {role: forNix},
	"--no-update-lock-file": {role: forNix},
	"--offline":             {role: forNix},
	"--option":              {role: forNix, values: 2},
	"--override-input":      {role: forNix, values: 2},
	"--print-build-logs":    {role: forNix},
	"--recreate-lock-file":  {role: forNix},
	"--refresh":             {role: forNix},
	"--repair":              {role: forNix},
	"--show-trace":          {role: forNix},
	"--update-input":        {role: forNix, values: 1},

	"--build-host":      {role: buildHost, values: 1},
	"--specialisation":  {role: specialisation, values: 1},
	"--elevate":         {role: passed, values: 1},
	"--sudo":            {role: passed},
	"--use-remote-sudo": {role: passed},
	"--image-variant":   {role: passed, values: 1},
	"--log-format":      {role: passed, values: 1},

	"--ask-elevate-password": {role: refused, reason: noPrompt},
	"--ask-sudo-password":    {role: refused, reason: noPrompt},
	"--attr":                 {role: refused, reason: noFlake},
	"--file":                 {role: refused, reason: noFlake},
	"--flake":                {role: refused, reason: fromFlake},
	"--no-flake":             {role: refused, reason: noFlake},
	"--help":                 {role: refused, reason: "nothing would be deployed"},
	"--profile-name":         {role: refused, reason: otherProfile},
	"--rollback":             {role: refused, reason: notPlanned},
	"--store":                {role: refused, reason: otherStore},
	"--store-path":           {role: refused, reason: "give a prebuilt system as `system`"},
	"--target-host":          {role: refused, reason: "the target comes from `host`"},
}

var shortFlags = map[byte]string{
	'A': "--attr", 'c': "--specialisation", 'F': "--flake", 'f': "--file", 'h': "--help",
	'I': "--include", 'j': "--max-jobs", 'K': "--keep-failed", 'k': "--keep-going",
	'L': "--print-build-logs", 'p': "--profile-name", 'S': "--ask-elevate-password",
}

// ParseArguments reads arguments as nixos-rebuild does. It refuses those that
// would make the host differ from the plan for ever, and lets unknown flags pass.
func ParseArguments(args []string) (Arguments, error) {
	var parsed Arguments
	// A flag that we do not know may take a value, so one plain word after it is allowed.
	afterUnknown := false
	for rest := slices.Clone(args); len(rest) > 0; {
		word := rest[0]
		if len(word) < 2 || word[0] != '-' {
			if !afterUnknown || slices.Contains(actions, word) {
				return Arguments{}, fmt.Errorf("%q is neither a flag of nixos-rebuild nor a flag's value; "+
					"choose what it does with `action`", word)
			}
			rest = rest[1:]
			afterUnknown = false
			continue
		}
		var name string
		name, rest = nextFlag(rest)
		if strings.ContainsAny(name, " \t") {
			return Arguments{}, fmt.Errorf("%q holds several words; give each as an item of its own", word)
		}
		f, known := flags[name]
		if f.role == refused {
			return Arguments{}, fmt.Errorf("%s cannot be passed to nixos-rebuild: %s", name, f.reason)
		}
		if len(rest) < f.values {
			return Arguments{}, fmt.Errorf("%s needs %d value(s) after it", name, f.values)
		}
		parsed.record(name, f.role, rest[:f.values])
		rest = rest[f.values:]
		afterUnknown = !known
	}
	return parsed, nil
}

var actions = []string{"switch", "boot", "test", "build", "dry-build", "dry-run", "dry-activate"}

// nextFlag takes one flag off words and returns its long name. An attached
// value, or the remainder of a group such as -kL, becomes the next word.
func nextFlag(words []string) (name string, rest []string) {
	word := words[0]
	if strings.HasPrefix(word, "--") {
		name, value, attached := strings.Cut(word, "=")
		if attached {
			words[0] = value
			return name, words
		}
		return name, words[1:]
	}
	name, known := shortFlags[word[1]]
	if !known {
		name = word[:2]
	}
	switch {
	case len(word) == 2:
		return name, words[1:]
	case flags[name].values > 0:
		words[0] = strings.TrimPrefix(word[2:], "=")
	default:
		words[0] = "-" + word[2:]
	}
	return name, words
}

func (a *Arguments) record(name string, r role, values []string) {
	switch r {
	case forNix:
		a.Nix = append(a.Nix, name)
		a.Nix = append(a.Nix, values...)
	case buildHost:
		a.BuildHost = values[0]
	case specialisation:
		a.Specialisation = values[0]
	}
}

// SSHOptions is what a NIX_SSHOPTS string says.
type SSHOptions struct {
	// Options are "Name=value", as for ssh -o.
	Options []string
	// ConfigFile is the value of -F.
	ConfigFile string
}

var (
	sshFlagsWithValue = map[byte]string{
		'B': "BindInterface", 'b': "BindAddress", 'c': "Ciphers", 'I': "PKCS11Provider", 'i': "IdentityFile",
		'J': "ProxyJump", 'l': "User", 'm': "MACs", 'p': "Port", 'S': "ControlPath",
	}
	sshSwitches = map[byte]string{
		'4': "AddressFamily=inet", '6': "AddressFamily=inet6", 'A': "ForwardAgent=yes", 'a': "ForwardAgent=no",
		'C': "Compression=yes",
	}
)

// cosmeticSSHFlags concern ssh's own terminal and log.
const cosmeticSSHFlags = "qvtTxXYy"

// ParseSSHOptions splits a command line for ssh, such as "-p 2222 -o ConnectTimeout=5".
func ParseSSHOptions(text string) (SSHOptions, error) {
	words, err := shellquote.Split(strings.ReplaceAll(text, "\r", " "))
	if err != nil {
		return SSHOptions{}, fmt.Errorf("cannot split the options into words: %w", err)
	}
	var parsed SSHOptions
	for len(words) > 0 {
		word := words[0]
		if len(word) < 2 || word[0] != '-' {
			return SSHOptions{}, fmt.Errorf("%q is not a flag of ssh; write a setting as -o Name=value", word)
		}
		letter, attached := word[1], word[2:]
		words = words[1:]

		option, isSwitch := sshSwitches[letter]
		if isSwitch || strings.IndexByte(cosmeticSSHFlags, letter) >= 0 {
			if isSwitch {
				parsed.Options = append(parsed.Options, option)
			}
			if attached != "" {
				words = append([]string{"-" + attached}, words...)
			}
			continue
		}
		name, ok := sshFlagsWithValue[letter]
		if !ok && letter != 'o' && letter != 'F' {
			return SSHOptions{}, fmt.Errorf("a deployment cannot honour %q; leave it out", word)
		}
		value := attached
		if value == "" && len(words) > 0 {
			value, words = words[0], words[1:]
		}
		switch {
		case value == "" || strings.ContainsAny(value, "\n\x00"):
			return SSHOptions{}, fmt.Errorf("-%c needs a value of one line", letter)
		case letter == 'o':
			parsed.Options = append(parsed.Options, value)
		case letter == 'F':
			parsed.ConfigFile = value
		default:
			parsed.Options = append(parsed.Options, name+"="+quoteValue(value))
		}
	}
	return parsed, nil
}
