package nixos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// Defaults holds the ssh settings of the provider block.
type Defaults struct {
	ssh types.Object
}

// NewDefaults keeps the settings for the types that connect to a host.
func NewDefaults(_ context.Context, ssh types.Object) (*Defaults, diag.Diagnostics) {
	return &Defaults{ssh: ssh}, nil
}

// ProviderSSHAttribute is the schema of the provider block's ssh argument.
func ProviderSSHAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "SSH defaults for every deployment and install.",
		Optional:            true,
		Attributes:          map[string]schema.Attribute{},
	}
}
