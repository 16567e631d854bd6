package install

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// ParseAuthorizedKeys returns the lines for authorized_keys in a text such as a .pub file.
// Its error never quotes the text, which may be a private key.
func ParseAuthorizedKeys(text string) ([]string, error) {
	if strings.Contains(text, "PRIVATE KEY") {
		return nil, errors.New("it is a private key: give the public one, from the .pub file")
	}
	var lines []string
	for line := range strings.Lines(remote.PlainText([]byte(text))) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		// The library would take a host name before the key for an option, and sshd then ignore the line.
		key, options := parseKey(line)
		if key == nil || slices.ContainsFunc(options, looksLikeHost) {
			return nil, errors.New(`it is not a public key such as "ssh-ed25519 AAAA...": read a .pub file with file()`)
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return nil, errors.New("it holds no key")
	}
	return lines, nil
}

func looksLikeHost(option string) bool {
	name, _, _ := strings.Cut(option, "=")
	return strings.ContainsAny(name, ".:[|")
}

// parseKey returns a nil key for a line that holds none.
func parseKey(line string) (ssh.PublicKey, []string) {
	key, _, options, _, _ := ssh.ParseAuthorizedKey([]byte(line))
	return key, options
}

// listsKey reports whether a line admits the key without restrictions.
func listsKey(lines []string, wanted string) bool {
	want, _ := parseKey(wanted)
	return slices.ContainsFunc(lines, func(line string) bool {
		key, options := parseKey(line)
		return key != nil && len(options) == 0 && bytes.Equal(key.Marshal(), want.Marshal())
	})
}

// rootKeys returns root's authorized_keys for the installed system.
func rootKeys(chosen []string, h *host) []string {
	keys := slices.Clone(chosen)
	if len(keys) == 0 {
		// A line with options was written for that account, and may mean something else for root.
		keys = slices.DeleteFunc(slices.Clone(h.authorized), func(line string) bool {
			key, options := parseKey(line)
			return key == nil || len(options) > 0
		})
	}
	if key := h.conn.LoginKey(); key != "" && !listsKey(keys, key) {
		keys = append(keys, key)
	}
	return keys
}
