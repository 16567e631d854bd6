package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	signers      []ssh.Signer
	names, notes []string

	certificates []ssh.PublicKey
	inAgent      []ssh.Signer
}

// loadKeys fails if a key that config names is unusable. The agent's keys can sign until ctx ends.
func loadKeys(ctx context.Context, config Config, h hop) (*keyring, error) {
	ring := &keyring{}
	if err := ring.askAgent(ctx, agentSocket(h)); err != nil {
		ring.notes = append(ring.notes, fmt.Sprintf("ssh-agent did not answer (%v)", err))
	}
	for _, file := range h.settings.all("certificatefile") {
		ring.certificates = append(ring.certificates, readPublicKey(h.file(file)))
	}

	if config.PrivateKeyFile != "" {
		if err := ring.addFile(UserFile(config.PrivateKeyFile)); err != nil {
			return nil, err
		}
	}
	if len(config.PrivateKey) > 0 {
		if err := ring.addText("the provider's private_key", config.PrivateKey, ""); err != nil {
			return nil, err
		}
	}
	files := h.settings.all("identityfile")
	named := slices.ContainsFunc(defaultIdentityFiles, func(file string) bool { return !slices.Contains(files, file) })
	only := h.settings.enabled("identitiesonly")
	if named {
		ring.addOptionalFiles(h, files)
	}
	if !only {
		for _, signer := range ring.inAgent {
			ring.add("ssh-agent", signer)
		}
	}
	if !named && (!only || len(ring.signers) == 0) {
		ring.addOptionalFiles(h, files)
	}
	if i := slices.IndexFunc(ring.signers, signsFor(config.lastLoginKey)); i > 0 && !h.jump {
		ring.signers, ring.names = toFront(ring.signers, i), toFront(ring.names, i)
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
	ring, err := loadKeys(ctx, config, hops[len(hops)-1])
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

func (r *keyring) askAgent(ctx context.Context, socket string) error {
	if socket == "" {
		return nil
	}
	conn, err := (&net.Dialer{Timeout: agentTimeout}).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	defer time.AfterFunc(agentTimeout, func() { conn.Close() }).Stop()
	r.inAgent, err = agent.NewClient(conn).Signers()
	return err
}

func (r *keyring) addOptionalFiles(h hop, files []string) {
	for _, file := range files {
		if err := r.addFile(h.file(file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			r.notes = append(r.notes, err.Error())
		}
	}
}

func (r *keyring) addFile(path string) error {
	data, err := readFile(path, maxKeySize)
	if err != nil {
		return fmt.Errorf("cannot read the private key: %w", err)
	}
	r.certificates = append(r.certificates, readPublicKey(path+"-cert.pub"))
	return r.addText(path, data, path+".pub")
}

func (r *keyring) addText(name string, data []byte, publicFile string) error {
	signer, err := parsePrivateKey(data)
	if locked, ok := errors.AsType[*agentOnlyError](err); ok {
		public := locked.public
		if public == nil {
			public = readPublicKey(publicFile)
		}
		if i := slices.IndexFunc(r.inAgent, signsFor(public)); i >= 0 {
			signer, err = r.inAgent[i], nil
		}
	}
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", name, err)
	}
	r.add(name, signer)
	return nil
}

// add offers the certificates of a key and then the key, each once.
func (r *keyring) add(name string, signer ssh.Signer) {
	for _, key := range r.certificates {
		if certificate, ok := key.(*ssh.Certificate); ok {
			if certified, err := ssh.NewCertSigner(certificate, signer); err == nil {
				r.offer("the certificate of "+name, certified)
			}
		}
	}
	r.offer(name, signer)
}

func (r *keyring) offer(name string, signer ssh.Signer) {
	if !slices.ContainsFunc(r.signers, signsFor(signer.PublicKey())) {
		r.signers = append(r.signers, signer)
		r.names = append(r.names, fmt.Sprintf("%s (%s)", name, ssh.FingerprintSHA256(signer.PublicKey())))
	}
}

func toFront[T any](list []T, i int) []T { return slices.Concat(list[i:i+1], list[:i], list[i+1:]) }

func signsFor(key ssh.PublicKey) func(ssh.Signer) bool {
	return func(signer ssh.Signer) bool { return key != nil && sameKey(key, signer.PublicKey()) }
}
