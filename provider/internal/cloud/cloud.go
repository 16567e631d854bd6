// Package cloud holds the Terraform types for Fluence.
package cloud

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/resource"
)

// Resources lists the managed types of this package.
func Resources() []func() resource.Resource {
	return []func() resource.Resource{
		newSSHKey, newVPC, newSubnet, newSecurityGroup, newStorage, newPublicIP, newVM, newAddressAttachment, newGroupAttachment,
	}
}

// DataSources lists the data sources of this package.
func DataSources() []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &clusterDataSource{} },
		func() datasource.DataSource { return &clustersDataSource{} },
		func() datasource.DataSource { return &configurationDataSource{} },
		func() datasource.DataSource { return &configurationsDataSource{} },
		func() datasource.DataSource { return &imageDataSource{} },
		func() datasource.DataSource { return &imagesDataSource{} },
		func() datasource.DataSource { return &sshKeyDataSource{} },
		func() datasource.DataSource { return &subnetsDataSource{} },
		func() datasource.DataSource { return &estimateDataSource{} },
		func() datasource.DataSource { return &offersDataSource{} },
	}
}
