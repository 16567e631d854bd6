package nixos

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// The checks of this file look at plan for local files that the apply will need, so that a mistake shows
// before a VM is rented. They only warn, because the same apply may write the file, and may run with
// another ssh-agent than the plan.

// unknownHost takes the place of an address that apply will give, so that `Host *` in ssh_config applies.
const unknownHost = "unknown.invalid"

func warnIfMissing(diags *diag.Diagnostics, argument path.Path, name string) (missing bool) {
	if name == "" {
		return false
	}
	name = remote.UserFile(name)
	_, err := os.Stat(name)
	if missing = errors.Is(err, fs.ErrNotExist); missing {
		diags.AddAttributeWarning(argument, "A file does not exist yet",
			name+" does not exist. The apply will fail at this resource unless it makes that file first.")
	}
	return missing
}

// warnOfKeys looks at the keys that a resource will offer, even while its host is unknown.
func (d *Defaults) warnOfKeys(ctx context.Context, diags *diag.Diagnostics, host types.String, ssh types.Object) {
	name, known := keyFile(ssh)
	if known && name == "" && d != nil {
		name, _ = keyFile(d.ssh)
	}
	if warnIfMissing(diags, path.Root("ssh"), name) {
		return
	}
	toBeRented := host.IsUnknown()
	if toBeRented {
		host = types.StringValue(unknownHost)
	}
	config, err := d.remoteConfig(ctx, sshTarget{Host: host, SSH: withoutUnknowns(ctx, ssh)})
	if err != nil || !known {
		return
	}
	// A host that exists may need no key, as under Tailscale SSH, and costs nothing to try.
	err = remote.CheckKeys(ctx, config)
	if err != nil && (toBeRented || !errors.Is(err, remote.ErrNoKey)) {
		diags.AddAttributeWarning(path.Root("ssh"), "Unusable SSH settings",
			deploy.Sentence(err)+"\n\nUnless that changes before the apply, it cannot log in.")
	}
}

// withoutUnknowns unsets the settings that apply will give, such as the host key of an install.
func withoutUnknowns(ctx context.Context, ssh types.Object) types.Object {
	if ssh.IsNull() || ssh.IsUnknown() {
		return ssh
	}
	values, kinds := ssh.Attributes(), ssh.AttributeTypes(ctx)
	for name, value := range values {
		if !isKnown(ctx, value) {
			delete(values, name)
			delete(kinds, name)
		}
	}
	return types.ObjectValueMust(kinds, values)
}

func keyFile(ssh types.Object) (name string, known bool) {
	text, _ := ssh.Attributes()["private_key_file"].(types.String)
	return trimmed(text), !ssh.IsUnknown() && !text.IsUnknown()
}
