package deploy

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A secret may be the host's own SSH key. A trial cannot show what a change to it does, because sshd goes on
// serving the keys that it started with.

// IsHostKey reports whether a secret's path is that of one of sshd's private keys. The folder may be below
// another, as /persist/etc/ssh is on a root that is wiped at boot.
func IsHostKey(name string) bool {
	matched, _ := path.Match("ssh_host_*_key", path.Base(name))
	return matched && strings.HasSuffix(path.Dir(name), "/etc/ssh")
}

// PublicHostKey returns the public half of a host key, or says why sshd would not take the key.
func PublicHostKey(file File) (string, error) {
	source, err := file.Content.Open()
	if err != nil {
		return "", err
	}
	defer source.Close()
	text, err := io.ReadAll(source)
	if err != nil {
		return "", err
	}
	var fault string
	signer, err := ssh.ParsePrivateKey(text)
	switch {
	case bytes.Contains(text, []byte("\r")) || (err == nil && !bytes.HasSuffix(text, []byte("\n"))):
		fault = "sshd reads a key only if each line, the last too, ends as on Unix. Save it that way"
	case err != nil:
		fault = "it is not a private SSH key without a passphrase. Make one with ssh-keygen -N ''"
	case file.Mode&0o077 != 0:
		fault = "sshd ignores a key that others can read. Leave mode out"
	default:
		return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), nil
	}
	return "", fmt.Errorf("%s cannot be a host key: %s", file.Path, fault)
}

// hostKeyWarnings names each key that the changes write, and that a later login would not accept.
func (h *Host) hostKeyWarnings(changes Changes) []string {
	var warnings []string
	trusted := h.configuredKeys + "\n" + h.Key()
	for i, file := range changes.Request.Files {
		if !IsHostKey(file.Path) || changes.Files[i].Change != hostjob.Write {
			continue
		}
		public, err := PublicHostKey(file)
		if err != nil {
			warnings = append(warnings, Sentence(err)+" Correct it before sshd restarts.")
		} else if !remote.HostKeyListed(trusted, public) {
			warnings = append(warnings, fmt.Sprintf("%s is a new host key, which the host may show once sshd "+
				"restarts. Have ssh.host_key list both keys, or later logins are refused:\n\n%s\n%s",
				file.Path, h.Key(), public))
		}
	}
	return warnings
}
