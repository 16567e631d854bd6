package nixos

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

// A leftover is a file that a failed apply may have left on the host, and that state does not list as managed.
// The next apply that succeeds removes it, unless it is wanted or its content is no longer the one that was sent.
//
// An update keeps its leftovers in private state. A create that fails has no state, and keeps them in a note in
// the configuration's data folder.
type leftover struct {
	Path        string      `json:"path"`
	Fingerprint fingerprint `json:"fingerprint"`
	// Found says that the host had the file already, as it has one that the install placed. The host may need it
	// whatever the deployment wants, so it is removed only if the same content is now wanted at another path.
	Found bool `json:"found,omitempty"`
}

// pathsToRemove returns those of the request, and the leftovers of earlier failures.
func (a *applier) pathsToRemove(ctx context.Context, host *deploy.Host, request deploy.Request) ([]string, error) {
	if a.prior == nil {
		a.private.Leftovers = readLeftovers(host.Key())
	}
	if len(a.private.Leftovers) == 0 {
		return request.Remove, nil
	}
	remove, err := a.leftoversToRemove(ctx, host, request.Files)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(request.Remove, remove)))), err
}

// noteLeftovers keeps what a failed apply may have left on the host, and forgets the leftovers after a success.
func (a *applier) noteLeftovers(host *deploy.Host, ended rollout.Result) {
	// A create whose after hook fails saves no state either, so the files that it has placed are leftovers too.
	inState := ended.Err == nil && (ended.AfterErr == nil || !a.creating)
	if inState {
		a.private.Leftovers = nil
	} else {
		a.addLeftovers(ended.Outcome)
	}
	if a.prior == nil || inState {
		if err := writeLeftovers(host.Key(), a.private.Leftovers); err != nil {
			a.diags.AddWarning("Cannot note the files that are on the host",
				"One that the next apply no longer wants stays there: "+err.Error())
		}
	}
}

// addLeftovers adds those of an apply that has failed.
func (a *applier) addLeftovers(outcome deploy.Outcome) {
	if a.prior != nil && outcome.Ending != deploy.Unknown {
		// State says all that there is to say: either the files as they were, or as they now are.
		return
	}
	// After any other ending the host undoes what was written, at the latest with its next job.
	mayStay := outcome.Ending == deploy.Applied || outcome.Ending == deploy.Unknown
	for path, digest := range outcome.Digests {
		ours := mayStay && slices.Contains(a.written, path)
		found := a.prior == nil && outcome.Status != nil && outcome.Status.Files[path].Digest == digest
		known := slices.ContainsFunc(a.private.Leftovers, func(old leftover) bool {
			return old.Path == path && (!old.Found || !ours) && old.Fingerprint.matches(digest)
		})
		if (ours || found) && !known && !a.plan.keepsWhenUnwanted(path) {
			added := leftover{Path: path, Fingerprint: newFingerprint(digest), Found: !ours}
			a.private.Leftovers = append(a.private.Leftovers, added)
		}
	}
}

// leftoversToRemove asks the host which of the leftovers it has, and returns the paths of those that may go.
func (a *applier) leftoversToRemove(ctx context.Context, host *deploy.Host, wanted []deploy.File) ([]string, error) {
	var paths []string
	for _, left := range a.private.Leftovers {
		paths = append(paths, left.Path)
	}
	// The query leaves host keys out, so they are never removed.
	status, err := host.Inspect(ctx, deploy.Request{Files: wanted, Remove: paths}.Query())
	if err != nil {
		return nil, err
	}
	var remove []string
	for _, left := range a.private.Leftovers {
		onHost, exists := status.Files[left.Path]
		stillWanted := slices.ContainsFunc(wanted, func(file deploy.File) bool { return file.Path == left.Path })
		moved := slices.ContainsFunc(wanted, func(file deploy.File) bool {
			return file.Content.Digest() == onHost.Digest
		})
		if exists && !stillWanted && (!left.Found || moved) && left.Fingerprint.matches(onHost.Digest) {
			remove = append(remove, left.Path)
		}
	}
	return remove, nil
}

// leftoversNote returns the file for the leftovers on the host with that key. The CLI starts the provider in the
// configuration's folder, so no other configuration's note is read.
func leftoversNote(hostKey string) string {
	dataDir := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	return filepath.Join(dataDir, "cloudless", "leftovers", fmt.Sprintf("%x.json", sha256.Sum256([]byte(hostKey))))
}

// readLeftovers returns none for a note that is missing or damaged, which leaves the host's files alone.
func readLeftovers(hostKey string) []leftover {
	var leftovers []leftover
	text, _ := os.ReadFile(leftoversNote(hostKey))
	if json.Unmarshal(text, &leftovers) != nil {
		return nil
	}
	return leftovers
}

// writeLeftovers deletes the note if there are none.
func writeLeftovers(hostKey string, leftovers []leftover) error {
	note := leftoversNote(hostKey)
	if len(leftovers) == 0 {
		if err := os.Remove(note); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	text, err := json.Marshal(leftovers)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(note), 0o700); err != nil {
		return err
	}
	return os.WriteFile(note, text, 0o600)
}
