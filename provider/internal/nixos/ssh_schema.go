package nixos

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// sshAttribute is the schema of a resource's ssh argument. Its model is a types.Object.
func sshAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "How to log in. What is unset comes from `host`, then the provider's `ssh`, then ssh_config.",
		Optional:            true,
		Attributes:          sshSettings(),
	}
}

// ProviderSSHAttribute is the schema of the provider block's ssh argument.
func ProviderSSHAttribute() providerschema.Attribute {
	attributes := map[string]providerschema.Attribute{
		"private_key": providerschema.StringAttribute{
			MarkdownDescription: "A private key in OpenSSH or PEM format. Only the provider block takes one, because nothing in it reaches state.",
			Optional:            true,
			Sensitive:           true,
			Validators:          optionalRule("Invalid SSH private key", checkInlineKey),
		},
	}
	for name, setting := range sshSettings() {
		attributes[name] = setting
	}
	return providerschema.SingleNestedAttribute{
		MarkdownDescription: "SSH defaults for every deployment and install.",
		Optional:            true,
		Attributes:          attributes,
	}
}

func sshSettings() map[string]schema.Attribute {
	text := func(description string, validators []validator.String) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: validators}
	}
	return map[string]schema.Attribute{
		"user": text("The account to log in to. Any but `root` needs `sudo` without a password. Defaults to the user that ssh_config names, then `root`.",
			optionalRule("Invalid SSH user", remote.CheckUser)),
		"port": schema.Int64Attribute{
			MarkdownDescription: "The SSH port. Defaults to the port that ssh_config names, then `CLOUDLESS_SSH_PORT`, then 22.",
			Optional:            true,
			Validators:          []validator.Int64{int64validator.Between(1, 65535)},
		},
		"private_key_file": text("Path of a private key, offered before any other and read only when connecting. One with a passphrase must be in ssh-agent.",
			optionalRule("Invalid SSH key file", checkKeyPath)),
		"host_key": text("The public keys that the host may show, one a line, as in a `.pub` file, known_hosts or the output of `ssh-keyscan`. Wins over the key learnt at first contact.",
			optionalRule("Invalid SSH host key", checkHostKey)),
		"jump_host": text("Hosts to connect through, as for `ssh -J`: `[user@]name[:port]`, several joined by commas, or `none`.",
			optionalRule("Invalid SSH jump host", parses(remote.ParseJumpHosts))),
		"jump_host_key": text("The public keys that the jump hosts may show, written like `host_key`. Without it they are checked against known_hosts.",
			optionalRule("Invalid SSH host key", checkHostKey)),
		"config_file": text("An ssh_config to read in place of the user's and the system's, as for `ssh -F`, or `none`.", nil),
		"options": schema.ListAttribute{
			MarkdownDescription: "Settings as for `ssh -o`, such as `ConnectTimeout=30`. None of them turns the host key check off.",
			ElementType:         types.StringType,
			Optional:            true,
			Validators:          []validator.List{sshOptionsRule{}},
		},
	}
}
