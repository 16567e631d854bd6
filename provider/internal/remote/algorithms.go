package remote

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Our algorithms, the preferred first.
var (
	// AES-GCM is the cheapest cipher at both ends.
	ciphers = []string{
		ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305,
		ssh.CipherAES128CTR, ssh.CipherAES256CTR, ssh.CipherAES192CTR,
	}
	// All but the last of these take one round trip.
	keyExchanges = []string{
		ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519, ssh.KeyExchangeECDHP256, ssh.KeyExchangeECDHP384,
		ssh.KeyExchangeECDHP521, ssh.KeyExchangeDH14SHA256, ssh.KeyExchangeDH16SHA512, ssh.KeyExchangeDHGEXSHA256,
	}
	// NixOS serves no ECDSA key, so one learnt from a stock image would not survive an install.
	keyAlgorithms = []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
		ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
	}
	certificateAlgorithms = []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
		ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
	}
	// legacy algorithms are offered only where the user's settings turn them on.
	legacy = ssh.InsecureAlgorithms()
)

// permits reports whether an option that lists algorithms, such as Ciphers, allows one. ssh -G
// prints the whole list. Without OpenSSH the option is unset, or as the user typed it.
func (h hop) permits(option, algorithm string) bool {
	list := h.settings.first(option)
	old := slices.Concat(legacy.Ciphers, legacy.KeyExchanges, legacy.MACs, legacy.HostKeys)
	byDefault := !slices.Contains(old, algorithm)
	switch {
	case list == "":
		return byDefault
	case list[0] == '+' || list[0] == '^':
		return byDefault || matchesList(list[1:], algorithm)
	case list[0] == '-':
		return byDefault && !matchesList(list[1:], algorithm)
	}
	return matchesList(list, algorithm)
}

// permitted returns those of the algorithms that an option allows, in their given order.
func (h hop) permitted(option string, algorithms []string) []string {
	return slices.DeleteFunc(slices.Clone(algorithms), func(name string) bool { return !h.permits(option, name) })
}

// inUsersOrder sorts algorithms as an option lists them. Those that it does not name go last.
func (h hop) inUsersOrder(option string, algorithms []string) []string {
	list := strings.Split(h.settings.first(option), ",")
	return slices.SortedStableFunc(slices.Values(algorithms), func(a, b string) int {
		// As an unsigned number, the index -1 is the largest.
		return cmp.Compare(uint(slices.Index(list, a)), uint(slices.Index(list, b)))
	})
}

// withoutRepeats joins lists, and keeps the first of each name.
func withoutRepeats(lists ...[]string) []string {
	var joined []string
	for _, name := range slices.Concat(lists...) {
		if !slices.Contains(joined, name) {
			joined = append(joined, name)
		}
	}
	return joined
}

// transportAlgorithms offers first what the user's settings allow. Our other algorithms follow, because
// those settings may name only ones that we lack. checkServerAlgorithms then refuses what ssh would.
func (h hop) transportAlgorithms() ssh.Config {
	offer := func(option string, ours, old []string) []string {
		return withoutRepeats(h.permitted(option, ours), ours, h.permitted(option, old))
	}
	config := ssh.Config{
		Ciphers:      offer("ciphers", ciphers, legacy.Ciphers),
		KeyExchanges: offer("kexalgorithms", keyExchanges, legacy.KeyExchanges),
		MACs:         offer("macs", ssh.SupportedAlgorithms().MACs, legacy.MACs),
	}
	// OpenSSH before 9.9 lists sntrup761 as its post-quantum exchange. We lack that one, and have ML-KEM instead.
	if h.permits("kexalgorithms", "sntrup761x25519-sha512@openssh.com") {
		config.KeyExchanges = withoutRepeats([]string{ssh.KeyExchangeMLKEM768X25519}, config.KeyExchanges)
	}
	return config
}

// serverAlgorithms is the message SSH_MSG_KEXINIT, which the library does not hand out. Only one direction is used.
type serverAlgorithms struct {
	Cookie       [16]byte `sshtype:"20"`
	KeyExchanges []string
	HostKeys     []string
	Ciphers      []string
	CiphersBack  []string
	MACs         []string
	Rest         []byte `ssh:"rest"`
}

var versionLine = regexp.MustCompile(`(?m)^SSH-.*\n`)

// parseServerAlgorithms reads the first packet after the server's version line.
func parseServerAlgorithms(prologue []byte) (offer serverAlgorithms, ok bool) {
	// A packet starts with its length and the length of its padding.
	const lengthSize, headerSize = 4, 5
	line := versionLine.FindIndex(prologue)
	if line == nil || len(prologue) < line[1]+headerSize {
		return offer, false
	}
	packet := prologue[line[1]:]
	end := lengthSize + int64(binary.BigEndian.Uint32(packet))
	if end < headerSize || end > int64(len(packet)) {
		return offer, false
	}
	return offer, ssh.Unmarshal(packet[headerSize:end], &offer) == nil
}

// checkServerAlgorithms refuses a server with which ssh, under the user's settings, would agree on no algorithm.
func (h hop) checkServerAlgorithms(prologue []byte) error {
	server, ok := parseServerAlgorithms(prologue)
	if !ok {
		return nil
	}
	type list struct {
		option  string
		offered []string
	}
	// Names such as kex-strict-s-v00@openssh.com announce extensions, and exchange no key.
	exchanges := slices.DeleteFunc(server.KeyExchanges, isExtension)
	lists := []list{{"KexAlgorithms", exchanges}, {"HostKeyAlgorithms", server.HostKeys}, {"Ciphers", server.Ciphers}}
	// GCM and Poly1305 authenticate by themselves, so with those no MAC has to be agreed on.
	chosen := cmp.Or(h.inUsersOrder("ciphers", h.permitted("ciphers", server.Ciphers))...)
	if !strings.Contains(chosen, "-gcm") && !strings.Contains(chosen, "poly1305") {
		lists = append(lists, list{"MACs", server.MACs})
	}
	for _, list := range lists {
		if len(h.permitted(strings.ToLower(list.option), list.offered)) == 0 {
			return &IncompatibleError{
				Address: h.address(),
				Jump:    h.jump,
				Reason:  fmt.Sprintf("offers nothing that your %s allow: %s", list.option, listNames(list.offered)),
				Advice: fmt.Sprintf("ssh refuses this host too. Allow one of those with %s in ssh_config or "+
					"ssh.options, or change the host's sshd.", list.option),
			}
		}
	}
	return nil
}

func isExtension(name string) bool {
	return strings.HasPrefix(name, "kex-strict-") || strings.HasPrefix(name, "ext-info-")
}

func listNames(algorithms []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(algorithms), isExtension), ", ")
}

// negotiationError words the library's failure to agree on an algorithm.
func (h hop) negotiationError(failure *ssh.AlgorithmNegotiationError) error {
	option := "settings"
	for word, name := range map[string]string{
		"key exchange": "KexAlgorithms", "host key": "HostKeyAlgorithms", "cipher": "Ciphers", "MAC": "MACs",
	} {
		if strings.Contains(failure.What, word) {
			option = name
		}
	}
	return &IncompatibleError{
		Address: h.address(),
		Jump:    h.jump,
		Reason: fmt.Sprintf("allows only %s that the provider's SSH client does not offer: %s",
			option, listNames(failure.RequestedAlgorithms)),
		Advice: fmt.Sprintf("Add one of these to the %s of the host's sshd: %s.",
			option, listNames(failure.SupportedAlgorithms)),
	}
}

// busyServer matches what sshd sends in place of its version under MaxStartups and PerSourcePenalties.
var busyServer = regexp.MustCompile(`Exceeded MaxStartups|Not allowed at this time`)

// foreignGreeting returns the first line from a server that speaks another protocol, or else "".
func foreignGreeting(prologue []byte) string {
	cutShort := len(prologue) < len("SSH-")
	if cutShort || bytes.Contains(prologue, []byte("SSH-")) || busyServer.Match(prologue) {
		return ""
	}
	line, _, _ := strings.Cut(strings.TrimSpace(string(prologue)), "\n")
	return strings.TrimSpace(line)
}
