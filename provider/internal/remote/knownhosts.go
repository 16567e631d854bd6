package remote

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// A keyLine is a line of known_hosts or of a .pub file. The knownhosts package
// reads only clean files on disk and cannot list the keys of a host, which the
// handshake needs beforehand.
type keyLine struct {
	key                ssh.PublicKey
	hosts              string
	authority, revoked bool
	// source is the file and line, for known_hosts.
	source string
}

// parseKeyLine reads "[@marker] [hosts] type base64 [comment]".
func parseKeyLine(text string) (keyLine, bool) {
	fields := strings.Fields(text)
	var line keyLine
	if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
		line.authority, line.revoked = fields[0] == "@cert-authority", fields[0] == "@revoked"
		if !line.authority && !line.revoked {
			return keyLine{}, false
		}
		fields = fields[1:]
	}
	for at := 0; at < 2 && at+1 < len(fields); at++ {
		blob, err := base64.StdEncoding.DecodeString(fields[at+1])
		if err != nil {
			continue
		}
		if key, err := ssh.ParsePublicKey(blob); err == nil && key.Type() == fields[at] {
			line.key, line.hosts = plainKey(key), strings.Join(fields[:at], "")
			return line, true
		}
	}
	return keyLine{}, false
}

func isComment(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || text[0] == '#'
}

// parsePins reads keys as people paste them: from a .pub file, known_hosts or ssh-keyscan.
func parsePins(text string) ([]keyLine, error) {
	switch {
	case len(text) > maxKeySize:
		return nil, fmt.Errorf("it is larger than %d MiB", maxKeySize>>20)
	case strings.Contains(text, "PRIVATE KEY"):
		return nil, errors.New("it is a private key: give the public one, from the .pub file")
	}
	var pins []keyLine
	for i, row := range strings.Split(PlainText([]byte(text)), "\n") {
		if isComment(row) {
			continue
		}
		line, ok := parseKeyLine(row)
		if !ok && strings.Contains(row, "SHA256:") {
			return nil, errors.New("it is a fingerprint: give the whole key, as ssh-keyscan prints it")
		}
		if !ok {
			return nil, fmt.Errorf("line %d is not a public key such as \"ssh-ed25519 AAAA...\"", i+1)
		}
		pins = append(pins, line)
	}
	if len(pins) == 0 {
		return nil, errors.New("it holds no key")
	}
	return pins, nil
}

// CheckHostKey refuses text that is not a list of public keys. Its error never quotes the text.
func CheckHostKey(text string) error {
	_, err := parsePins(text)
	return err
}

// HostKeyListed reports whether key is among the keys in list.
func HostKeyListed(list, key string) bool {
	pins, _ := parsePins(list)
	line, ok := parseKeyLine(key)
	return ok && slices.ContainsFunc(pins, func(pin keyLine) bool { return !pin.revoked && sameKey(pin.key, line.key) })
}

// Fingerprint gives the type and SHA256 fingerprint of a key written as in a .pub file.
func Fingerprint(key string) string {
	line, ok := parseKeyLine(key)
	if !ok {
		return key
	}
	return line.key.Type() + " " + ssh.FingerprintSHA256(line.key)
}

func (h hop) knownHostsName() string {
	if alias := h.settings.first("hostkeyalias"); alias != "" {
		return strings.ToLower(alias)
	}
	return strings.ToLower(knownhosts.Normalize(h.address()))
}

// knownHosts returns the lines about a hop. Like ssh, it passes over files and lines that it cannot read.
func (h hop) knownHosts() []keyLine {
	var lines []keyLine
	name := h.knownHostsName()
	for _, file := range slices.Concat(h.fileList("userknownhostsfile"), h.fileList("globalknownhostsfile")) {
		data, err := readFile(file, maxKnownHostsSize)
		if err != nil {
			continue
		}
		for i, row := range strings.Split(PlainText(data), "\n") {
			if line, ok := parseKeyLine(row); ok && !isComment(row) && hostsMatch(line.hosts, name) {
				line.source = fmt.Sprintf("%s:%d", file, i+1)
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// fileList splits a list that ssh -G prints without quotes, though a path may hold spaces.
func (h hop) fileList(name string) []string {
	var files []string
	for _, word := range strings.Fields(h.settings.first(name)) {
		if last := len(files) - 1; last >= 0 && !strings.ContainsAny(word[:1], "/~") && !exists(word) {
			files = append(files, files[last]+" "+word)
		} else {
			files = append(files, word)
		}
	}
	for i, file := range files {
		files[i] = expandedFile(file)
	}
	return files
}

// In known_hosts only * and ? are special; brackets set off a port.
var literalBrackets = strings.NewReplacer(`[`, `\[`, `]`, `\]`, `\`, `\\`)

func hostsMatch(patterns, name string) bool {
	if hashed, ok := strings.CutPrefix(patterns, "|1|"); ok {
		salt, sum, _ := strings.Cut(hashed, "|")
		key, _ := base64.StdEncoding.DecodeString(salt)
		mac := hmac.New(sha1.New, key)
		mac.Write([]byte(name))
		return sum == base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	matched := false
	for pattern := range strings.SplitSeq(strings.ToLower(patterns), ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(literalBrackets.Replace(pattern), name); ok {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func formatKey(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(plainKey(key))))
}
