package rebuild

import (
	"fmt"
	"strings"

	"github.com/kballard/go-shellquote"
)

// SSHOptions is what a NIX_SSHOPTS string says.
type SSHOptions struct {
	// Options are "Name=value", as for ssh -o.
	Options []string
	// ConfigFile is the value of -F.
	ConfigFile string
}

var (
	sshFlagsWithValue = map[byte]string{
		'B': "BindInterface", 'b': "BindAddress", 'c': "Ciphers", 'I': "PKCS11Provider", 'i': "IdentityFile",
		'J': "ProxyJump", 'l': "User", 'm': "MACs", 'p': "Port", 'S': "ControlPath",
	}
	sshSwitches = map[byte]string{
		'4': "AddressFamily=inet", '6': "AddressFamily=inet6", 'A': "ForwardAgent=yes", 'a': "ForwardAgent=no", 'C': "Compression=yes",
	}
)

// cosmeticSSHFlags concern ssh's own terminal and log.
const cosmeticSSHFlags = "qvtTxXYy"

// ParseSSHOptions splits a command line for ssh, such as "-p 2222 -o ConnectTimeout=5".
func ParseSSHOptions(text string) (SSHOptions, error) {
	words, err := shellquote.Split(strings.ReplaceAll(text, "\r", " "))
	if err != nil {
		return SSHOptions{}, fmt.Errorf("cannot split the options into words: %w", err)
	}
	var parsed SSHOptions
	for len(words) > 0 {
		word := words[0]
		if len(word) < 2 || word[0] != '-' {
			return SSHOptions{}, fmt.Errorf("%q is not a flag of ssh; write a setting as -o Name=value", word)
		}
		letter, attached := word[1], word[2:]
		words = words[1:]

		if option, ok := sshSwitches[letter]; ok || strings.IndexByte(cosmeticSSHFlags, letter) >= 0 {
			if ok {
				parsed.Options = append(parsed.Options, option)
			}
			if attached != "" {
				words = append([]string{"-" + attached}, words...)
			}
			continue
		}
		name, ok := sshFlagsWithValue[letter]
		if !ok && letter != 'o' && letter != 'F' {
			return SSHOptions{}, fmt.Errorf("a deployment cannot honour %q; leave it out", word)
		}
		value := attached
		if value == "" && len(words) > 0 {
			value, words = words[0], words[1:]
		}
		switch {
		case value == "" || strings.ContainsAny(value, "\n\x00"):
			return SSHOptions{}, fmt.Errorf("-%c needs a value of one line", letter)
		case letter == 'o':
			parsed.Options = append(parsed.Options, value)
		case letter == 'F':
			parsed.ConfigFile = value
		default:
			parsed.Options = append(parsed.Options, name+"="+quoteValue(value))
		}
	}
	return parsed, nil
}
