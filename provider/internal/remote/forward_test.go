package remote_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func forward(t *testing.T, config remote.Config) *remote.Forward {
	f, err := dial(t, config).Forward(t.Context())
	testenv.Must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

// sshArgs returns the forward's options as arguments for ssh, with the user's ssh_config turned off.
func sshArgs(f *remote.Forward) []string {
	args := []string{"-F", os.DevNull}
	for _, option := range f.Options() {
		args = append(args, "-o", option)
	}
	return args
}

func keyFile(f *remote.Forward) string {
	for _, option := range f.Options() {
		if file, ok := strings.CutPrefix(option, "IdentityFile="); ok {
			return file
		}
	}
	panic("the forward names no key")
}

func sshThrough(t *testing.T, f *remote.Forward, script string, first ...string) (string, int) {
	args := slices.Concat(first, sshArgs(f), []string{"root@any-name", script})
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "ssh"), args...)
	cmd.Stdin = strings.NewReader("input\n")
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

func TestForwardCarriesNixCopyClosureForAnUntrustedUser(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.ConfigureSSHD("AllowTcpForwarding no")
	host.Run("echo 'echo Welcome' >/home/ubuntu/.ssh/rc")
	config.User = testhost.User
	f := forward(t, config)

	store := testhost.NewStore(t, testhost.Nix{})
	path := store.Run("nix-store", "--add", writeTemp(t, "unsigned"))
	cmd := store.Command("nix-copy-closure", "--to", "root@any-name", path)
	cmd.Env = append(cmd.Env, "NIX_SSHOPTS="+strings.Join(sshArgs(f), " "))
	testenv.Output(t, cmd)
	if got := host.Read(path); got != "unsigned" {
		t.Errorf("the host has %q", got)
	}
}

func TestForwardPassesStreamsAndStatus(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	f := forward(t, config)
	if out, code := sshThrough(t, f, "cat >&2; exit 7"); out != "input\n" || code != 7 || f.Err() != nil {
		t.Errorf("got %q, status %d, %v", out, code, f.Err())
	}
	testenv.Must(t, f.Close())
	if _, err := os.Stat(keyFile(f)); err == nil {
		t.Error("the key is left behind")
	}
}

func TestForwardAdmitsOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	f := forward(t, config)
	testenv.WriteFile(t, keyFile(f), host.Key.Private)
	if out, code := sshThrough(t, f, "true"); code != 255 || !strings.Contains(out, "Permission denied") {
		t.Errorf("got %q, status %d", out, code)
	}
}

func TestForwardChecksTheHostKeyForAChildThatDoesNot(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	f := forward(t, config)
	host.Run(`cd /etc/ssh; rm ssh_host_*; ssh-keygen -q -N "" -t ed25519 -f ssh_host_ed25519_key; sshd-service restart`)
	if _, code := sshThrough(t, f, "touch /reached", "-o", "StrictHostKeyChecking=no"); code != 255 {
		t.Errorf("status = %d, want 255", code)
	}
	wantError[*remote.HostKeyError](t, f.Err())
}
