package remote_test

import (
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

func TestAddressSpellings(t *testing.T) {
	for text, want := range map[string]remote.Address{
		"web":                          {Name: "web"},
		"\ufeff Web.Example.org. \r\n": {Name: "Web.Example.org."},
		"me@192.0.2.1:2222":            {User: "me", Name: "192.0.2.1", Port: 2222},
		"2001:db8::22":                 {Name: "2001:db8::22"},
		"root@[2001:db8::1]":           {User: "root", Name: "2001:db8::1"},
		"[fe80::1%eth0]:22":            {Name: "fe80::1%eth0", Port: 22},
		"ssh://me@corp.org@web:2200/":  {User: "me@corp.org", Name: "web", Port: 2200},
	} {
		if got, err := remote.ParseAddress(text); got != want || err != nil {
			t.Errorf("ParseAddress(%q) = %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestBadAddressesAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "empty",
		"root@":                  "empty",
		"@web":                   "not a user name",
		"-oProxyCommand=x":       "not a host name",
		"-l@web":                 "not a user name",
		"web $(date)":            "not a host name",
		"[::1":                   "not a host name",
		"web:0":                  "not a port",
		"web:65536":              "not a port",
		"https://web":            "without https://",
		"192.0.2.1/24":           `write "192.0.2.1"`,
		strings.Repeat("a", 600): "at most",
	} {
		if _, err := remote.ParseAddress(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseAddress(%q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestAddressSurvivesBeingWritten(t *testing.T) {
	ip := rapid.Map(rapid.SliceOfN(rapid.Byte(), 16, 16), func(b []byte) string {
		return netip.AddrFrom16([16]byte(b)).String()
	})
	rapid.Check(t, func(t *rapid.T) {
		want := remote.Address{
			User: rapid.StringMatching(`[a-z_][a-z0-9_.@-]{0,12}`).Draw(t, "user"),
			Name: rapid.OneOf(ip, rapid.StringMatching(`[a-z0-9][a-z0-9.-]{0,20}`)).Draw(t, "name"),
			Port: rapid.IntRange(1, 65535).Draw(t, "port"),
		}
		text := want.User + "@" + net.JoinHostPort(want.Name, strconv.Itoa(want.Port))
		if got, err := remote.ParseAddress(text); got != want || err != nil {
			t.Fatalf("ParseAddress(%q) = %+v, %v", text, got, err)
		}
	})
}

func FuzzParseAddress(f *testing.F) {
	f.Add("ssh://me@[fe80::1%eth0]:22")
	f.Fuzz(func(t *testing.T, text string) {
		address, err := remote.ParseAddress(text)
		for _, part := range []string{address.User, address.Name} {
			if err == nil && (strings.HasPrefix(part, "-") || strings.ContainsAny(part, " \t\n\x00'\"`$;&|<>()\\*?,")) {
				t.Errorf("%q gives %q, which a program or shell would misread", text, part)
			}
		}
	})
}

func TestOptionsAreChecked(t *testing.T) {
	good := []string{
		"ConnectTimeout=5",
		" -o serveraliveinterval 9\r",
		"ProxyCommand = nc %h %p",
		"StrictHostKeyChecking=accept-new",
	}
	if err := remote.CheckOptions(t.Context(), good); err != nil {
		t.Error(err)
	}
	for option, want := range map[string]string{
		"-p 2222": "Name=value", "ConnectTimeout=": "Name=value", "Port=1\nUser=x": "Name=value",
		"ConectTimeout=5": "conecttimeout", "Port=many": "many",
	} {
		err := remote.CheckOptions(t.Context(), []string{option})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q in it", option, err, want)
		}
	}
}
