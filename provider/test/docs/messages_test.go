package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const (
	troubleshooting = "docs/guides/troubleshooting.md"
	// The messages under this heading come from Nix, the CLIs and their wrappers, and not from our Go code.
	foreignHeading = "Nix and terraform init"
	// varying stands for a part of a message that is known only at run time.
	varying = "…"
)

var codeSpan = regexp.MustCompile("`([^`]+)`")

// quotedMessages returns the messages that the troubleshooting guide lists. Each entry of its lists quotes some
// messages, and may follow the last with a colon and advice.
func quotedMessages(t *testing.T) []string {
	t.Helper()
	var messages []string
	for section := range strings.SplitSeq(pages(t)[troubleshooting], "\n## ") {
		if strings.HasPrefix(section, foreignHeading) {
			continue
		}
		for _, entry := range strings.Split(section, "\n- ")[1:] {
			if quotes, _, hasAdvice := strings.Cut(entry, "`:"); hasAdvice {
				entry = quotes + "`"
			}
			for _, span := range codeSpan.FindAllStringSubmatch(entry, -1) {
				messages = append(messages, span[1])
			}
		}
	}
	if len(messages) == 0 {
		t.Fatalf("%s lists no messages", troubleshooting)
	}
	return messages
}

// productSources returns the text of each Go file of the provider and the command, by its path.
func productSources(t *testing.T) map[string]string {
	t.Helper()
	packages := os.DirFS(filepath.Join(testenv.Root(t), "provider", "internal"))
	sources := map[string]string{}
	testenv.Must(t, fs.WalkDir(packages, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == "testutil" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(packages, path)
		sources[path] = string(text)
		return err
	}))
	return sources
}

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	for _, text := range productSources(t) {
		source.WriteString(text)
	}
	for _, message := range quotedMessages(t) {
		for part := range strings.SplitSeq(message, varying) {
			if !strings.Contains(source.String(), strings.TrimSpace(part)) {
				t.Errorf("the provider never says %q", message)
			}
		}
	}
}

func TestTroubleshootingListsEverySummary(t *testing.T) {
	quotes := quotedMessages(t)
	found := map[string]bool{}
	for path, text := range productSources(t) {
		for _, summary := range summariesIn(t, text) {
			found[summary] = true
			if !slices.ContainsFunc(quotes, func(quote string) bool { return covers(quote, summary) }) {
				t.Errorf("%s lacks %q, which is in %s", troubleshooting, summary, path)
			}
		}
	}
	// One for each way in which summariesIn finds them, so that it cannot go blind unnoticed.
	for _, summary := range []string{
		"Missing Fluence API key", "SSH login refused", "Host does not answer over SSH", "A data disk is not blank",
		"Units failed",
	} {
		if !found[summary] {
			t.Errorf("the search for summaries missed %q", summary)
		}
	}
}

// covers says whether a reader who searches for the summary finds the quote. A quote may leave out an ending that
// names a host or an object. All summaries that start with "Invalid" share one entry.
func covers(quote, summary string) bool {
	if quote == "Invalid "+varying {
		return strings.HasPrefix(summary, "Invalid ")
	}
	rest, found := strings.CutPrefix(summary, quote)
	return found && (rest == "" || strings.Contains(rest, varying))
}
