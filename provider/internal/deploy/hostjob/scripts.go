package hostjob

import (
	"embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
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

// assemble puts a script together at its first use. Terraform starts the provider several times in a run, and most
// of those processes need no script.
func assemble(name string) func() string {
	return sync.OnceValue(func() string { return standalone(name) })
}

// standalone returns a script that starts with the words of the protocol that it uses. Each deploy sends its
// scripts anew, so they go without what only a reader or another script needs.
func standalone(name string) string {
	script := withoutIndentation(withoutUnusedFunctions(source(name)))
	words, used := vocabulary(), variables{}
	for _, match := range variableUse.FindAllStringSubmatch(script, -1) {
		if value, ok := words[match[1]]; ok {
			used[match[1]] = value
		}
	}
	return assignments(used) + script
}

// source returns a file's text with each ". ./FILE" replaced by that file. It leaves out comments and empty lines.
func source(name string) string {
	text, err := sources.ReadFile("scripts/" + name)
	if err != nil {
		panic(err)
	}
	var script strings.Builder
	for line := range strings.Lines(string(text)) {
		code := strings.TrimLeft(line, "\t")
		if included, ok := strings.CutPrefix(code, ". ./"); ok {
			script.WriteString(source(strings.TrimSpace(included)))
		} else if code != "\n" && !strings.HasPrefix(code, "#") {
			script.WriteString(line)
		}
	}
	return script.String()
}

// withoutUnusedFunctions drops the functions whose names the rest of the script never mentions, even indirectly.
// A function must start and end at the margin.
func withoutUnusedFunctions(script string) string {
	// The code outside all functions has the empty name.
	var name string
	// names has, for each line, the function that it is in.
	var names []string
	words := map[string][]string{}
	for line := range strings.Lines(script) {
		if defined, _, ok := strings.Cut(line, "() "); ok && !strings.ContainsFunc(defined, endsName) {
			name = defined
		}
		names = append(names, name)
		words[name] = append(words[name], strings.FieldsFunc(line, endsName)...)
		if line == "}\n" || line == ")\n" {
			name = ""
		}
	}

	used := map[string]bool{}
	var markUsed func(name string)
	markUsed = func(name string) {
		if !used[name] {
			used[name] = true
			for _, word := range words[name] {
				markUsed(word)
			}
		}
	}
	markUsed("")

	var kept strings.Builder
	for i, line := range slices.Collect(strings.Lines(script)) {
		if used[names[i]] {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func withoutIndentation(script string) string {
	var flat strings.Builder
	for line := range strings.Lines(script) {
		flat.WriteString(strings.TrimLeft(line, "\t"))
	}
	return flat.String()
}

func endsName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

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
