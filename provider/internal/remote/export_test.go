package remote_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestOpenSSHTakesAnExportedRouteAndOnlyThePinnedKeys(t *testing.T) {
	t.Parallel()
	host := testhost.Start(t, testhost.Options{})
	jump := testhost.Start(t, testhost.Options{Key: host.Key})
	relay := testhost.NewRelay(t, jump.Endpoint(), testhost.Link{})
	stranger := testhost.NewKey(t).Public
	oddKeyFile := testenv.WriteFile(t, filepath.Join(t.TempDir(), `my "100%d" key`), host.Key.Private)
	testenv.Must(t, os.Chmod(oddKeyFile, 0o600))
	knownHosts := func(lines ...string) string {
		file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "known hosts"), strings.Join(lines, "\n"))
		return fmt.Sprintf("UserKnownHostsFile=%q", file)
	}
	// The user's own settings would accept any host.
	userConfig := writeTemp(t, fmt.Sprintf(`
Host inner
  HostName %s
  Port %d
Host proxied
  HostName %[1]s
  Port %[2]d
  ProxyCommand sh -c 'test %%n = proxied && ssh -F none -o StrictHostKeyChecking=no `+
		`-o UserKnownHostsFile=/dev/null -i %[3]s -W %%h:%%p ssh://root@%[4]s'
Host *
  StrictHostKeyChecking no
  NoHostAuthenticationForLocalhost yes
`, host.Address, host.Port, host.Key.File, relay.Endpoint()))

	for name, c := range map[string]struct {
		change func(*remote.Config)
		want   string
	}{
		"pinned":            {func(*remote.Config) {}, "root"},
		"one of two keys":   {func(c *remote.Config) { c.HostKey = stranger + "\r\n" + host.HostKey }, "root"},
		"another key":       {func(c *remote.Config) { c.HostKey = stranger }, "Host key verification failed"},
		"another jump host": {func(c *remote.Config) { c.JumpHostKey = stranger }, "Host key verification failed"},
		"proxy command":     {func(c *remote.Config) { c.Host, c.JumpHost = "proxied", "" }, "root"},
		"revoked": {func(c *remote.Config) {
			c.Options = []string{knownHosts("@revoked * " + host.HostKey)}
		}, "revoked"},
		"jump host in known_hosts": {func(c *remote.Config) {
			c.JumpHostKey = ""
			c.Options = []string{
				knownHosts("* " + jump.HostKey), "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no",
			}
		}, "root"},
	} {
		config := remote.Config{
			Host: "inner", HostKey: host.HostKey, PrivateKeyFile: oddKeyFile, ConfigFile: userConfig,
			JumpHost: "root@" + relay.Endpoint(), JumpHostKey: jump.HostKey,
			Options: []string{knownHosts()},
		}
		c.change(&config)
		text, err := remote.Export(t.Context(), config, "web")
		testenv.Must(t, err)
		before := relay.Connections()
		ssh := exec.CommandContext(t.Context(), "ssh", "-F", writeTemp(t, text), "-o", "BatchMode=yes", "web", "id -un")
		out, err := ssh.CombinedOutput()
		if (err == nil) != (c.want == "root") || !strings.Contains(string(out), c.want) {
			t.Errorf("%s: %v, want %q in:\n%s\n%s", name, err, c.want, out, text)
		}
		if relay.Connections() == before {
			t.Errorf("%s: ssh did not go through the jump host:\n%s", name, text)
		}
	}
}
