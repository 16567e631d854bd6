package deployment_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// withServices returns a stand-in with the unit files of services, each given as NAME or NAME:SETTING.
func withServices(version string, services ...string) system {
	files := map[string]string{}
	for _, service := range services {
		name, setting, _ := strings.Cut(service, ":")
		files["etc/systemd/system/"+name+".service"] = "[Service]\nExecStart=/" + version + "\n" + setting + "\n"
		files["etc/systemd/system/multi-user.target.wants/"+name+".service"] = ""
	}
	return system{Version: version, Files: files, Inhibitors: map[string]string{"bus": "dbus"}}
}

// output returns an output as compact JSON. It reads the state file, which is quicker than asking the CLI.
func (f *fixture) output(name string) string {
	f.t.Helper()
	var state struct {
		Outputs map[string]struct {
			Value any `json:"value"`
		} `json:"outputs"`
	}
	text := testrepo.ReadFile(f.t, filepath.Join(f.Dir, "terraform.tfstate"))
	testenv.Must(f.t, json.Unmarshal([]byte(text), &state))
	value, err := json.Marshal(state.Outputs[name].Value)
	testenv.Must(f.t, err)
	return string(value)
}

// plan returns what a plan prints, without the lines that it marks as going and without the marks of new ones.
func (f *fixture) plan(args ...string) string {
	f.t.Helper()
	out := f.Run(append([]string{"plan"}, args...)...)
	return regexp.MustCompile(`(?m)^ +(- .*|\+ )`).ReplaceAllString(out, "")
}

// writeOutputs adds an output for each attribute of the forecast and of the host's health, and the example's check.
func (f *fixture) writeOutputs() {
	f.t.Helper()
	example := filepath.Join(testenv.Root(f.t), "examples", "resources", "cloudless_nixos_deployment", "resource.tf")
	_, check, _ := strings.Cut(testrepo.ReadFile(f.t, example), "\ncheck ")
	text := "check " + check
	for _, name := range []string{"changes", "previous_system", "reachable", "failed_units"} {
		text += fmt.Sprintf("output %q { value = %s.%[1]s }\n", name, address)
	}
	f.Write("outputs.tf", text)
}

func TestChangesAreForetoldAndHoldWhateverBecomesOfTheHost(t *testing.T) {
	f := newFixture(t)
	const reloads, stays = "proxy:X-ReloadIfChanged=true", "db:X-RestartIfChanged=false"
	first := f.store.System(withServices("1", "nginx", "old", reloads, stays))
	f.set(first)
	f.writeOutputs()
	f.apply()
	wantEqual(t, "changes after a create", f.output("changes"), "null")
	wantEqual(t, "previous_system after a create", f.output("previous_system"), "null")

	second := f.store.System(withServices("2", "nginx", "new", reloads, stays))
	f.set(second)
	connections := f.relay.Connections()
	wantText(t, f.plan("-out=plan"), "Update 1: stop: old.service restart: nginx.service "+
		"reload: proxy.service start: new.service changed, but keep running: db.service EOT")
	wantEqual(t, "connections for a plan with changes", f.relay.Connections()-connections, 1)

	// Between the plan and its apply, somebody gives the host a system of other units.
	manual := f.store.System(withServices("manual", "nginx", "manual"))
	f.host.Switch(f.store, manual)
	f.store.Delete(manual)
	f.apply("plan")
	f.wantOn(second, second)
	wantText(t, f.output("changes"), `"restart":["nginx.service"]`, `"reboot":false`, `"stop":["old.service"]`)
	wantEqual(t, "previous_system", f.output("previous_system"), fmt.Sprintf("%q", manual))
	f.wantEmptyPlan()

	// The host is down at the plan, and the restart is one that the last update had too.
	third := f.store.System(withServices("3", "nginx", "new", reloads, stays))
	f.set(third)
	f.relay.Refuse(true)
	wantText(t, f.plan("-out=plan"), "reachable = false -> true",
		"Update 2: restart: new.service, nginx.service reload: proxy.service")
	f.relay.Refuse(false)
	f.apply("plan")
	wantEqual(t, "reachable", f.output("reachable"), "true")

	// Only the host has the system that it runs.
	f.host.Run(`"$1/bin/switch-to-configuration" test`, manual)
	wantText(t, f.plan(),
		"stop: manual.service restart: nginx.service start: db.service, new.service, proxy.service")
}

func TestRebootsInhibitorsFilesAndHealthShowInThePlan(t *testing.T) {
	f := newFixture(t)
	spec := withServices("1", "app")
	spec.Units = map[string]testhost.Unit{"app.service": {Script: "true", Oneshot: true}}
	first := f.store.System(spec)
	f.host.Switch(f.store, first)
	f.host.Run(`ln -sfn "$1" /run/booted-system`, first)
	const secret = `secrets = { key = { source_file = "key", restart_units = ["app"] } }`
	f.Write("key", "one")
	f.set(first, secret)
	f.writeOutputs()
	f.apply()

	// The secret's restart is foretold from the refresh, and stands although the source changes back.
	f.Write("key", "two")
	wantText(t, f.plan("-out=plan"), "Update 1: restart: app.service EOT")
	f.Write("key", "one")
	f.apply("plan")
	wantEqual(t, "previous_system after a change of files", f.output("previous_system"), "null")

	f.host.Run(": >/run/units/backup.service.failed")
	wantText(t, f.apply(), "Failed on web: backup.service.", "0 changed")
	wantEqual(t, "failed_units", f.output("failed_units"), `["backup.service"]`)

	spec.Kernel = "7.0"
	spec.KernelParams = "quiet"
	spec.Inhibitors["bus"] = "broker"
	second := f.store.System(spec)
	f.set(second, secret)
	wantText(t, f.plan(), "Warning: NixOS will refuse this switch", `inhibited: bus: "dbus" -> "broker"`,
		"reboot required, but not done: kernel, kernel-params, inhibitor")
	f.set(second, secret, `reboot = "if_needed"`)
	out := f.plan("-refresh=false")
	wantText(t, out, "reboot, which restarts every unit: kernel, kernel-params, inhibitor", "reboot = false -> true")
	wantEqual(t, "a warning although the host may reboot", strings.Contains(out, "will refuse"), false)

	f.set(first, secret)
	f.relay.Refuse(true)
	wantText(t, f.plan(), "web does not answer.")
}
