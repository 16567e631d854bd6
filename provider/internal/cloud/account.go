package cloud

import (
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// Account holds the Fluence settings of the provider block.
type Account struct {
	apiKey, endpoint types.String
}

// NewAccount keeps the settings for the first Fluence type that needs them.
func NewAccount(apiKey, endpoint types.String) (*Account, diag.Diagnostics) {
	return &Account{apiKey: apiKey, endpoint: endpoint}, nil
}
