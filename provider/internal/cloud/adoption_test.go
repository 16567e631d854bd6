package cloud_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

const olderInlineHCL = `
data "cloudless_default_images" "all" {}
resource "cloudless_vm" "inline" {
  cluster_id       = local.cluster_id
  configuration_id = local.configuration_id
  name             = "@inline"
  ssh_key_ids      = [cloudless_ssh_key.a.id]
  boot_disk {
    name         = "@inline"
    storage_type = "NVME"
    volume_gb    = 25
    replicated   = false
    os_image     = data.cloudless_default_images.all.images[0].download_url
  }
}
resource "cloudless_ssh_key" "a" {
  name       = "@old"
  public_key = "` + plugintest.PublicKey + ` me@laptop\n"
}
`

type stateFile struct {
	Version   int    `json:"version"`
	Lineage   string `json:"lineage"`
	Serial    int    `json:"serial"`
	Resources []struct {
		Mode      string `json:"mode"`
		Type      string `json:"type"`
		Name      string `json:"name"`
		Provider  string `json:"provider"`
		Instances []struct {
			Attributes   map[string]any `json:"attributes"`
			Dependencies []string       `json:"dependencies,omitempty"`
			Sensitive    any            `json:"sensitive_attributes,omitempty"`
		} `json:"instances"`
	} `json:"resources"`
	Outputs any `json:"outputs"`
}

func readJSON(t *testing.T, name string, into any) {
	t.Helper()
	data, err := os.ReadFile(name)
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(data, into))
}

// fill replaces each "$" in a fixture, which stands for a value that differs from run to run.
func fill(fixture, actual map[string]any) map[string]any {
	for name, value := range fixture {
		if nested, ok := value.(map[string]any); ok {
			fill(nested, actual[name].(map[string]any))
		} else if value == "$" {
			fixture[name] = actual[name]
		}
	}
	return fixture
}

// The fixtures have the attributes of the existing provider's two generations. They were written from its
// documented schema.
func TestImportsChangeNoObjectAndTheExistingProvidersStatePlansNothing(t *testing.T) {
	t.Parallel()
	if testenv.Live() {
		t.Skip("the fixtures are filled from a sandbox")
	}
	for generation, config := range map[string]string{
		"v1": olderHCL + olderInlineHCL,
		"v3": currentHCL(plugintest.PublicKey),
	} {
		t.Run(generation, func(t *testing.T) {
			t.Parallel()
			target, w := acctest.Start(t, sandboxtest.Options{}), tftest.NewWorkspace(t)
			w.Configure(hcl(target, config))
			w.Run("apply", "-auto-approve")
			statePath := filepath.Join(w.Dir, "terraform.tfstate")
			var state stateFile
			var fixtures map[string]map[string]any
			readJSON(t, statePath, &state)
			readJSON(t, "testdata/existing/"+generation+".json", &fixtures)

			var imports strings.Builder
			for _, r := range state.Resources {
				if address := r.Type + "." + r.Name; r.Mode == "managed" {
					fmt.Fprintf(&imports, "import {\n to = %s\n id = %q\n}\n", address, r.Instances[0].Attributes["id"])
					r.Instances[0].Attributes = fill(fixtures[address], r.Instances[0].Attributes)
				}
			}
			testenv.Must(t, os.Remove(statePath))
			w.Write("imports.tf", imports.String())
			target.Sandbox.ResetRequests()
			// These record what the API never returns: user data, an image's URL, and which interfaces have a block.
			updates := map[string]int{"v1": 3, "v3": 1}[generation]
			want := fmt.Sprintf("%d imported, 0 added, %d changed, 0 destroyed", len(fixtures), updates)
			if out := w.Run("apply", "-auto-approve"); !strings.Contains(out, want) {
				t.Fatalf("want %s:\n%s", want, out)
			}
			for _, r := range target.Sandbox.Requests() {
				if !strings.HasPrefix(r.Operation, "GET ") {
					t.Errorf("the import sent %s", r.Operation)
				}
			}
			w.Write("imports.tf", "")
			w.Run("plan", "-detailed-exitcode")

			inherited, err := json.Marshal(state)
			testenv.Must(t, err)
			w.Write("terraform.tfstate", string(inherited))
			// That provider has no timeouts.
			w.Configure(hcl(target, strings.Replace(config, `timeouts { create = "20m" }`, "", 1)))
			w.Run("plan", "-detailed-exitcode")
			w.Configure(hcl(target, strings.ReplaceAll(config, `"@`, `"@x`)))
			if out := w.Run("apply", "-auto-approve"); !strings.Contains(out, "0 added") {
				t.Errorf("a rename replaced something:\n%s", out)
			}
			w.Run("destroy", "-auto-approve")
			testenv.Must(t, target.CheckDestroy(nil))
		})
	}
}
