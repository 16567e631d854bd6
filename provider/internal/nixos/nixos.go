// Package nixos holds the Terraform types for NixOS: the deployment, the install, the system data source,
// cloudless_ssh_ports and the functions that the modules call.
//
// It only translates. Schemas and models turn a configuration into a request for the package that does the work
// (deploy, install or nixeval) and into a target to reach; results become state, and errors become diagnostics.
// A deployment is refreshed in deployment.go, planned in deployment_plan.go and applied in deployment_apply.go.
// derivation.go builds a system for the plan of a deployment or an install whose host needs it.
package nixos

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
)

// Resources lists the managed types of this package.
func Resources() []func() resource.Resource {
	return []func() resource.Resource{
		newDeploymentResource,
		newSSHPortsResource,
		newInstallResource,
		newDataDisksResource,
	}
}

// DataSources lists the data sources of this package.
func DataSources() []func() datasource.DataSource {
	return []func() datasource.DataSource{
		newSystemDataSource,
	}
}

// timeoutsBlock is a block, not an attribute, so that every type of the provider spells it alike.
func timeoutsBlock(ctx context.Context, operations timeouts.Opts) map[string]schema.Block {
	block := timeouts.Block(ctx, operations).(schema.SingleNestedBlock)
	block.MarkdownDescription = "Time limits, waits for the host included."
	return map[string]schema.Block{"timeouts": block}
}

// unlogged is the context for reading timeouts. Their library logs each default that it takes, which would
// clutter the lines of progress.
var unlogged = context.Background()

// indented keeps Terraform from wrapping the lines of a program's output in a diagnostic.
func indented(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }
