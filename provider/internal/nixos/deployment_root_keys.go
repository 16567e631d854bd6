package nixos

import (
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
)

// rootKeysPath is where cloud-init and the install put root's keys. As a file of the deployment it changes on trial,
// so a list that admits no new login is taken back.
const rootKeysPath = "/root/.ssh/authorized_keys"

var rootKeysArgument = path.Root("root_keys")

func rootKeysAttribute() schema.Attribute {
	return schema.ListAttribute{
		MarkdownDescription: "Public keys that replace all those in `" + rootKeysPath + "`. A list that would lock " +
			"the deployment out is rolled back. Without it the file is left as it is.",
		ElementType: types.StringType,
		Optional:    true,
		Validators: []validator.List{
			listvalidator.SizeAtLeast(1),
			listvalidator.NoNullValues(),
			listvalidator.ValueStringsAre(strictRule("Invalid public key", parses(install.ParseAuthorizedKeys))...),
		},
	}
}

func rootKeysFile() managedFile {
	file := deploy.File{Path: rootKeysPath, Owner: "root", Group: "root", Mode: 0o600, AdmitsLogins: true}
	return managedFile{File: file, argument: rootKeysArgument}
}

// rootKeysContent is sorted, so that another order of the same keys changes no host.
func (m deploymentModel) rootKeysContent() (deploy.Content, error) {
	lines, err := install.ParseAuthorizedKeys(strings.Join(knownStrings(m.RootKeys), "\n"))
	if err != nil {
		return deploy.Content{}, err
	}
	slices.Sort(lines)
	return deploy.NewContent([]byte(strings.Join(slices.Compact(lines), "\n") + "\n"))
}

// keepsWhenUnwanted reports whether a file of this configuration stays on the host once no other wants it.
// To stop managing root's keys is not to revoke them all.
func (m deploymentModel) keepsWhenUnwanted(path string) bool {
	return path == rootKeysPath && !m.RootKeys.IsNull()
}

func (m deploymentModel) validateRootKeys(diags *diag.Diagnostics) {
	if m.RootKeys.IsNull() || m.RootKeys.IsUnknown() {
		return
	}
	throughRebuild := !m.NixOSRebuild.IsNull() && !m.NixOSRebuild.IsUnknown()
	if throughRebuild || m.Rollback.Equal(types.BoolValue(false)) {
		diags.AddAttributeError(rootKeysArgument, "root_keys needs rollback",
			"With rollback = false or nixos_rebuild, a wrong list of keys would lock you out for good. Leave those "+
				"out, or leave root_keys out and set users.users.root.openssh.authorizedKeys in NixOS.")
	}
}
