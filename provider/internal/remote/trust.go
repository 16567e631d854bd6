package remote

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
)

// trust decides which host keys a hop may show. A pin, where there is one, stands in place
// of known_hosts. A revocation counts wherever it is listed, and against a pin too.
type trust struct {
	hop  hop
	pins []keyLine
	// useFiles is unset where the keys in the known_hosts files say nothing about this machine.
	useFiles bool
	// expected is what was known of the host before connecting, which decides the types of key that we ask for.
	expected []keyLine
	// refused holds the key types that the host has shown in vain.
	refused []string
}

func newTrust(ctx context.Context, config Config, h hop) (*trust, error) {
	pin := config.HostKey
	if h.jump {
		pin = config.JumpHostKey
	}
	t := &trust{hop: h, useFiles: pin == "" && (h.jump || config.UseKnownHosts)}
	var err error
	if pin == "" {
		t.expected, err = t.lookUp(ctx, h.knownHostsName(), "ORDER", nil)
		// An authority that is listed without the port also counts, so its certificate must be asked for.
		t.expected = append(t.expected, slices.DeleteFunc(t.withoutPort(), isPlain)...)
		return t, err
	}
	if t.pins, err = parsePins(pin); err != nil {
		return nil, fmt.Errorf("cannot use the host key of %s: %w", h.address(), err)
	}
	t.expected = t.pins
	return t, nil
}

func isPlain(line keyLine) bool { return !line.authority && !line.revoked }

// inFiles returns the lines of the known_hosts files that count for a name.
func (t *trust) inFiles(name string) []keyLine {
	return slices.DeleteFunc(t.hop.knownHosts(name), func(line keyLine) bool { return !t.useFiles && !line.revoked })
}

// lookUp adds to inFiles what KnownHostsCommand prints. reason and shown are for its tokens.
func (t *trust) lookUp(ctx context.Context, name, reason string, shown ssh.PublicKey) ([]keyLine, error) {
	printed, err := t.hop.askKnownHostsCommand(ctx, name, reason, shown)
	return append(t.inFiles(name), printed...), err
}

// withoutPort returns the lines for the host on port 22, to which ssh turns when it finds none for another port.
func (t *trust) withoutPort() []keyLine {
	if t.hop.port == 22 || t.hop.settings.first("hostkeyalias") != "" {
		return nil
	}
	return t.inFiles(strings.ToLower(t.hop.name))
}

// strictness returns StrictHostKeyChecking as "yes", "ask", "accept-new" or "no".
func (t *trust) strictness() string {
	switch value := strings.ToLower(t.hop.settings.first("stricthostkeychecking")); value {
	case "true":
		return "yes"
	case "false", "off":
		return "no"
	default:
		return cmp.Or(value, "ask")
	}
}

// algorithms asks for the types of the trusted keys first. The others follow so
// that a host without those types shows a key, which the error can then name.
func (t *trust) algorithms() []string {
	const option = "hostkeyalgorithms"
	all := keyAlgorithms
	if t.needsCertificate() {
		all = slices.Concat(certificateAlgorithms, all)
	}
	all = slices.Concat(all, t.hop.permitted(option, legacy.HostKeys))
	expected := slices.DeleteFunc(slices.Clone(all), func(algorithm string) bool { return !t.expects(algorithm) })
	if len(t.pins) > 0 || len(t.refused) > 0 {
		return withoutRepeats(t.hop.permitted(option, expected), expected, t.hop.permitted(option, all), all)
	}
	// known_hosts may be right about one of the host's keys and wrong about another, so ask for the one that ssh would.
	first := t.hop.inUsersOrder(option, t.hop.permitted(option, expected))
	return withoutRepeats(first, t.hop.permitted(option, all), expected, all)
}

// needsCertificate reports whether the host's certificate could get it accepted, or refused as revoked.
func (t *trust) needsCertificate() bool {
	settings := t.hop.settings
	mayBeListed := settings.first("revokedhostkeys") != "" || settings.first("knownhostscommand") != ""
	hasMarker := slices.ContainsFunc(t.expected, func(line keyLine) bool { return !isPlain(line) })
	return len(t.refused) == 0 && (mayBeListed || hasMarker)
}

// expects reports whether an algorithm may yield a trusted key of a type that the host has not shown yet.
func (t *trust) expects(algorithm string) bool {
	keyType, isCertificate := strings.CutSuffix(algorithm, "-cert-v01@openssh.com")
	if strings.HasPrefix(keyType, "rsa-") {
		keyType = ssh.KeyAlgoRSA
	}
	return !slices.Contains(t.refused, keyType) && slices.ContainsFunc(t.expected, func(line keyLine) bool {
		if line.authority {
			return isCertificate
		}
		return !line.revoked && line.key.Type() == keyType
	})
}

// tryAnotherType reports whether, after refusal, the host may still hold a trusted key of another type.
func (t *trust) tryAnotherType(refusal *HostKeyError) bool {
	keyType, _, _ := strings.Cut(refusal.Got, " ")
	sshRefuses := refusal.Revoked || (len(t.pins) == 0 && t.strictness() != "no")
	if sshRefuses || slices.Contains(t.refused, keyType) {
		return false
	}
	t.refused = append(t.refused, keyType)
	return slices.ContainsFunc(keyAlgorithms, t.expects)
}

// check returns nil if the key or certificate that the host showed is trusted. peer is the other end of the stream.
func (t *trust) check(ctx context.Context, shown ssh.PublicKey, peer net.Addr) error {
	h := t.hop
	// The files are read again, since a ProxyCommand may have written to them.
	known, err := t.lookUp(ctx, h.knownHostsName(), "HOSTNAME", shown)
	if err != nil {
		return &ConfigError{err}
	}
	withoutPort := t.withoutPort()
	if err := t.checkRevocations(ctx, shown, slices.Concat(t.pins, known, withoutPort)); err != nil {
		return err
	}
	if err := t.checkSize(shown); err != nil {
		return err
	}
	if len(t.pins) > 0 {
		if refusal := t.compare(shown, t.pins); refusal != nil {
			return refusal
		}
		return nil
	}

	address, direct := peer.(*net.TCPAddr)
	local := direct && address.IP.IsLoopback()
	if local && h.settings.enabled("nohostauthenticationforlocalhost") && h.settings.first("hostkeyalias") == "" {
		return nil
	}
	if refusal := t.compare(shown, known); refusal != nil {
		unknown := len(refusal.Want) == 0
		mayLearn := !t.useFiles || t.strictness() != "yes"
		if !unknown || (!mayLearn && t.compare(shown, withoutPort) != nil) {
			return t.withNotes(refusal)
		}
	}
	if direct && !local && h.settings.enabled("checkhostip") && t.strictness() != "no" {
		return t.checkAddress(ctx, shown, address)
	}
	return nil
}

// compare returns nil if one of the lines vouches for what the host showed.
func (t *trust) compare(shown ssh.PublicKey, lines []keyLine) *HostKeyError {
	refusal := t.refusal(shown)
	certificate, certified := shown.(*ssh.Certificate)
	// Under these two settings ssh takes a host whose certificate fails for one that has none.
	learnsSilently := t.strictness() == "accept-new" || t.strictness() == "no"
	for _, line := range lines {
		switch {
		case line.revoked:
			continue
		case !line.authority:
			if sameKey(line.key, plainKey(shown)) {
				return nil
			}
		case certified && sameKey(line.key, certificate.SignatureKey):
			err := t.checkCertificate(certificate)
			if err == nil {
				return nil
			}
			refusal.Notes = append(refusal.Notes, "its certificate does not count: "+err.Error())
		}
		// An authority for a whole domain says nothing of a host without a certificate.
		if line.authority && len(t.pins) == 0 && (!certified || learnsSilently) {
			continue
		}
		refusal.Want = append(refusal.Want, formatKey(line.key))
		refusal.KnownHosts = cmp.Or(refusal.KnownHosts, line.source)
	}
	return refusal
}

func (t *trust) refusal(shown ssh.PublicKey) *HostKeyError {
	return &HostKeyError{
		Address: t.hop.address(),
		Jump:    t.hop.jump,
		Name:    t.hop.knownHostsName(),
		Got:     formatKey(shown),
	}
}

// withNotes names the settings under which ssh might accept a key that known_hosts does not.
func (t *trust) withNotes(refusal *HostKeyError) *HostKeyError {
	refusal.Notes = append(refusal.Notes, t.hop.unsupported(atHostKey)...)
	if t.strictness() == "no" {
		refusal.Notes = append(refusal.Notes, "StrictHostKeyChecking=no does not turn this check off")
	}
	return refusal
}

func (t *trust) checkCertificate(certificate *ssh.Certificate) error {
	name := strings.ToLower(cmp.Or(t.hop.settings.first("hostkeyalias"), t.hop.name))
	switch {
	case certificate.CertType != ssh.HostCert:
		return errors.New("it is a user's certificate")
	case !slices.Contains(certificate.ValidPrincipals, name):
		return fmt.Errorf("it does not name %s literally, but %q", name, certificate.ValidPrincipals)
	case !t.hop.permits("casignaturealgorithms", certificate.Signature.Format):
		return fmt.Errorf("CASignatureAlgorithms does not allow %s", certificate.Signature.Format)
	}
	return new(ssh.CertChecker).CheckCert(name, certificate)
}

func (t *trust) checkRevocations(ctx context.Context, shown ssh.PublicKey, lines []keyLine) error {
	refusal := t.refusal(shown)
	refusal.Revoked = true
	for _, line := range lines {
		if line.revoked && revokes(line.key, shown) {
			refusal.KnownHosts = line.source
			return refusal
		}
	}
	for _, file := range t.hop.revocationFiles() {
		revoked, err := revokedInFile(ctx, file, shown)
		if err != nil {
			return &ConfigError{fmt.Errorf("cannot check the host key against RevokedHostKeys: %w", err)}
		}
		if revoked {
			refusal.KnownHosts = "RevokedHostKeys " + file
			return refusal
		}
	}
	return nil
}

func (t *trust) checkSize(shown ssh.PublicKey) error {
	required, _ := strconv.Atoi(t.hop.settings.first("requiredrsasize"))
	key, ok := plainKey(shown).(ssh.CryptoPublicKey)
	if !ok {
		return nil
	}
	public, ok := key.CryptoPublicKey().(*rsa.PublicKey)
	if !ok || public.N.BitLen() >= required {
		return nil
	}
	return &IncompatibleError{
		Address: t.hop.address(),
		Jump:    t.hop.jump,
		Reason:  fmt.Sprintf("has an RSA key of %d bits, and RequiredRSASize is %d", public.N.BitLen(), required),
		Advice:  "Give the host a larger key, or an Ed25519 one.",
	}
}

// checkAddress is CheckHostIP: it refuses a key other than the one that is known for the host's IP address.
func (t *trust) checkAddress(ctx context.Context, shown ssh.PublicKey, address *net.TCPAddr) error {
	if _, certified := shown.(*ssh.Certificate); certified {
		return nil
	}
	name := knownHostsName(address.IP.String(), t.hop.port)
	known, err := t.lookUp(ctx, name, "ADDRESS", shown)
	if err != nil {
		return &ConfigError{err}
	}
	refusal := t.compare(shown, known)
	if refusal == nil || len(refusal.Want) == 0 {
		return nil
	}
	refusal.Name = name
	refusal.Notes = append(refusal.Notes, "CheckHostIP compares it with the entry for "+name)
	return refusal
}
