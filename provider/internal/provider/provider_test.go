package provider_test

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

const emptyBlock = `
provider "cloudless" {}
output "ran" { value = "yes" }
`

func TestProviderBlockNeedsNoAPIKey(t *testing.T) {
	tftest.Run(t, resource.TestCase{Steps: []resource.TestStep{
		{
			Config: emptyBlock,
			ConfigStateChecks: []statecheck.StateCheck{
				statecheck.ExpectKnownOutputValue("ran", knownvalue.StringExact("yes")),
			},
		},
	}})
}

func TestBuiltPluginInstallsFromAMirror(t *testing.T) {
	w := tftest.NewWorkspace(t)
	w.Configure(emptyBlock)
	w.Run("apply", "-auto-approve")
	if got := w.Output("ran"); got != "yes" {
		t.Errorf("output = %q, want yes", got)
	}
}
