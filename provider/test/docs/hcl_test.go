package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

var (
	hclBlock  = regexp.MustCompile("(?ms)^ *```(?:hcl|terraform)\n(.*?)^ *```")
	ourModule = regexp.MustCompile(`(source\s*=\s*)"[^"]*modules/(host|image|nixos)"`)
	// OpenTofu has no imports by identity, actions or list blocks.
	terraformOnly = regexp.MustCompile(`(?m)^ *(identity *=|action "|list ")`)
	listBlock     = regexp.MustCompile(`(?m)^ *list "`)
)

// newWorkspace returns a folder with our modules, and the files that examples read.
func newWorkspace(t *testing.T) *tftest.Workspace {
	t.Helper()
	w := tftest.NewWorkspace(t, "HOME="+t.TempDir())
	home := strings.TrimPrefix(w.Env[len(w.Env)-1], "HOME=")
	const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl\n"
	testenv.WriteFile(t, filepath.Join(home, ".ssh", "id_ed25519.pub"), publicKey)
	w.Write("keys/colleague.pub", publicKey)
	testenv.Must(t, os.CopyFS(filepath.Join(w.Dir, "modules"), os.DirFS(filepath.Join(testenv.Root(t), "modules"))))
	return w
}

// complete adds what the docs leave out, and points our modules' sources at the copy.
func complete(hcl, modules string) string {
	if !strings.Contains(hcl, "required_providers") {
		hcl += tftest.RequiredProviders
	}
	return ourModule.ReplaceAllString(hcl, `${1}"`+modules+`/$2"`)
}

func TestEveryHCLExampleValidates(t *testing.T) {
	count := 0
	for name, text := range pages(t) {
		for i, block := range hclBlock.FindAllStringSubmatch(text, -1) {
			if tftest.OpenTofu() && terraformOnly.MatchString(block[1]) {
				continue
			}
			count++
			t.Run(fmt.Sprintf("%s/%d", name, i+1), func(t *testing.T) {
				t.Parallel()
				w := newWorkspace(t)
				validate := []string{"validate"}
				config := block[1]
				if listBlock.MatchString(config) {
					w.Write("main.tfquery.hcl", config)
					validate = append(validate, "-query")
					config = ""
				}
				w.Write("main.tf", complete(config, "./modules"))
				w.Run("init", "-backend=false")
				w.Run(validate...)
			})
		}
	}
	if count == 0 {
		t.Error("found no example")
	}
}
