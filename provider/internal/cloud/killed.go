package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A killed CLI may have saved nothing of a create. The client's journal (fluence/journal.go) lets the next run
// in the same folder finish it. This file says where that journal lives, and warns where it cannot help.

const (
	// namesakeTimeout bounds a look-up that only feeds a warning.
	namesakeTimeout = 15 * time.Second
	maxNamesakes    = 5
)

// localFiles is where one run tells the next what it cannot put in state.
type localFiles struct {
	// dataDir is the CLI's own folder, .terraform.
	dataDir string
	// userDir is shared by all the user's configurations. It is empty for a user without a home.
	userDir string
}

// findLocalFiles relies on the CLI starting the provider in the configuration's folder.
func findLocalFiles() localFiles {
	l := localFiles{dataDir: cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform"), userDir: os.Getenv("XDG_STATE_HOME")}
	if home, err := os.UserHomeDir(); l.userDir == "" && err == nil {
		l.userDir = filepath.Join(home, ".local", "state")
	}
	return l
}

func (l localFiles) journalDir() string { return fluence.JournalDir(l.dataDir) }

// markerDir is the folder of one object's marker files. See keepList.
func (l localFiles) markerDir(id string) string {
	return filepath.Join(l.dataDir, "cloudless", "planned-unknown", fileNameOf(id))
}

func (l localFiles) importMarker(id string) string {
	return filepath.Join(l.userDir, "cloudless", "imported", fileNameOf(id))
}

func fileNameOf(id string) string { return "id-" + url.PathEscape(fluence.NormalID(id)) }

// journal is scoped to one state, as far as a provider can tell which that is: by folder, workspace and backend.
// A copy of the folder is thus another scope.
func (l localFiles) journal() fluence.Journal {
	folder, _ := os.Getwd()
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	selected, _ := os.ReadFile(filepath.Join(l.dataDir, "environment"))
	workspace := cmp.Or(os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), "default")
	var initialised struct {
		Backend struct{ Type, Config any }
	}
	// A configuration without a backend block has no such file.
	settings, _ := os.ReadFile(filepath.Join(l.dataDir, "terraform.tfstate"))
	_ = json.Unmarshal(settings, &initialised)
	scope := fmt.Sprintf("%q %q %v", folder, workspace, initialised.Backend)
	return fluence.Journal{Dir: l.journalDir(), Scope: scope, Held: l.held}
}

// held reports whether this user has imported an object anywhere, or a state file in this folder has it.
func (l localFiles) held(id string) bool {
	if _, err := os.Stat(l.importMarker(id)); l.userDir != "" && err == nil {
		return true
	}
	states, _ := filepath.Glob("*.tfstate")
	ofWorkspaces, _ := filepath.Glob("terraform.tfstate.d/*/*.tfstate")
	return slices.ContainsFunc(append(states, ofWorkspaces...), func(name string) bool {
		state, _ := os.ReadFile(name)
		return bytes.Contains(state, []byte(`"`+id+`"`))
	})
}

// markImported keeps the run that made an object, if it was killed, from being finished in another state.
func (l localFiles) markImported(id string) {
	if l.userDir != "" {
		// An import must work with a home that cannot be written.
		_ = touch(l.importMarker(id))
	}
}

// keepNotes makes the creates of one operation keep notes. The caller defers the function that it returns.
func (r *managed) keepNotes(ctx context.Context, diags *diag.Diagnostics) (_ context.Context, end func()) {
	noting, operation := r.client.Begin(ctx)
	return noting, func() {
		// After an interrupt the CLI normally saves the result. It does not if a second one follows, or if it is gone.
		stopping := ctx.Err() != nil
		// The CLI prints the warnings of a killed run at the end of the apply that has mended it, so this answers them.
		for _, note := range operation.TakenOver() {
			diags.AddWarning(fmt.Sprintf("Took over the %s %s from an earlier run", note.Noun, note.Name),
				"No second one was made. The warnings that it is unfinished or already exists no longer apply.")
		}
		for _, warning := range operation.End(stopping) {
			diags.AddWarning("Something may be billed that state does not have", sentence(warning))
		}
	}
}

// clientWithNotes returns nil if no run in this folder has kept a note.
func (a *Account) clientWithNotes() *fluence.Client {
	if _, err := os.Stat(a.local.journalDir()); err != nil {
		return nil
	}
	// An error in the settings is reported by the first resource that needs them.
	client, _ := a.client()
	return client
}

// EndRun is for when the CLI ends the provider in order, after which it saves the state.
func (a *Account) EndRun() {
	if client := a.clientWithNotes(); client != nil {
		client.EndRun()
	}
}

// DropNoteOf keeps any later create from taking over an object that is in state.
func (a *Account) DropNoteOf(id string) {
	if client := a.clientWithNotes(); client != nil {
		client.DropNotes(id)
	}
}

// warnOfKilledRuns names what earlier runs may have made, since no create may follow that takes it over.
func (a *Account) warnOfKilledRuns(diags *diag.Diagnostics) {
	client := a.clientWithNotes()
	if client == nil {
		return
	}
	var finished []string
	for _, note := range client.AbandonedNotes() {
		if note.Reported || (note.Receipt.ID != "" && a.local.held(note.Receipt.ID)) {
			continue
		}
		if note.Finished {
			finished = append(finished, note.Noun+" "+note.Name)
			continue
		}
		summary := fmt.Sprintf("An earlier run did not finish creating the %s %s", note.Noun, note.Name)
		diags.AddWarning(summary, fmt.Sprintf(
			"It may exist and be billed, but is not in state, so destroy does not delete it. An apply that creates "+
				"it with the same arguments takes it over. Otherwise import it, or delete it in the Fluence "+
				"console, and then remove %s.", note.File))
	}
	if len(finished) > 0 {
		slices.Sort(finished)
		diags.AddWarning("A killed run may not have saved what it created", fmt.Sprintf(
			"It had created: %s. An apply with the same arguments takes over those that state lacks, but destroy "+
				"does not delete them. To be rid of this warning otherwise, import them or delete them in the "+
				"Fluence console, and then remove %s.", strings.Join(finished, ", "), a.local.journalDir()))
	}
}

// warnOfNamesakes tells the plan of a new, billed object of those in the account that have its name and are
// not in state.
// That is all that can be done about a killed run whose folder is gone.
func (r *managed) warnOfNamesakes(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
	find func(ctx context.Context, name string) ([]fluence.Object, error),
) {
	if !creating(req) || r.client == nil || resp.Diagnostics.HasError() {
		return
	}
	var name types.String
	resp.Diagnostics.Append(req.Plan.GetAttribute(ctx, path.Root("name"), &name)...)
	if !isSet(name) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, namesakeTimeout)
	defer cancel()
	namesakes, _ := find(ctx, name.ValueString())
	namesakes = slices.DeleteFunc(namesakes, func(o fluence.Object) bool { return r.account.refreshed(o.ID) })
	for _, o := range namesakes[:min(len(namesakes), maxNamesakes)] {
		summary := fmt.Sprintf("A %s named %s already exists", r.noun, o.Name)
		resp.Diagnostics.AddAttributeWarning(path.Root("name"), summary, fmt.Sprintf(
			"The account has the %s %.80s with this name (status %.80s, created %.80s). This plan makes another, "+
				"unless it takes that one over from a killed run in this folder. Whatever a killed run has left "+
				"behind is still billed: `cloudless bill --strays` finds it, with its disks and address, so that "+
				"you can import or delete it.",
			r.noun, o.ID, o.Status, o.CreatedAt))
	}
}
