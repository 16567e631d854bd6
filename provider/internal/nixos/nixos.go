// Package nixos holds the Terraform types for NixOS.
package nixos

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

// Resources lists the managed types of this package.
func Resources() []func() resource.Resource {
	return []func() resource.Resource{
		newDeploymentResource,
		newSSHPortsResource,
		newInstallResource,
	}
}

// DataSources lists the data sources of this package.
func DataSources() []func() datasource.DataSource {
	return []func() datasource.DataSource{
		newSystemDataSource,
	}
}
