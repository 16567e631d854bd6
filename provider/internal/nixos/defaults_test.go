package nixos

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

type sshValues map[string]attr.Value

func (v sshValues) object(t *testing.T) types.Object {
	attributeTypes := map[string]attr.Type{}
	for name, value := range v {
		attributeTypes[name] = value.Type(t.Context())
	}
	return types.ObjectValueMust(attributeTypes, maps.Clone(v))
}

func TestSSHSettingsMerge(t *testing.T) {
	text, number := types.StringValue, types.Int64Value
	list := func(texts ...string) attr.Value {
		value, _ := types.ListValueFrom(t.Context(), types.StringType, texts)
		return value
	}
	defaults := &Defaults{sshValues{
		"user": text("shared"), "port": number(1), "private_key": text("inline"), "private_key_file": text("shared.key"),
		"jump_host": text("bastion"), "options": list("ConnectTimeout=1"),
	}.object(t)}
	shared := remote.Config{
		Host: "web", User: "shared", Port: 1, PrivateKey: []byte("inline"), PrivateKeyFile: "shared.key",
		JumpHost: "bastion", Options: []string{"ConnectTimeout=1"}, UseKnownHosts: true,
	}
	for name, test := range map[string]struct {
		target sshTarget
		want   func(*remote.Config)
	}{
		"the provider's alone": {sshTarget{Host: text(" web\n"), SSH: types.Object{}}, func(*remote.Config) {}},
		"empty text is unset":  {sshTarget{Host: text("web"), InstanceID: text(""), SSH: sshValues{"user": text(""), "host_key": text(" ")}.object(t)}, func(*remote.Config) {}},
		"host beats the provider": {
			sshTarget{Host: text("me@web:2")},
			func(c *remote.Config) { c.Host, c.User, c.Port = "me@web:2", "", 0 },
		},
		"the resource beats both": {
			sshTarget{Host: text("me@web:2"), SSH: sshValues{"user": text("own"), "port": number(3), "private_key_file": text("own.key"), "jump_host": text("none")}.object(t)},
			func(c *remote.Config) {
				c.Host, c.User, c.Port, c.PrivateKeyFile, c.JumpHost = "me@web:2", "own", 3, "own.key", "none"
			},
		},
		"the resource's options beat the provider": {
			sshTarget{Host: text("web"), SSH: sshValues{"options": list("user=a", "Port 4", "ProxyCommand=b")}.object(t)},
			func(c *remote.Config) {
				c.User, c.Port, c.JumpHost, c.Options = "", 0, "", []string{"user=a", "Port 4", "ProxyCommand=b", "ConnectTimeout=1"}
			},
		},
		"a new VM ignores known_hosts": {
			sshTarget{Host: text("web"), InstanceID: text("vm")},
			func(c *remote.Config) { c.UseKnownHosts, c.FirstBoot = false, true },
		},
		"a known VM is pinned": {
			sshTarget{Host: text("web"), InstanceID: text("vm"), LearntKey: "learnt"},
			func(c *remote.Config) { c.UseKnownHosts, c.HostKey = false, "learnt" },
		},
		"host_key beats the learnt key": {
			sshTarget{Host: text("web"), LearntKey: "learnt", SSH: sshValues{"host_key": text("chosen")}.object(t)},
			func(c *remote.Config) { c.HostKey = "chosen" },
		},
	} {
		got, err := defaults.remoteConfig(t.Context(), test.target)
		got.OnRetry = nil
		want := shared
		test.want(&want)
		type fields remote.Config // without the method that hides them
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v\nwant %+v", name, fields(got), err, fields(want))
		}
	}

	later := &Defaults{sshValues{"private_key": types.StringUnknown()}.object(t)}
	if _, err := later.remoteConfig(t.Context(), sshTarget{Host: text("web")}); !errors.Is(err, errSSHUnknown) {
		t.Errorf("error = %v, want errSSHUnknown", err)
	}
}

func TestSSHErrorsSayWhatToDo(t *testing.T) {
	for want, err := range map[string]error{
		`  host_key = "new"`:         &remote.HostKeyError{Got: "new", Want: []string{"old"}},
		`jump_host_key = "new"`:      &remote.HostKeyError{Got: "new", Jump: true},
		"ssh-keygen -R '[web]:2222'": &remote.HostKeyError{Want: []string{"old"}, KnownHosts: "known_hosts:1", Name: "[web]:2222"},
		"ssh.private_key_file":       &remote.LoginError{User: "root"},
		"config was not read":        &remote.UnreachableError{Err: errors.New("refused"), ConfigSkipped: "config"},
		"wheelNeedsPassword":         &remote.SudoError{User: "me"},
		"forced command":             &remote.ShellError{},
		"/run/current-system/sw/bin": &remote.ExitError{Code: 127, Stderr: "nix-store: not found"},
		"MaxSessions":                remote.ErrNoSession,
	} {
		if _, detail, _ := describeSSHError(fmt.Errorf("copying: %w", err)); !strings.Contains(detail, want) {
			t.Errorf("%T is worded %q, want %q in it", err, detail, want)
		}
	}
	if _, _, ok := describeSSHError(&remote.ExitError{Code: 1}); ok {
		t.Error("a script's own failure is taken for one of SSH")
	}
}
