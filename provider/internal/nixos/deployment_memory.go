package nixos

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

const (
	// memoryKey names the format: a release that changes it must go on reading this key.
	memoryKey  = "deployment_v1"
	sealRounds = 50_000
)

// memory is what a deployment keeps in private state.
type memory struct {
	// Identity names the deployer-side GC root.
	Identity string `json:"identity"`
	// Target is the running system that system_path and specialisation make.
	Target string `json:"target,omitempty"`
	// Seals has an entry for each file that was placed, by path.
	Seals map[string]seal `json:"seals,omitempty"`
	// Unfinished says that an apply failed after it had changed the host.
	Unfinished bool `json:"unfinished,omitempty"`

	// Unsettled says that the last refresh met another deployment, or what one left behind.
	Unsettled bool `json:"unsettled,omitempty"`
	// Link is where the last refresh found `system` to lead. Terraform plans again just
	// before it applies, and only refreshed state travels there with a saved plan.
	Link string `json:"link,omitempty"`
}

type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

// loadMemory returns an empty memory for one that is missing or damaged. That costs an update, and blocks nothing.
func loadMemory(ctx context.Context, private privateState) memory {
	var loaded memory
	if text, _ := private.GetKey(ctx, memoryKey); json.Unmarshal(text, &loaded) != nil {
		return memory{}
	}
	return loaded
}

func (m memory) save(ctx context.Context, private privateState) diag.Diagnostics {
	text, err := json.Marshal(m)
	if err != nil {
		return diag.Diagnostics{diag.NewErrorDiagnostic("Cannot encode private state", err.Error())}
	}
	return private.SetKey(ctx, memoryKey, text)
}

// A seal recognises a file's content. It is salted and slow, so that state is of little help in guessing a secret.
type seal struct {
	Salt string `json:"salt"`
	Key  []byte `json:"key"`
}

func newSeal(digest deploy.Digest) seal {
	s := seal{Salt: rand.Text()}
	s.Key = s.derive(digest)
	return s
}

func (s seal) matches(digest deploy.Digest) bool {
	return len(s.Key) > 0 && bytes.Equal(s.Key, s.derive(digest))
}

// derive gives nil, which matches nothing, for parameters that FIPS mode refuses.
func (s seal) derive(digest deploy.Digest) []byte {
	key, _ := pbkdf2.Key(sha256.New, string(digest[:]), []byte(s.Salt), sealRounds, sha256.Size)
	return key
}
