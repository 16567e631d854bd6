package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentTimeout bounds listing the agent's keys, so that a stale forwarded agent does not stop key files.
const agentTimeout = 5 * time.Second

var defaultIdentityFiles = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}

// A keyring is the keys for one login, in the order of offering: those that the
// user named come first, because sshd allows few tries and an agent may hold many.
type keyring struct {
	signers []ssh.Signer
	// names describes each signer, and notes says why other keys could not be used.
	names, notes []string
	// aroundAgent is called to run each signing by the agent.
	aroundAgent func(sign func() error)

	// available holds all that can sign: the agent's keys and those read from files.
	available []ssh.Signer
	// certificates holds all that were found, to be offered ahead of the keys that they are for.
	certificates []*ssh.Certificate
}

// An identity is a key or certificate that is to be offered, if something can sign for it.
type identity struct {
	name string
	// public is nil where the files do not give it away.
	public ssh.PublicKey
	// err says why the file itself cannot sign, if it cannot.
	err error
	// required is set for a key that Terraform names, whose failure is an error rather than a note.
	required bool
}

// loadKeys fails if a key that config names is unusable. The agent's keys can sign until ctx ends.
func loadKeys(ctx context.Context, config Config, h hop) (*keyring, error) {
	ring := &keyring{}
	inAgent, err := ring.askAgent(ctx, agentSocket(h))
	if err != nil {
		ring.notes = append(ring.notes, fmt.Sprintf("ssh-agent did not answer (%v)", err))
	}
	// Every file is read before any key is offered, since a certificate may be named before its key or after it.
	var named, certified, fromOptions []identity
	if config.PrivateKeyFile != "" {
		named = append(named, ring.readFile(UserFile(config.PrivateKeyFile)))
	}
	if len(config.PrivateKey) > 0 {
		named = append(named, ring.readText("the provider's private_key", config.PrivateKey))
	}
	for i := range named {
		named[i].required = true
	}
	if config.SpareKeyFile != "" {
		named = append(named, ring.readFile(UserFile(config.SpareKeyFile)))
	}
	for _, file := range h.settings.all("certificatefile") {
		certified = append(certified, ring.readFile(h.file(file)))
	}
	files := h.settings.all("identityfile")
	for _, file := range files {
		fromOptions = append(fromOptions, ring.readFile(h.file(file)))
	}

	// ssh -G lists its default files just as it lists the user's own.
	onlyDefaults := !slices.ContainsFunc(defaultIdentityFiles, func(file string) bool {
		return !slices.Contains(files, file)
	})
	identitiesOnly := h.settings.enabled("identitiesonly")
	if identitiesOnly {
		inAgent = nil
	}
	var order []identity
	switch {
	case !onlyDefaults:
		order = slices.Concat(named, certified, fromOptions, inAgent)
	case identitiesOnly && len(named) > 0:
		order = slices.Concat(named, certified)
	default:
		order = slices.Concat(named, certified, inAgent, fromOptions)
	}
	if err := ring.offerAll(h, order); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(ring.signers, signsFor(config.lastLoginKey)); i > 0 && !h.jump {
		ring.signers = toFront(ring.signers, i)
		ring.names = toFront(ring.names, i)
	}
	return ring, nil
}

// ErrNoKey means that a login would have no key to offer.
var ErrNoKey = errors.New("no key was found to offer")

// CheckKeys reports, without connecting, a key that config names and that could not sign, or else ErrNoKey.
func CheckKeys(ctx context.Context, config Config) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hops, err := route(ctx, config)
	if err != nil {
		return err
	}
	// A ProxyCommand may make the key when it runs.
	proxied := hops[0].proxyCommand != ""
	ring, err := loadKeys(ctx, config, hops[len(hops)-1])
	if proxied && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return nil
	}
	if err != nil || len(ring.signers) > 0 {
		return err
	}
	const advice = "name one with ssh.private_key_file, or load one into ssh-agent"
	return fmt.Errorf("%w: %s", ErrNoKey, cmp.Or(strings.Join(ring.notes, "; "), advice))
}

func agentSocket(h hop) string {
	socket := cmp.Or(append(h.settings.all("identityagent"), "SSH_AUTH_SOCK")...)
	switch {
	case socket == "none":
		return ""
	case socket == "SSH_AUTH_SOCK", strings.HasPrefix(socket, "$") && !strings.HasPrefix(socket, "${"):
		return os.Getenv(strings.TrimPrefix(socket, "$"))
	}
	return expandedFile(h.file(socket))
}

// askAgent makes the agent's keys available, and returns them.
func (r *keyring) askAgent(ctx context.Context, socket string) ([]identity, error) {
	if socket == "" {
		return nil, nil
	}
	conn, err := (&net.Dialer{Timeout: agentTimeout}).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	listing := time.AfterFunc(agentTimeout, func() { conn.Close() })
	defer listing.Stop()
	signers, err := agent.NewClient(conn).Signers()
	var identities []identity
	for _, signer := range signers {
		r.available = append(r.available, agentSigner{signer.(ssh.AlgorithmSigner), r})
		identities = append(identities, identity{name: "ssh-agent", public: signer.PublicKey()})
	}
	return identities, err
}

// An agentSigner passes each signing through its keyring's aroundAgent.
type agentSigner struct {
	ssh.AlgorithmSigner
	ring *keyring
}

func (s agentSigner) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	var (
		signature *ssh.Signature
		err       error
	)
	s.ring.aroundAgent(func() error {
		signature, err = s.AlgorithmSigner.SignWithAlgorithm(rand, data, algorithm)
		return err
	})
	return signature, err
}

// readFile reads a private key, a public key or a certificate, and the files that belong to it by name.
func (r *keyring) readFile(path string) identity {
	id := identity{name: path}
	if data, err := readFile(path, maxKeySize); err == nil {
		id = r.readText(path, data)
	} else {
		id.err = fmt.Errorf("cannot read the private key: %w", err)
	}
	// With only KEY.pub or KEY-cert.pub on disk, the agent may hold the rest.
	certificate := readPublicKey(strings.TrimSuffix(path, ".pub") + "-cert.pub")
	r.addCertificate(certificate)
	if id.public == nil {
		id.public = cmp.Or(readPublicKey(path+".pub"), certificate)
		r.addCertificate(id.public)
	}
	if key, ok := strings.CutSuffix(path, "-cert.pub"); ok {
		r.readFile(key)
	}
	return id
}

func (r *keyring) readText(name string, data []byte) identity {
	signer, err := parsePrivateKey(data)
	if err == nil {
		// A file signs without asking anybody, so it goes before the same key in the agent.
		r.available = slices.Insert(r.available, 0, signer)
		return identity{name: name, public: signer.PublicKey()}
	}
	id := identity{name: name, err: fmt.Errorf("cannot use %s: %w", name, err)}
	if locked, ok := errors.AsType[*agentOnlyError](err); ok {
		id.public = locked.public
		r.addCertificate(id.public)
	}
	return id
}

func (r *keyring) addCertificate(key ssh.PublicKey) {
	if certificate, ok := key.(*ssh.Certificate); ok && certificate.CertType == ssh.UserCert {
		r.certificates = append(r.certificates, certificate)
	}
}

// offerAll offers the identities in order. Those that PubkeyAcceptedAlgorithms
// rules out go last, so that they use up none of the tries that ssh would have had.
func (r *keyring) offerAll(h hop, identities []identity) error {
	var first, last []identity
	for _, id := range identities {
		if id.required || id.public == nil || h.acceptsKeyType(id.public.Type()) {
			first = append(first, id)
		} else {
			last = append(last, id)
		}
	}
	for _, id := range slices.Concat(first, last) {
		switch {
		case r.offer(id):
		case id.required:
			return id.err
		case !errors.Is(id.err, fs.ErrNotExist):
			r.notes = append(r.notes, id.err.Error())
		case id.public != nil:
			r.notes = append(r.notes, fmt.Sprintf("%s does not exist, and ssh-agent does not hold its key", id.name))
		}
	}
	return nil
}

func (h hop) acceptsKeyType(keyType string) bool {
	algorithms := []string{keyType}
	if suffix, isRSA := strings.CutPrefix(keyType, ssh.KeyAlgoRSA); isRSA {
		algorithms = append(algorithms, ssh.KeyAlgoRSASHA512+suffix, ssh.KeyAlgoRSASHA256+suffix)
	}
	return len(h.permitted("pubkeyacceptedalgorithms", algorithms)) > 0
}

// offer adds the certificates of an identity and then the identity itself. It reports whether any of them can sign.
func (r *keyring) offer(id identity) (usable bool) {
	if id.public == nil {
		return false
	}
	add := func(name string, public ssh.PublicKey) {
		signer := r.signerFor(public)
		usable = usable || signer != nil
		if signer != nil && !slices.ContainsFunc(r.signers, signsFor(public)) {
			r.signers = append(r.signers, signer)
			r.names = append(r.names, fmt.Sprintf("%s (%s)", name, ssh.FingerprintSHA256(plainKey(public))))
		}
	}
	for _, certificate := range r.certificates {
		if sameKey(certificate.Key, id.public) {
			add("the certificate of "+id.name, certificate)
		}
	}
	add(id.name, id.public)
	return usable
}

// signerFor returns what can sign for a key or a certificate, or nil.
func (r *keyring) signerFor(public ssh.PublicKey) ssh.Signer {
	if certificate, ok := public.(*ssh.Certificate); ok {
		if signer := r.signerFor(certificate.Key); signer != nil {
			// This fails only for a signer of another key.
			certified, _ := ssh.NewCertSigner(certificate, signer)
			return certified
		}
	}
	if i := slices.IndexFunc(r.available, signsFor(public)); i >= 0 {
		return r.available[i]
	}
	return nil
}

func toFront[T any](list []T, i int) []T { return slices.Concat(list[i:i+1], list[:i], list[i+1:]) }

func signsFor(key ssh.PublicKey) func(ssh.Signer) bool {
	return func(signer ssh.Signer) bool { return key != nil && sameKey(key, signer.PublicKey()) }
}
