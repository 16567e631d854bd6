package nixos

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

const (
	// privateKey is where every release finds the private state, whatever its version.
	privateKey = "deployment_v1"
	// privateVersion rises when an earlier release would misread the private state. A new optional field does not
	// raise it. A value without a version is of version 1.
	privateVersion = 1
)

// deploymentPrivate is all that a deployment keeps in private state.
type deploymentPrivate struct {
	Version int `json:"version"`
	// Identity names the deployer's GC root.
	Identity string `json:"identity"`
	// Target is the running system that system_path and specialisation make.
	Target string `json:"target,omitempty"`
	// Unfinished says that an apply failed and left the host in a state that only another deployment settles.
	Unfinished bool `json:"unfinished,omitempty"`
	// Drained says that the host is owed its after hooks, by the word of the last apply or of the host.
	Drained bool `json:"drained,omitempty"`

	// Fingerprints has one for each file that was sent, by path.
	Fingerprints map[string]fingerprint `json:"seals,omitempty"`
	// SourcesFingerprint covers all those with a source_file together, and OthersFingerprint all the rest.
	// Fingerprints are slow by design, and these let a plan check any number of files with one. Either may be empty.
	SourcesFingerprint fingerprint `json:"sources,omitzero"`
	OthersFingerprint  fingerprint `json:"others,omitzero"`

	// Leftovers are files that the host may have beside those of Fingerprints.
	Leftovers []leftover `json:"leftovers,omitempty"`

	// Unsettled says that the last refresh met another deployment, or what one left behind.
	Unsettled bool `json:"unsettled,omitempty"`
	// Held is the system that the host's hold named when it was last seen.
	Held string `json:"held,omitempty"`
	// Link is where the last refresh found `system` to lead. Terraform plans again just
	// before it applies, and only refreshed state travels there with a saved plan.
	Link string `json:"link,omitempty"`

	Host hostSnapshot `json:"host,omitzero"`
	// Updates counts the updates that the host has taken, for the summary in changes.
	Updates int `json:"updates,omitempty"`
	// Distant says that the last apply found the host far enough away for a refresh to keep its login for the next.
	Distant bool `json:"distant,omitempty"`
}

// deployedTarget returns what the host should run by the apply that left this private state and that state.
func (p deploymentPrivate) deployedTarget(state deploymentModel) string {
	if state.specialisation() == "" {
		return state.SystemPath.ValueString()
	}
	return p.Target
}

// privateStore is the framework's private state, whose type is internal to it.
type privateStore interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// loadPrivate returns an empty value for one that is missing or damaged. That costs an update, and blocks nothing.
func loadPrivate(ctx context.Context, store privateStore, diags *diag.Diagnostics) deploymentPrivate {
	var private deploymentPrivate
	text, _ := store.GetKey(ctx, privateKey)
	err := json.Unmarshal(text, &private)
	if private.Version > privateVersion {
		diags.AddError("The state is from a newer provider",
			"A later release of this provider has written this deployment's state. Use that release, or a newer one.")
	}
	if err != nil {
		return deploymentPrivate{}
	}
	return private
}

func (p deploymentPrivate) save(ctx context.Context, store privateStore) diag.Diagnostics {
	p.Version = privateVersion
	text, err := json.Marshal(p)
	if err != nil {
		return diag.Diagnostics{diag.NewErrorDiagnostic("Cannot encode private state", err.Error())}
	}
	return store.SetKey(ctx, privateKey, text)
}

// digests has the digests of several files, by path.
type digests map[string]deploy.Digest

// combined returns one digest of all the paths and their digests.
func (d digests) combined() deploy.Digest {
	hash := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(d)) {
		digest := d[path]
		hash.Write([]byte(path + "\x00"))
		hash.Write(digest[:])
	}
	return deploy.Digest(hash.Sum(nil))
}

// recordSent stores the fingerprints of the files' digests. Those of a group that is unchanged come from before.
func (p *deploymentPrivate) recordSent(files []managedFile, sent digests, before deploymentPrivate) {
	p.Fingerprints = make(map[string]fingerprint, len(files))
	record := func(group []managedFile, old fingerprint) fingerprint {
		if len(group) == 0 {
			return fingerprint{}
		}
		members := digests{}
		for _, file := range group {
			members[file.Path] = sent[file.Path]
		}
		if old.matches(members.combined()) {
			for path := range members {
				p.Fingerprints[path] = before.Fingerprints[path]
			}
			return old
		}
		for path, digest := range members {
			p.Fingerprints[path] = newFingerprint(digest)
		}
		return newFingerprint(members.combined())
	}
	sourced, others := splitBySource(files)
	p.SourcesFingerprint = record(sourced, before.SourcesFingerprint)
	p.OthersFingerprint = record(others, before.OthersFingerprint)
}

// sentMatcher returns a function that says whether a digest is the one that was sent to a path, for the files
// that the fingerprint of a group covers. If one of the guesses is all that was sent, the answers are read from it.
// Otherwise each costs the check of that file's own fingerprint.
func (p deploymentPrivate) sentMatcher(group fingerprint, guesses ...digests) func(string, deploy.Digest) bool {
	rightGuess := sync.OnceValue(func() digests {
		for _, guess := range guesses {
			if len(guess) > 0 && group.matches(guess.combined()) {
				return guess
			}
		}
		return nil
	})
	return func(path string, digest deploy.Digest) bool {
		if sent := rightGuess(); sent != nil {
			return sent[path] == digest
		}
		return p.Fingerprints[path].matches(digest)
	}
}

// A fingerprint recognises a digest. It is salted and slow, so that state is of little help in guessing a secret.
// The zero value matches nothing.
type fingerprint struct {
	Salt string `json:"salt"`
	Key  []byte `json:"key"`
}

const fingerprintRounds = 50_000

func newFingerprint(digest deploy.Digest) fingerprint {
	f := fingerprint{Salt: rand.Text()}
	f.Key = f.derive(digest)
	return f
}

func (f fingerprint) matches(digest deploy.Digest) bool {
	return len(f.Key) > 0 && bytes.Equal(f.Key, f.derive(digest))
}

// derive gives nil, which matches nothing, for parameters that FIPS mode refuses.
func (f fingerprint) derive(digest deploy.Digest) []byte {
	key, _ := pbkdf2.Key(sha256.New, string(digest[:]), []byte(f.Salt), fingerprintRounds, sha256.Size)
	return key
}
