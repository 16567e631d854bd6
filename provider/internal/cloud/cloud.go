// Package cloud holds the Terraform types for Fluence. It turns plans into calls of package fluence, the API's
// objects into state, and errors into diagnostics.
//
// Each resource has a file with its schema, its model and its four operations; the VM's are spread over vm*.go.
// A model's observe method takes in what the API returned. What all resources share is in resource.go (the frame of
// an operation), plan*.go (how a plan is made), semantic.go (values with several spellings), private.go,
// deletion.go (protection, and warnings of erased disks), gone.go (objects that a refresh cannot see) and
// killed.go (creates that never returned).
//
// The data sources and list resources that find the account's objects are in discovery*.go.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// Resources lists the managed types of this package.
func Resources() []func() resource.Resource {
	return []func() resource.Resource{
		newSSHKey, newVPC, newSubnet, newSecurityGroup, newStorage, newOptionalPublicIP, newVM,
		newAddressAttachment, newGroupAttachment, newGroupIngress,
	}
}

// DataSources lists the data sources of this package.
func DataSources() []func() datasource.DataSource {
	sources := []func() datasource.DataSource{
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
	for _, kind := range discoverableKinds {
		sources = append(sources, kind.newFinder, kind.newLister)
	}
	return sources
}

// ListResources lists the types of this package that `terraform query` can find.
func ListResources() []func() list.ListResource {
	var lists []func() list.ListResource
	for _, kind := range discoverableKinds {
		lists = append(lists, kind.newListResource)
	}
	return lists
}

// Actions lists the actions of this package.
func Actions() []func() action.Action { return []func() action.Action{newRestartAction} }

// errUnknownSettings means that the provider block depends on values that only apply will give.
var errUnknownSettings = errors.New("the provider's api_key or endpoint is not known until apply")

// Account holds the Fluence settings of the provider block.
type Account struct {
	client func() (*fluence.Client, error)
	local  localFiles
	// inState holds the IDs of the resources that this run has refreshed.
	inState sync.Map

	deletions deletionWatch
}

// refreshed reports whether this run has found an object in state. A run is one plan or one apply.
func (a *Account) refreshed(id string) bool {
	_, found := a.inState.Load(fluence.NormalID(id))
	return found
}

// NewAccount keeps the settings for the first Fluence type that needs them, so
// that a configuration which only deploys NixOS needs no API key.
func NewAccount(apiKey, endpoint types.String) (*Account, diag.Diagnostics) {
	a := &Account{local: findLocalFiles()}
	a.client = sync.OnceValues(func() (*fluence.Client, error) {
		if apiKey.IsUnknown() || endpoint.IsUnknown() {
			return nil, errUnknownSettings
		}
		return fluence.New(fluence.Config{
			APIKey:    cmp.Or(strings.TrimSpace(apiKey.ValueString()), os.Getenv("FLUENCE_API_KEY")),
			Endpoint:  cmp.Or(strings.TrimSpace(endpoint.ValueString()), os.Getenv("FLUENCE_ENDPOINT")),
			UserAgent: "terraform-provider-cloudless/" + version.String(),
			Journal:   a.local.journal(),
			Log:       func(ctx context.Context, line string) { tflog.Debug(ctx, "Fluence API: "+line) },
		})
	})
	var diags diag.Diagnostics
	a.warnOfKilledRuns(&diags)
	return a, diags
}

// FluenceAccount lets the types of this package find the account in the provider's data.
func (a *Account) FluenceAccount() *Account { return a }

// MachineReset returns a function that restarts the VM with that id or instance_id. It returns nil for what cannot
// be the ID of a Fluence VM, and where there is no account to ask.
func (a *Account) MachineReset(instanceID string) func(context.Context) error {
	id := fluence.CurrentVM(instanceID)
	if id == "" {
		return nil
	}
	client, err := a.client()
	if err != nil {
		return nil
	}
	return func(ctx context.Context) error { return client.RestartVM(ctx, id) }
}

// connect returns the account in the provider's data and its client. Both are nil during
// validation, and the client is nil while the provider's settings are unknown.
func connect(providerData any, diags *diag.Diagnostics) (*Account, *fluence.Client) {
	holder, ok := providerData.(interface{ FluenceAccount() *Account })
	if !ok {
		return nil, nil
	}
	account := holder.FluenceAccount()
	client, err := account.client()
	switch {
	case errors.Is(err, fluence.ErrNoAPIKey):
		diags.AddError("Missing Fluence API key",
			"This configuration uses Fluence, which needs an API key. Create one in the Fluence console, and set "+
				"FLUENCE_API_KEY or api_key in the provider block.\n\nTo try the configuration without an account, "+
				"run a copy of it that has no state under `cloudless-sandbox run --`.")
	case errors.Is(err, fluence.ErrMalformedAPIKey):
		diags.AddError("Malformed Fluence API key", sentence(err)+" Copy it again into FLUENCE_API_KEY or api_key.")
	case err != nil && !errors.Is(err, errUnknownSettings):
		diags.AddError("Invalid Fluence endpoint",
			sentence(err)+" Check FLUENCE_ENDPOINT and endpoint in the provider block.")
	}
	return account, client
}

// dataSource is what every data source embeds to get its client.
type dataSource struct {
	client *fluence.Client
}

func (d *dataSource) Configure(
	_ context.Context, req datasource.ConfigureRequest, resp *datasource.ConfigureResponse,
) {
	_, d.client = connect(req.ProviderData, &resp.Diagnostics)
}

// connected reports whether Read can go on, and otherwise says why not.
func (d *dataSource) connected(diags *diag.Diagnostics) bool {
	if d.client == nil {
		diags.AddError("Cannot read from Fluence yet", sentence(errUnknownSettings)+
			" Add depends_on to this data source, naming the resource that gives the setting, so that it is read "+
			"during apply.")
	}
	return d.client != nil
}
