package deployment_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// applyOnTerminal applies under a pseudo-terminal, with -json into a file. It returns what each has got.
func (f *fixture) applyOnTerminal(setting string) (terminal, stdout string) {
	f.t.Helper()
	apply := tftest.CLI() + " apply -auto-approve -json >events"
	cmd := exec.CommandContext(f.t.Context(), testenv.Tool(f.t, "script"), "--quiet", "--command", apply, os.DevNull)
	cmd.Dir = f.Dir
	cmd.Env = f.Command().Env
	cmd.Env = append(cmd.Env, "SHELL=/bin/sh", "CLOUDLESS_PROGRESS="+setting)
	terminal = testenv.Output(f.t, cmd)
	events, err := os.ReadFile(filepath.Join(f.Dir, "events"))
	testenv.Must(f.t, err)
	return terminal, string(events)
}

func TestProgressGoesToTheTerminalAlone(t *testing.T) {
	f := newFixture(t)
	name := "[" + f.relay.Endpoint() + "] "
	const settings = `secrets = { db = { content_wo = "hunter2", content_wo_version = 1 } }
rollout = { group = "app" }
health_checks = [{ command = "true with-a-token" }]`
	f.set(f.store.System(system{OnActivate: "echo migrating with hunter2"}), settings)

	terminal, stdout := f.applyOnTerminal("")

	wantText(t, terminal, name+"copied ", name+`going first, and alone, in the group "app"`, name+"activating ",
		name+"| migrating with (secret)", name+"running health_checks[0]", name+"done in ")
	wantEqual(t, "a check's command on the terminal", strings.Contains(terminal, "with-a-token"), false)
	wantEqual(t, "progress in standard output", strings.Contains(stdout, "migrating"), false)
	for line := range strings.Lines(stdout) {
		wantEqual(t, "validity as JSON of "+line, json.Valid([]byte(line)), true)
	}

	f.set(f.store.System(system{OnActivate: "exit 1"}), settings)
	terminal, stdout = f.applyOnTerminal("off")
	wantText(t, stdout, "Activation failed")
	wantEqual(t, "the terminal with progress off", terminal, "")
}
