package sandbox

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

var keyAlgorithms = []string{
	ssh.KeyAlgoED25519, ssh.KeyAlgoRSA, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
}

type sshKey struct {
	record
	text, algorithm, fingerprint string
	// service names the service of Fluence that manages this key, if any. The user cannot delete such a key.
	service string
}

func (k *sshKey) view() doc {
	view := doc{"id": k.id, "name": k.name, "publicKey": k.text, "algorithm": k.algorithm, "fingerprint": k.fingerprint}
	if k.service != "" {
		view["managedService"] = k.service
	}
	return view
}

func (s *Sandbox) listKeys(r *request) (any, error) {
	return list(s, r, &s.keys, nil, nil, (*sshKey).view)
}

func (s *Sandbox) createKey(r *request) (any, error) {
	body := r.body.object("name", "publicKey")
	name := body.need("name").text()
	if s.strict || name == "" {
		body.field("name").name()
	}
	text := strings.TrimSpace(body.need("publicKey").text())
	parsed, _, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
	onePlainKey := err == nil && len(options) == 0 && !strings.ContainsAny(text, "\r\n")
	if !onePlainKey || !slices.Contains(keyAlgorithms, parsed.Type()) {
		body.field("publicKey").refuse("must be one Ed25519, RSA or ECDSA key in OpenSSH format")
	}
	if err := r.invalid(); err != nil {
		return nil, err
	}

	fingerprint := ssh.FingerprintSHA256(parsed)
	if slices.ContainsFunc(s.keys.rows, func(k *sshKey) bool { return k.fingerprint == fingerprint }) {
		return nil, conflict("conflict", "this SSH key is already in the account")
	}
	if s.strict {
		text = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(parsed)))
	}
	key := &sshKey{
		record:      newRecord(name, "", statusReady),
		text:        text,
		algorithm:   parsed.Type(),
		fingerprint: fingerprint,
	}
	return s.keys.add(key).view(), nil
}

func (s *Sandbox) deleteKey(r *request) (any, error) {
	key, err := s.keys.find(r.target)
	if err != nil {
		return nil, err
	}
	if key.service != "" {
		return nil, conflict("conflict", "SSH key %s is managed by %s and is read-only", key.name, key.service)
	}
	key.set(statusRemoved)
	s.keys.drop(key)
	return key.view(), nil
}

func (s *Sandbox) findKeys(ids []string) ([]*sshKey, error) {
	var keys []*sshKey
	for _, id := range ids {
		key, err := s.keys.find(id)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
