package remote

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/crypto/ssh"
)

// A keyLine is a line of known_hosts or of a .pub file. The knownhosts package
// reads only clean files on disk and cannot list the keys of a host, which the
// handshake needs beforehand.
type keyLine struct {
	key                ssh.PublicKey
	authority, revoked bool
	// source is the file and line, for known_hosts.
	source string
}

// parseKeyLine reads "[@marker] [hosts] type base64 [comment]".
func parseKeyLine(text string) (keyLine, bool) {
	fields := strings.Fields(text)
	var line keyLine
	if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
		line.authority = fields[0] == "@cert-authority"
		line.revoked = fields[0] == "@revoked"
		if !line.authority && !line.revoked {
			return keyLine{}, false
		}
		fields = fields[1:]
	}
	// The key's type is the first field, or follows the hosts.
	for at := 0; at < 2 && at+1 < len(fields); at++ {
		blob, err := base64.StdEncoding.DecodeString(fields[at+1])
		if err != nil {
			continue
		}
		if key, err := ssh.ParsePublicKey(blob); err == nil && key.Type() == fields[at] {
			line.key = plainKey(key)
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

// knownHostsName returns what known_hosts calls the hop.
func (h hop) knownHostsName() string {
	if alias := h.settings.first("hostkeyalias"); alias != "" {
		return strings.ToLower(alias)
	}
	return knownHostsName(strings.ToLower(h.name), h.port)
}

func knownHostsName(name string, port int) string {
	if port == 22 {
		return name
	}
	return fmt.Sprintf("[%s]:%d", name, port)
}

// knownHosts returns the lines of the known_hosts files for a name. Like ssh, it skips files that it cannot read.
func (h hop) knownHosts(name string) []keyLine {
	var lines []keyLine
	for _, file := range slices.Concat(h.fileList("userknownhostsfile"), h.fileList("globalknownhostsfile")) {
		if data, err := readFile(file, maxKnownHostsSize); err == nil {
			lines = append(lines, linesFor(name, data, file)...)
		}
	}
	return lines
}

// linesFor picks the lines for a name from text in the format of known_hosts, and skips malformed ones.
func linesFor(name string, data []byte, source string) []keyLine {
	var lines []keyLine
	for i, row := range strings.Split(PlainText(data), "\n") {
		// Matching comes first because parsing every key of a large file would take far longer.
		fields := strings.Fields(row)
		if len(fields) > 0 && strings.HasPrefix(fields[0], "@") {
			fields = fields[1:]
		}
		if len(fields) == 0 || isComment(row) || !hostsMatch(fields[0], name) {
			continue
		}
		if line, ok := parseKeyLine(row); ok {
			line.source = fmt.Sprintf("%s:%d", source, i+1)
			lines = append(lines, line)
		}
	}
	return lines
}

// knownHostsCommand is the option's name, which stands for a file's in the source of its lines.
const knownHostsCommand = "KnownHostsCommand"

// askKnownHostsCommand returns the lines for a name that the user's command prints. shown is nil before the
// host has shown a key. As with ssh, a command that fails stops the connection.
func (h hop) askKnownHostsCommand(ctx context.Context, name, reason string, shown ssh.PublicKey) ([]keyLine, error) {
	words, err := shellquote.Split(h.settings.first("knownhostscommand"))
	if err != nil {
		return nil, fmt.Errorf("cannot split %s into words: %w", knownHostsCommand, err)
	}
	if len(words) == 0 {
		return nil, nil
	}
	keyType, fingerprint, encoded := "NONE", "NONE", "NONE"
	if shown != nil {
		keyType = shown.Type()
		fingerprint = ssh.FingerprintSHA256(plainKey(shown))
		encoded = base64.StdEncoding.EncodeToString(shown.Marshal())
	}
	var args []string
	for _, word := range words[1:] {
		word = h.expand(word, "%H", name, "%I", reason, "%t", keyType, "%f", fingerprint, "%K", encoded)
		args = append(args, expandVariables(word))
	}
	out, stderr, err := runLocal(ctx, nil, words[0], args...)
	if err != nil {
		return nil, errors.New(withDetail(fmt.Sprintf("%s failed (%v)", knownHostsCommand, err), stderr))
	}
	return linesFor(name, out, knownHostsCommand), nil
}

// revocationFiles lists RevokedHostKeys, which is one path, or in later releases of OpenSSH several.
func (h hop) revocationFiles() []string {
	value := h.settings.first("revokedhostkeys")
	files := strings.Fields(value)
	if len(files) > 1 && exists(expandedFile(h.file(value))) {
		files = []string{value}
	}
	for i, file := range files {
		files[i] = expandedFile(h.file(file))
	}
	return files
}

// revokedInFile looks for a key in a list of public keys, or in a binary revocation list of ssh-keygen -k.
func revokedInFile(ctx context.Context, file string, shown ssh.PublicKey) (bool, error) {
	data, err := readFile(file, maxKnownHostsSize)
	if err != nil {
		return false, err
	}
	if bytes.HasPrefix(data, []byte("SSHKRL\n")) {
		key := bytes.NewReader(ssh.MarshalAuthorizedKey(shown))
		out, stderr, err := runLocal(ctx, key, "ssh-keygen", "-Q", "-f", file, "/dev/stdin")
		if revoked := bytes.Contains(out, []byte("REVOKED")); revoked || err == nil {
			return revoked, nil
		}
		return false, errors.New(withDetail(fmt.Sprintf("ssh-keygen -Q failed on %s (%v)", file, err), stderr))
	}
	for i, row := range strings.Split(PlainText(data), "\n") {
		if isComment(row) {
			continue
		}
		line, ok := parseKeyLine(row)
		if !ok {
			return false, fmt.Errorf("line %d of %s is not a public key", i+1, file)
		}
		if revokes(line.key, shown) {
			return true, nil
		}
	}
	return false, nil
}

// revokes reports whether a revoked key is the one that the host showed, or the one that signed its certificate.
func revokes(revoked, shown ssh.PublicKey) bool {
	certificate, certified := shown.(*ssh.Certificate)
	return sameKey(revoked, plainKey(shown)) || (certified && sameKey(revoked, certificate.SignatureKey))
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

// hostsMatch reports whether the first field of a line of known_hosts covers a name in lower case.
func hostsMatch(patterns, name string) bool {
	hashed, ok := strings.CutPrefix(patterns, "|1|")
	if !ok {
		return matchesList(strings.ToLower(patterns), name)
	}
	salt, sum, _ := strings.Cut(hashed, "|")
	key, _ := base64.StdEncoding.DecodeString(salt)
	mac := hmac.New(sha1.New, key)
	mac.Write([]byte(name))
	return sum == base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// To OpenSSH only * and ? are special, and they match a slash too, which they do not in path.Match.
var plainPattern = strings.NewReplacer(`[`, `\[`, `]`, `\]`, `\`, `\\`, "/", "\x00")

// matchesList matches a name against OpenSSH's patterns: joined by commas, with wildcards, and ! to exclude.
func matchesList(patterns, name string) bool {
	name = strings.ReplaceAll(name, "/", "\x00")
	matched := false
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := path.Match(plainPattern.Replace(pattern), name); ok {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// plainKey returns the key that a certificate is for, and any other key as it is.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	// The agent's keys have a type of their own, also when they are certificates.
	if parsed, err := ssh.ParsePublicKey(key.Marshal()); err == nil {
		key = parsed
	}
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func formatKey(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(plainKey(key))))
}
