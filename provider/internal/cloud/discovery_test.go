package cloud_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

// foreignAccount returns a sandbox full of objects that no state has, and an empty workspace for it.
func foreignAccount(t *testing.T, strict bool) (*sandboxtest.Cloud, *tftest.Workspace) {
	t.Helper()
	t.Parallel()
	c := sandboxtest.Start(t, sandboxtest.Options{Strict: strict})
	c.Stock()
	return c, tftest.NewWorkspace(t, c.Env()...)
}

func needTerraform(t *testing.T) {
	t.Helper()
	if tftest.OpenTofu() {
		t.Skip("OpenTofu has neither list resources nor actions")
	}
}

func readExamples(t *testing.T, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(testenv.Root(t), "examples", pattern))
	testenv.Must(t, err)
	var all strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		testenv.Must(t, err)
		all.Write(text)
	}
	return all.String()
}

func unwrapped(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestDataSourcesFindTheAccountsObjects(t *testing.T) {
	c, w := foreignAccount(t, true)
	web := c.Find(sandbox.KindVM, "web").ID
	const ofWeb = "data.cloudless_vm.d0."
	// In result, D stands for the data source.
	cases := []struct{ kind, arguments, result, want string }{
		{
			"vm", `name = " WEB "`,
			`[D.id, D.status, length(D.data_disk_ids), length(D.ssh_key_ids), length(D.network_interface_ids)]`,
			web + " launched 1 1 2",
		},
		{"vm", fmt.Sprintf("id = %q", strings.ToUpper(strings.ReplaceAll(web, "-", ""))), `[D.name]`, "web"},
		{"vm", `name = "2nd"`, `[D.private_ip_address, D.public_ip_address == null]`, "10.20.0.50 true"},
		{"vms", "", `[for vm in D.vms : "${vm.name}:${vm.public_ip_address != null}"]`, "2nd:false web:true"},
		{"vms", `statuses = ["Draft"]`, `D.vms[*].name`, "unfinished"},
		{"vms", `names = ["nobody"]`, `[length(D.vms)]`, "0"},
		{"storage", "id = " + ofWeb + "boot_disk_id", `[D.name, D.volume_gb, D.boot_mode]`, "web-boot 25 EFI"},
		{"storage", `name = "postgres"`, `D.attached_vm_ids`, web},
		{"storages", `attached = false`, `[for d in D.storages : "${d.name}:${d.replicated}"]`, "spare:true"},
		{"storages", `name_regex = "-boot$"`, `D.storages[*].name`, "2nd-boot web-boot"},
		{"public_ip", "address = " + ofWeb + "public_ip_address", `[D.name, D.attached_to]`, "web-ip " + web},
		{"public_ips", `attached = false`, `D.public_ips[*].name`, "mail"},
		{
			"security_group", `name = "web"`,
			`concat([D.ingress_mode, D.egress_mode, length(D.egress)], sort(D.ingress[*].ports), D.attached_vm_ids)`,
			"allow_listed allow_all 0 443 80-89 all " + web,
		},
		{"security_groups", `attached = false`, `D.security_groups[*].name`, "closed"},
		{"vpc", "name = \"default\"\n cluster_id = " + ofWeb + "cluster_id", `[D.status]`, "ready"},
		{"vpcs", "cluster_ids = [" + ofWeb + "cluster_id]", `D.vpcs[*].name`, "backend default"},
	}
	var config strings.Builder
	for i, tc := range cases {
		source := fmt.Sprintf("data.cloudless_%s.d%d.", tc.kind, i)
		fmt.Fprintf(&config, "data \"cloudless_%s\" \"d%d\" {\n%s\n}\n", tc.kind, i, tc.arguments)
		fmt.Fprintf(&config, "output \"o%d\" { value = join(\" \", %s) }\n", i, strings.ReplaceAll(tc.result, "D.", source))
	}
	w.Configure(config.String())
	plan := unwrapped(w.Run("plan"))
	for i, tc := range cases {
		if want := fmt.Sprintf("+ o%d = %q", i, tc.want); !strings.Contains(plan, want) {
			t.Errorf("cloudless_%s { %s }: the plan lacks %s", tc.kind, tc.arguments, want)
		}
	}
	if t.Failed() {
		t.Log(plan)
	}

	// The CLI reads nothing while validation fails, so each stage needs a plan of its own.
	for _, stage := range []map[string]string{{
		`"cloudless_public_ip" "a" {}`:                    "set address, name or id",
		`"cloudless_vms" "a" { name_regex = "(" }`:        "missing closing \\)",
		`"cloudless_vms" "b" { statuses = ["running"] }`:  `such as "launched".*"running"`,
		`"cloudless_vpcs" "a" { cluster_ids = ["west"] }`: `"west"`,
	}, {
		`"cloudless_vm" "a" { name = "db" }`:       `None matches name = "db".* name = "2nd".* name = "web"`,
		`"cloudless_vpc" "a" { name = "default" }`: `4 match name = "default".* cluster_id = `,
	}} {
		config.Reset()
		for block := range stage {
			config.WriteString("data " + block + "\n")
		}
		w.Configure(config.String())
		out := w.Fail("plan")
		for block, want := range stage {
			if !regexp.MustCompile(want).MatchString(out) {
				t.Errorf("data %s: no error matches %s in %s", block, want, out)
			}
		}
	}
}

func TestQueryGeneratesAConfigurationThatOnlyImports(t *testing.T) {
	needTerraform(t)
	for _, strict := range []bool{false, true} {
		t.Run(fmt.Sprint("strict=", strict), func(t *testing.T) {
			c, w := foreignAccount(t, strict)
			var query strings.Builder
			for _, kind := range []string{"vm", "storage", "public_ip", "security_group", "vpc"} {
				fmt.Fprintf(&query, "list \"cloudless_%s\" \"all\" { provider = cloudless }\n", kind)
			}
			w.Write("all.tfquery.hcl", query.String())
			w.Configure("")
			w.Run("query", "-generate-config-out=generated.tf")
			generated, err := os.ReadFile(filepath.Join(w.Dir, "generated.tf"))
			testenv.Must(t, err)

			// Two VMs, four disks, two addresses, two groups, and the VPC backend beside each cluster's default.
			want := fmt.Sprintf("%d imported, 0 added, 0 changed, 0 destroyed", 11+len(sandbox.DefaultCatalog().Clusters))
			if out, _ := w.Try("apply", "-auto-approve"); !strings.Contains(out, want) {
				t.Fatalf("want %s:\n%s\n%s", want, generated, out)
			}
			w.Run("plan", "-detailed-exitcode")
			for _, r := range c.Requests() {
				if !strings.HasPrefix(r.Operation, "GET ") {
					t.Errorf("the import sent %s", r.Operation)
				}
			}
		})
	}
}

func TestADisksImageMayBeNamedTwiceOnlyIfTheNamesAgree(t *testing.T) {
	t.Parallel()
	c := sandboxtest.New(t, sandboxtest.Options{})
	d := plugintest.New(t, c)
	images := sandbox.DefaultCatalog().Images
	disk := func(slugOf, idOf int) plugintest.Stack {
		return plugintest.Stack{plugintest.InCluster("storage", "boot", `"volume_gb": 25`,
			fmt.Sprintf(`"os_image": %q, "image_id": %q`, images[slugOf].Slug, images[idOf].ID()))}
	}
	refused := func(stack plugintest.Stack) {
		t.Helper()
		if _, err := d.Plan(t.Context(), stack); err == nil || !strings.Contains(err.Error(), "Two images") {
			t.Errorf("the plan of %v ended with %v", stack, err)
		}
	}
	refused(disk(0, 1))
	testenv.Must(t, d.Apply(t.Context(), disk(0, 0)))
	refused(disk(0, 1))
	if changes, err := d.Plan(t.Context(), disk(1, 1)); !strings.Contains(fmt.Sprint(changes), "replace") {
		t.Errorf("for another image, the plan is %v: %v", changes, err)
	}

	c.EditCatalog(func(catalog *sandbox.Catalog) { catalog.Images[0].Build++ })
	if changes, err := d.Plan(t.Context(), disk(0, 0)); err != nil || len(changes) > 0 {
		t.Errorf("after a rebuild of the image, the plan is %v: %v", changes, err)
	}
}

func TestQueryFiltersAndReadsOnlyThePagesThatItNeeds(t *testing.T) {
	needTerraform(t)
	c, w := foreignAccount(t, false)
	w.Write("main.tfquery.hcl", readExamples(t, "list-resources/*/*.tfquery.hcl"))
	w.Configure("")
	var found []string
	result := regexp.MustCompile(`(?m)^list\.cloudless_(\w+)\.\w+ +id=\S+ +(\S+)`)
	out := w.Run("query")
	for _, match := range result.FindAllStringSubmatch(out, -1) {
		found = append(found, match[1]+":"+match[2])
	}
	slices.Sort(found)
	const want = "public_ip:mail public_ip:web-ip security_group:web storage:spare vm:web vpc:backend"
	if got := strings.Join(found, " "); got != want {
		t.Errorf("the examples found %s, want %s:\n%s", got, want, out)
	}

	const pageSize = 200
	for range pageSize {
		c.Do("POST", "/v3/vpcs", fmt.Sprintf(`{"name":"many","clusterId":%q}`, sandbox.DefaultCatalog().Clusters[0].ID()))
	}
	for limit, want := range map[int]struct{ results, pages int }{3: {3, 1}, 1000: {pageSize + 5, 2}} {
		c.ResetRequests()
		w.Write("main.tfquery.hcl",
			fmt.Sprintf("list \"cloudless_vpc\" \"all\" {\n provider = cloudless\n limit = %d\n}\n", limit))
		results := len(result.FindAllString(w.Run("query"), -1))
		if pages := c.Count("GET /v3/vpcs"); results != want.results || pages != want.pages {
			t.Errorf("limit %d: %d results from %d pages, want %v", limit, results, pages, want)
		}
	}

	c.RefuseScope("vpc:read")
	if out := w.Fail("query"); !strings.Contains(out, "the scope vpc:read") {
		t.Errorf("query printed %s", out)
	}
}

func TestTheRestartActionReportsItsProgress(t *testing.T) {
	needTerraform(t)
	c, w := foreignAccount(t, true)
	w.Configure(readExamples(t, "actions/cloudless_vm_restart/action.tf"))
	invoke := []string{"apply", "-auto-approve", "-invoke=action.cloudless_vm_restart.web"}
	out := unwrapped(w.Run(invoke...))
	if !regexp.MustCompile(`VM web has the status restarting.*VM web has the status launched`).MatchString(out) {
		t.Errorf("apply printed %s", out)
	}
	vm := c.Find(sandbox.KindVM, "web")
	if vm.Restarts != 1 || vm.Status != "launched" {
		t.Errorf("the VM is %s after %d restarts", vm.Status, vm.Restarts)
	}

	c.SetStatus(vm.ID, "failed")
	if out := w.Fail(invoke...); !strings.Contains(out, "Only a running VM can be restarted") {
		t.Errorf("apply printed %s", out)
	}
}
