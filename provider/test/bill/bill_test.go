// Package bill_test runs `cloudless bill` as a user does, beside a real CLI and the sandbox.
package bill_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// bill runs the command in the workspace, checks its exit status, and returns its two outputs.
func bill(t *testing.T, w *tftest.Workspace, status int, flags ...string) (stdout, stderr string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "cloudless"), append([]string{"bill"}, flags...)...)
	cmd.Dir = w.Dir
	cmd.Env = append(os.Environ(), w.Env...)
	var out, errs strings.Builder
	cmd.Stdout = &out
	cmd.Stderr = &errs
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		testenv.Must(t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("bill %v: exit %d, want %d\n%s%s", flags, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

type entry struct {
	ID, Type, Name, Address string
	MonthlyCost             decimal.NullDecimal `json:"monthly_cost"`
	OtherState              string              `json:"other_state"`
}

// entries returns what `bill --json` prints, by type and name as in "vm web".
func entries(t *testing.T, w *tftest.Workspace, status int, flags ...string) map[string]entry {
	t.Helper()
	out, _ := bill(t, w, status, append(flags, "--json")...)
	var list []entry
	testenv.Must(t, json.Unmarshal([]byte(out), &list))
	if list == nil {
		t.Fatalf("%s is no array", out)
	}
	found := map[string]entry{}
	for _, e := range list {
		found[strings.TrimPrefix(e.Type, "cloudless_")+" "+e.Name] = e
	}
	return found
}

func wantNames(t *testing.T, found map[string]entry, want string) {
	t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(found)), ", "); got != want {
		t.Errorf("found %s\n want %s", got, want)
	}
}

func wantMatch(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("nothing matches %s in:\n%s", pattern, text)
	}
}

const appHCL = `
data "cloudless_cluster" "de" { region = "DE" }
data "cloudless_vm_configuration" "small" { slug = "cpu-shared-2vcpu-2gb" }
data "cloudless_storages" "all" {}

resource "cloudless_vm" "app" {
  for_each         = toset(["a"])
  cluster_id       = data.cloudless_cluster.de.id
  configuration_id = data.cloudless_vm_configuration.small.id
  name             = "app"
  boot_disk {
    volume_gb = 30
    os_image  = "ubuntu-24-04-x64"
  }
  network_interface { type = "public" }
}

resource "cloudless_public_ip" "none" {
  cluster_id = data.cloudless_cluster.de.id
  name       = "none"
  enabled    = false
}
`

func TestTheBillIsTheSandboxsAndItsStraysImport(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandboxtest.Options{Strict: true, LaterAPI: true})
	c.Stock()
	const key = `{"name":%q,"publicKey":%q}`
	testenv.Must(t, c.ManageKey(c.Create("ssh-keys", key, "managed", testhost.NewKey(t).Public), "a-service"))
	w := tftest.NewWorkspace(t, c.Env()...)
	w.Configure(appHCL)
	w.Run("apply", "-auto-approve")

	c.ResetRequests()
	found, billed := entries(t, w, 0), c.Billed()
	if len(found) != len(billed) {
		t.Errorf("the bill has %v, and the sandbox charges for %v", found, billed)
	}
	var total decimal.Decimal
	for _, o := range billed {
		monthly := o.Hourly.Mul(decimal.NewFromInt(730))
		total = total.Add(monthly)
		address := ""
		if strings.HasPrefix(o.Name, "app") {
			address = `cloudless_vm.app["a"]`
		}
		e := found[string(o.Kind)+" "+o.Name]
		if e.ID != o.ID || !e.MonthlyCost.Decimal.Equal(monthly) || e.Address != address {
			t.Errorf("%v costs %s and has the address %q, but the bill has %+v", o, monthly, address, e)
		}
	}
	table, warnings := bill(t, w, 0)
	wantMatch(t, table, `(?m)^storage +app-boot .* part of cloudless_vm\.app\["a"\]$`)
	wantMatch(t, table, "Total: 11 objects, "+total.StringFixed(2)+" USD a month.\nNot in state: 8 objects")
	wantMatch(t, warnings, `^$`)

	notes := fluence.JournalDir(filepath.Join(w.Dir, ".terraform"))
	testenv.WriteFile(t, filepath.Join(notes, "stray.json"), `{"noun": "VM", "name": "web"}`)
	testenv.WriteFile(t, filepath.Join(notes, "in-state.json"), `{"noun": "VM", "name": "app"}`)
	blocks, summary := bill(t, w, 3, "--strays")
	wantMatch(t, summary, `^Warning: .* not finished creating the VM web\. .*\ncloudless: `)
	wantMatch(t, blocks, `# postgres: \d+\.\d\d USD a month, attached to VM web, created 20`)
	wantMatch(t, summary, "state lacks 13 objects")
	w.Write("strays.tf", blocks)
	w.Run("fmt", "-check", "strays.tf")
	w.Run("plan", "-generate-config-out=imported.tf")
	generated, err := os.ReadFile(filepath.Join(w.Dir, "imported.tf"))
	testenv.Must(t, err)
	if out, _ := w.Try("apply", "-auto-approve"); !strings.Contains(out, "13 imported, 0 added, 0 changed, 0 destroyed") {
		t.Fatalf("%s\n%s\n%s", blocks, generated, out)
	}
	for _, r := range c.Requests() {
		if !strings.HasPrefix(r.Operation, "GET ") {
			t.Errorf("the bill or the import sent %s", r.Operation)
		}
	}

	blocks, _ = bill(t, w, 0, "--strays")
	wantMatch(t, blocks, `^$`)
	// The draft would keep nothing billed, but it holds the key that destroy deletes.
	c.Do("DELETE", "/v3/vms/"+c.Find(sandbox.KindVM, "unfinished").ID, "")
	w.Run("destroy", "-auto-approve")
	table, _ = bill(t, w, 0)
	wantMatch(t, table, `^Nothing is billed\.\n$`)
}

// stateFile writes a state from lines of a mode, a type and attributes, and returns its path.
func stateFile(w *tftest.Workspace, name string, resources ...string) string {
	for i, resource := range resources {
		fields := strings.SplitN(resource, " ", 3)
		resources[i] = fmt.Sprintf(`{"mode":%q,"type":%q,"name":"r%d","instances":[{"attributes":%s}]}`,
			fields[0], fields[1], i, fields[2])
	}
	return w.Write(name, `{"version":4,"resources":[`+strings.Join(resources, ",")+`]}`)
}

func TestWhatCountsAsAStray(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandboxtest.Options{})
	c.Stock()
	w := tftest.NewWorkspace(t, c.Env()...)
	var ids []string
	for _, o := range c.Objects() {
		ids = append(ids, fmt.Sprintf("<%s %s>", o.Kind, o.Name), strings.ToUpper(o.ID))
	}
	expand := strings.NewReplacer(ids...).Replace
	const (
		web = `"id":"<vm web>","boot_disk_id":"<storage web-boot>","public_ip_id":"<public_ip web-ip>",` +
			`"data_disk_ids":["<storage postgres>"],"ssh_key_ids":["<ssh_key deploy>"]`
		noneOwned = `"owned_storage_ids":[],"owned_public_ip_ids":[]`
	)
	all := entries(t, w, 3, "--strays", "--state", os.DevNull)
	wantNames(t, all, "public_ip mail, public_ip web-ip, security_group closed, security_group web, ssh_key deploy, "+
		"storage 2nd-boot, storage postgres, storage spare, storage web-boot, subnet apps, vm 2nd, vm web, vpc backend")

	for _, tc := range []struct{ name, resource, settles string }{
		{"an imported VM", `managed cloudless_vm {` + web + `,` + noneOwned + `}`, "ssh_key deploy, vm web"},
		{
			"a VM of the existing provider", `managed cloudless_vm {` + web + `,"boot_disk":{"volume_gb":25}}`,
			"public_ip web-ip, ssh_key deploy, storage web-boot, vm web",
		},
		{"a VM that was looked up", `data cloudless_vm {` + web + `}`, "public_ip web-ip, storage web-boot, vm web"},
		{"a list", `data cloudless_vms {"vms":[{` + web + `}]}`, ""},
		{"another provider's type", `managed terraform_data {` + web + `}`, ""},
		{
			"an attachment",
			`managed cloudless_vm_public_ip_attachment {"vm_id":"<vm 2nd>","public_ip_id":"<public_ip mail>"}`, "",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			settled := maps.Clone(all)
			for name := range entries(t, w, 3, "--strays", "--state", stateFile(w, "a.json", expand(tc.resource))) {
				delete(settled, name)
			}
			wantNames(t, settled, tc.settles)
		})
	}

	t.Run("another state", func(t *testing.T) {
		own := stateFile(w, "a.json", expand(`data cloudless_storage {"id":"<storage spare>"}`))
		other := stateFile(w, "b.json", expand(`managed cloudless_storage {"id":"<storage spare>"}`))
		spare := entries(t, w, 0, "--state", own, "--other-state", other)["storage spare"]
		if spare.Address != "cloudless_storage.r0" || spare.OtherState != other {
			t.Errorf("the disk is %+v", spare)
		}
	})

	t.Run("a failed VM", func(t *testing.T) {
		c.SetStatus(c.Find(sandbox.KindVM, "2nd").ID, "failed")
		strays := entries(t, w, 3, "--strays", "--state", os.DevNull)
		if strays["vm 2nd"].ID != "" || strays["storage 2nd-boot"].ID == "" {
			t.Errorf("want its disk and not the VM: %v", strays)
		}
	})
}

func TestTheBillSaysWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandboxtest.Options{})
	w := tftest.NewWorkspace(t, c.Env()...)
	noState := []string{"--state", os.DevNull}
	wantNames(t, entries(t, w, 0, append(noState, "--strays")...), "")
	_, message := bill(t, w, 1)
	wantMatch(t, message, "no Terraform configuration(?s:.*)--state /dev/null")
	_, message = bill(t, w, 1, append(noState, "--other-state", w.Write("plan.json", `{"format_version":"1.2"}`))...)
	wantMatch(t, message, "plan.json: this is not a state file")
	bill(t, w, 2, "strays")

	elsewhere := stateFile(w, "a.json", `managed cloudless_vm {"id":"0b6f6c1e-5d0a-4c58-9a4e-3f1d2c7b8a90"}`)
	_, message = bill(t, w, 0, "--state", elsewhere)
	wantMatch(t, message, `cloudless_vm\.r0\. .* another account`)

	c.Stock()
	c.EditCatalog(func(catalog *sandbox.Catalog) { catalog.Sizes[0].Hourly = decimal.Zero })
	if vm := entries(t, w, 0, noState...)["vm web"]; vm.ID == "" || vm.MonthlyCost.Valid {
		t.Errorf("a VM without a price is %+v", vm)
	}
	table, _ := bill(t, w, 0, noState...)
	wantMatch(t, table, "Total: 8 objects, .* without the 2 that Fluence lists no price for")

	c.RefuseScope("ssh_key:list")
	_, message = bill(t, w, 3, append(noState, "--strays")...)
	wantMatch(t, message, "not checked, .* scope ssh_key:list(?s:.*)lacks 12 objects")
	c.RefuseScope("storage:read")
	table, message = bill(t, w, 1, noState...)
	wantMatch(t, table+message, "^cloudless: cannot read the account(?s:.*)needs the scope storage:read")
	c.RefuseKey()
	_, message = bill(t, w, 1, noState...)
	wantMatch(t, message, "has not expired")
	w.Env = append(w.Env, "FLUENCE_API_KEY= ")
	_, message = bill(t, w, 1, noState...)
	wantMatch(t, message, "no API key is set. Put the key in FLUENCE_API_KEY")
}
