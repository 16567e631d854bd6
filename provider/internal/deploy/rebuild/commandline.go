package rebuild

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A CommandLine is what an operator has typed for nixos-rebuild.
type CommandLine struct {
	Action string
	// Flake is the value of --flake, or empty.
	Flake string
	// Rest has the other words, each flag by its long name and apart from its values. ParseArguments accepts them.
	Rest []string
}

// refusedByHand has the reasons for refusing a flag where those in flags speak of a plan.
var refusedByHand = map[string]string{
	"--ask-elevate-password": noPromptByHand,
	"--ask-sudo-password":    noPromptByHand,
	"--attr":                 noFlakeByHand,
	"--file":                 noFlakeByHand,
	"--no-flake":             noFlakeByHand,
	"--store-path":           noFlakeByHand,
	"--help":                 "run `nixos-rebuild --help` itself",
	"--rollback":             "use `cloudless rollback`, which also keeps the next apply from undoing it",
	"--target-host":          "the target is the host that you have named",
}

const (
	noPromptByHand = "commands run as root already, as they do in a deployment"
	noFlakeByHand  = "the system comes from a flake, which gets Terraform's values"
)

// ParseCommandLine reads an action and flags, in any order, as nixos-rebuild does.
func ParseCommandLine(words []string) (CommandLine, error) {
	var line CommandLine
	for rest := slices.Clone(words); len(rest) > 0; {
		if word := rest[0]; len(word) < 2 || word[0] != '-' {
			if err := line.setAction(word); err != nil {
				return CommandLine{}, err
			}
			rest = rest[1:]
			continue
		}
		var name string
		name, rest = nextFlag(rest)
		if name == "--flake" {
			// Its value is optional.
			if len(rest) > 0 && !strings.HasPrefix(rest[0], "-") && !slices.Contains(actions, rest[0]) {
				line.Flake = rest[0]
				rest = rest[1:]
			}
			continue
		}
		if flags[name].role == refused {
			reason := cmp.Or(refusedByHand[name], flags[name].reason)
			return CommandLine{}, fmt.Errorf("%s cannot be passed to nixos-rebuild: %s", name, reason)
		}
		values := flags[name].values
		if len(rest) < values {
			return CommandLine{}, fmt.Errorf("%s needs %d value(s) after it", name, values)
		}
		line.Rest = slices.Concat(line.Rest, []string{name}, rest[:values])
		rest = rest[values:]
	}
	if _, err := ParseArguments(line.Rest); err != nil {
		return CommandLine{}, err
	}
	if line.Action == "" {
		return CommandLine{}, errors.New("name what nixos-rebuild is to do: " + strings.Join(actions, ", "))
	}
	return line, nil
}

func (c *CommandLine) setAction(word string) error {
	switch {
	case !slices.Contains(actions, word):
		return fmt.Errorf("%q is none of the actions that concern a host: %s", word, strings.Join(actions, ", "))
	case c.Action != "":
		return fmt.Errorf("nixos-rebuild takes one action, and got both %s and %s", c.Action, word)
	}
	c.Action = word
	return nil
}

// ChangesHost reports whether the action changes what the host runs or boots.
func (c CommandLine) ChangesHost() bool {
	return c.Action == "switch" || c.Action == "boot" || c.Action == "test"
}

// Activates reports whether the action runs the system's activation, if only as a dry run.
func (c CommandLine) Activates() bool {
	return c.Action == "switch" || c.Action == "test" || c.Action == "dry-activate"
}

// TakesStorePath reports whether nixos-rebuild can carry out the action with a system that is built already.
func (c CommandLine) TakesStorePath() bool { return c.ChangesHost() || c.Activates() }
