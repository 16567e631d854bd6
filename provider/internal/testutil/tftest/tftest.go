// Package tftest runs tests through a real Terraform or OpenTofu.
// CLOUDLESS_TEST_CLI chooses which; `make test` runs every package that imports this one with each.
package tftest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/provider"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// CLI returns the name of the program under test: "terraform" or "tofu".
func CLI() string { return cmp.Or(os.Getenv("CLOUDLESS_TEST_CLI"), "terraform") }

// OpenTofu reports whether the tests run on OpenTofu.
func OpenTofu() bool { return CLI() == "tofu" }

func registryHost() string {
	if OpenTofu() {
		return "registry.opentofu.org"
	}
	return "registry.terraform.io"
}

// Main is the TestMain of every package that uses this one.
func Main(m *testing.M) {
	testenv.Isolate()
	path, err := exec.LookPath(CLI())
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s is not on PATH: run the tests with `make test` or inside `nix develop`\n", CLI())
		os.Exit(1)
	}
	testenv.Setenv("TF_ACC_TERRAFORM_PATH", path)
	testenv.Setenv("TF_ACC_PROVIDER_HOST", registryHost())
	testenv.Setenv("TF_ACC_PROVIDER_NAMESPACE", "hashicorp")
	testenv.Setenv("TF_CLI_CONFIG_FILE", os.DevNull)
	resource.TestMain(m)
}

// Run runs a terraform-plugin-testing case with the provider served from the test process.
func Run(t *testing.T, c resource.TestCase) {
	t.Helper()
	// The library asks for a new plugin for each command of the CLI, and does not say when one has ended.
	plugin := provider.Server()
	defer func() { plugin.EndRun() }()
	c.ProtoV6ProviderFactories = map[string]func() (tfprotov6.ProviderServer, error){
		//nolint:unparam // The library fixes the signature.
		"cloudless": func() (tfprotov6.ProviderServer, error) {
			plugin.EndRun()
			plugin = provider.Server()
			return plugin, nil
		},
	}
	resource.UnitTest(t, c)
}
