package remote

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/crypto/ssh"
)

const (
	// authTimeout bounds each answer after the key exchange, where ssh's ConnectTimeout no longer applies.
	authTimeout = time.Minute
	// approvalTimeout bounds a step that waits for a person: a touch of a security key, or a visit to a web page.
	approvalTimeout = 10 * time.Minute
	// noticeDelay tells a banner that waits for the user from one that merely comes before the next answer.
	noticeDelay = 500 * time.Millisecond
)

// A login is one handshake. It records how far that came, to explain a failure.
type login struct {
	// ctx is a field because the SSH library passes none to its callbacks.
	ctx      context.Context
	config   Config
	hop      hop
	loadKeys func() (*keyring, error)
	trusted  *trust
	timer    *stageTimer
	conn     *Conn

	// keys is set once the server has named the methods that it takes.
	keys    *keyring
	methods []string
	offered int
	// keyAccepted is set if the server took a key but wants more.
	keyAccepted      bool
	triedInteractive bool
	// broken is set if the link failed before the library closed it.
	broken bool
	banner string
	// waitingFor describes the approval that is outstanding, if any.
	waitingFor string
	notice     *time.Timer
	// agentRefusal is why the agent did not sign with a key that the server would take.
	agentRefusal error
}

// run connects and logs in. On success the connection takes over via.
func (l *login) run(via *lease) (*Conn, error) {
	l.timer.start(l.hop.connectTimeout())
	stream, err := openStream(l.ctx, l.hop, via)
	if err != nil {
		return nil, l.hop.connectError(l.ctx, err)
	}
	l.conn = newConn(l.config, l.hop, stream)
	stopWatching := context.AfterFunc(l.ctx, func() { stream.Close() })
	client, channels, requests, err := ssh.NewClientConn(l.conn.link, l.hop.address(), &ssh.ClientConfig{
		User:              l.hop.user,
		Config:            l.hop.transportAlgorithms(),
		HostKeyAlgorithms: l.trusted.algorithms(),
		HostKeyCallback:   l.checkHostKey,
		AuthCallback:      l.nextMethod,
		BannerCallback:    l.takeBanner,
	})
	l.cancelNotice()
	if !stopWatching() || err != nil {
		stream.Close()
		return nil, l.explain(err)
	}
	l.conn.link.stopTiming()
	l.conn.client = ssh.NewClient(client, channels, requests)
	l.conn.via = via
	return l.conn, nil
}

// checkHostKey also runs at each later key exchange, where only the first key will do.
func (l *login) checkHostKey(_ string, peer net.Addr, key ssh.PublicKey) error {
	if known := l.conn.hostKey; known != "" {
		if formatKey(key) != known {
			return &HostKeyError{Address: l.conn.Address(), Got: formatKey(key), Want: []string{known}}
		}
		return nil
	}
	l.conn.shownKey = key
	l.conn.hostKey = formatKey(key)
	l.awaitServer()
	if err := l.hop.checkServerAlgorithms(l.conn.link.firstBytes()); err != nil {
		return err
	}
	return l.trusted.check(l.ctx, key, peer)
}

// awaitServer begins a stage in which only the server has to act.
func (l *login) awaitServer() {
	l.cancelNotice()
	l.waitingFor = ""
	l.timer.start(max(authTimeout, l.hop.connectTimeout()))
}

// awaitApproval begins a stage in which a person may have to act.
func (l *login) awaitApproval(what string) {
	l.waitingFor = what
	l.timer.start(approvalTimeout)
}

// nextMethod offers the keys one by one, so that the last one offered is the one that worked.
func (l *login) nextMethod(server *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if l.ctx.Err() != nil {
		return nil, l.ctx.Err()
	}
	l.awaitServer()
	keys, err := l.loadKeys()
	if err != nil {
		return nil, &ConfigError{err}
	}
	l.keys = keys
	l.keys.aroundAgent = l.watchAgent
	l.methods = server.AllowedMethods
	l.keyAccepted = len(server.PartialSuccessMethods) > 0
	l.conn.link.startTiming()
	l.broken = l.conn.link.failure() != nil

	takesKeys := slices.Contains(l.methods, "publickey")
	switch {
	case l.broken:
		return nil, nil
	case takesKeys && l.offered < len(keys.signers):
		signer := keys.signers[l.offered]
		l.offered++
		l.conn.loginKey = signer.PublicKey()
		return ssh.PublicKeys(signer), nil
	case !takesKeys && !l.triedInteractive && slices.Contains(l.methods, "keyboard-interactive"):
		// Some PAM modules ask nothing, and wait for a push to a phone. A server that takes keys is
		// not tried in this way: it would ask for a password, and count the try against us.
		l.triedInteractive = true
		return ssh.KeyboardInteractive(l.answerWithoutPrompt), nil
	}
	return nil, nil
}

func (l *login) answerWithoutPrompt(_, instruction string, questions []string, _ []bool) ([]string, error) {
	if len(questions) > 0 {
		return nil, fmt.Errorf("the server prompts %.100q, which nobody can answer here", questions[0])
	}
	return nil, l.takeBanner(instruction)
}

// watchAgent runs the agent's signing, for which an agent may ask its owner.
func (l *login) watchAgent(sign func() error) {
	l.awaitApproval("ssh-agent to sign, which may need your approval or a touch of the key")
	err := sign()
	if l.ctx.Err() == nil {
		l.awaitServer()
		l.agentRefusal = err
	}
}

var webAddress = regexp.MustCompile(`https?://`)

// takeBanner shows a banner that names a web page if the server then waits, as Tailscale's check mode does.
func (l *login) takeBanner(message string) error {
	message = strings.TrimSpace(strings.Map(printable, message))
	if message == "" {
		return nil
	}
	l.banner = message
	if webAddress.MatchString(message) {
		l.awaitApproval("the login to be approved on the web page that the server names")
		l.cancelNotice()
		l.notice = time.AfterFunc(noticeDelay, func() { showNotice(l.hop.address() + " says: " + message) })
	}
	return nil
}

func (l *login) cancelNotice() {
	if l.notice != nil {
		l.notice.Stop()
	}
}

// printable drops the control characters with which a server could drive the user's terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) && r != '\n' {
		return -1
	}
	return r
}

// showNotice writes to the user's terminal, since Terraform shows nothing of a provider's while it
// waits, and to the log, from which Terraform takes the level in brackets.
func showNotice(text string) {
	log.Print("[WARN] ", strings.Join(strings.Fields(text), " "))
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		fmt.Fprintf(terminal, "\n%s\n\n", text)
	}
}

// explain types the failure of a handshake. err is nil if the context ended just as the login succeeded.
func (l *login) explain(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		// The library puts "ssh: handshake failed" before every error.
		err = inner
	}
	if errors.As(err, new(*HostKeyError)) || errors.As(err, new(*IncompatibleError)) {
		return err
	}
	cancelled := errors.Is(context.Cause(l.ctx), context.Canceled)
	if l.waitingFor != "" && l.ctx.Err() != nil && !cancelled {
		refusal := l.refusal("gave up waiting for " + l.waitingFor)
		refusal.Permanent = true
		return refusal
	}
	if l.ctx.Err() == nil && l.keys != nil && l.refusedBy(err) {
		return l.refusal(l.whyRefused(err)...)
	}
	if greeting := foreignGreeting(l.conn.link.firstBytes()); greeting != "" && !cancelled && l.hop.proxyCommand == "" {
		return &IncompatibleError{
			Address: l.hop.address(),
			Jump:    l.hop.jump,
			Reason:  fmt.Sprintf("is not an SSH server: it answers %.80q", greeting),
			Advice:  "Check the port.",
		}
	}
	failure := l.hop.connectError(l.ctx, err)
	if proxy, ok := l.conn.link.Conn.(*proxyConn); ok && l.ctx.Err() != nil {
		if said := strings.TrimSpace(proxy.process.stderr.String()); said != "" {
			return fmt.Errorf("%w; the ProxyCommand said: %s", failure, said)
		}
	}
	return failure
}

// droppedAsBusy reports whether a failed handshake looks like a drop under MaxStartups. sshd's message is
// often lost with the connection, so any close before its greeting counts while we have other logins under way.
func (l *login) droppedAsBusy(crowded bool) bool {
	if l.conn == nil || l.ctx.Err() != nil {
		return false
	}
	said := string(l.conn.link.firstBytes())
	return strings.Contains(said, "MaxStartups") || (crowded && !strings.Contains(said, "SSH-"))
}

// noMethodLeft is in the library's error for a login that ran out of keys, which has no type.
const noMethodLeft = "unable to authenticate"

// refusedBy tells a refusal from a link that broke during the login. A server
// that hangs up after a banner is PAM saying that the host is still booting.
func (l *login) refusedBy(err error) bool {
	text := err.Error()
	serverSaidSo := l.banner != "" || strings.Contains(text, noMethodLeft) || strings.Contains(text, "ssh: disconnect")
	return !l.broken || serverSaidSo
}

func (l *login) whyRefused(err error) (notes []string) {
	if l.agentRefusal != nil {
		notes = append(notes, "the server would take a key of ssh-agent, but the agent did not sign with it: "+
			"it was locked or told not to, or the key is restricted with ssh-add -h")
	} else if !strings.Contains(err.Error(), noMethodLeft) {
		notes = append(notes, err.Error())
	}
	left := len(l.keys.signers) - l.offered
	methods := strings.Join(l.methods, " or ")
	switch {
	case l.keyAccepted:
		notes = append(notes, "the server took a key, but also asks for "+methods)
	case len(l.methods) > 0 && !slices.Contains(l.methods, "publickey"):
		notes = append(notes, "the server asks for "+methods+", and only keys are supported")
	case left > 0 && l.offered > 0:
		notes = append(notes, fmt.Sprintf("it hung up with %d keys still to try", left))
	}
	return notes
}

func (l *login) refusal(notes ...string) *LoginError {
	h := l.hop
	refusal := &LoginError{User: h.user, Address: h.address(), Jump: h.jump}
	if keys, err := l.loadKeys(); err == nil {
		refusal.Offered = keys.names
		notes = slices.Concat(keys.notes, notes)
	}
	if l.banner != "" {
		notes = append(notes, fmt.Sprintf("the server said %.300q", l.banner))
	}
	if h.configSkipped != "" {
		notes = append(notes, h.configSkipped+" was not read, because OpenSSH is not installed")
	}
	for _, method := range l.methods {
		notes = append(notes, h.unsupported(situation(method))...)
	}
	otherWaysIn := h.unsupported(atLogin)
	refusal.Notes = slices.Concat(notes, otherWaysIn, h.unknownOptions())

	// Waiting helps only if the host may yet take one of our keys. Where ssh has another way in, that is
	// the likelier cause, unless the host is new, or is a known one that may be in the middle of a boot.
	wantsMore := l.keyAccepted || (len(l.methods) > 0 && !slices.Contains(l.methods, "publickey"))
	hasNoKey := len(refusal.Offered) == 0
	sshHasMore := len(otherWaysIn) > 0 && !l.config.FirstBoot && l.config.HostKey == ""
	refusal.Permanent = wantsMore || hasNoKey || sshHasMore || l.agentRefusal != nil
	return refusal
}
