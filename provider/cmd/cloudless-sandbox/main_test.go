package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// command prepares the program in a session of its own, and checks afterwards that it left no file.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	binary, tmp := testenv.Binary(t, "cloudless-sandbox"), testhost.TempDir(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+tmp, "FLUENCE_ENDPOINT=", "FLUENCE_API_KEY=real")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	t.Cleanup(func() {
		cancel()
		if left, _ := os.ReadDir(tmp); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	return cmd
}

func startReading(t *testing.T, cmd *exec.Cmd) *bufio.Scanner {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	return bufio.NewScanner(stdout)
}

func TestExitCodesAndMessages(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--help"}, 0, "Usage"},
		{[]string{"run", "-h"}, 0, "--boot-time"},
		{nil, 2, "Usage"},
		{[]string{"sevre"}, 2, `unknown command "sevre"`},
		{[]string{"run"}, 2, "needs a command"},
		{[]string{"serve", "--boot-time", "-1s"}, 2, "negative"},
		{[]string{"serve", "8080"}, 2, "no argument"},
		{[]string{"bill"}, 1, "FLUENCE_ENDPOINT does not name a sandbox"},
		{[]string{"console"}, 2, "name or ID of a VM"},
		{[]string{"console", "web", "--follow"}, 1, "FLUENCE_ENDPOINT does not name a sandbox"},
		{[]string{"serve", "--vm"}, 2, "--vm needs an image"},
		{[]string{"serve", "--egress"}, 2, "need --vm"},
		{[]string{"serve", "--vm", "--no-guests"}, 2, "exclude each other"},
		{[]string{"serve", "--vm", "--image", "noble.img"}, 2, "SLUG=FILE"},
		{[]string{"serve", "--vm", "--port", "65536"}, 2, "from 1 to 65535"},
		{[]string{"serve", "--vm", "--client-address", "192.0.2.0/24"}, 2, "an IPv4 address"},
		{[]string{"serve", "--vm", "--image", "ubuntu=a.img"}, 1, `"ubuntu" is neither .* ubuntu-24-04-x64`},
		{[]string{"serve", "--vm", "--image", "https://a.invalid/a.iso=a.img"}, 1, "must end in one of"},
		{[]string{"serve", "--vm", "--image", "debian-12-x64=a.img"}, 1, "a.img: no such file|need Linux"},
		{[]string{"run", "--", "no-such-program"}, 127, "no-such-program"},
		{[]string{"run", "--no-guests", "--", "/"}, 126, "/"},
		{[]string{"run", "--no-guests", "--", "sh", "-c", "kill -9 $$"}, 137, "^$"},
		{[]string{"run", "--", "sh", "-c", "cat; exit 42"}, 42, "^typed$"},
		{
			[]string{"run", "--no-guests", "sh", "-c", "echo $FLUENCE_ENDPOINT $FLUENCE_API_KEY $CLOUDLESS_SSH_PORT"},
			0, `^http://127\.0\.0\.1:\d+ sandbox \d{4,5}\n$`,
		},
	} {
		cmd := command(t, tc.args...)
		cmd.Stdin = strings.NewReader("typed")
		out, _ := cmd.CombinedOutput()
		if code := cmd.ProcessState.ExitCode(); code != tc.code || !regexp.MustCompile(tc.want).Match(out) {
			t.Errorf("%q: exit %d with %q, want %d with %q", tc.args, code, out, tc.code, tc.want)
		}
	}
}

func TestImagesAsPeopleTypeThem(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	var s settings
	for _, text := range []string{
		" Debian-12-x64 = ~/a=b.img\r", "debian-12-x64=/home/me/a=b.img", "https://a.invalid/A.img?v=1=my image.img",
	} {
		testenv.Must(t, s.addImage(text))
	}
	want := map[string]string{"debian-12-x64": "/home/me/a=b.img", "https://a.invalid/A.img?v=1": "my image.img"}
	if !maps.Equal(s.machines.Images, want) {
		t.Errorf("got %q", s.machines.Images)
	}
	for _, text := range []string{"", "=", "a=", "=a", "debian-12-x64=other.img"} {
		if s.addImage(text) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestOnlyLoopbackAddressesAreAccepted(t *testing.T) {
	for text, ok := range map[string]bool{
		"127.0.0.1:80": true, "127.9.9.9:0": true, "[::1]:80": true, "LocalHost:80": true,
		":80": false, "0.0.0.0:80": false, "[::]:80": false,
		"192.0.2.1:80": false, "example.org:80": false, "127.0.0.1": false,
	} {
		if _, err := loopbackAddress(text); (err == nil) != ok {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestWithoutGuestsTheAPIRunsAndSaysWhy(t *testing.T) {
	t.Parallel()
	cmd := command(t, "run", "--", testenv.Binary(t, "cloudless-sandbox"), "bill")
	cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir()+"/missing")
	out, err := cmd.CombinedOutput()
	if err != nil || !regexp.MustCompile(`(?s)only the API runs.*: .+\nNothing is billed\.\n$`).Match(out) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestEachSignalReachesTheCommandOnce(t *testing.T) {
	t.Parallel()
	// The child holds standard output open, and prints a line too many if it is left behind.
	const script = `(sleep 60; echo orphan) &
		trap 'echo interrupted' INT
		trap 'echo terminated; exit 7' TERM
		echo ready
		while :; do sleep 0.02; done`
	for _, from := range []string{"process", "group", "terminal"} {
		cmd := command(t, "run", "--", "sh", "-c", script)
		var keyboard *os.File
		if from == "terminal" {
			var (
				terminal *os.File
				err      error
			)
			keyboard, terminal, err = pty.Open()
			testenv.Must(t, err)
			t.Cleanup(func() { keyboard.Close(); terminal.Close() })
			cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
		}
		var lines []string
		for out := startReading(t, cmd); out.Scan(); {
			var err error
			switch lines = append(lines, out.Text()); {
			case len(lines) == 2:
				err = cmd.Process.Signal(syscall.SIGTERM)
			case len(lines) > 2:
			case from == "process":
				err = cmd.Process.Signal(syscall.SIGINT)
			case from == "group":
				err = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
			default:
				_, err = keyboard.WriteString("\x03")
			}
			testenv.Must(t, err)
		}
		if got := fmt.Sprint(lines, cmd.Wait()); got != "[ready interrupted terminated] exit status 7" {
			t.Errorf("from the %s: %s", from, got)
		}
	}
}

func post(t *testing.T, url, body string) (id string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	testenv.Must(t, err)
	r.Header = http.Header{"X-Api-Key": {"any"}, "Content-Type": {"application/json"}, "Idempotency-Key": {"k"}}
	reply, err := http.DefaultClient.Do(r)
	testenv.Must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	found := regexp.MustCompile(`"id":"(.*?)"`).FindSubmatch(text)
	if err != nil || found == nil {
		t.Fatalf("%s: %s %v", url, text, err)
	}
	return string(found[1])
}

func TestServersRunSideBySideBillAndCleanUp(t *testing.T) {
	t.Parallel()
	ports := map[string]bool{}
	for range 2 {
		server := command(t, "serve", "--boot-time", "10ms")
		out, env := startReading(t, server), map[string]string{}
		for len(env) < 3 && out.Scan() {
			name, value, _ := strings.Cut(strings.TrimPrefix(out.Text(), "export "), "=")
			env[name] = value
		}
		defer func() {
			testenv.Must(t, server.Process.Signal(syscall.SIGTERM))
			testenv.Must(t, server.Wait())
		}()
		ports[env["CLOUDLESS_SSH_PORT"]] = true

		vms := env["FLUENCE_ENDPOINT"] + "/v3/vms"
		id := post(t, vms, `{"name":"web","interfaces":[{"kind":"public","addressType":"V4"}]}`)
		post(t, vms+"/"+id+"/provision", "")
		var bill string
		testhost.Eventually(t, "the launch", func() bool {
			cmd := command(t, "bill")
			cmd.Env = append(cmd.Env, "FLUENCE_ENDPOINT="+env["FLUENCE_ENDPOINT"])
			bill = testenv.Output(t, cmd)
			return strings.Contains(bill, "launched")
		})
		const total = "\nBilled: 0.02145 USD an hour, 15.66 USD a month."
		if !strings.Contains(bill, "web-boot") || !strings.HasSuffix(bill, total) {
			t.Errorf("bill:\n%s", bill)
		}

		for vm, want := range map[string]string{"web": "Server listening on", "wbe": `no VM has the name or ID "wbe"`} {
			cmd := command(t, "console", vm)
			cmd.Env = append(cmd.Env, "FLUENCE_ENDPOINT="+env["FLUENCE_ENDPOINT"])
			if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
				t.Errorf("console %s: %s", vm, out)
			}
		}
	}
	if len(ports) != 2 {
		t.Errorf("both have the SSH port %v", ports)
	}
}
