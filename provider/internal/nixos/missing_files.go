package nixos

import (
	"errors"
	"io/fs"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// warnIfMissing shows a mistyped path before a VM is rented. It is no error, because the same apply may make the file.
func warnIfMissing(diags *diag.Diagnostics, argument path.Path, name string) {
	if name == "" {
		return
	}
	name = remote.UserFile(name)
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
		diags.AddAttributeWarning(argument, "A file does not exist yet",
			name+" does not exist. The apply will fail at this resource unless it makes that file first.")
	}
}

// warnOfMissingKey looks at the key file that a resource will use, even while its host is unknown.
func (d *Defaults) warnOfMissingKey(diags *diag.Diagnostics, ssh types.Object) {
	name, known := keyFile(ssh)
	if known && name == "" && d != nil {
		name, _ = keyFile(d.ssh)
	}
	warnIfMissing(diags, path.Root("ssh"), name)
}

func keyFile(ssh types.Object) (name string, known bool) {
	text, _ := ssh.Attributes()["private_key_file"].(types.String)
	return trimmed(text), !ssh.IsUnknown() && !text.IsUnknown()
}
