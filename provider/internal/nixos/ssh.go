package nixos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
)

// Defaults holds what the resources of a provider block share. A nil one has nothing.
type Defaults struct {
	ssh types.Object
	// pool bounds the memory and CPU of the copies to all hosts together.
	pool *push.Pool
}

// NewDefaults keeps the settings for the types that connect to a host. They may be unknown until apply.
func NewDefaults(ssh types.Object) *Defaults {
	return &Defaults{ssh: ssh, pool: push.NewPool()}
}

func (d *Defaults) sshDefaults() *Defaults { return d }

// defaultsFrom finds the Defaults in what the provider hands to Configure, which is nil during validation.
func defaultsFrom(providerData any) *Defaults {
	if data, ok := providerData.(interface{ sshDefaults() *Defaults }); ok {
		return data.sshDefaults()
	}
	return nil
}

// errSSHUnknown is the answer at plan while a setting depends on something not yet created.
var errSSHUnknown = errors.New("the SSH settings are not known until apply")

// An sshTarget is what a resource says about reaching its host.
type sshTarget struct {
	Host, InstanceID types.String
	// SSH is the value of sshAttribute.
	SSH types.Object
	// PinnedKey is the host key in state. It is empty at first contact and for another machine.
	PinnedKey string
}

// target joins a resource's arguments with the provider's. Its only error is errSSHUnknown.
func (d *Defaults) target(ctx context.Context, arguments sshTarget) (target.Target, error) {
	var defaults types.Object
	if d != nil {
		defaults = d.ssh
	}
	for _, ssh := range []types.Object{arguments.SSH, defaults} {
		if !ssh.IsNull() && !isKnown(ctx, ssh) {
			return target.Target{}, errSSHUnknown
		}
	}
	if arguments.Host.IsUnknown() {
		return target.Target{}, errSSHUnknown
	}
	return target.Target{
		Host:       arguments.Host.ValueString(),
		InstanceID: arguments.InstanceID.ValueString(),
		SSH:        readSSH(arguments.SSH),
		Defaults:   readSSH(defaults),
		PinnedKey:  arguments.PinnedKey,
	}, nil
}

// remoteConfig returns the settings of one connection. Its only error is errSSHUnknown.
func (d *Defaults) remoteConfig(ctx context.Context, arguments sshTarget) (remote.Config, error) {
	host, err := d.target(ctx, arguments)
	return host.Config(), err
}

// namesInstance reports whether instance_id is set, or will be.
func namesInstance(id types.String) bool {
	return id.IsUnknown() || target.NamesInstance(id.ValueString())
}

// sameMachine is target.SameMachine for a planned instance_id, which may name another machine while it is unknown.
func sameMachine(before, planned types.String) bool {
	return !planned.IsUnknown() && target.SameMachine(before.ValueString(), planned.ValueString())
}

// readSSH reads the ssh argument of a resource or of the provider. It takes an unknown setting for an unset one.
func readSSH(ssh types.Object) target.Settings {
	attributes := ssh.Attributes()
	text := func(name string) string {
		value, _ := attributes[name].(types.String)
		return trimmed(value)
	}
	port, _ := attributes["port"].(types.Int64)
	options, _ := attributes["options"].(types.List)
	return target.Settings{
		User:           text("user"),
		Port:           int(port.ValueInt64()),
		PrivateKeyFile: text("private_key_file"),
		PrivateKey:     []byte(text("private_key")),
		HostKey:        text("host_key"),
		JumpHost:       text("jump_host"),
		JumpHostKey:    text("jump_host_key"),
		ConfigFile:     text("config_file"),
		Options:        knownStrings(options),
	}
}

func knownStrings(list types.List) []string {
	var texts []string
	for _, element := range list.Elements() {
		if text, ok := element.(types.String); ok && !text.IsNull() && !text.IsUnknown() {
			texts = append(texts, text.ValueString())
		}
	}
	return texts
}

// sshAttribute is the schema of a resource's ssh argument. Its model is a types.Object.
func sshAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		MarkdownDescription: "How to log in. What is unset comes from `host`, then the provider's `ssh`, " +
			"then ssh_config.",
		Optional:   true,
		Attributes: sshSettings(),
	}
}

// ProviderSSHAttribute is the schema of the provider block's ssh argument.
func ProviderSSHAttribute() providerschema.Attribute {
	attributes := map[string]providerschema.Attribute{
		"private_key": providerschema.StringAttribute{
			MarkdownDescription: "A private key in OpenSSH or PEM format. " +
				"Only the provider block takes one, because nothing in it reaches state.",
			Optional:   true,
			Sensitive:  true,
			Validators: optionalRule("Invalid SSH private key", checkInlineKey),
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
		"user": text("The account to log in to. Any but `root` needs `sudo` without a password. "+
			"Defaults to the user that ssh_config names, then `root`.",
			optionalRule("Invalid SSH user", remote.CheckUser)),
		"port": schema.Int64Attribute{
			MarkdownDescription: "The SSH port. " +
				"Defaults to the port that ssh_config names, then `CLOUDLESS_SSH_PORT`, then 22.",
			Optional:   true,
			Validators: []validator.Int64{int64validator.Between(1, 65535)},
		},
		"private_key_file": text("Path of a private key, offered before any other and read only when connecting. "+
			"One with a passphrase must be in ssh-agent.",
			optionalRule("Invalid SSH key file", checkKeyPath)),
		"host_key": text("The public keys that the host may show, one a line, as in a `.pub` file, known_hosts or "+
			"the output of `ssh-keyscan`. Wins over the key learnt at first contact.",
			optionalRule("Invalid SSH host key", checkHostKey)),
		"jump_host": text("Hosts to connect through, as for `ssh -J`: `[user@]name[:port]`, "+
			"several joined by commas, or `none`.",
			optionalRule("Invalid SSH jump host", parses(remote.ParseJumpHosts))),
		"jump_host_key": text("The public keys that the jump hosts may show, written like `host_key`. "+
			"Without it they are checked against known_hosts.",
			optionalRule("Invalid SSH host key", checkHostKey)),
		"config_file": text("An ssh_config to read in place of the user's and the system's, "+
			"as for `ssh -F`, or `none`.", nil),
		"options": schema.ListAttribute{
			MarkdownDescription: "Settings as for `ssh -o`, such as `ConnectTimeout=30`. " +
				"None of them turns the host key check off.",
			ElementType: types.StringType,
			Optional:    true,
			Validators:  []validator.List{sshOptionsRule{}},
		},
	}
}

// hostValidators check a resource's host argument.
func hostValidators() []validator.String {
	return strictRule("Invalid host", parses(remote.ParseAddress))
}

type sshOptionsRule struct{}

func (sshOptionsRule) Description(context.Context) string { return "must be options as for ssh -o" }

func (r sshOptionsRule) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

func (sshOptionsRule) ValidateList(ctx context.Context, req validator.ListRequest, resp *validator.ListResponse) {
	if err := remote.CheckOptions(ctx, knownStrings(req.ConfigValue)); err != nil {
		detail := fmt.Sprintf("Cannot use %s: %v.", req.Path, err)
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid SSH option", detail)
	}
}

func checkKeyPath(path string) error {
	switch {
	case strings.Contains(path, "PRIVATE KEY"):
		return errors.New("it holds a key rather than the path of one, and would put that key in state. " +
			"Give the path, or set ssh.private_key in the provider block")
	case remote.CheckHostKey(path) == nil:
		return errors.New("it holds a public key rather than the path of a private one")
	}
	return nil
}

func checkInlineKey(text string) error {
	err := remote.CheckPrivateKey([]byte(text))
	if err != nil && strings.ContainsAny(text[:1], "/~.") {
		return errors.New("it looks like a path. Use private_key_file for one")
	}
	return err
}

func checkHostKey(text string) error {
	err := remote.CheckHostKey(text)
	if err != nil && strings.ContainsAny(text[:1], "/~.") {
		return errors.New("it looks like a path. Read the key with file()")
	}
	return err
}
