package operator

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// A stateHost is a deployment for stateWithHosts to write.
type stateHost struct {
	module, name string
	key          any
	attributes   map[string]any
}

func stateWithHosts(hosts ...stateHost) []byte {
	var resources []any
	for _, h := range hosts {
		resources = append(resources, map[string]any{
			"module": h.module, "mode": "managed", "type": deploymentType, "name": h.name,
			"instances": []any{map[string]any{"index_key": h.key, "attributes": h.attributes}},
		})
	}
	text, err := json.Marshal(map[string]any{"version": stateVersion, "resources": resources})
	if err != nil {
		panic(err)
	}
	return text
}

// runOnState runs the command in this process, with a state file of that text.
func runOnState(t testing.TB, state []byte, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "state"), string(state))
	var out, errs strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetErr(&errs)
	// Flags must stand before a --, and behind the command that asks for completions.
	code = execute(t.Context(), root, append([]string{args[0], "--state", file}, args[1:]...))
	return out.String(), errs.String(), code
}

func TestEveryCommandHasHelpWithExamplesThatParse(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		if cmd.Hidden {
			continue
		}
		if cmd.Short == "" || cmd.Long == "" || !strings.Contains(cmd.Example, "cloudless "+cmd.Name()) {
			t.Errorf("%s lacks a summary, a description or an example", cmd.Name())
		}
		for line := range strings.Lines(cmd.Example) {
			words := strings.Fields(line)
			if len(words) == 0 || words[0] != "cloudless" {
				continue
			}
			// What follows these is for the shell.
			line, _, _ = strings.Cut(strings.Join(words[1:], " "), " | ")
			line, _, _ = strings.Cut(line, "(")
			found, rest, err := rootCommand().Find(strings.Fields(line))
			if err == nil {
				err = found.ParseFlags(rest)
			}
			if err != nil {
				t.Errorf("cloudless %s: %v", line, err)
			}
		}
	}
}

func TestWrongCommandLinesSayWhatToDoAndExitWith2(t *testing.T) {
	for line, want := range map[string]string{
		"stauts":                      "Did you mean this?",
		"status --nonsense":           "See `cloudless status --help`",
		"status --timeout 0s":         "--timeout must be more than zero",
		"status -o Nonsense=1":        "cannot use --ssh-option",
		"status --all db":             "leave out either",
		"status --group db":           `no rollout group is named "db"`,
		"status wbe":                  `no host is named "wbe". The state has:` + "\n  a ",
		"ssh":                         "name a host:\n  a ",
		"ssh db uptime":               "give a command after --",
		"ssh app":                     `"app" fits several hosts`,
		"ssh-config --prefix *":       "--prefix takes",
		"exec db uptime":              "give the command after --",
		"exec -- uptime":              "or give --all",
		"logs a b":                    "takes one host",
		"logs db --unit $(reboot)":    "not the name of a systemd unit",
		"logs db --last -1":           "--last takes",
		"generations db --last 0":     "--last takes",
		"status --ssh-port 100000 db": "out of range",
	} {
		stdout, stderr, code := runOnState(t, exampleFleet(), strings.Fields(line)...)
		if code != exitUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit status %d, want %q in:\n%s%s", line, code, want, stdout, stderr)
		}
	}
}

func TestAStateWithoutHostsIsAFailure(t *testing.T) {
	_, stderr, code := runOnState(t, nil, "status")
	if code != exitFailed || !strings.Contains(stderr, "check the folder and the workspace") {
		t.Errorf("exit status %d: %s", code, stderr)
	}
}
