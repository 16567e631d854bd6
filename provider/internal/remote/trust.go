package remote

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

var (
	// NixOS serves no ECDSA key, so one learnt from a stock image would not survive an install.
	keyAlgorithms = []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
		ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
	}
	certificateAlgorithms = []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
)

// trust decides which host keys a hop may show.
type trust struct {
	hop    hop
	lines  []keyLine
	pinned bool
	// strict refuses a host of which nothing is known.
	strict bool
	// refused holds the key types that the host has shown in vain.
	refused []string
}

func newTrust(config Config, h hop) (*trust, error) {
	pin := config.HostKey
	if h.jump {
		pin = config.JumpHostKey
	}
	switch {
	case pin != "":
		lines, err := parsePins(pin)
		if err != nil {
			return nil, fmt.Errorf("cannot use the host key of %s: %w", h.address(), err)
		}
		return &trust{hop: h, lines: lines, pinned: true}, nil
	case h.jump || config.UseKnownHosts:
		return &trust{hop: h, lines: h.knownHosts(), strict: h.settings.enabled("stricthostkeychecking")}, nil
	}
	return &trust{hop: h}, nil
}

// algorithms asks for the types of the trusted keys first. The others follow so
// that a host without those types shows a key, which the error can then name.
func (t *trust) algorithms() []string {
	first := t.untried()
	if len(t.refused) == 0 && slices.ContainsFunc(t.lines, func(line keyLine) bool { return line.authority }) {
		first = slices.Concat(certificateAlgorithms, first)
	}
	rest := slices.DeleteFunc(
		slices.Clone(keyAlgorithms),
		func(name string) bool { return slices.Contains(first, name) },
	)
	return slices.Concat(first, rest)
}

// untried lists the algorithms of the trusted keys whose type the host has not shown yet.
func (t *trust) untried() []string {
	return slices.DeleteFunc(slices.Clone(keyAlgorithms), func(algorithm string) bool {
		keyType := algorithm
		if strings.HasPrefix(algorithm, "rsa-") {
			keyType = ssh.KeyAlgoRSA
		}
		return slices.Contains(t.refused, keyType) || !slices.ContainsFunc(t.lines, func(line keyLine) bool {
			return !line.authority && !line.revoked && line.key.Type() == keyType
		})
	})
}

// tryAnotherType reports whether, after refusal, the host may still hold a trusted key of another type.
func (t *trust) tryAnotherType(refusal *HostKeyError) bool {
	keyType, _, _ := strings.Cut(refusal.Got, " ")
	if refusal.Revoked || slices.Contains(t.refused, keyType) {
		return false
	}
	t.refused = append(t.refused, keyType)
	return len(t.untried()) > 0
}

func (t *trust) check(shown ssh.PublicKey) error {
	refusal := &HostKeyError{
		Address: t.hop.address(),
		Jump:    t.hop.jump,
		Name:    t.hop.knownHostsName(),
		Got:     formatKey(shown),
	}
	certificate, certified := shown.(*ssh.Certificate)
	accepted := false
	for _, line := range t.lines {
		signedBy := certified && sameKey(line.key, certificate.SignatureKey)
		switch {
		case line.revoked:
			if signedBy || sameKey(line.key, plainKey(shown)) {
				refusal.Revoked, refusal.KnownHosts = true, line.source
				return refusal
			}
			continue
		case line.authority:
			accepted = accepted || signedBy && t.valid(certificate)
			if !t.pinned && !certified {
				// An authority for a whole domain says nothing of a host without a certificate.
				continue
			}
		default:
			accepted = accepted || sameKey(line.key, plainKey(shown))
		}
		refusal.Want = append(refusal.Want, formatKey(line.key))
		refusal.KnownHosts = cmp.Or(refusal.KnownHosts, line.source)
	}
	if accepted || len(refusal.Want) == 0 && !t.strict && !t.pinned {
		return nil
	}
	return refusal
}

func (t *trust) valid(certificate *ssh.Certificate) bool {
	name := cmp.Or(t.hop.settings.first("hostkeyalias"), t.hop.name)
	return certificate.CertType == ssh.HostCert && new(ssh.CertChecker).CheckCert(name, certificate) == nil
}
