// Package provider defines the provider block and registers every Terraform type.
//
// The types live in two packages that do not know each other: cloud for Fluence, and nixos for systems and hosts.
// Configure gives each its part of the provider block.
package provider

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/cloud"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixos"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// Address is the provider's source address.
const Address = "registry.terraform.io/cloudless/cloudless"

type cloudless struct {
	// account is set by Configure.
	account *atomic.Pointer[cloud.Account]
}

var (
	_ provider.ProviderWithFunctions     = cloudless{}
	_ provider.ProviderWithListResources = cloudless{}
	_ provider.ProviderWithActions       = cloudless{}
)

// New returns the provider.
func New() provider.Provider { return newProvider() }

func newProvider() cloudless { return cloudless{account: &atomic.Pointer[cloud.Account]{}} }

type model struct {
	APIKey   types.String `tfsdk:"api_key"`
	Endpoint types.String `tfsdk:"endpoint"`
	SSH      types.Object `tfsdk:"ssh"`
}

// configured is what every type receives. Each half finds its own part through
// an interface, so that cloud and nixos need not know each other.
type configured struct {
	*cloud.Account
	*nixos.Defaults
	*nixos.Rollouts
}

func (cloudless) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "cloudless"
	resp.Version = version.String()
}

func (cloudless) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Rents VMs on the Fluence cloud and deploys prebuilt NixOS systems to any host over SSH.",
		Attributes: map[string]schema.Attribute{
			"api_key": schema.StringAttribute{
				MarkdownDescription: "Fluence API key. Defaults to `FLUENCE_API_KEY`. " +
					"A configuration that only deploys NixOS needs none.",
				Optional:  true,
				Sensitive: true,
			},
			"endpoint": schema.StringAttribute{
				MarkdownDescription: "Base URL of the Fluence API. " +
					"Defaults to `FLUENCE_ENDPOINT`, then `https://api.fluence.dev`.",
				Optional: true,
			},
			"ssh": nixos.ProviderSSHAttribute(),
		},
	}
}

func (p cloudless) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var config model
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	if resp.Diagnostics.HasError() {
		return
	}
	account, diags := cloud.NewAccount(config.APIKey, config.Endpoint)
	resp.Diagnostics.Append(diags...)
	p.account.Store(account)
	defaults := nixos.NewDefaults(config.SSH)

	data := configured{account, defaults, &nixos.Rollouts{}}
	resp.ResourceData = data
	resp.DataSourceData = data
	resp.ListResourceData = data
	resp.ActionData = data
}

func (cloudless) Resources(context.Context) []func() resource.Resource {
	return append(cloud.Resources(), nixos.Resources()...)
}

func (cloudless) DataSources(context.Context) []func() datasource.DataSource {
	return append(cloud.DataSources(), nixos.DataSources()...)
}

func (cloudless) ListResources(context.Context) []func() list.ListResource {
	return cloud.ListResources()
}

func (cloudless) Actions(context.Context) []func() action.Action {
	return append(cloud.Actions(), nixos.Actions()...)
}

func (cloudless) Functions(context.Context) []func() function.Function {
	return nixos.Functions()
}
