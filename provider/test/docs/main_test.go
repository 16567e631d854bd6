// Package docs_test checks the manual against the product.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// pages returns the text of every Markdown file by its path in the checkout.
func pages(t *testing.T) map[string]string {
	t.Helper()
	checkout, found := os.DirFS(testenv.Root(t)), map[string]string{}
	testenv.Must(t, fs.WalkDir(checkout, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && (strings.HasPrefix(entry.Name(), ".") || path == "dist") && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text, err := fs.ReadFile(checkout, path)
		found[path] = string(text)
		return err
	}))
	return found
}
