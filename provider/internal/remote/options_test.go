package remote

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func listedOptions() []string {
	names := slices.Concat(obeyedOptions, ignoredOptions)
	for _, option := range unsupportedOptions {
		names = append(names, option.name)
	}
	return names
}

func TestEveryOptionOfSSHIsInOneList(t *testing.T) {
	// ssh -G prints these only when they are set.
	given, err := parseOptions([]string{
		"BindAddress=::1", "BindInterface=lo", "CertificateFile=a", "ControlPath=a", "DynamicForward=1",
		"HostKeyAlias=a", "IdentityAgent=a", "IgnoreUnknown=a", "KbdInteractiveDevices=a", "KnownHostsCommand=a",
		"LocalCommand=a", "LocalForward=1 a:1", "PKCS11Provider=a", "PreferredAuthentications=a", "ProxyCommand=a",
		"RemoteCommand=a", "RemoteForward=1", "RevokedHostKeys=a", "SendEnv=a", "SetEnv=a=b",
	})
	testenv.Must(t, err)
	printed, _, err := askOpenSSH(t.Context(), os.DevNull, "host", given)
	testenv.Must(t, err)
	for _, option := range given {
		if len(printed.all(option.name)) == 0 {
			t.Errorf("ssh -G does not print %s, so we cannot see it", option.name)
		}
	}
	for _, option := range printed {
		if !knownOption(option.name) {
			t.Errorf("ssh -G prints %s, which is in no list", option.name)
		}
	}
	if names := listedOptions(); len(withoutRepeats(names)) != len(names) {
		t.Error("an option is in two lists")
	}
}

func TestEveryListedOptionIsOneOfSSH(t *testing.T) {
	// These come from releases after OpenSSH 9.2, from Apple's, and from Debian's patch for GSSAPI.
	notEverywhere := regexp.MustCompile(`^(Tag|RefuseConnection|ObscureKeystrokeTiming|ChannelTimeout|` +
		`VersionAddendum|WarnWeakCrypto|UseKeychain|GSSAPI.*)$`)
	for _, name := range slices.DeleteFunc(listedOptions(), notEverywhere.MatchString) {
		out, _ := exec.Command(testenv.Tool(t, "ssh"), "-G", "-F", os.DevNull, "-o", name+"=no", "a").CombinedOutput()
		if strings.Contains(string(out), "Bad configuration option") {
			t.Errorf("ssh does not know %s", name)
		}
	}
}

func TestManualNamesEachOptionThatMatters(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "guides", "ssh.md"))
	testenv.Must(t, err)
	for _, name := range listedOptions() {
		if !slices.Contains(ignoredOptions, name) && !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("docs/guides/ssh.md does not name %s", name)
		}
	}
}

func TestOptionsAreNamedOnlyWhenInUse(t *testing.T) {
	h := hop{settings: options{{"forwardagent", "yes"}, {"requesttty", "auto"}, {"newer", "x"}, {"newest", "no"}}}
	if got := h.unsupported(atSudo); len(got) != 1 || !strings.HasPrefix(got[0], "ForwardAgent ") {
		t.Errorf("a refused sudo gets the notes %q", got)
	}
	if got := h.unknownOptions(); len(got) != 1 || !strings.HasSuffix(got[0], ": newer") {
		t.Errorf("the unknown options are %q", got)
	}
}

func TestAlgorithmListsAreReadWithoutOpenSSHAsWithIt(t *testing.T) {
	for _, list := range []string{"+aes128-cbc", "^aes128-cbc", "-aes*-ctr", "aes256-ctr,3des-cbc"} {
		typed := hop{settings: options{{"ciphers", list}}}
		printed, _, err := askOpenSSH(t.Context(), os.DevNull, "host", typed.settings)
		testenv.Must(t, err)
		all := slices.Concat(ciphers, legacy.Ciphers)
		got, want := typed.permitted("ciphers", all), hop{settings: printed}.permitted("ciphers", all)
		if !slices.Equal(got, want) {
			t.Errorf("%s permits %q, and under ssh %q", list, got, want)
		}
	}
}

func TestSystemConfigIncludesWhatLiesBesideIt(t *testing.T) {
	const text = "Include conf.d/*\n\tinclude = \"a b\"\nInclude /etc/x\nInclude  \"/etc/y\"\n# Include z\n"
	const want = "Include /etc/ssh/conf.d/*\n\tinclude = \"/etc/ssh/a b\"\n" +
		"Include /etc/x\nInclude  \"/etc/y\"\n# Include z\n"
	if got := string(withAbsoluteIncludes([]byte(text))); got != want {
		t.Errorf("got %q", got)
	}
}

// ssh skips CheckHostIP on loopback, where all test hosts are, so no connection is made here.
func TestCheckHostIPComparesTheAddressToo(t *testing.T) {
	key, other := testhost.NewKey(t).Public, testhost.NewKey(t).Public
	shown, _ := parseKeyLine(key)
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "known"), "web "+key+"\n192.0.2.1 "+other+"\n")
	for setting, wantRefusal := range map[string]bool{"yes": true, "no": false} {
		h := hop{name: "web", port: 22, settings: options{{"checkhostip", setting}, {"userknownhostsfile", file}}}
		trusted, err := newTrust(t.Context(), Config{UseKnownHosts: true}, h)
		testenv.Must(t, err)
		err = trusted.check(t.Context(), shown.key, &net.TCPAddr{IP: net.ParseIP("192.0.2.1")})
		if errors.As(err, new(*HostKeyError)) != wantRefusal {
			t.Errorf("CheckHostIP %s gives %v", setting, err)
		}
	}
}

func encodePrologue(noise string, offer serverAlgorithms) []byte {
	packet := append([]byte{0}, ssh.Marshal(offer)...)
	return append([]byte(noise+"SSH-2.0-test\r\n"), ssh.Marshal(struct{ Packet []byte }{packet})...)
}

func TestServerAlgorithmsAreReadWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringMatching(`[a-z0-9@.-]{1,9}`), 1, 4)
		want := serverAlgorithms{Ciphers: names.Draw(t, "ciphers"), MACs: names.Draw(t, "macs")}
		prologue := encodePrologue(rapid.StringMatching(`([a-z ]{0,5}\n){0,2}`).Draw(t, "noise"), want)
		got, ok := parseServerAlgorithms(prologue)
		if !ok || !slices.Equal(got.Ciphers, want.Ciphers) || !slices.Equal(got.MACs, want.MACs) {
			t.Fatalf("got %+v, %v", got, ok)
		}
		if _, ok := parseServerAlgorithms(prologue[:rapid.IntRange(0, len(prologue)-1).Draw(t, "cut")]); ok {
			t.Fatal("a cut packet was read")
		}
	})
}

func FuzzServerPrologue(f *testing.F) {
	f.Add(encodePrologue("hello\n", serverAlgorithms{Ciphers: ciphers}))
	f.Fuzz(func(t *testing.T, prologue []byte) {
		if _, ok := parseServerAlgorithms(prologue); ok && foreignGreeting(prologue) != "" {
			t.Errorf("%q is both SSH and another protocol", prologue)
		}
	})
}
