package remote

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"
)

var pemPattern = regexp.MustCompile(`(?s)-----BEGIN ([A-Z ]*PRIVATE KEY)-----(.*?)-----END [A-Z ]*PRIVATE KEY-----`)

// An agentOnlyError is a key that only an agent can sign with.
type agentOnlyError struct {
	reason string
	// public is nil where the file does not give it away.
	public ssh.PublicKey
}

func (e *agentOnlyError) Error() string { return e.reason }

const (
	hasPassphrase = "it has a passphrase: load it into ssh-agent with ssh-add, " +
		"or from a Mac's keychain with ssh-add --apple-load-keychain"
	isCertificate = "it is a certificate: name its private key too, or load that into ssh-agent"
	isPublicKey   = "it is a public key: give the private one, usually the same name without .pub"
)

// CheckPrivateKey refuses text that can be no private key. Its error never quotes the text.
func CheckPrivateKey(data []byte) error {
	_, err := parsePrivateKey(data)
	if locked, ok := errors.AsType[*agentOnlyError](err); ok && locked.reason == hasPassphrase {
		return nil
	}
	return err
}

func parsePrivateKey(data []byte) (ssh.Signer, error) {
	// CI variables often hold a key on one line, with \n written as two characters.
	text := strings.NewReplacer(`\r`, "", `\n`, "\n").Replace(PlainText(data))
	match := pemPattern.FindStringSubmatch(text)
	if match == nil {
		return nil, whyNoPrivateKey(text)
	}
	if strings.Contains(match[0], "ENCRYPTED ") || strings.Contains(match[2], ",ENCRYPTED") {
		return nil, &agentOnlyError{reason: hasPassphrase}
	}
	body, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(match[2]), ""))
	if err != nil {
		return nil, errors.New("it is damaged: the text between BEGIN and END is not base64")
	}
	signer, err := ssh.ParsePrivateKey(pem.EncodeToMemory(&pem.Block{Type: match[1], Bytes: body}))
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		return nil, &agentOnlyError{hasPassphrase, locked.PublicKey}
	}
	if err != nil && strings.Contains(err.Error(), "unhandled key type") {
		return nil, &agentOnlyError{reason: "it needs a security key: load it into ssh-agent with ssh-add"}
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged (%w)", err)
	}
	return signer, nil
}

func whyNoPrivateKey(text string) error {
	if public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil {
		if _, ok := public.(*ssh.Certificate); ok {
			return &agentOnlyError{isCertificate, public}
		}
		return &agentOnlyError{isPublicKey, public}
	}
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("it is empty")
	case strings.Contains(text, "PuTTY-User-Key-File"):
		return errors.New("it is in PuTTY's format: convert it with puttygen KEY.ppk -O private-openssh -o KEY")
	case strings.Contains(text, "PUBLIC KEY"):
		return errors.New(isPublicKey)
	case strings.Contains(text, "PRIVATE KEY"):
		return errors.New("it is cut short: its BEGIN or END line is missing")
	}
	return errors.New("it is not a private key in OpenSSH or PEM format")
}

func readPublicKey(path string) ssh.PublicKey {
	data, err := readFile(path, maxKeySize)
	if err != nil {
		return nil
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey([]byte(PlainText(data)))
	return key
}
