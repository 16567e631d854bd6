package nixos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// maxSecrets keeps their paths within one remote command line.
const maxSecrets = 256

// secretsAttribute is the schema of a secrets argument. Its model is a types.Map, which secretFiles reads.
func secretsAttribute(description string) schema.Attribute {
	text := func(description string, validators ...validator.String) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: validators}
	}
	attributes := map[string]schema.Attribute{
		"source_file": text(
			"A local file of at most 16 MiB that holds the content. It may be made in the same apply.",
			strictRule("Invalid source_file", checkSourceFile)...),
		"content_wo": schema.StringAttribute{
			MarkdownDescription: "The content itself, which Terraform never stores. Needs Terraform or OpenTofu 1.11.",
			Optional:            true,
			WriteOnly:           true,
			Sensitive:           true,
		},
		"content_wo_version": text("A number or any other text. Change it to have `content_wo` sent again."),
		"path": text("Where the file lands. Defaults to `"+deploy.SecretsDir+"/NAME`.",
			optionalRule("Invalid secret path", deploy.CheckPath)...),
		"owner": text("Name or ID of the owner, which the new system may only just create. Defaults to `root`.",
			optionalRule("Invalid owner", deploy.CheckAccount)...),
		"group": text("Name or ID of the group. Defaults to `root`.",
			optionalRule("Invalid group", deploy.CheckAccount)...),
		"mode": text("Permissions in octal. Defaults to `0400`.",
			optionalRule("Invalid mode", parses(deploy.ParseMode))...),
		"restart_units": unitsAttribute("Units to restart, once, when the file changes.", deploy.ParseUnit),
		"reactivate": schema.BoolAttribute{
			MarkdownDescription: "Activate the system again, on trial, when the file changes or this is turned on. " +
				"For a key that activation reads, as sops-nix and agenix do.",
			Optional: true,
		},
	}
	return schema.MapNestedAttribute{
		MarkdownDescription: description,
		Optional:            true,
		NestedObject: schema.NestedAttributeObject{
			Attributes: attributes,
			Validators: []validator.Object{secretContentRule{}},
		},
		Validators: []validator.Map{
			mapvalidator.NoNullValues(),
			mapvalidator.SizeAtMost(maxSecrets),
			mapvalidator.KeysAre(strictRule("Invalid secret name", checkSecretName)...),
		},
	}
}

// secretContentRule does what the library's ExactlyOneOf and AlsoRequires would. Those search the whole
// configuration for each secret, which takes seconds for a few hundred.
type secretContentRule struct{}

func (secretContentRule) Description(context.Context) string {
	return "must have either source_file, or content_wo and content_wo_version"
}

func (r secretContentRule) MarkdownDescription(ctx context.Context) string { return r.Description(ctx) }

func (secretContentRule) ValidateObject(
	_ context.Context, req validator.ObjectRequest, resp *validator.ObjectResponse,
) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	attributes := req.ConfigValue.Attributes()
	source, content := attributes["source_file"], attributes["content_wo"]
	// A value that is unknown may yet turn out to be null.
	bothKnown := !source.IsUnknown() && !content.IsUnknown()
	if bothKnown && source.IsNull() == content.IsNull() {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid Attribute Combination",
			fmt.Sprintf("Give %s one (and only one) of source_file and content_wo.", req.Path))
	}
	hasContent := !content.IsNull() && !content.IsUnknown()
	if hasContent && attributes["content_wo_version"].IsNull() {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid Attribute Combination",
			fmt.Sprintf("Attribute %q must be specified with content_wo.", req.Path.AtName("content_wo_version")))
	}
}

func checkSecretName(name string) error {
	if err := deploy.CheckPath(deploy.SecretsDir + "/" + name); err != nil {
		return fmt.Errorf("%q cannot name a file below %s: %w", name, deploy.SecretsDir, err)
	}
	return nil
}

// checkSourceFile does not quote the text, which may be the secret itself.
func checkSourceFile(text string) error {
	if strings.ContainsAny(strings.TrimSpace(text), "\n\x00") {
		return errors.New("source_file takes the path of a file, not its content; for content use content_wo")
	}
	return checkNotBlank(text)
}

type secretModel struct {
	SourceFile       types.String `tfsdk:"source_file"`
	ContentWO        types.String `tfsdk:"content_wo"`
	ContentWOVersion types.String `tfsdk:"content_wo_version"`
	Path             types.String `tfsdk:"path"`
	Owner            types.String `tfsdk:"owner"`
	Group            types.String `tfsdk:"group"`
	Mode             types.String `tfsdk:"mode"`
	RestartUnits     types.Set    `tfsdk:"restart_units"`
	Reactivate       types.Bool   `tfsdk:"reactivate"`
}

// A managedFile is a secret or the values file. It has Content only once that is loaded.
type managedFile struct {
	deploy.File
	// argument is where the configuration has it.
	argument path.Path
	secret   secretModel
}

// secretFiles lists the secrets whose paths are known, and says whether that is all of them.
func secretFiles(ctx context.Context, argument types.Map) (files []managedFile, complete bool) {
	complete = !argument.IsUnknown()
	secrets := argument.Elements()
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		secret, ok := objectAs[secretModel](ctx, secrets[name])
		if !ok || secret.Path.IsUnknown() {
			complete = false
			continue
		}
		mode, _ := deploy.ParseMode(cmp.Or(trimmed(secret.Mode), "0400"))
		file := deploy.File{
			Path:         cmp.Or(trimmed(secret.Path), deploy.SecretsDir+"/"+strings.TrimSpace(name)),
			Owner:        cmp.Or(trimmed(secret.Owner), "root"),
			Group:        cmp.Or(trimmed(secret.Group), "root"),
			Mode:         mode,
			Secret:       true,
			RestartUnits: unitNames(secret.RestartUnits),
			Reactivate:   secret.Reactivate.ValueBool(),
		}
		files = append(files, managedFile{File: file, argument: path.Root("secrets").AtMapKey(name), secret: secret})
	}
	return files, complete
}

func plainFiles(files []managedFile) []deploy.File {
	plain := make([]deploy.File, len(files))
	for i, file := range files {
		plain[i] = file.File
	}
	return plain
}

func (f managedFile) hasSource() bool { return !f.secret.SourceFile.IsNull() }

func (f managedFile) sourcePath() string { return remote.UserFile(f.secret.SourceFile.ValueString()) }

// secretContent returns the content of a secret that was read from the configuration, which alone holds content_wo.
func (f managedFile) secretContent() (deploy.Content, error) {
	switch {
	case f.hasSource():
		content, err := deploy.ReadContent(f.sourcePath())
		if err != nil {
			err = fmt.Errorf("source_file: %w", err)
		}
		return content, err
	case f.secret.ContentWO.IsNull():
		return deploy.Content{}, errors.New("it has neither source_file nor content_wo; " +
			"an ephemeral variable must be set again for the apply")
	}
	return deploy.NewContent([]byte(f.secret.ContentWO.ValueString()))
}

// validateSecrets refuses what the configuration alone shows to be wrong. A source_file is left to checkSources,
// since `terraform validate` may run where the secrets are not.
func validateSecrets(files []managedFile, diags *diag.Diagnostics) {
	for _, file := range files {
		if len(file.secret.ContentWO.ValueString()) > deploy.MaxFileSize {
			diags.AddAttributeError(file.argument, "Invalid content_wo", deploy.Sentence(deploy.ErrTooLarge))
		}
	}
	for _, collision := range deploy.FindCollisions(plainFiles(files)) {
		diags.AddAttributeError(files[collision.Index].argument, "Two files collide",
			deploy.Sentence(collision)+" Give one of them another path.")
	}
}

// checkSources shows at plan each source_file that the apply could not send. deployed has the files in state.
func checkSources(files, deployed []managedFile, diags *diag.Diagnostics) {
	for _, file := range files {
		source := trimmed(file.secret.SourceFile)
		if source == "" || warnIfMissing(diags, file.argument, source) {
			continue
		}
		err := deploy.CheckSource(file.sourcePath())
		if err == nil {
			continue
		}
		report := diags.AddAttributeError
		// An error about a source that is in state already would also block destroy, which plans first.
		sameSource := func(old managedFile) bool { return trimmed(old.secret.SourceFile) == source }
		if slices.ContainsFunc(deployed, sameSource) {
			report = diags.AddAttributeWarning
		}
		report(file.argument, "Cannot read the content of "+file.Path,
			deploy.Sentence(fmt.Errorf("source_file: %w", err))+"\n\nNo apply can send it as it is.")
	}
}
