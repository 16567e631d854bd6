package remote_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// newHome moves HOME away from the one in passwd, as CI containers do, and writes its ssh_config.
func newHome(t *testing.T, sshConfig string) string {
	home := filepath.Join(t.TempDir(), "my home")
	t.Setenv("HOME", home)
	testenv.WriteFile(t, filepath.Join(home, ".ssh", "config"), sshConfig)
	return home
}

func TestUserAndPortComeFromTheNearestSetting(t *testing.T) {
	newHome(t, "Host named\r\n  HostName 192.0.2.1\r\n  User alice\r\n  Port 22\r\n"+
		"Host canonical\n  CanonicalizeHostname yes\n  HostName 192.0.2.2\nHost 192.0.2.2\n  User erin\n")
	t.Setenv(remote.PortVariable, "2200")
	for want, config := range map[remote.Address]remote.Config{
		{User: "root", Name: "plain", Port: 2200}:     {Host: "plain"},
		{User: "alice", Name: "192.0.2.1", Port: 22}:  {Host: "named"},
		{User: "bob", Name: "192.0.2.1", Port: 1}:     {Host: "named", Options: []string{"User=bob", "Port=1"}},
		{User: "carol", Name: "192.0.2.1", Port: 2}:   {Host: "carol@named:2", Options: []string{"User=bob", "Port=1"}},
		{User: "dave", Name: "192.0.2.1", Port: 3}:    {Host: "carol@named:2", User: "dave", Port: 3},
		{User: "erin", Name: "192.0.2.2", Port: 2200}: {Host: "canonical"},
		{User: "root", Name: "named", Port: 2200}:     {Host: "named", ConfigFile: "none"},
	} {
		if got, err := remote.Resolve(t.Context(), config); got != want || err != nil {
			t.Errorf("Resolve(%v) = %+v, %v; want %+v", config, got, err, want)
		}
	}
	t.Setenv(remote.PortVariable, "ssh")
	_, err := remote.Resolve(t.Context(), remote.Config{Host: "plain"})
	wantError[*remote.ConfigError](t, err, remote.PortVariable)
}

func TestBrokenConfigurationIsNamed(t *testing.T) {
	t.Parallel()
	for want, file := range map[string]string{
		"line 2":       writeTemp(t, "Host *\n  Prot 22\n"),
		"form a loop":  writeTemp(t, "Host a\n  ProxyJump b\nHost *\n  ProxyJump a\n"),
		"no such file": "/nonexistent",
	} {
		_, err := remote.Resolve(t.Context(), remote.Config{Host: "web", ConfigFile: file})
		wantError[*remote.ConfigError](t, err, want)
	}
}

func TestIPv6WorksInEverySpelling(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{Address: "::1"})
	for _, spelling := range []string{"::1", "[::1]", "root@::1", "root@" + host.Endpoint()} {
		config := reach(host)
		config.Host, config.Port = spelling, host.Port
		testenv.Must(t, dialError(t, config))
	}
}

func TestAliasInHomeLeadsThroughAChainOfJumpHosts(t *testing.T) {
	outer := testhost.Start(t, testhost.Options{})
	inner := testhost.Start(t, testhost.Options{})
	target := testhost.Start(t, testhost.Options{})
	toInner := testhost.NewRelay(t, inner.Endpoint(), testhost.Link{})
	toOuter := testhost.NewRelay(t, outer.Endpoint(), testhost.Link{})
	home := newHome(t, fmt.Sprintf(`Host web
  HostName %s
  Port %d
  ProxyJump inner
Host inner
  HostName %s
  Port %d
  ProxyJump outer
Host outer
  HostName %s
  Port %d
Host *
  User root
  IdentityFile ~/.ssh/%%n.key
  HostKeyAlias our-hosts
`, target.Address, target.Port, toInner.Address, toInner.Port, toOuter.Address, toOuter.Port))
	known := ""
	for name, host := range map[string]*testhost.Host{"web": target, "inner": inner, "outer": outer} {
		testenv.WriteFile(t, filepath.Join(home, ".ssh", name+".key"), host.Key.Private)
		known += "our-hosts " + host.HostKey + "\n"
	}
	knownHosts := testenv.WriteFile(t, filepath.Join(home, ".ssh", "known_hosts"), known)

	conn := dial(t, remote.Config{Host: "web", UseKnownHosts: true})
	if got := run(t, conn, "cat /sandbox/address"); got != target.Address {
		t.Errorf("reached %s, want %s", got, target.Address)
	}
	dial(t, conn.Config())
	if a, b := toOuter.Connections(), toInner.Connections(); a != 1 || b != 1 {
		t.Errorf("the jump hosts saw %d and %d connections, want 1 each", a, b)
	}

	testenv.WriteFile(t, knownHosts, strings.Replace(known, inner.HostKey, testhost.NewKey(t).Public, 1))
	refusal := errorOf[*remote.HostKeyError](t, dialError(t, conn.Config()), "jump host "+toInner.Endpoint())
	if refusal.Got != inner.HostKey {
		t.Errorf("the refusal names %s, want the jump host's key", refusal.Got)
	}
}

func TestJumpHostSetting(t *testing.T) {
	t.Parallel()
	target, config := start(t)
	jump := testhost.Start(t, testhost.Options{Key: target.Key})
	config.JumpHost, config.JumpHostKey = "root@"+jump.Endpoint()+", root@"+jump.Endpoint(), jump.HostKey
	if got := dial(t, config).HostKey(); got != target.HostKey {
		t.Errorf("host key = %s, want the target's", got)
	}

	wrong := config
	wrong.JumpHostKey = target.HostKey
	wantError[*remote.HostKeyError](t, dialError(t, wrong), "jump host")

	jump.ConfigureSSHD("AllowTcpForwarding no")
	// The connection that is being shared began under the old settings.
	config.JumpHost = "root@" + jump.Endpoint()
	config.Options = append(config.Options, "IdentityAgent=none")
	wantFailsAtOnce(t, config, "through the jump host", "AllowTcpForwarding")
}

func TestProxyCommand(t *testing.T) {
	t.Parallel()
	host, config := start(t, "ProxyCommand=busybox nc %h %p")
	if got := run(t, dial(t, config), "echo through"); got != "through" {
		t.Errorf("output = %q", got)
	}
	err := dialError(t, reach(host, "ProxyCommand=sh -c 'echo no token for %r >&2'"))
	wantError[*remote.UnreachableError](t, err, "no token for root")
}

func TestWorksWithoutOpenSSH(t *testing.T) {
	host := testhost.Start(t, testhost.Options{})
	closed := testhost.FreePort(t, host.Address)
	home := newHome(t, "Host *\n  User nobody\n")
	testenv.WriteFile(t, filepath.Join(home, ".ssh", "id_ed25519"), host.Key.Private)
	t.Setenv("PATH", t.TempDir())

	conn := dial(
		t,
		remote.Config{
			Host:     host.Address,
			Options:  []string{fmt.Sprint("Port ", host.Port)},
			JumpHost: "root@" + host.Endpoint(),
		},
	)
	if conn.User() != "root" {
		t.Errorf("user = %s, want root", conn.User())
	}
	failure := errorOf[*remote.UnreachableError](
		t,
		dialError(t, remote.Config{Host: host.Address, Port: closed}),
		"refused",
	)
	if want := filepath.Join(home, ".ssh", "config"); failure.ConfigSkipped != want {
		t.Errorf("ConfigSkipped = %q, want %q", failure.ConfigSkipped, want)
	}
}
