package target

import (
	"reflect"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// fields prints a remote.Config whole, which its String method prevents.
type fields remote.Config

func TestConfigFollowsTheOrderOfPrecedence(t *testing.T) {
	defaults := Settings{
		User: "shared", Port: 1, PrivateKey: []byte("inline"), PrivateKeyFile: "shared.key",
		JumpHost: "bastion", Options: []string{"ConnectTimeout=1"},
	}
	fromDefaults := remote.Config{
		Host: "web", User: "shared", Port: 1, PrivateKey: []byte("inline"), PrivateKeyFile: "shared.key",
		JumpHost: "bastion", Options: []string{"ConnectTimeout=1"}, UseKnownHosts: true,
	}
	for name, test := range map[string]struct {
		target Target
		want   func(*remote.Config)
	}{
		"the defaults alone": {Target{Host: " web\n", InstanceID: " "}, func(*remote.Config) {}},
		"host beats the defaults": {
			Target{Host: "me@web:2"},
			func(c *remote.Config) { c.Host, c.User, c.Port = "me@web:2", "", 0 },
		},
		"ssh beats both": {
			Target{Host: "me@web:2", SSH: Settings{User: "own", Port: 3, PrivateKeyFile: "own.key", JumpHost: "none"}},
			func(c *remote.Config) {
				c.Host, c.User, c.Port, c.PrivateKeyFile, c.JumpHost = "me@web:2", "own", 3, "own.key", "none"
			},
		},
		"options beat the defaults": {
			Target{Host: "web", SSH: Settings{Options: []string{"user=a", "Port 4", "ProxyCommand=b"}}},
			func(c *remote.Config) {
				c.User, c.Port, c.JumpHost = "", 0, ""
				c.Options = []string{"user=a", "Port 4", "ProxyCommand=b", "ConnectTimeout=1"}
			},
		},
		"a new VM ignores known_hosts": {
			Target{Host: "web", InstanceID: "vm"},
			func(c *remote.Config) { c.UseKnownHosts, c.FirstBoot = false, true },
		},
		"a known VM is pinned": {
			Target{Host: "web", InstanceID: "vm", PinnedKey: "pinned"},
			func(c *remote.Config) { c.UseKnownHosts, c.HostKey = false, "pinned" },
		},
		"host_key beats the pinned key": {
			Target{Host: "web", PinnedKey: "pinned", SSH: Settings{HostKey: "chosen"}},
			func(c *remote.Config) { c.HostKey = "chosen" },
		},
	} {
		test.target.Defaults = defaults
		want := fromDefaults
		test.want(&want)
		if got := test.target.Config(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, fields(got), fields(want))
		}
	}
}

func TestOnlyAnotherIDMeansAnotherMachine(t *testing.T) {
	for ids, want := range map[[2]string]bool{
		{"", ""}:           true,
		{"", "vm-1"}:       true,
		{"vm-1", " "}:      true,
		{"vm-a", " VM-A "}: true,
		{"vm-1", "vm-2"}:   false,
	} {
		if got := SameMachine(ids[0], ids[1]); got != want {
			t.Errorf("SameMachine(%q, %q) = %v, want %v", ids[0], ids[1], got, want)
		}
	}
}

func TestOtherRoutesStayOnTheMachineAndItsKey(t *testing.T) {
	now := Target{Host: "admin@web", PinnedKey: "pinned", SSH: Settings{Port: 2222}}
	for name, test := range map[string]struct {
		former Target
		// wantHost is empty where the former route would be the main one again.
		wantHost string
		wantPort int
	}{
		"nothing changed":          {former: now},
		"only the address changed": {former: Target{Host: "root@old", SSH: now.SSH}},
		"only host_key changed":    {former: Target{Host: now.Host, SSH: Settings{Port: 2222, HostKey: "old"}}},
		"the user changed":         {Target{Host: "root@WEB", SSH: now.SSH}, "root@WEB", 2222},
		"address and port changed": {
			Target{Host: "root@old", SSH: Settings{Port: 22, HostKey: "old"}}, "admin@web", 22,
		},
	} {
		got := now.Routes(&test.former, nil).Former
		if got == nil {
			got = &remote.Config{HostKey: "pinned"}
		}
		if got.Host != test.wantHost || got.Port != test.wantPort || got.HostKey != "pinned" {
			t.Errorf("%s: the former route is %+v", name, fields(*got))
		}
	}
	if got := now.Routes(nil, &Settings{HostKey: "other"}).Initial; got.HostKey != "pinned" || got.Port != 0 {
		t.Errorf("the initial route is %+v", fields(*got))
	}
}
