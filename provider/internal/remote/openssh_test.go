package remote_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// These tests give the real ssh and our client the same ssh_config, and compare what they do.

// alias returns settings that reach a host only through an ssh_config, which starts with the lines.
func alias(t *testing.T, host *testhost.Host, lines ...string) remote.Config {
	if !strings.Contains(strings.Join(lines, "\n"), "IdentityFile") {
		lines = append(lines, "IdentityFile "+host.Key.File)
	}
	lines = append(lines,
		"HostName "+host.Address, "Port "+strconv.Itoa(host.Port), "User root", "BatchMode yes", "ConnectTimeout 120",
		"StrictHostKeyChecking accept-new", "UserKnownHostsFile /dev/null", "GlobalKnownHostsFile /dev/null",
		"UpdateHostKeys no")
	file := writeTemp(t, "Host box\n"+strings.Join(lines, "\n")+"\n")
	return remote.Config{Host: "box", ConfigFile: file, UseKnownHosts: true}
}

func runSSH(t *testing.T, config remote.Config) (string, error) {
	args := []string{"-F", config.ConfigFile, config.Host, "true"}
	out, err := exec.CommandContext(t.Context(), testenv.Tool(t, "ssh"), args...).CombinedOutput()
	return string(out), err
}

func wantSSHLogsIn(t *testing.T, config remote.Config) {
	t.Helper()
	if out, err := runSSH(t, config); err != nil {
		t.Fatalf("ssh does not log in with:\n%s\n%s", readFile(t, config.ConfigFile), out)
	}
}

func wantBothLogIn(t *testing.T, config remote.Config) {
	t.Helper()
	wantSSHLogsIn(t, config)
	conn, err := remote.Dial(t.Context(), config)
	if err != nil {
		t.Fatalf("%v, with:\n%s", err, readFile(t, config.ConfigFile))
	}
	defer conn.Close()
	run(t, conn, "true")
}

func wantBothRefuse(t *testing.T, config remote.Config, parts ...string) {
	t.Helper()
	if _, err := runSSH(t, config); err == nil {
		t.Fatalf("ssh logs in with:\n%s", readFile(t, config.ConfigFile))
	}
	wantFailsAtOnce(t, config, parts...)
}

// wantFailsAtOnce requires that Await makes one try, and that the advice has the parts and no firewall.
func wantFailsAtOnce(t *testing.T, config remote.Config, parts ...string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config.OnRetry = func(err error, _ time.Duration) {
		t.Errorf("retried after: %v", err)
		cancel()
	}
	conn, err := remote.Await(ctx, config)
	if err == nil {
		conn.Close()
		t.Fatalf("logged in, want an error with %q", parts)
	}
	_, detail, _ := remote.Explain(err)
	for _, part := range parts {
		if !strings.Contains(detail, part) || strings.Contains(detail, "firewall") {
			t.Errorf("the advice is %q, want %q in it and no firewall", detail, part)
		}
	}
}

func writeScript(t *testing.T, text string) string {
	script := writeTemp(t, "#!/bin/sh\n"+text+"\n")
	testenv.Must(t, os.Chmod(script, 0o755))
	return script
}

func knownAs(host *testhost.Host) string { return fmt.Sprintf("[%s]:%d ", host.Address, host.Port) }

func TestHostKeysAreJudgedAsSSHJudgesThem(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	host.Run(`cd /etc/ssh; ssh-keygen -q -N "" -t rsa -b 2048 -f rsa; ssh-keygen -q -N "" -t ecdsa -f ecdsa`)
	host.ConfigureSSHD("HostKey /etc/ssh/rsa\nHostKey /etc/ssh/ecdsa")
	name, other, rsa := knownAs(host), testhost.NewKey(t).Public, host.Read("/etc/ssh/rsa.pub")
	known := func(lines ...string) string { return "UserKnownHostsFile " + writeTemp(t, strings.Join(lines, "\n")) }
	const strict = "StrictHostKeyChecking yes"
	otherRSA := filepath.Join(t.TempDir(), "rsa")
	keygen(t, "-t", "rsa", "-b", "2048", "-N", "", "-f", otherRSA)

	for _, lines := range [][]string{
		{strict, known(host.Address + " " + host.HostKey)},
		{known(host.Address + " " + other)},
		{strict, known(name+readFile(t, otherRSA+".pub"), name+host.Read("/etc/ssh/ecdsa.pub"))},
		{strict, "KnownHostsCommand /bin/echo %H " + host.HostKey},
		{strict, "KnownHostsCommand /bin/echo %H " + rsa},
		{strict, "KnownHostsCommand " + writeScript(t, `[ "$1" = ORDER ] || echo "$2 $3 $4"`) + " %I %H %t %K"},
		{strict, known(name + other), "NoHostAuthenticationForLocalhost yes"},
		{strict, known("*/web " + host.HostKey), "HostKeyAlias eu/prod/web"},
		{"RevokedHostKeys " + writeTemp(t, "# stolen\n"+other+"\n")},
	} {
		wantBothLogIn(t, alias(t, host, lines...))
	}

	list := filepath.Join(t.TempDir(), "krl")
	keygen(t, "-k", "-f", list, writeTemp(t, host.HostKey))
	for want, lines := range map[string][]string{
		"not in known_hosts":           {strict, known(host.Address + " " + other)},
		"has changed":                  {known(name+other, name+rsa)},
		"KnownHostsCommand prints":     {"KnownHostsCommand /bin/echo %H " + other},
		"KnownHostsCommand failed":     {"KnownHostsCommand /bin/false"},
		"revoked by RevokedHostKeys":   {"RevokedHostKeys " + writeTemp(t, host.HostKey+"\n")},
		"RevokedHostKeys " + list:      {"RevokedHostKeys " + list},
		"against RevokedHostKeys":      {"RevokedHostKeys /nonexistent"},
		"RequiredRSASize is 3072":      {"RequiredRSASize 3072", "HostKeyAlgorithms rsa-sha2-512"},
		"your HostKeyAlgorithms allow": {"HostKeyAlgorithms ecdsa-sha2-nistp521"},
		"VerifyHostKeyDNS is not":      {strict, "VerifyHostKeyDNS yes"},
	} {
		wantBothRefuse(t, alias(t, host, lines...), want)
	}
}

func TestRevocationCountsAgainstAPinAndOnANewMachine(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	for _, line := range []string{
		"UserKnownHostsFile " + writeTemp(t, "@revoked * "+host.HostKey),
		"RevokedHostKeys " + writeTemp(t, host.HostKey),
		"KnownHostsCommand /bin/echo @revoked %H " + host.HostKey,
	} {
		pinned, rented := alias(t, host, line), alias(t, host, line)
		pinned.HostKey = host.HostKey
		rented.UseKnownHosts = false
		rented.FirstBoot = true
		wantBothRefuse(t, pinned, "revoked")
		wantFailsAtOnce(t, rented, "revoked")
	}
}

func TestHostCertificatesAreJudgedAsSSHJudgesThem(t *testing.T) {
	t.Parallel()
	host, authority := testhost.Start(t, testhost.Options{}), testhost.NewKey(t)
	keygen(t, "-s", authority.File, "-h", "-I", "test", "-n", "web.example.org",
		host.Path("/etc/ssh/ssh_host_ed25519_key.pub"))
	host.ConfigureSSHD("HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub")
	trusted := "UserKnownHostsFile " + writeTemp(t, "@cert-authority * "+authority.Public)
	const strict, named = "StrictHostKeyChecking yes", "HostKeyAlias web.example.org"

	wantBothLogIn(t, alias(t, host, strict, trusted, named))
	wantBothRefuse(t, alias(t, host, strict, trusted, "HostKeyAlias web.example.com"), "does not name web.example.com")
	wantBothRefuse(t, alias(t, host, strict, trusted, named, "CASignatureAlgorithms rsa-sha2-512"),
		"CASignatureAlgorithms")
	wantBothRefuse(t, alias(t, host, "RevokedHostKeys "+authority.File+".pub"), "revoked")
	// This comes last because ssh adds the key to the file.
	wantBothLogIn(t, alias(t, host, trusted, "HostKeyAlias web.example.com"))
}

func TestAlgorithmsAreAgreedAsWithSSH(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	const sntrup = "KexAlgorithms sntrup761x25519-sha512@openssh.com"
	// We lack this exchange and this MAC, but the server has others.
	wantBothLogIn(t, alias(t, host, sntrup, "Ciphers aes192-ctr", "MACs umac-128-etm@openssh.com"))

	host.ConfigureSSHD("KexAlgorithms ecdh-sha2-nistp384\nCiphers aes192-ctr\nMACs hmac-sha2-512")
	wantBothLogIn(t, alias(t, host))
	wantBothRefuse(t, alias(t, host, "KexAlgorithms -ecdh-*"), "your KexAlgorithms", "ecdh-sha2-nistp384")
	wantBothRefuse(t, alias(t, host, "Ciphers aes256-ctr"), "your Ciphers")
	wantBothRefuse(t, alias(t, host, "MACs hmac-sha2-256"), "your MACs")

	host.ConfigureSSHD("KexAlgorithms diffie-hellman-group14-sha1\nCiphers aes128-cbc")
	wantBothRefuse(t, alias(t, host), "KexAlgorithms")
	wantBothLogIn(t, alias(t, host, "KexAlgorithms +diffie-hellman-group14-sha1", "Ciphers +aes128-cbc"))

	for want, setting := range map[string]string{
		"curve25519-sha256":             sntrup,
		"hmac-sha2-256-etm@openssh.com": "Ciphers aes128-ctr\nMACs umac-128-etm@openssh.com",
	} {
		host.ConfigureSSHD(setting)
		wantSSHLogsIn(t, alias(t, host))
		wantFailsAtOnce(t, alias(t, host), "does not offer", want)
	}
}

func TestKeysAreFoundWhereSSHFindsThem(t *testing.T) {
	t.Parallel()
	host, authority, key := testhost.Start(t, testhost.Options{}), testhost.NewKey(t), testhost.NewKey(t)
	host.Run(`echo "$1" >/etc/ssh/ca.pub`, authority.Public)
	host.ConfigureSSHD("TrustedUserCAKeys /etc/ssh/ca.pub\nMaxAuthTries 3")
	keygen(t, "-s", authority.File, "-I", "test", "-n", "root", key.File+".pub")
	certificate := writeTemp(t, readFile(t, key.File+"-cert.pub"))
	certifiedAgent := "IdentityAgent " + startAgent(t, key.File)
	testenv.Must(t, os.Remove(key.File+"-cert.pub"))
	plainAgent := "IdentityAgent " + startAgent(t, key.File)
	absent := filepath.Join(t.TempDir(), "absent")
	testenv.WriteFile(t, absent+".pub", host.Key.Public)
	const only = "IdentitiesOnly yes"

	for _, lines := range [][]string{
		{"IdentityFile " + certificate, "IdentityFile " + key.File},
		{"IdentityFile " + key.File, "IdentityFile " + certificate},
		{"IdentityFile " + certificate, plainAgent},
		{"IdentityFile " + certificate, certifiedAgent, only},
		{"IdentityFile none", "CertificateFile " + certificate, plainAgent},
		{"IdentityFile none", certifiedAgent},
		{"IdentityFile " + absent, only, "IdentityAgent " + startAgent(t, host.Key.File)},
	} {
		wantBothLogIn(t, alias(t, host, lines...))
	}
	wantBothRefuse(t, alias(t, host, "IdentityFile "+absent), "ssh-agent does not hold its key")

	// The keys of another type would use up the server's tries.
	lines := []string{"PubkeyAcceptedAlgorithms ssh-ed25519"}
	for range 3 {
		file := filepath.Join(t.TempDir(), "key")
		keygen(t, "-t", "ecdsa", "-N", "", "-f", file)
		lines = append(lines, "IdentityFile "+file)
	}
	wantBothLogIn(t, alias(t, host, append(lines, "IdentityFile "+host.Key.File)...))
}

func TestProxyCommandsRunAsUnderSSH(t *testing.T) {
	host := testhost.Start(t, testhost.Options{})
	t.Setenv("SHELL", testenv.Tool(t, "bash"))
	wantBothLogIn(t, alias(t, host, "ProxyCommand busybox nc %h $(cat <<< %p)"))
	wantBothLogIn(t, alias(t, host, "ProxyCommand busybox nc %h %p </dev/stdin"))
	wantBothLogIn(t, alias(t, host, "ProxyUseFdpass yes", "ProxyCommand "+os.Args[0]+" "+passSocket+" %h:%p"))

	// This one makes the key and the entry in known_hosts.
	dir := t.TempDir()
	tunnel := writeScript(t, fmt.Sprintf(`cd %s; sleep 0.2; cp %s key; echo "%s" >known; exec busybox nc "$@"`,
		dir, host.Key.File, knownAs(host)+host.HostKey))
	config := alias(t, host, "ProxyCommand "+tunnel+" %h %p", "IdentityFile "+dir+"/key",
		"UserKnownHostsFile "+dir+"/known", "StrictHostKeyChecking yes")
	testenv.Must(t, remote.CheckKeys(t.Context(), config))
	dial(t, config)
	wantSSHLogsIn(t, config)

	for want, lines := range map[string][]string{
		"no-such-tunnel":    {"ProxyCommand no-such-tunnel %h"},
		"token has expired": {"ProxyCommand sh -c 'echo The token has expired >&2; exit 1'"},
		"ProxyUseFdpass":    {"ProxyCommand busybox nc %h %p", "ProxyUseFdpass yes"},
	} {
		wantFailsAtOnce(t, alias(t, host, lines...), want)
	}

	// ssh fails under a shell that runs nothing, as a service account has.
	t.Setenv("SHELL", "/bin/false")
	dial(t, alias(t, host, "ProxyCommand busybox nc %h %p"))
}

// passSocket is the argument that makes the test binary a ProxyCommand for ProxyUseFdpass.
const passSocket = "pass-socket"

func passSocketTo(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	file, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	return syscall.Sendmsg(syscall.Stdout, []byte{0}, syscall.UnixRights(int(file.Fd())), nil, 0)
}

func TestSourceAddressIsChosenAsBySSH(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	wantBothLogIn(t, alias(t, host, "BindInterface lo"))
	wantBothRefuse(t, alias(t, host, "BindInterface nothing0"), "BindInterface=nothing0")
	wantBothRefuse(t, alias(t, host, "BindAddress 192.0.2.1"), "BindAddress=192.0.2.1")
	wantBothRefuse(t, alias(t, host, "BindAddress ::1"), "same family")
	wantBothRefuse(t, alias(t, host, "AddressFamily inet6"), "AddressFamily=inet6")

	source := testhost.FreeAddress()
	host.Run(`sed -i "s/^/from=\"$1\" /" /root/.ssh/authorized_keys`, source)
	wantError[*remote.LoginError](t, dialError(t, alias(t, host)))
	wantBothLogIn(t, alias(t, host, "BindAddress "+source))
}

func TestNamesComeFromTheNameService(t *testing.T) {
	host, config := start(t)
	// This getent stands in for a module of nsswitch.conf. Nothing listens on the first address.
	getent := writeScript(t, fmt.Sprintf(`[ "$*" = "ahosts board.local" ] && printf '%%s STREAM board\n' %s %s`,
		testhost.FreeAddress(), host.Address))
	testenv.Must(t, os.Rename(getent, filepath.Join(filepath.Dir(getent), "getent")))
	t.Setenv("PATH", filepath.Dir(getent)+":"+os.Getenv("PATH"))
	config.Host = fmt.Sprint("board.local:", host.Port)
	dial(t, config)
}

func TestConfigFileIsReadAsBySSH(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	config := alias(t, host)
	text := readFile(t, config.ConfigFile)
	config.ConfigFile = testenv.WriteFile(t, filepath.Join(t.TempDir(), `ci [1] "100%".conf`), text)
	testenv.Must(t, os.Chmod(config.ConfigFile, 0o666))
	wantBothLogIn(t, config)

	late := strings.Replace(text, "\nPort", "\nMatch final all\nPort", 1)
	config.ConfigFile = writeTemp(t, late)
	wantBothLogIn(t, config)

	config.ConfigFile = writeTemp(t, text+"Prot 22\n")
	wantBothRefuse(t, config, config.ConfigFile, "prot")

	// Only Apple's ssh knows this option.
	dial(t, alias(t, host, "UseKeychain yes"))
}

// startMaster makes ssh a ControlMaster that has logged in with the host's key, and returns its ControlPath line.
func startMaster(t *testing.T, host *testhost.Host) string {
	socket := filepath.Join(testhost.TempDir(t), "master")
	master := exec.CommandContext(t.Context(), testenv.Tool(t, "ssh"),
		"-F", alias(t, host).ConfigFile, "-M", "-N", "-S", socket, "box")
	testenv.Must(t, master.Start())
	t.Cleanup(func() { _ = master.Wait() })
	testhost.Eventually(t, "the master listens", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	return "ControlPath " + socket
}

func TestWhatOnlySSHCanDoIsNamedAtOnce(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	wrongKey := "IdentityFile " + testhost.NewKey(t).File
	config := alias(t, host, wrongKey, startMaster(t, host))
	wantSSHLogsIn(t, config)
	wantFailsAtOnce(t, config, "ControlPath")
	wantFailsAtOnce(t, alias(t, host, wrongKey, "PKCS11Provider /opt/card.so"), "PKCS11Provider", "ssh-add -s")
	// A host that has let us in before refuses logins for a moment while it boots.
	config.HostKey = host.HostKey
	if errorOf[*remote.LoginError](t, dialError(t, config), "ControlPath").Permanent {
		t.Error("a refusal by a known host would not be retried")
	}

	host.ConfigureSSHD("PasswordAuthentication yes\nAuthenticationMethods publickey,password")
	wantFailsAtOnce(t, alias(t, host), "took a key, but also asks for password")
	host.ConfigureSSHD("PubkeyAuthentication no\nHostbasedAuthentication yes")
	wantFailsAtOnce(t, alias(t, host, "HostbasedAuthentication yes"), "HostbasedAuthentication is not supported")

	web := listen(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 100))
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		conn.Close()
	})
	wantFailsAtOnce(t, remote.Config{Host: web, ConfigFile: "none"}, "not an SSH server", "HTTP/1.1 400")
}

func TestJumpHostIsCrossedThroughAControlMaster(t *testing.T) {
	t.Parallel()
	target, jump := testhost.Start(t, testhost.Options{}), testhost.Start(t, testhost.Options{})
	config := alias(t, target, "ProxyJump bastion")
	bastion := alias(t, jump, "IdentityFile none", startMaster(t, jump))
	text := strings.Replace(readFile(t, bastion.ConfigFile), "Host box", "Host bastion", 1)
	config.ConfigFile = writeTemp(t, readFile(t, config.ConfigFile)+text)
	wantBothLogIn(t, config)

	config.JumpHostKey = jump.HostKey
	wantFailsAtOnce(t, config, "ControlPath")
}

// askingAgent stands in for an agent that asks its owner before it signs.
type askingAgent struct {
	agent.Agent
	ask func() error
}

func (a askingAgent) Sign(key ssh.PublicKey, data []byte) (*ssh.Signature, error) {
	if err := a.ask(); err != nil {
		return nil, err
	}
	return a.Agent.Sign(key, data)
}

func startAskingAgent(t *testing.T, key testhost.Key, ask func() error) string {
	private, err := ssh.ParseRawPrivateKey([]byte(key.Private))
	testenv.Must(t, err)
	keys := agent.NewKeyring()
	testenv.Must(t, keys.Add(agent.AddedKey{PrivateKey: private}))
	listener, err := net.Listen("unix", filepath.Join(testhost.TempDir(t), "agent"))
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { _ = agent.ServeAgent(askingAgent{keys, ask}, conn) }()
		}
	}()
	return "IdentityAgent " + listener.Addr().String()
}

func TestAgentMayAskItsOwnerForLongerThanConnectTimeout(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	slow := startAskingAgent(t, host.Key, func() error {
		time.Sleep(4 * time.Second)
		return nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := remote.Await(ctx, alias(t, host, slow, "IdentityFile none", "ConnectTimeout 3"))
	testenv.Must(t, err)
	conn.Close()

	denying := startAskingAgent(t, host.Key, func() error { return os.ErrPermission })
	wantFailsAtOnce(t, alias(t, host, denying, "IdentityFile none"), "the agent did not sign")

	// The caller's own deadline passes while the agent waits.
	ctx, expire := context.WithCancelCause(t.Context())
	absent := startAskingAgent(t, host.Key, func() error {
		expire(context.DeadlineExceeded)
		<-t.Context().Done()
		return os.ErrPermission
	})
	_, err = remote.Dial(ctx, alias(t, host, absent, "IdentityFile none"))
	wantError[*remote.LoginError](t, err, "waiting for ssh-agent")
}

// serveSSH runs the library's server, for what OpenSSH does only with PAM modules or not at all.
func serveSSH(t *testing.T, server *ssh.ServerConfig) remote.Config {
	signer, err := ssh.ParsePrivateKey([]byte(testhost.NewKey(t).Private))
	testenv.Must(t, err)
	server.AddHostKey(signer)
	address := listen(t, func(conn net.Conn) {
		if _, _, requests, err := ssh.NewServerConn(conn, server); err == nil {
			ssh.DiscardRequests(requests)
		}
	})
	return remote.Config{Host: address, ConfigFile: "none"}
}

type writerFunc func(text string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestLoginURLIsShownWhileTheServerWaits(t *testing.T) {
	const address = "https://login.example.org/a/1"
	shown := make(chan struct{})
	markShown := sync.OnceFunc(func() { close(shown) })
	defer log.SetOutput(log.Writer())
	log.SetOutput(writerFunc(func(text string) {
		if strings.Contains(text, address) && !strings.Contains(text, "\x1b") {
			markShown()
		}
	}))
	config := serveSSH(t, &ssh.ServerConfig{
		BannerCallback: func(ssh.ConnMetadata) string { return "\x1b[2J# To authenticate, visit: " + address + "\n" },
		NoClientAuth:   true,
		NoClientAuthCallback: func(ssh.ConnMetadata) (*ssh.Permissions, error) {
			select {
			case <-shown:
				return &ssh.Permissions{}, nil
			case <-time.After(time.Minute):
				return nil, os.ErrDeadlineExceeded
			}
		},
	})
	dial(t, config)
}

func TestInteractiveLoginWorksOnlyWithoutAPrompt(t *testing.T) {
	t.Parallel()
	asking := func(questions ...string) remote.Config {
		challenge := func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			_, err := ask("", "Approve on your phone", questions, make([]bool, len(questions)))
			return &ssh.Permissions{}, err
		}
		return serveSSH(t, &ssh.ServerConfig{KeyboardInteractiveCallback: challenge})
	}
	dial(t, asking())
	wantFailsAtOnce(t, asking("Verification code:"), "Verification code")
}
