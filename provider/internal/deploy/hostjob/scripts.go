package hostjob

import (
	"embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

//go:embed scripts/*.sh
var sources embed.FS

// The scripts as they are sent to a host.
var (
	inspectScript    = assemble("inspect.sh")
	launchScript     = assemble("launch.sh")
	followScript     = assemble("follow.sh")
	historyScript    = assemble("history.sh")
	supervisorScript = assemble("supervisor.sh")
	rebootScript     = assemble("reboot.sh")
	commandScript    = assemble("command.sh")
	hookScript       = assemble("hook.sh")
	markScript       = assemble("mark_drained.sh")
	holdScript       = assemble("hold.sh")
)

var variableUse = regexp.MustCompile(`\$\{?([A-Z][A-Z0-9_]*)`)

// assemble returns a script that stands alone: it starts with the words of the protocol that it uses.
func assemble(name string) string {
	script := source(name)
	words, used := vocabulary(), variables{}
	for _, match := range variableUse.FindAllStringSubmatch(script, -1) {
		if value, ok := words[match[1]]; ok {
			used[match[1]] = value
		}
	}
	return assignments(used) + script
}

// source returns a file's text with each ". ./FILE" replaced by that file. It leaves out comments and indentation,
// which only a reader needs.
func source(name string) string {
	text, err := sources.ReadFile("scripts/" + name)
	if err != nil {
		panic(err)
	}
	var script strings.Builder
	for line := range strings.Lines(string(text)) {
		line = strings.TrimLeft(line, "\t")
		if included, ok := strings.CutPrefix(line, ". ./"); ok {
			script.WriteString(source(strings.TrimSpace(included)))
		} else if line != "\n" && !strings.HasPrefix(line, "#") {
			script.WriteString(line)
		}
	}
	return script.String()
}

// assignments returns the shell code that sets the variables.
func assignments(values variables) string {
	var code strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&code, "%s=%s\n", name, quote(values[name]))
	}
	return code.String()
}

// quote makes text one word for sh.
func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
