package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// A login follows one handshake, to tell afterwards how far it came.
type login struct {
	conn    *Conn
	keys    *keyring
	trusted *trust

	// asked is set once the server has named the methods that it takes.
	asked   bool
	methods []string
	offered int
	// broken is set if the link failed before the library closed it.
	broken bool
	banner string
}

func (l *login) clientConfig() *ssh.ClientConfig {
	return &ssh.ClientConfig{
		User: l.conn.hop.user,
		Config: ssh.Config{
			// AES-GCM is the cheapest cipher at both ends, and these exchanges take one round trip.
			Ciphers: []string{
				ssh.CipherAES128GCM,
				ssh.CipherAES256GCM,
				ssh.CipherChaCha20Poly1305,
				ssh.CipherAES128CTR,
				ssh.CipherAES256CTR,
			},
			KeyExchanges: []string{
				ssh.KeyExchangeMLKEM768X25519,
				ssh.KeyExchangeCurve25519,
				ssh.KeyExchangeECDHP256,
				ssh.KeyExchangeECDHP384,
				ssh.KeyExchangeECDHP521,
				ssh.KeyExchangeDH14SHA256,
				ssh.KeyExchangeDH16SHA512,
				ssh.KeyExchangeDHGEXSHA256,
			},
		},
		HostKeyAlgorithms: l.trusted.algorithms(),
		HostKeyCallback:   l.checkHostKey,
		AuthCallback:      l.nextKey,
		BannerCallback: func(message string) error {
			l.banner = message
			return nil
		},
	}
}

// nextKey offers the keys one by one, so that the last one offered is the one that worked.
func (l *login) nextKey(server *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.asked, l.methods = true, server.AllowedMethods
	l.conn.link.startTiming()
	l.broken = l.conn.link.failure() != nil
	if l.broken || l.offered == len(l.keys.signers) || !slices.Contains(l.methods, "publickey") {
		return nil, nil
	}
	signer := l.keys.signers[l.offered]
	l.offered++
	l.conn.loginKey = signer.PublicKey()
	return ssh.PublicKeys(signer), nil
}

// checkHostKey also runs at each later key exchange, where only the first key will do.
func (l *login) checkHostKey(_ string, _ net.Addr, key ssh.PublicKey) error {
	if known := l.conn.hostKey; known != "" {
		if formatKey(key) != known {
			return &HostKeyError{Address: l.conn.Address(), Got: formatKey(key), Want: []string{known}}
		}
		return nil
	}
	l.conn.hostKey = formatKey(key)
	return l.trusted.check(key)
}

func (l *login) explain(ctx context.Context, err error) error {
	h := l.conn.hop
	if refusal, ok := errors.AsType[*HostKeyError](err); ok {
		return refusal
	}
	if ctx.Err() != nil || !l.asked || !l.refusedBy(err) {
		return h.unreachable(ctx, err)
	}
	refusal := &LoginError{User: h.user, Address: h.address(), Jump: h.jump, Offered: l.keys.names, Notes: l.keys.notes}
	if text := strings.TrimPrefix(err.Error(), "ssh: handshake failed: "); !strings.Contains(text, noMethodLeft) {
		refusal.Notes = append(refusal.Notes, text)
	} else if !slices.Contains(l.methods, "publickey") {
		refusal.Notes = append(
			refusal.Notes,
			"the server asks for "+strings.Join(l.methods, " or ")+", and only keys are supported",
		)
	}
	if left := len(l.keys.signers) - l.offered; left > 0 && l.offered > 0 {
		refusal.Notes = append(refusal.Notes, fmt.Sprintf("it hung up with %d keys still to try", left))
	}
	if l.banner != "" {
		refusal.Notes = append(refusal.Notes, fmt.Sprintf("the server said %.300q", strings.TrimSpace(l.banner)))
	}
	if h.configSkipped != "" {
		refusal.Notes = append(refusal.Notes, h.configSkipped+" was not read, because OpenSSH is not installed")
	}
	return refusal
}

// noMethodLeft is in the library's error for a login that ran out of keys, which has no type.
const noMethodLeft = "unable to authenticate"

// refusedBy tells a refusal from a link that broke during the login. A server
// that hangs up after a banner is PAM saying that the host is still booting.
func (l *login) refusedBy(err error) bool {
	text := err.Error()
	return !l.broken || l.banner != "" || strings.Contains(text, noMethodLeft) ||
		strings.Contains(text, "ssh: disconnect")
}
