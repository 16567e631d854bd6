package flakecli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// decoration is the colours and the frame around the CLI's errors.
	decoration = regexp.MustCompile(`\x1b\[[0-9;]*m|│`)

	missingProvider = regexp.MustCompile(`([^ /]+)/([^ /]+) was not found in any of the search`)
	staleLockFile   = regexp.MustCompile(
		`match any of the checksums|is no longer available|locked provider.*does not match`)
)

// hints returns lines of advice on the errors of a failed init. The CLI's own advice assumes a registry.
func (c *CLI) hints(diagnostics string) string {
	// The CLI wraps its sentences to the width of the terminal.
	text := strings.Join(strings.Fields(decoration.ReplaceAllString(diagnostics, "")), " ")

	hints := c.missingProviderHint(text)
	if staleLockFile.MatchString(text) {
		hints += c.relockHint()
	}
	if strings.Contains(text, "no available releases match") {
		hints += c.versionHint()
	}
	return hints
}

func (c *CLI) missingProviderHint(text string) string {
	var attributes []string
	for _, match := range missingProvider.FindAllStringSubmatch(text, -1) {
		attributes = append(attributes, "p."+match[1]+"_"+match[2])
	}
	if len(attributes) == 0 {
		return ""
	}
	// The CLI assumes the namespace hashicorp for a provider that a module does not declare.
	if slices.Contains(attributes, "p.hashicorp_cloudless") {
		return `Hint: every module that uses a cloudless_* type needs this in required_providers:
  cloudless = { source = "cloudless/cloudless" }
`
	}
	return fmt.Sprintf(""+
		"Hint: this %[1]s takes providers from Nix and downloads none. Add what is missing in your flake:\n"+
		"  cloudless.lib.mkTerraform { inherit pkgs; cli = %[2]q; plugins = p: [ %[3]s ]; }\n"+
		"If only the state names that provider, see `%[1]s state replace-provider -help`.\n",
		c.name(), strings.Replace(c.name(), "tofu", "opentofu", 1), strings.Join(attributes, " "))
}

func (c *CLI) relockHint() string {
	return fmt.Sprintf(
		"Hint: the lock file names builds that Nix does not supply. Run `%s relock`, then init again.\n", c.name())
}

func (c *CLI) versionHint() string {
	var lines []string
	for _, supplied := range c.launchers {
		// Without its host, a provider that is filed under both registries is listed once.
		_, name, _ := strings.Cut(supplied.address, "/")
		lines = append(lines, "  "+name+" "+supplied.version+"\n")
	}
	slices.Sort(lines)
	return "Hint: flake.lock chooses the providers' versions. Widen the constraint or update the flake. Nix supplies:\n" +
		strings.Join(slices.Compact(lines), "")
}

// locksAnotherBuild reports whether a lock file has a provider that Nix supplies, but none of its launchers' hashes.
// init passes with such an entry for as long as .terraform still holds the build that it describes.
func (c *CLI) locksAnotherBuild(lockFile string) bool {
	hasLauncher := map[string]bool{}
	for _, supplied := range c.launchers {
		if strings.Contains(lockFile, supplied.hash) {
			hasLauncher[supplied.address] = true
		}
	}
	return slices.ContainsFunc(c.launchers, func(supplied launcher) bool {
		return strings.Contains(lockFile, `"`+supplied.address+`"`) && !hasLauncher[supplied.address]
	})
}
