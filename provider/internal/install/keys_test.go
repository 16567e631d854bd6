package install_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestAuthorizedKeysAsPeopleSaveThem(t *testing.T) {
	key := testhost.NewKey(t)
	want := []string{key.Public + " me@home", `from="192.0.2.1" ` + key.Public}
	got, err := install.ParseAuthorizedKeys("\ufeff# team\r\n  " + strings.Join(want, "\r\n\r\n") + " \r\n")
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, bad := range []string{
		"", "# none", "~/.ssh/id_ed25519.pub", key.Private, key.Public[:40], "example.org " + key.Public,
	} {
		if _, err := install.ParseAuthorizedKeys(bad); err == nil || len(bad) > 9 && strings.Contains(err.Error(), bad) {
			t.Errorf("%q: error = %v, want a refusal that does not quote it", bad, err)
		}
	}
}

func FuzzParseAuthorizedKeys(f *testing.F) {
	f.Add("restrict " + testhost.NewKey(f).Public + " comment\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		lines, _ := install.ParseAuthorizedKeys(text)
		for _, line := range lines {
			if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil || strings.ContainsAny(line, "\r\n") {
				t.Errorf("%q is not one line with a key", line)
			}
		}
	})
}

func TestKexecIsAURLOrAPath(t *testing.T) {
	for source, ok := range map[string]bool{
		"https://example.org/kexec.tar.gz": true, "~/kexec.tar.gz": true,
		"ftp://example.org/k.tar.gz": false, "https://": false, "https://example.org/k?a=1&b=2": true,
	} {
		if err := install.CheckKexec(source); (err == nil) != ok {
			t.Errorf("CheckKexec(%q) = %v", source, err)
		}
	}
}
