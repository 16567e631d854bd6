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
	// A guide may show only the arguments that the reader adds to a modules/host block.
	bareArguments = regexp.MustCompile(`\A\w+ +=`)
	variableUse   = regexp.MustCompile(`\bvar\.(\w+)`)
)

// templateKey is the resource that guides take from the template's main.tf.
const templateKey = `
resource "cloudless_ssh_key" "operator" {
  name       = "operator"
  public_key = file(pathexpand("~/.ssh/id_ed25519.pub"))
}
`

// inHostModule puts bare arguments in a module block, with the required arguments and the variables that they use.
func inHostModule(arguments string) string {
	hcl := `module "web" {
source      = "./.cloudless/modules/host"
name        = "web"
region      = "DE"
size        = "cpu-regular-2vcpu-4gb"
ssh_key_ids = [cloudless_ssh_key.operator.id]
` + arguments
	if !strings.Contains(arguments, "flake ") {
		hcl += "flake = \".#web\"\n"
	}
	hcl += "}\n"
	for _, use := range variableUse.FindAllStringSubmatch(arguments, -1) {
		hcl += fmt.Sprintf("variable %q {}\n", use[1])
	}
	return hcl
}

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
	if bareArguments.MatchString(hcl) {
		hcl = inHostModule(hcl)
	}
	if strings.Contains(hcl, "cloudless_ssh_key.operator") && !strings.Contains(hcl, `"operator" {`) {
		hcl += templateKey
	}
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
