package flakecli

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// Entries are found line by line, and only written with hclwrite. Its parser refuses a whole file for one damaged
// entry, such as one with a merge conflict in it, and its printer would respace the entries that are not ours.
var (
	entryOpening = regexp.MustCompile(`^(\x{FEFF}?[[:space:]]*)provider[[:space:]]+"([^"]+)"[[:space:]]*\{`)
	lineComment  = regexp.MustCompile(`(#|//).*`)
	versionValue = regexp.MustCompile(`version[[:space:]]*=[[:space:]]*"([^"]*)"`)
	// Constraints with other characters are damaged. They are dropped, and init writes them again.
	constraintsValue = regexp.MustCompile(`constraints[[:space:]]*=[[:space:]]*"([-+.,<>=!~ [:alnum:]]*)"`)
)

// A section is a run of whole lines of a lock file: one provider's entry, or a line between entries.
type section struct {
	text string
	// address is the provider's, and empty between entries.
	address string
	// indent is what precedes the entry's first word: white space, and at the top of a file a byte order mark.
	indent string
}

// splitLockFile cuts a lock file into sections, which together are the same bytes.
func splitLockFile(file string) ([]section, error) {
	var sections []section
	var current section
	var start, end int
	for line := range strings.Lines(file) {
		end += len(line)
		if opening := entryOpening.FindStringSubmatch(line); opening != nil {
			if current.address != "" {
				break
			}
			current = section{indent: opening[1], address: opening[2]}
		}
		if current.address == "" || strings.Contains(lineComment.ReplaceAllString(line, ""), "}") {
			current.text = file[start:end]
			sections = append(sections, current)
			current = section{}
			start = end
		}
	}
	if current.address != "" {
		return nil, fmt.Errorf("the entry for %s has no closing brace", current.address)
	}
	return sections, nil
}

// mendLockFile rewrites the entries of the providers that have a launcher, and keeps every other byte.
// It also returns the launchers of the entries that changed.
func mendLockFile(file string, launchers []launcher) (string, []launcher, error) {
	sections, err := splitLockFile(file)
	if err != nil {
		return "", nil, err
	}
	var result strings.Builder
	var changed []launcher
	for _, entry := range sections {
		text := entry.text
		if chosen, supplied := entry.choose(launchers); supplied {
			text = entry.rewrite(chosen)
			if text != entry.text {
				changed = append(changed, chosen)
			}
		}
		result.WriteString(text)
	}
	return result.String(), changed, nil
}

// choose returns the launcher of the entry's version while Nix supplies that, and otherwise of the newest.
// The launchers are in order of version, oldest first.
func (s section) choose(launchers []launcher) (chosen launcher, supplied bool) {
	for _, candidate := range launchers {
		if candidate.address != s.address {
			continue
		}
		chosen = candidate
		supplied = true
		if locked := versionValue.FindStringSubmatch(s.text); locked != nil && locked[1] == candidate.version {
			break
		}
	}
	return chosen, supplied
}

// rewrite returns the entry for a launcher as init would write it, with the old constraints and line endings.
func (s section) rewrite(chosen launcher) string {
	file := hclwrite.NewEmptyFile()
	body := file.Body().AppendNewBlock("provider", []string{chosen.address}).Body()
	body.SetAttributeValue("version", cty.StringVal(chosen.version))
	if constraints := constraintsValue.FindStringSubmatch(s.text); constraints != nil {
		body.SetAttributeValue("constraints", cty.StringVal(constraints[1]))
	}
	body.SetAttributeRaw("hashes", listOnThreeLines(chosen.hash))

	text := string(file.Bytes())
	if strings.Contains(s.text, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return s.indent + text
}

// listOnThreeLines returns a list of one string, laid out as init does it. hclwrite's own lists take one line.
func listOnThreeLines(item string) hclwrite.Tokens {
	tokens := hclwrite.Tokens{
		{Type: hclsyntax.TokenOBrack, Bytes: []byte("[")},
		{Type: hclsyntax.TokenNewline, Bytes: []byte("\n")},
	}
	tokens = append(tokens, hclwrite.TokensForValue(cty.StringVal(item))...)
	return append(tokens, hclwrite.Tokens{
		{Type: hclsyntax.TokenComma, Bytes: []byte(",")},
		{Type: hclsyntax.TokenNewline, Bytes: []byte("\n")},
		{Type: hclsyntax.TokenCBrack, Bytes: []byte("]")},
	}...)
}
