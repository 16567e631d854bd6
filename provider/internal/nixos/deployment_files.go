package nixos

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// The values of the files attribute. A plan always aims at fileCurrent, so it stays
// true whatever happens to a source file before the apply.
const (
	fileCurrent       = "current"
	sourceChanged     = "source_file changed"
	sourceUnreadable  = "source_file cannot be read"
	missingOnHost     = "missing on the host"
	changedOnHost     = "changed on the host"
	permissionsOnHost = "owner or mode changed on the host"
)

type secretModel struct {
	SourceFile       types.String `tfsdk:"source_file"`
	ContentWO        types.String `tfsdk:"content_wo"`
	ContentWOVersion types.String `tfsdk:"content_wo_version"`
	Path             types.String `tfsdk:"path"`
	Owner            types.String `tfsdk:"owner"`
	Group            types.String `tfsdk:"group"`
	Mode             types.String `tfsdk:"mode"`
	RestartUnits     types.Set    `tfsdk:"restart_units"`
}

// A managedFile is a secret or the values file. It has Content only once that is loaded.
type managedFile struct {
	deploy.File
	argument path.Path
	secret   secretModel
}

// files lists those whose paths are known, and says whether that is all of them.
func (m deploymentModel) files(ctx context.Context) (files []managedFile, complete bool) {
	valuesUnknown := m.RuntimeValues.IsUnknown() || m.RuntimeValues.IsUnderlyingValueUnknown()
	complete = !valuesUnknown && !m.Secrets.IsUnknown()
	if !valuesUnknown && !m.RuntimeValues.IsNull() && !m.RuntimeValues.IsUnderlyingValueNull() {
		files = append(files, managedFile{
			File:     deploy.File{Path: deploy.ValuesPath, Owner: "root", Group: "root", Mode: 0o644, RestartUnits: unitNames(m.RuntimeValuesRestartUnits)},
			argument: path.Root("runtime_values"),
		})
	}
	secrets := m.Secrets.Elements()
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		secret, ok := objectAs[secretModel](ctx, secrets[name])
		if !ok || secret.Path.IsUnknown() {
			complete = false
			continue
		}
		mode, _ := deploy.ParseMode(cmp.Or(trimmed(secret.Mode), "0400"))
		files = append(files, managedFile{
			File: deploy.File{
				Path:  cmp.Or(trimmed(secret.Path), deploy.SecretsDir+"/"+strings.TrimSpace(name)),
				Owner: cmp.Or(trimmed(secret.Owner), "root"), Group: cmp.Or(trimmed(secret.Group), "root"),
				Mode: mode, Secret: true, RestartUnits: unitNames(secret.RestartUnits),
			},
			argument: path.Root("secrets").AtMapKey(name),
			secret:   secret,
		})
	}
	return files, complete
}

func (m deploymentModel) valuesJSON(ctx context.Context) ([]byte, error) {
	text, err := encodeJSON(ctx, m.RuntimeValues)
	return append(text, '\n'), err
}

// content reads a file's content. m must be the configuration, which alone holds content_wo.
func (m deploymentModel) content(ctx context.Context, file managedFile) (content []byte, err error) {
	switch {
	case !file.Secret:
		content, err = m.valuesJSON(ctx)
	case file.hasSource():
		content, err = file.readSource()
	case file.secret.ContentWO.IsNull():
		err = errors.New("it has neither source_file nor content_wo; an ephemeral variable must be set again for the apply")
	default:
		content = []byte(file.secret.ContentWO.ValueString())
	}
	if len(content) > deploy.MaxFileSize {
		return nil, errTooLarge
	}
	return content, err
}

var errTooLarge = fmt.Errorf("it is larger than %d MiB, the limit for a secret or the values", deploy.MaxFileSize>>20)

func (f managedFile) hasSource() bool { return !f.secret.SourceFile.IsNull() }

func (f managedFile) readSource() ([]byte, error) {
	name := remote.UserFile(f.secret.SourceFile.ValueString())
	switch info, err := os.Stat(name); {
	case err != nil:
		return nil, fmt.Errorf("source_file: %w", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("source_file: %s is not a regular file", name)
	case info.Size() > deploy.MaxFileSize:
		return nil, errTooLarge
	}
	return os.ReadFile(name)
}

// condition compares a file's source, and the host's copy if the host answered, with what was last sent.
func (f managedFile) condition(sent seal, host *deploy.Status) string {
	var source deploy.Digest
	if f.hasSource() {
		content, err := f.readSource()
		if err != nil {
			return sourceUnreadable
		}
		if source = sha256.Sum256(content); !sent.matches(source) {
			return sourceChanged
		}
	}
	if host == nil {
		return fileCurrent
	}
	switch found, exists := host.Files[f.Path]; {
	case !exists:
		return missingOnHost
	case found.Digest != source && !sent.matches(found.Digest):
		return changedOnHost
	case !f.Permitted(found):
		return permissionsOnHost
	}
	return fileCurrent
}

// conditions is the value of the files attribute.
func conditions(files []managedFile, condition func(managedFile) string) types.Map {
	if len(files) == 0 {
		return types.MapNull(types.StringType)
	}
	byPath := make(map[string]string, len(files))
	for _, file := range files {
		byPath[file.Path] = condition(file)
	}
	return stringMap(byPath)
}

func allCurrent(files []managedFile) types.Map {
	return conditions(files, func(managedFile) string { return fileCurrent })
}

// keepsContent reports whether a write-only secret has the version that was last sent to its
// path. Its content may still differ in each run, as that of an ephemeral password does.
func (f managedFile) keepsContent(before []managedFile) bool {
	return f.Secret && !f.hasSource() && slices.ContainsFunc(before, func(old managedFile) bool {
		return old.Path == f.Path && !old.hasSource() && old.secret.ContentWOVersion.Equal(f.secret.ContentWOVersion)
	})
}
