package cloud

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type foundKeyModel struct {
	ID          string `tfsdk:"id"`
	Name        string `tfsdk:"name"`
	PublicKey   string `tfsdk:"public_key"`
	Algorithm   string `tfsdk:"algorithm"`
	Fingerprint string `tfsdk:"fingerprint"`
}

func (m foundKeyModel) String() string {
	return fmt.Sprintf("name = %q, id = %q (%s)", m.Name, m.ID, m.Fingerprint)
}

type sshKeyDataSource struct{ dataSource }

var (
	_ datasource.DataSourceWithConfigure      = (*sshKeyDataSource)(nil)
	_ datasource.DataSourceWithValidateConfig = (*sshKeyDataSource)(nil)
)

func (*sshKeyDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_ssh_key"
}

func (*sshKeyDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Finds an SSH key that is already in the account, by name, public key or ID. Fluence " +
			"refuses the same key twice, so this is how configurations share one. Destroy leaves it " +
			"alone.",
		Attributes: map[string]schema.Attribute{
			"id": schema.StringAttribute{
				MarkdownDescription: "ID of the key, for a VM's `ssh_key_ids`.",
				Optional:            true,
				Computed:            true,
				Validators:          idRule.optional(),
			},
			"name": schema.StringAttribute{
				MarkdownDescription: "Name of the key. Letter case is ignored.",
				Optional:            true,
				Computed:            true,
			},
			"public_key": schema.StringAttribute{
				MarkdownDescription: "The key in OpenSSH format. Its comment and white space are ignored.",
				Optional:            true, Computed: true, Validators: publicKeyRule.optional(),
			},
			"algorithm":   computedString("Type of the key, such as `ssh-ed25519`."),
			"fingerprint": computedString("Fingerprint of the key."),
		},
	}
}

// ValidateConfig wants an argument, since without one a VM would admit whichever key the account happens to hold.
func (*sshKeyDataSource) ValidateConfig(
	ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse,
) {
	for _, name := range []string{"id", "name", "public_key"} {
		var argument types.String
		resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root(name), &argument)...)
		if isGiven(argument) {
			return
		}
	}
	resp.Diagnostics.AddError("Missing argument", "Say which SSH key to find: set name, public_key or id.")
}

func (d *sshKeyDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var given types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("public_key"), &given)...)
	if !d.connected(&resp.Diagnostics) {
		return
	}
	keys, err := d.client.SSHKeys(ctx)
	if failed(&resp.Diagnostics, "list SSH keys", err) {
		return
	}
	readOne(ctx, req, resp, "SSH key", modelsOf(keys, func(key fluence.SSHKey) foundKeyModel {
		m := foundKeyModel{
			ID:          key.ID,
			Name:        key.Name,
			PublicKey:   key.PublicKey,
			Algorithm:   key.Algorithm,
			Fingerprint: key.Fingerprint,
		}
		// readOne compares text, but keys are the same if their material is. So a matching
		// key takes the given spelling, and any other a text that cannot match.
		if fluence.SameKey(given.ValueString(), key.PublicKey) {
			m.PublicKey = given.ValueString()
		} else if isSet(given) {
			m.PublicKey = ""
		}
		return m
	}))
}
