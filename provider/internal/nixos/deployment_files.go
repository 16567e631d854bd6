package nixos

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// The conditions, which are the values of the files attribute. A plan always aims at fileCurrent, so it stays
// true whatever happens to a source file before the apply.
const (
	fileCurrent       = "current"
	sourceChanged     = "source_file changed"
	sourceUnreadable  = "source_file cannot be read"
	missingOnHost     = "missing on the host"
	changedOnHost     = "changed on the host"
	permissionsOnHost = "owner or mode changed on the host"
)

// driftOnHost lists the conditions that only the host can tell.
var driftOnHost = []string{missingOnHost, changedOnHost, permissionsOnHost}

// files lists those whose paths are known, and says whether that is all of them.
func (m deploymentModel) files(ctx context.Context) (files []managedFile, complete bool) {
	valuesUnknown := m.RuntimeValues.IsUnknown() || m.RuntimeValues.IsUnderlyingValueUnknown()
	valuesUnset := m.RuntimeValues.IsNull() || m.RuntimeValues.IsUnderlyingValueNull()
	if !valuesUnknown && !valuesUnset {
		file := deploy.File{
			Path:         deploy.ValuesPath,
			Owner:        "root",
			Group:        "root",
			Mode:         0o644,
			RestartUnits: unitNames(m.RuntimeValuesRestartUnits),
		}
		files = append(files, managedFile{File: file, argument: path.Root("runtime_values")})
	}
	if len(m.RootKeys.Elements()) > 0 {
		files = append(files, rootKeysFile())
	}
	secrets, complete := secretFiles(ctx, m.Secrets)
	return append(files, secrets...), complete && !valuesUnknown && !m.RootKeys.IsUnknown()
}

// splitBySource separates the files with a source_file from those whose content a refresh cannot see.
func splitBySource(files []managedFile) (sourced, others []managedFile) {
	for _, file := range files {
		if file.hasSource() {
			sourced = append(sourced, file)
		} else {
			others = append(others, file)
		}
	}
	return sourced, others
}

// content returns a file's content. m must be the configuration, which alone holds content_wo.
func (m deploymentModel) content(ctx context.Context, file managedFile) (deploy.Content, error) {
	if file.Secret {
		return file.secretContent()
	}
	if file.Path == rootKeysPath {
		return m.rootKeysContent()
	}
	text, err := encodeJSON(ctx, m.RuntimeValues)
	if err != nil {
		return deploy.Content{}, err
	}
	return deploy.NewContent(append(text, '\n'))
}

// keepsContent reports whether a write-only secret is the one that was last sent to its path, in the same version.
// Its content may still differ in each run, as that of an ephemeral password does. before and now list all files.
func (f managedFile) keepsContent(before, now []managedFile) bool {
	if !f.Secret || f.hasSource() {
		return false
	}
	index := slices.IndexFunc(before, func(old managedFile) bool { return old.Path == f.Path })
	if index < 0 {
		return false
	}
	old := before[index]
	// Two secrets may share a version, so one that takes over the path of another must be told from a renamed one.
	renamed := !slices.ContainsFunc(before, f.hasSameName) && !slices.ContainsFunc(now, old.hasSameName)
	sameSecret := f.hasSameName(old) || renamed
	return sameSecret && !old.hasSource() && old.secret.ContentWOVersion.Equal(f.secret.ContentWOVersion)
}

func (f managedFile) hasSameName(other managedFile) bool { return f.argument.Equal(other.argument) }

// refreshConditions compares each file's source, and the host's copy, with what was last sent. If the host did not
// answer, status is nil, and what the last conditions say about the host stands.
func refreshConditions(
	files []managedFile, private deploymentPrivate, status *deploy.Status, last types.Map,
) types.Map {
	sourced, others := splitBySource(files)
	sources := digests{}
	for _, file := range sourced {
		if content, err := deploy.ReadContent(file.sourcePath()); err == nil {
			sources[file.Path] = content.Digest()
		}
	}
	sourceWasSent := private.sentMatcher(private.SourcesFingerprint, sources, digestsOnHost(sourced, status))
	otherWasSent := private.sentMatcher(private.OthersFingerprint, digestsOnHost(others, status))
	lastConditions := last.Elements()

	return conditions(files, func(file managedFile) string {
		lastCondition, _ := lastConditions[file.Path].(types.String)
		drifted := slices.Contains(driftOnHost, lastCondition.ValueString())
		source, readable := sources[file.Path]
		switch {
		case status == nil && drifted:
			return lastCondition.ValueString()
		case file.hasSource() && !readable:
			return sourceUnreadable
		case file.hasSource() && !sourceWasSent(file.Path, source):
			return sourceChanged
		case status == nil:
			return fileCurrent
		case file.hasSource():
			return file.conditionOnHost(status, func(found deploy.Digest) bool { return found == source })
		}
		return file.conditionOnHost(status, func(found deploy.Digest) bool { return otherWasSent(file.Path, found) })
	})
}

func digestsOnHost(files []managedFile, status *deploy.Status) digests {
	if status == nil {
		return nil
	}
	onHost := digests{}
	for _, file := range files {
		onHost[file.Path] = status.Files[file.Path].Digest
	}
	return onHost
}

func (f managedFile) conditionOnHost(status *deploy.Status, rightContent func(deploy.Digest) bool) string {
	switch found, exists := status.Files[f.Path]; {
	case !exists:
		return missingOnHost
	case !rightContent(found.Digest):
		return changedOnHost
	case !f.HasPermissions(found):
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
