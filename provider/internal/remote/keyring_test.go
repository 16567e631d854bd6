package remote_test

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func wrongKeys(t *testing.T, n int) (files []string) {
	for range n {
		files = append(files, testhost.NewKey(t).File)
	}
	return files
}

func TestNamedKeyGoesBeforeACrowdedAgent(t *testing.T) {
	t.Parallel()
	agent := "IdentityAgent=" + startAgent(t, wrongKeys(t, 10)...)
	host, fromFile := start(t, agent)
	inline, fromOption := reach(host, agent), reach(host, agent, "IdentityFile="+host.Key.File)
	inline.PrivateKeyFile, inline.PrivateKey = "", []byte(host.Key.Private)
	fromOption.PrivateKeyFile = ""
	for _, config := range []remote.Config{fromFile, inline, fromOption} {
		if got := dial(t, config).LoginKey(); got != host.Key.Public {
			t.Errorf("logged in with %s, want the named key", got)
		}
	}
	fromFile.PrivateKeyFile = ""
	wantError[*remote.LoginError](t, dialError(t, fromFile), "Too many authentication failures", "still to try")
}

func TestAgentKeyLogsIn(t *testing.T) {
	host, config := start(t)
	t.Setenv("SSH_AUTH_SOCK", startAgent(t, append(wrongKeys(t, 3), host.Key.File)...))
	config.PrivateKeyFile = testhost.NewKey(t).File
	conn := dial(t, config)

	host.ConfigureSSHD("MaxAuthTries 2")
	wantError[*remote.LoginError](t, dialError(t, config))
	// A redial starts with the key that worked.
	dial(t, conn.Config())

	for _, option := range []string{"IdentitiesOnly=yes", "IdentityAgent=none"} {
		refusal := errorOf[*remote.LoginError](t, dialError(t, remote.Config{
			Host: config.Host, ConfigFile: "none", Options: append([]string{option}, config.Options...),
		}), "no key was found")
		if len(refusal.Offered) != 0 {
			t.Errorf("with %s it offered %v", option, refusal.Offered)
		}
	}
}

func TestSilentAgentDoesNotStopAKeyFile(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("unix", filepath.Join(testhost.TempDir(t), "agent"))
	testenv.Must(t, err)
	defer listener.Close()
	_, config := start(t, "IdentityAgent="+listener.Addr().String())
	dial(t, config)
}

func TestKeyThatOnlyTheAgentCanUse(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	locked := writeTemp(t, host.Key.Private)
	keygen(t, "-p", "-a", "1", "-N", "a passphrase", "-f", locked)
	withAgent := reach(host, "IdentitiesOnly=yes", "IdentityAgent="+startAgent(t, host.Key.File))
	for file, want := range map[string]string{locked: "has a passphrase", host.Key.File + ".pub": "is a public key"} {
		config.PrivateKeyFile, withAgent.PrivateKeyFile = file, file
		wantError[*remote.ConfigError](t, dialError(t, config), file, want)
		dial(t, withAgent)
		wantError[error](t, remote.CheckKeys(t.Context(), config), file, want)
		testenv.Must(t, remote.CheckKeys(t.Context(), withAgent))
	}
}

func TestKeyTypesAndCertificates(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	authority := testhost.NewKey(t)
	host.Run(`echo "$1" >/etc/ssh/ca.pub`, authority.Public)
	host.ConfigureSSHD("TrustedUserCAKeys /etc/ssh/ca.pub")
	for _, kind := range [][]string{{"-t", "rsa", "-b", "2048", "-m", "PEM"}, {"-t", "ecdsa", "-m", "PKCS8"}} {
		config.PrivateKeyFile = filepath.Join(t.TempDir(), "key")
		keygen(t, append(kind, "-N", "", "-f", config.PrivateKeyFile)...)
		wantError[*remote.LoginError](t, dialError(t, config), "as root", config.PrivateKeyFile)
		keygen(t, "-s", authority.File, "-I", "test", "-n", "root", config.PrivateKeyFile+".pub")
		dial(t, config)
	}
}

func TestKeyFileMayStartWithATilde(t *testing.T) {
	host, config := start(t)
	testenv.WriteFile(t, filepath.Join(newHome(t, ""), "deploy key"), host.Key.Private)
	config.PrivateKeyFile = "~/deploy key"
	dial(t, config)
	config.PrivateKeyFile = "~/missing"
	wantError[*remote.ConfigError](t, dialError(t, config), "my home/missing", "no such file")
}

func TestPrivateKeyAsPeopleSaveIt(t *testing.T) {
	key := testhost.NewKey(t).Private
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(key)
	testenv.Must(t, err)
	for _, text := range []string{
		strings.TrimSpace(key), "\ufeff" + key, utf16, "my key:\n" + key,
		strings.ReplaceAll(key, "\n", "\r\n"), strings.ReplaceAll(key, "\n", "\n    "),
		strings.ReplaceAll(key, "\n", " "), strings.ReplaceAll(key, "\n", `\n`),
	} {
		if err := remote.CheckPrivateKey([]byte(text)); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for text, want := range map[string]string{
		"": "empty", key[:200]: "cut short", key[:100] + key[104:]: "damaged", key[:100] + "%" + key[100:]: "damaged",
		"PuTTY-User-Key-File-3: ssh-ed25519": "puttygen", "hunter2": "not a private key",
	} {
		if err := remote.CheckPrivateKey([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q in it", text, err, want)
		}
	}
}

func TestPrintingAConfigShowsNoKey(t *testing.T) {
	config := remote.Config{Host: "web", PrivateKey: []byte("secret")}
	if got := fmt.Sprintf("%v %+[1]v %[1]s %#[1]v", config); got != `web web web remote.Config{Host: "web"}` {
		t.Errorf("printed %s", got)
	}
}

func FuzzKeys(f *testing.F) {
	key := testhost.NewKey(f)
	f.Add(key.Private)
	f.Add("@cert-authority *.example.org " + key.Public + " comment")
	f.Fuzz(func(t *testing.T, text string) {
		if remote.CheckPrivateKey([]byte(text)) == nil && remote.CheckHostKey(text) == nil {
			t.Errorf("%q passes as both a private and a public key", text)
		}
	})
}
