package nixos

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Defaults holds the ssh settings of the provider block. A nil one has none.
type Defaults struct {
	ssh types.Object
}

// NewDefaults keeps the settings for the types that connect to a host. They may be unknown until apply.
func NewDefaults(_ context.Context, ssh types.Object) (*Defaults, diag.Diagnostics) {
	return &Defaults{ssh: ssh}, nil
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
	// LearntKey is the host key in state. It is empty at first contact and for a new instance_id.
	LearntKey string
}

// remoteConfig merges a resource's settings with the provider's. What neither
// sets is left to ssh_config. Its only error is errSSHUnknown.
func (d *Defaults) remoteConfig(ctx context.Context, target sshTarget) (remote.Config, error) {
	var provider types.Object
	if d != nil {
		provider = d.ssh
	}
	own, ownKnown := readSSH(ctx, target.SSH)
	shared, sharedKnown := readSSH(ctx, provider)
	if !ownKnown || !sharedKnown || target.Host.IsUnknown() {
		return remote.Config{}, errSSHUnknown
	}

	config := own
	config.Host = strings.TrimSpace(target.Host.ValueString())
	// A malformed host is reported when dialling.
	address, _ := remote.ParseAddress(config.Host)
	if address.User == "" && !remote.SetsOption(own.Options, "User") {
		config.User = cmp.Or(own.User, shared.User)
	}
	if address.Port == 0 && !remote.SetsOption(own.Options, "Port") {
		config.Port = cmp.Or(own.Port, shared.Port)
	}
	if own.JumpHost == "" && !remote.SetsOption(own.Options, "ProxyJump", "ProxyCommand") {
		config.JumpHost, config.JumpHostKey = shared.JumpHost, cmp.Or(own.JumpHostKey, shared.JumpHostKey)
	}
	config.PrivateKeyFile = cmp.Or(own.PrivateKeyFile, shared.PrivateKeyFile)
	config.PrivateKey = shared.PrivateKey
	config.ConfigFile = cmp.Or(own.ConfigFile, shared.ConfigFile)
	config.Options = slices.Concat(own.Options, shared.Options)

	config.HostKey = cmp.Or(own.HostKey, shared.HostKey, target.LearntKey)
	// Clouds reuse addresses, so known_hosts says nothing about a VM with an ID.
	config.UseKnownHosts = !namesInstance(target.InstanceID)
	config.FirstBoot = target.LearntKey == "" && !config.UseKnownHosts
	config.OnRetry = func(err error, pause time.Duration) {
		progressLog(ctx, config.Host)("waiting for SSH: " + err.Error() + "; next try in " + pause.Round(100*time.Millisecond).String())
	}
	return config, nil
}

// namesInstance is false for a blank ID too, as module variables often default to "".
func namesInstance(id types.String) bool { return id.IsUnknown() || trimmed(id) != "" }

// readSSH reads the ssh argument of a resource or of the provider.
func readSSH(ctx context.Context, ssh types.Object) (config remote.Config, known bool) {
	if ssh.IsNull() {
		return config, true
	}
	if value, err := ssh.ToTerraformValue(ctx); err != nil || !value.IsFullyKnown() {
		return config, false
	}
	attributes := ssh.Attributes()
	text := func(name string) string {
		value, _ := attributes[name].(types.String)
		return strings.TrimSpace(value.ValueString())
	}
	port, _ := attributes["port"].(types.Int64)
	options, _ := attributes["options"].(types.List)
	return remote.Config{
		User:           text("user"),
		Port:           int(port.ValueInt64()),
		PrivateKeyFile: text("private_key_file"),
		PrivateKey:     []byte(text("private_key")),
		HostKey:        text("host_key"),
		JumpHost:       text("jump_host"),
		JumpHostKey:    text("jump_host_key"),
		ConfigFile:     text("config_file"),
		Options:        knownStrings(options),
	}, true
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
