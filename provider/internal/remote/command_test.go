package remote_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func setShell(host *testhost.Host, shell string) {
	host.Run(`sed -i "/^root:\|^ubuntu:/s|[^:]*\$|$1|" /etc/passwd`, shell)
}

// wantByteForByte sends every byte as an argument and random ones as input.
func wantByteForByte(t *testing.T, conn *remote.Conn, root bool) {
	t.Helper()
	var every []byte
	for b := range 255 {
		every = append(every, byte(b+1))
	}
	args := []string{
		string(every),
		"",
		"-n",
		`'\'' \\ \c $HOME !! {a,b} ~ %s`,
		"end\n\n",
		strings.Repeat("long '", 2000),
	}
	input := make([]byte, 100000)
	rand.Read(input)

	out, err := conn.Run(t.Context(), remote.Command{
		Script: "# it's a comment!\nprintf '%s\\0' \"$@\"\ncat\necho oops >&2; exit 3", Args: args, Root: root,
	}, bytes.NewReader(input))
	if exit := errorOf[*remote.ExitError](t, err); exit.Code != 3 || exit.Stderr != "oops\n" {
		t.Errorf("exit = %d, %q", exit.Code, exit.Stderr)
	}
	if want := strings.Join(args, "\x00") + "\x00" + string(input); string(out) != want {
		t.Errorf("output differs; it starts %.400q", out)
	}
}

func TestAnyLoginShellWithNoisyStartupFiles(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.Run(`cd /root; mkdir -p .config/fish .local/share/fish/generated_completions
		for file in .bashrc .cshrc .zshenv .config/fish/config.fish .ssh/rc; do
			echo "printf 'Welcome'; sh -c 'echo no mail >&2'" >$file
		done`)
	for _, shell := range []string{"dash", "bash", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			setShell(host, testenv.Tool(t, shell))
			wantByteForByte(t, dial(t, config), false)
		})
	}
}

func TestNixIsFoundOffABarePath(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.ConfigureSSHD("SetEnv PATH=/nonexistent")
	conn := dial(t, config)
	for _, dir := range []string{
		"/run/current-system/sw/bin", "/nix/var/nix/profiles/default/bin", "/root/.nix-profile/bin",
	} {
		host.Run(`mkdir -p "$1"; touch "$1/nix-probe"; chmod +x "$1/nix-probe"`, dir)
		if got := run(t, conn, "command -v nix-probe"); got != dir+"/nix-probe" {
			t.Errorf("found %q, want it in %s", got, dir)
		}
		host.Run(`rm "$1/nix-probe"`, dir)
	}
	_, err := conn.Run(t.Context(), remote.Command{Script: "nix-probe"}, nil)
	wantError[*remote.ExitError](t, err, "127", "nix-probe")
}

func TestRootThroughSudo(t *testing.T) {
	t.Parallel()
	testhost.NeedSeveralUsers(t)
	host, config := start(t)
	config.User = testhost.User
	conn := dial(t, config)
	asRoot := remote.Command{Script: "id -u", Root: true}
	out, err := conn.Run(t.Context(), asRoot, nil)
	if string(out) != "0\n" || err != nil || run(t, conn, "id -u") == "0" {
		t.Errorf("as root: %q, %v", out, err)
	}
	wantByteForByte(t, conn, true)

	host.Run("sed -i s/NOPASSWD:// /etc/sudoers")
	_, err = conn.Run(t.Context(), asRoot, strings.NewReader("not a password\n"))
	wantError[*remote.SudoError](t, err, testhost.User, "password is required")

	host.Hide("sudo")
	_, err = conn.Run(t.Context(), asRoot, nil)
	wantError[*remote.SudoError](t, err, "sudo: ")
}

func TestAccountThatRunsNoCommand(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	for _, status := range []string{"142", "0"} {
		host.ConfigureSSHD("ForceCommand echo Please login as the user ubuntu; exit " + status)
		out, err := dial(t, config).Run(t.Context(), remote.Command{Script: "true"}, nil)
		wantError[*remote.ShellError](t, err, "Please login as the user ubuntu")
		if len(out) > 0 {
			t.Errorf("output = %q, want none", out)
		}
	}
}

func TestStartupFileThatHangsEndsAtTheDeadline(t *testing.T) {
	t.Parallel()
	host, config := start(t, "ConnectTimeout=1")
	host.Run("echo 'sleep 3600' >/root/.ssh/rc")
	conn, err := remote.Await(t.Context(), config)
	testenv.Must(t, err)
	defer conn.Close()
	_, err = conn.Run(t.Context(), remote.Command{Script: "true"}, nil)
	wantError[*remote.ShellError](t, err, "had not started")
}

func TestOutcomesOfACommand(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	conn := dial(t, config)
	try := func(script string, stdin io.Reader, args ...string) error {
		_, err := conn.Run(t.Context(), remote.Command{Script: script, Args: args}, stdin)
		return err
	}
	wantError[*remote.ExitError](t, try("kill -KILL $$", nil), "137")
	if exit := errorOf[*remote.ExitError](t, try("seq 200000 >&2; exit 1", nil), "200000"); len(exit.Stderr) > 20000 {
		t.Errorf("kept %d bytes of standard error", len(exit.Stderr))
	}
	broken := errors.New("the source broke")
	if err := try("cat", iotest.ErrReader(broken)); !errors.Is(err, broken) {
		t.Errorf("error = %v, want the reader's", err)
	}
	// Neither endless input that goes unread, nor the largest command, is a fault.
	out, err := conn.Run(t.Context(), remote.Command{Script: "head -c 1000000 /dev/zero"}, rand.Reader)
	if len(out) != 1000000 || err != nil {
		t.Errorf("got %d bytes, %v", len(out), err)
	}
	testenv.Must(t, try(`[ ${#1} = 100000 ]`, nil, strings.Repeat("x", 100000)))
	for want, arg := range map[string]string{"at most": strings.Repeat("x", 200000), "NUL": "a\x00b"} {
		if err := try("true", nil, arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q in it", err, want)
		}
	}
}

func TestSessionsUpToTheServersLimit(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.ConfigureSSHD("MaxSessions 3")
	conn := dial(t, config)
	processes := make([]*remote.Process, 3)
	var starting sync.WaitGroup
	for i := range processes {
		starting.Go(func() {
			var err error
			if processes[i], err = conn.Start(t.Context(), remote.Command{Script: "cat"}); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	if t.Failed() {
		return
	}
	if _, err := conn.Start(t.Context(), remote.Command{Script: "cat"}); !errors.Is(err, remote.ErrNoSession) {
		t.Errorf("error = %v, want ErrNoSession", err)
	}
	for _, p := range processes {
		p.Stdin.Close()
		testenv.Must(t, p.Wait())
		p.Close()
	}

	host.ConfigureSSHD("MaxSessions 1")
	conn = dial(t, config)
	for range 5 {
		run(t, conn, "true")
	}
}
