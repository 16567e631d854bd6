package remote_test

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestAnyOfSeveralHostKeysCanBePinned(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.Run(`cd /etc/ssh; ssh-keygen -q -N "" -t rsa -b 2048 -f rsa; ssh-keygen -q -N "" -t ecdsa -f ecdsa`)
	host.ConfigureSSHD("HostKey /etc/ssh/rsa\nHostKey /etc/ssh/ecdsa")
	if got := dial(t, config).HostKey(); got != host.HostKey {
		t.Errorf("first contact learnt %s, want the Ed25519 key", got)
	}
	rsa, stale := host.Read("/etc/ssh/rsa.pub"), testhost.NewKey(t).Public
	args := []string{"-T", "120", "-p", strconv.Itoa(host.Port), host.Address}
	scanned, err := exec.CommandContext(t.Context(), testenv.Tool(t, "ssh-keyscan"), args...).CombinedOutput()
	testenv.Must(t, err)
	ecdsa := host.Read("/etc/ssh/ecdsa.pub")
	for _, pin := range []string{host.HostKey, rsa, ecdsa, stale + "\n" + rsa, string(scanned)} {
		config.HostKey = pin
		if got := dial(t, config).HostKey(); !remote.HostKeyListed(pin, got) {
			t.Errorf("pinned %s, got %s", pin, got)
		}
	}
}

func TestChangedHostKeyIsRefusedWhateverTheOptions(t *testing.T) {
	t.Parallel()
	host, config := start(t, "StrictHostKeyChecking=no", "NoHostAuthenticationForLocalhost=yes")
	config.HostKey = testhost.NewKey(t).Public
	_, err := remote.Await(t.Context(), config)
	wantError[*remote.HostKeyError](t, err, remote.Fingerprint(host.HostKey), remote.Fingerprint(config.HostKey))
	if strings.Contains(host.Log(), "root") {
		t.Errorf("a login was tried:\n%s", host.Log())
	}
}

func TestKnownHostsAtFirstContact(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	name, other := fmt.Sprintf("[%s]:%d", host.Address, host.Port), testhost.NewKey(t).Public
	hashed := writeTemp(t, name+" "+other+"\n")
	keygen(t, "-H", "-f", hashed)
	junk := strings.Join([]string{
		"\ufeffnonsense", "@odd * " + other, "web 1024 35 12345", "|1|broken " + other, "#" + name + " " + other,
		strings.Repeat("x", 100000), "",
	}, "\r\n")

	for content, want := range map[string]string{
		junk: "",
		junk + name + "\t" + other + " a comment\r\n":         "file:7 has",
		name + " " + other + "\n" + name + " " + host.HostKey: "",
		readFile(t, hashed):          "has changed",
		"web,[127.*]:* " + other:     "has changed",
		"*,!" + name + " " + other:   "",
		host.Address + " " + other:   "",
		"@cert-authority * " + other: "",
		"@revoked * " + host.HostKey: "revoked",
	} {
		config := reach(host, "StrictHostKeyChecking=no", "UserKnownHostsFile=/nonexistent "+writeTemp(t, content))
		config.UseKnownHosts = true
		err := dialError(t, config)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %.200q: error = %v, want %q", content, err, want)
		}
	}

	config := reach(host, "UserKnownHostsFile="+hashed)
	testenv.Must(t, dialError(t, config))
	config.UseKnownHosts, config.HostKey = true, host.HostKey
	testenv.Must(t, dialError(t, config))

	config = reach(host, "StrictHostKeyChecking=yes")
	config.UseKnownHosts = true
	wantError[*remote.HostKeyError](t, dialError(t, config), "not in known_hosts")
}

func TestHostCertificate(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	authority := testhost.NewKey(t)
	certify := func(principal string) {
		public := host.Path("/etc/ssh/ssh_host_ed25519_key.pub")
		keygen(t, "-s", authority.File, "-h", "-I", "test", "-n", principal, public)
		host.ConfigureSSHD("HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub")
	}
	config.HostKey = "@cert-authority * " + authority.Public
	wantError[*remote.HostKeyError](t, dialError(t, config))
	certify("another.example.org")
	wantError[*remote.HostKeyError](t, dialError(t, config))
	certify(host.Address)
	if got := dial(t, config).HostKey(); got != host.HostKey {
		t.Errorf("learnt %s, want the plain key", got)
	}
}

func TestHostKeyAsPeoplePasteIt(t *testing.T) {
	key, other := testhost.NewKey(t), testhost.NewKey(t).Public
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
		end := pick("line end", "\n", "\r\n", "\r")
		text := pick("start", "", "\ufeff", "  ", "# web:22 SSH-2.0-OpenSSH"+end, end) +
			pick("hosts", "", "web ", "[::1]:2222,web\t", "|1|c2FsdA==|aGFzaA== ") +
			strings.Replace(key.Public, " ", pick("gap", " ", "\t", "  ", "\u00a0"), 1) +
			pick("comment", "", " root@web", " "+other) + pick("end", "", end, " "+end+end)
		if !remote.HostKeyListed(text, key.Public) || remote.HostKeyListed(text, other) {
			t.Fatalf("%q is misread: %v", text, remote.CheckHostKey(text))
		}
	})
	for text, want := range map[string]string{
		key.Private: "private key", "SHA256:abc": "fingerprint", "# only a comment": "no key",
		other + "\n" + other[:40]: "line 2",
	} {
		if err := remote.CheckHostKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q in it", text, err, want)
		}
	}
}
