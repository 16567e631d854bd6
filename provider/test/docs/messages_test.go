package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

var (
	firstCell = regexp.MustCompile(`(?m)^\| ([^|]*) \|`)
	codeSpan  = regexp.MustCompile("`([^`]+)`")
)

func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	packages := os.DirFS(filepath.Join(testenv.Root(t), "provider", "internal"))
	testenv.Must(t, fs.WalkDir(packages, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(packages, path)
		source.Write(text)
		return err
	}))

	rows := firstCell.FindAllStringSubmatch(pages(t)["docs/troubleshooting.md"], -1)
	if len(rows) == 0 {
		t.Fatal("the page has no table of messages")
	}
	for _, row := range rows {
		for _, message := range codeSpan.FindAllStringSubmatch(row[1], -1) {
			if !strings.Contains(source.String(), message[1]) {
				t.Errorf("the provider never says %q", message[1])
			}
		}
	}
}
