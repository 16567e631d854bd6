package testhost

import (
	"crypto/ed25519"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// Key is an SSH key pair.
type Key struct {
	// File holds Private; File + ".pub" holds Public.
	File    string
	Private string
	// Public is a line for authorized_keys, without a line end.
	Public string
}

// NewKey makes an Ed25519 key pair.
func NewKey(t testing.TB) Key {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	testenv.Must(t, err)
	authorized, err := ssh.NewPublicKey(public)
	testenv.Must(t, err)

	key := Key{
		Private: string(pem.EncodeToMemory(block)),
		Public:  strings.TrimSpace(string(ssh.MarshalAuthorizedKey(authorized))),
	}
	key.File = testenv.WriteFile(t, filepath.Join(t.TempDir(), "id_ed25519"), key.Private)
	testenv.WriteFile(t, key.File+".pub", key.Public+"\n")
	return key
}
