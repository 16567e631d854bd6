package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Export returns blocks for an ssh_config under which OpenSSH, given the alias, reaches the host as Dial does: by the
// same route, with the same keys, and held to the same host keys. It does not connect.
//
// The blocks stand alone, because they repeat what the user's own ssh_config says of each hop. They hold the pinned
// keys in a KnownHostsCommand, which takes OpenSSH 8.5. Config.PrivateKey has no file, and is left out.
func Export(ctx context.Context, config Config, alias string) (string, error) {
	hops, err := route(ctx, config)
	if err != nil {
		return "", configError(ctx, config, err)
	}
	builtIn, _, err := askOpenSSH(ctx, os.DevNull, "host", nil)
	if err != nil && !errors.As(err, new(noOpenSSH)) {
		return "", configError(ctx, config, err)
	}
	var blocks []string
	via := "none"
	for i, h := range hops {
		name, pin := alias, config.HostKey
		if h.jump {
			name, pin = fmt.Sprintf("%s.jump-%d", alias, i+1), config.JumpHostKey
		}
		trust, err := h.trustLines(pin)
		if err != nil {
			return "", &ConfigError{err}
		}
		lines := slices.Concat([]string{"Host " + name}, h.routeLines(via), h.keyLines(config), trust)
		lines = append(lines, h.otherLines(builtIn, lines)...)
		if slices.ContainsFunc(lines, func(line string) bool { return strings.ContainsAny(line, "\r\n") }) {
			return "", &ConfigError{errors.New("an ssh_config cannot name a file with a line break in its path")}
		}
		blocks = append(blocks, strings.Join(lines, "\n  ")+"\n")
		via = name
	}
	return strings.Join(blocks, "\n"), nil
}

// routeLines say where the hop is. via is the alias of the hop before, or "none".
func (h hop) routeLines(via string) []string {
	way := "ProxyJump " + via
	if h.proxyCommand != "" {
		// The tokens are replaced here, since %n would now stand for the alias.
		way = "ProxyCommand " + escapeTokens(h.expand(h.proxyCommand))
	}
	return []string{
		"HostName " + escapeTokens(h.name),
		"Port " + strconv.Itoa(h.port),
		"User " + h.user,
		way,
		// A connection that is open already was not held to these settings.
		"ControlPath none",
	}
}

// keyLines name the keys and certificates to log in with. They leave out those of ssh_config that do not exist.
func (h hop) keyLines(config Config) []string {
	var lines []string
	for _, file := range []string{config.PrivateKeyFile, config.SpareKeyFile} {
		if file != "" {
			lines = append(lines, "IdentityFile "+quotePath(UserFile(file)))
		}
	}
	for _, name := range []string{"IdentityFile", "CertificateFile"} {
		for _, value := range h.settings.all(strings.ToLower(name)) {
			// A public half is enough to choose one of the agent's keys.
			if file := h.file(value); exists(file) || exists(file+".pub") {
				lines = append(lines, name+" "+quotePath(file))
			}
		}
	}
	return lines
}

// trustLines make ssh accept the pinned keys and no other. Without a pin, the user's known_hosts decides.
func (h hop) trustLines(pin string) ([]string, error) {
	if pin == "" {
		return nil, nil
	}
	pins, err := parsePins(pin)
	if err != nil {
		return nil, fmt.Errorf("cannot use the host key of %s: %w", h.address(), err)
	}
	revocations := slices.DeleteFunc(h.knownHosts(h.knownHostsName()), func(line keyLine) bool { return !line.revoked })
	// ssh wants an absolute path, and this is the only one that NixOS shares with other systems.
	command := `KnownHostsCommand /usr/bin/env printf "%%s\n"`
	for _, line := range slices.Concat(pins, revocations) {
		marker := ""
		if line.authority {
			marker = "@cert-authority "
		} else if line.revoked {
			marker = "@revoked "
		}
		command += fmt.Sprintf(` "%s* %s"`, marker, formatKey(line.key))
	}
	return []string{
		command,
		"StrictHostKeyChecking yes",
		"UserKnownHostsFile " + os.DevNull,
		"GlobalKnownHostsFile " + os.DevNull,
		"NoHostAuthenticationForLocalhost no",
		"VerifyHostKeyDNS no",
		"UpdateHostKeys no",
		"CheckHostIP no",
	}, nil
}

// settledOptions have done their work once the hop is resolved, or have lines of their own.
// UseKeychain would stop any ssh but Apple's.
var settledOptions = []string{
	"CanonicalDomains", "CanonicalizeFallbackLocal", "CanonicalizeHostname", "CanonicalizeMaxDots",
	"CanonicalizePermittedCNAMEs", "IgnoreUnknown", "Tag", "ProxyCommand", "ProxyJump", "IdentityFile",
	"CertificateFile", "UseKeychain",
}

// otherLines carry over each option that bears on the login, if the user has changed it and written lacks it.
func (h hop) otherLines(builtIn options, written []string) []string {
	names := slices.Clone(obeyedOptions)
	for _, option := range unsupportedOptions {
		names = append(names, option.name)
	}
	var lines []string
	for _, name := range names {
		key := strings.ToLower(name)
		values := h.settings.all(key)
		unchanged := len(values) == 0 || slices.Equal(values, builtIn.all(key))
		isWritten := slices.ContainsFunc(written, func(line string) bool { return strings.HasPrefix(line, name+" ") })
		if unchanged || isWritten || slices.Contains(settledOptions, name) {
			continue
		}
		// ssh -G prints paths without their quotes.
		value := values[0]
		switch name {
		case "UserKnownHostsFile", "GlobalKnownHostsFile":
			if files := h.fileList(key); len(files) > 0 {
				value = quoteWords(files...)
			}
		case "IdentityAgent", "RevokedHostKeys", "PKCS11Provider", "SecurityKeyProvider", "ForwardAgent":
			value = quoteWords(value)
		}
		lines = append(lines, name+" "+value)
	}
	return lines
}

func escapeTokens(text string) string { return strings.ReplaceAll(text, "%", "%%") }

func quotePath(path string) string { return quoteWords(escapeTokens(path)) }

// quoteWords makes each text one word of an ssh_config.
func quoteWords(texts ...string) string {
	words := slices.Clone(texts)
	for i, word := range words {
		if strings.ContainsAny(word, " \t\"'\\#=") {
			words[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(word) + `"`
		}
	}
	return strings.Join(words, " ")
}
