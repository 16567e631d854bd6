package fluence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// An SSHKey is a public key in the account.
type SSHKey struct {
	Object
	PublicKey   string `json:"publicKey"`
	Algorithm   string `json:"algorithm"`
	Fingerprint string `json:"fingerprint"`
	// ManagedService names the Fluence service that owns the key, if any. Its shape is not specified.
	ManagedService any `json:"managedService"`
}

// ReadOnly reports whether a Fluence service owns the key, so that VMs can use it but nobody can delete it.
func (k SSHKey) ReadOnly() bool { return k.ManagedService != nil && k.ManagedService != "" }

// ErrReadOnlyKey means that a key was not deleted, since a Fluence service owns it.
var ErrReadOnlyKey = errors.New("the key belongs to a service that Fluence manages, and is read-only")

// A DuplicateKeyError means that the account already holds the key material.
type DuplicateKeyError struct{ Existing SSHKey }

func (e *DuplicateKeyError) Error() string {
	return fmt.Sprintf("the account already holds this key as %q (%s)", e.Existing.Name, e.Existing.ID)
}

var keyAlgorithms = []string{
	ssh.KeyAlgoED25519, ssh.KeyAlgoRSA, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
}

// ParsePublicKey reads one OpenSSH public key as people save it, and returns
// "algorithm base64" and the comment. Its errors never quote the text.
func ParsePublicKey(text string) (material, comment string, err error) {
	text = trim(text)
	if strings.Contains(text, "PRIVATE KEY") || strings.HasPrefix(text, "PuTTY-User-Key-File") {
		return "", "", errors.New("this is a private key, which must stay on your machine: give the public key, " +
			"usually the file that ends in .pub")
	}
	if strings.ContainsAny(text, "\r\n") {
		return "", "", errors.New("this has several lines, but must be one OpenSSH public key, such as " +
			"\"ssh-ed25519 AAAA… comment\"")
	}
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
	switch {
	case err != nil && strings.HasSuffix(text, ".pub"):
		return "", "", errors.New("this is a file name, but must be the key itself: use file(pathexpand(\"…\"))")
	case err != nil || len(options) > 0 || strings.Fields(text)[0] != key.Type():
		return "", "", errors.New("this is not an OpenSSH public key, such as \"ssh-ed25519 AAAA… comment\"")
	case !slices.Contains(keyAlgorithms, key.Type()):
		return "", "", fmt.Errorf("this is a key of type %s, but Fluence takes only %s",
			key.Type(), strings.Join(keyAlgorithms, ", "))
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), comment, nil
}

// SameKey reports whether two texts hold one key, whatever their comments and white space.
func SameKey(a, b string) bool {
	fieldsA, fieldsB := strings.Fields(trim(a)), strings.Fields(trim(b))
	return len(fieldsA) > 1 && len(fieldsB) > 1 && slices.Equal(fieldsA[:2], fieldsB[:2])
}

// SSHKeys lists the account's keys.
func (c *Client) SSHKeys(ctx context.Context) ([]SSHKey, error) { return c.sshKeys.list(ctx, nil) }

// RecentSSHKey reads a key for a refresh.
func (c *Client) RecentSSHKey(ctx context.Context, id string) (SSHKey, error) {
	return c.sshKeys.recent(ctx, id)
}

// CreateSSHKey adds a key. One that was there before the call is a *DuplicateKeyError.
func (c *Client) CreateSSHKey(ctx context.Context, name, publicKey string) (SSHKey, error) {
	material, comment, err := ParsePublicKey(publicKey)
	if err != nil {
		return SSHKey{}, err
	}
	unlock, err := c.locks.lock(ctx, material)
	if err != nil {
		return SSHKey{}, err
	}
	defer unlock()

	var key SSHKey
	_, resumed, err := c.sshKeys.createOnce(ctx, name, []string{name, material}, func(e *entry) (_ Receipt, err error) {
		if e.resumed {
			key, err = c.findSSHKey(ctx, material)
		} else {
			key, err = c.postSSHKey(ctx, name, material, comment, e)
		}
		return Receipt{ID: key.ID}, err
	})
	return *cmp.Or(resumed, &key), err
}

// findSSHKey returns the account's key with this material, or ErrGone.
func (c *Client) findSSHKey(ctx context.Context, material string) (SSHKey, error) {
	keys, err := c.SSHKeys(ctx)
	if i := slices.IndexFunc(keys, func(k SSHKey) bool { return SameKey(k.PublicKey, material) }); i >= 0 {
		return keys[i], nil
	}
	return SSHKey{}, cmp.Or(err, ErrGone)
}

// postSSHKey takes no idempotency key, so it looks before the request, and again after a lost reply.
func (c *Client) postSSHKey(ctx context.Context, name, material, comment string, e *entry) (SSHKey, error) {
	key, err := c.findSSHKey(ctx, material)
	if err == nil {
		return SSHKey{}, &DuplicateKeyError{Existing: key}
	}
	if !errors.Is(err, ErrGone) {
		return SSHKey{}, err
	}
	err = c.do(ctx, request{
		method: http.MethodPost, path: c.sshKeys.path, creates: true, entry: e,
		body: map[string]string{"name": name, "publicKey": strings.TrimSpace(material + " " + comment)},
		done: func(ctx context.Context) (_ bool, err error) {
			key, err = c.findSSHKey(ctx, material)
			return err == nil && key.Name == name, IgnoreGone(err)
		},
	}, &key)
	if hasStatus(err, http.StatusConflict) {
		if existing, findErr := c.findSSHKey(ctx, material); findErr == nil {
			return SSHKey{}, &DuplicateKeyError{Existing: existing}
		}
	}
	return key, err
}

// DeleteSSHKey removes a key from the account. VMs that have it keep it. The error may be ErrReadOnlyKey.
func (c *Client) DeleteSSHKey(ctx context.Context, id string) error {
	key, err := c.sshKeys.get(ctx, id)
	if err != nil {
		return IgnoreGone(err)
	}
	if key.ReadOnly() {
		return ErrReadOnlyKey
	}
	return IgnoreGone(c.sshKeys.requestRemoval(ctx, id))
}
