package cloud

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// errUnknownSettings means that the provider block depends on values that only apply will give.
var errUnknownSettings = errors.New("the provider's api_key or endpoint is not known until apply")

// Account holds the Fluence settings of the provider block.
type Account struct {
	client func() (*fluence.Client, error)
	// refreshed holds the IDs of the VMs that this run has found in state.
	refreshed sync.Map
}

// NewAccount keeps the settings for the first Fluence type that needs them, so
// that a configuration which only deploys NixOS needs no API key.
func NewAccount(apiKey, endpoint types.String) (*Account, diag.Diagnostics) {
	return &Account{client: sync.OnceValues(func() (*fluence.Client, error) {
		if apiKey.IsUnknown() || endpoint.IsUnknown() {
			return nil, errUnknownSettings
		}
		return fluence.New(fluence.Config{
			APIKey:    cmp.Or(strings.TrimSpace(apiKey.ValueString()), os.Getenv("FLUENCE_API_KEY")),
			Endpoint:  cmp.Or(strings.TrimSpace(endpoint.ValueString()), os.Getenv("FLUENCE_ENDPOINT")),
			UserAgent: "terraform-provider-cloudless/" + version.String(),
			Log:       func(ctx context.Context, line string) { tflog.Debug(ctx, "Fluence API: "+line) },
		})
	})}, nil
}

// FluenceAccount lets the types of this package find the account in the provider's data.
func (a *Account) FluenceAccount() *Account { return a }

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
			"This configuration uses Fluence, which needs an API key. Create one in the Fluence console, "+
				"and set FLUENCE_API_KEY or api_key in the provider block.\n\n"+
				"To try the configuration without an account, run a copy of it that has no state under `cloudless-sandbox run --`.")
	case errors.Is(err, fluence.ErrMalformedAPIKey):
		diags.AddError("Malformed Fluence API key", sentence(err)+" Copy it again into FLUENCE_API_KEY or api_key.")
	case err != nil && !errors.Is(err, errUnknownSettings):
		diags.AddError("Invalid Fluence endpoint", sentence(err)+" Check FLUENCE_ENDPOINT and endpoint in the provider block.")
	}
	return account, client
}

// dataSource is what every data source embeds to get its client.
type dataSource struct {
	client *fluence.Client
}

func (d *dataSource) Configure(_ context.Context, req datasource.ConfigureRequest, resp *datasource.ConfigureResponse) {
	_, d.client = connect(req.ProviderData, &resp.Diagnostics)
}

// connected reports whether Read can go on, and otherwise says why not.
func (d *dataSource) connected(diags *diag.Diagnostics) bool {
	if d.client == nil {
		diags.AddError("Cannot read from Fluence yet", sentence(errUnknownSettings)+
			" Add depends_on to this data source, naming the resource that gives the setting, so that it is read during apply.")
	}
	return d.client != nil
}
