package nixos

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
)

// diskSecretsDir is where disko's examples look for their keys.
const diskSecretsDir = "/tmp"

type diskSecretModel struct {
	SourceFile       types.String `tfsdk:"source_file"`
	ContentWO        types.String `tfsdk:"content_wo"`
	ContentWOVersion types.String `tfsdk:"content_wo_version"`
	Path             types.String `tfsdk:"path"`
}

func diskSecretsAttribute() schema.Attribute {
	return schema.MapNestedAttribute{
		MarkdownDescription: "Files for the disk script, such as disko's encryption keys, by name. " +
			"They are only ever in the installer's memory. Counts at creation only.",
		Optional:   true,
		Validators: []validator.Map{mapvalidator.NoNullValues(), mapvalidator.SizeAtMost(maxSecrets)},
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"source_file": schema.StringAttribute{
				MarkdownDescription: "A local file of at most 16 MiB that holds the content.",
				Optional:            true,
				Validators: append(strictRule("Invalid source_file", checkSourceFile),
					stringvalidator.ExactlyOneOf(sibling("content_wo"))),
			},
			"content_wo": schema.StringAttribute{
				MarkdownDescription: "The content itself, which Terraform never stores.",
				Optional:            true,
				WriteOnly:           true,
				Sensitive:           true,
			},
			"content_wo_version": schema.StringAttribute{
				MarkdownDescription: "Accepted so that one object can serve here and in `secrets`. It has no effect.",
				Optional:            true,
			},
			"path": schema.StringAttribute{
				MarkdownDescription: "Where the disk script finds the file. Defaults to `" + diskSecretsDir +
					"/NAME`, or to a name that starts with `/`.",
				Optional: true,
			},
		}},
	}
}

// diskSecretFiles lists the disk secrets whose paths are known.
func diskSecretFiles(ctx context.Context, argument types.Map) []managedFile {
	var files []managedFile
	secrets := argument.Elements()
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		secret, ok := objectAs[diskSecretModel](ctx, secrets[name])
		if !ok || secret.Path.IsUnknown() {
			continue
		}
		defaultPath := strings.TrimSpace(name)
		if !strings.HasPrefix(defaultPath, "/") {
			defaultPath = diskSecretsDir + "/" + defaultPath
		}
		files = append(files, managedFile{
			File:     deploy.File{Path: cmp.Or(trimmed(secret.Path), defaultPath), Mode: 0o400, Secret: true},
			argument: path.Root("disk_secrets").AtMapKey(name),
			secret:   secretModel{SourceFile: secret.SourceFile, ContentWO: secret.ContentWO},
		})
	}
	return files
}

// files returns the secrets and the disk secrets. Only a model of the configuration has content_wo.
func (m installModel) files(ctx context.Context) (secrets, diskSecrets []managedFile) {
	secrets, _ = secretFiles(ctx, m.Secrets)
	return secrets, diskSecretFiles(ctx, m.DiskSecrets)
}

func (m installModel) validateSecrets(ctx context.Context, diags *diag.Diagnostics) {
	secrets, diskSecrets := m.files(ctx)
	validateSecrets(secrets, diags)
	validateSecrets(diskSecrets, diags)
	for _, file := range diskSecrets {
		if err := install.CheckDiskSecretPath(file.Path); err != nil {
			diags.AddAttributeError(file.argument, "Invalid secret path", deploy.Sentence(err))
		}
	}
}

// checkSecrets shows at plan what the install would refuse.
func (m installModel) checkSecrets(ctx context.Context, diags *diag.Diagnostics) {
	secrets, diskSecrets := m.files(ctx)
	checkSources(slices.Concat(secrets, diskSecrets), nil, diags)
	for _, file := range secrets {
		known := !file.secret.ContentWO.IsUnknown() && !file.secret.Mode.IsUnknown()
		if !known || !deploy.IsHostKey(file.Path) {
			continue
		}
		// A source that cannot be read yet has had its warning.
		var err error
		if file.Content, err = file.secretContent(); err != nil {
			continue
		}
		if _, err := deploy.PublicHostKey(file.File); err != nil {
			diags.AddAttributeError(file.argument, "Invalid host key", deploy.Sentence(err))
		}
	}
}

// loadSecrets gives each file its content.
func loadSecrets(files []managedFile, diags *diag.Diagnostics) []deploy.File {
	loaded := plainFiles(files)
	for i, file := range files {
		var err error
		if loaded[i].Content, err = file.secretContent(); err != nil {
			diags.AddAttributeError(file.argument, "Cannot read the content of "+file.Path,
				deploy.Sentence(err)+"\n\nThe host has not been touched.")
		}
	}
	return loaded
}
