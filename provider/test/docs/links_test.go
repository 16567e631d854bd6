package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

var (
	link        = regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)\s]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return strings.Contains(page, `<a id="`+anchor+`">`)
}

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for name, text := range all {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := name, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(name), match[1])
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(t), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, target)
			} else if anchor != "" && !hasAnchor(all[target], anchor) {
				t.Errorf("%s links to %s#%s, which has no such heading", name, target, anchor)
			}
		}
	}
}

func TestTablesOfContentsListEveryPage(t *testing.T) {
	all := pages(t)
	for contents, folder := range map[string]string{
		"README.md":       "docs/guides",
		"docs/index.md":   "docs/guides",
		"CONTRIBUTING.md": "docs/contributing",
	} {
		for name := range all {
			target, err := filepath.Rel(filepath.Dir(contents), name)
			testenv.Must(t, err)
			if filepath.Dir(name) == folder && !strings.Contains(all[contents], "("+target+")") {
				t.Errorf("%s does not link to %s", contents, name)
			}
		}
	}
}

func TestRegistryPagesHaveFrontMatter(t *testing.T) {
	for name, text := range pages(t) {
		folder := filepath.Dir(name)
		if filepath.Dir(folder) != "docs" || folder == "docs/contributing" || folder == "docs/modules" {
			continue
		}
		frontMatter, _, _ := strings.Cut(text, "\n---\n")
		for _, field := range []string{"page_title", "subcategory", "description"} {
			if !strings.Contains(frontMatter, "\n"+field+": ") || strings.Contains(frontMatter, field+`: ""`) {
				t.Errorf("%s has no %s", name, field)
			}
		}
	}
}
