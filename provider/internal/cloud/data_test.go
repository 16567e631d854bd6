package cloud_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestAccDataSourcesAgreeWithEachOther(t *testing.T) {
	t.Parallel()
	target := acctest.Start(t, sandboxtest.Options{})
	tftest.Run(t, resource.TestCase{
		CheckDestroy: target.CheckDestroy,
		Steps: []resource.TestStep{{
			Config: target.ProviderConfig() + target.Catalog() + fmt.Sprintf(`
				resource "cloudless_ssh_key" "me" {
				  name       = %q
				  public_key = %q
				}
				data "cloudless_ssh_key" "me" { public_key = cloudless_ssh_key.me.public_key }
				data "cloudless_cluster" "one" { id = local.cluster_id }
				data "cloudless_clusters" "all" { names = [data.cloudless_cluster.one.name] }
				data "cloudless_vm_configuration" "one" { id = local.configuration_id }
				data "cloudless_vm_configurations" "all" {}
				data "cloudless_default_image" "one" { id = local.image_id }
				data "cloudless_default_images" "all" {}
				data "cloudless_subnets" "all" { cluster_ids = [local.cluster_id] }
				data "cloudless_vm_offers" "one" {
				  cluster_id = local.cluster_id
				  slug       = data.cloudless_vm_configuration.one.slug
				}
				data "cloudless_vm_estimate" "one" {
				  cluster_id       = local.cluster_id
				  configuration_id = local.configuration_id
				  network_interface { type = "public" }
				}
				output "dearer_than_the_vm_alone" {
				  value = data.cloudless_vm_estimate.one.monthly_total > data.cloudless_vm_offers.one.offers[0].monthly_price
				}`, target.Name("me"), testhost.NewKey(t).Public),
			Check: resource.ComposeAggregateTestCheckFunc(
				resource.TestCheckResourceAttrPair("data.cloudless_ssh_key.me", "id", "cloudless_ssh_key.me", "id"),
				resource.TestMatchResourceAttr("data.cloudless_cluster.one", "region", regexp.MustCompile(`^[A-Z]{2}$`)),
				resource.TestCheckTypeSetElemAttrPair("data.cloudless_clusters.all", "clusters.*.dc_slug",
					"data.cloudless_cluster.one", "dc_slug"),
				resource.TestCheckTypeSetElemAttrPair("data.cloudless_vm_configurations.all", "configurations.*.slug",
					"data.cloudless_vm_configuration.one", "slug"),
				resource.TestCheckTypeSetElemAttrPair("data.cloudless_default_images.all", "images.*.slug",
					"data.cloudless_default_image.one", "slug"),
				resource.TestCheckResourceAttr("data.cloudless_default_image.one", "username", "ubuntu"),
				resource.TestCheckTypeSetElemNestedAttrs("data.cloudless_subnets.all", "subnets.*",
					map[string]string{"is_default": "true"}),
				resource.TestCheckOutput("dearer_than_the_vm_alone", "true"),
			),
		}},
	})
}

// stockedAccount returns a strict sandbox with a key, a disk and a failed subnet,
// and a workspace whose locals name them.
func stockedAccount(t *testing.T) (*sandboxtest.Cloud, *tftest.Workspace) {
	c := sandboxtest.Start(t, sandboxtest.Options{Strict: true})
	catalog, key := sandbox.DefaultCatalog(), testhost.NewKey(t).Public
	cluster := catalog.Clusters[0].ID()
	ready := func(path, body string, args ...any) string {
		id := c.Do("POST", "/v3/"+path, fmt.Sprintf(body, args...))["id"].(string)
		c.Await(id, "ready")
		return id
	}
	ready("ssh-keys", `{"name":"laptop","publicKey":%q}`, key)
	disk := ready("storages",
		`{"name":"data","clusterId":%q,"storageType":"NVME","volumeGb":100,"replicated":false}`, cluster)
	vpc := ready("vpcs", `{"name":"own","clusterId":%q}`, cluster)
	c.SetStatus(ready("vpcs/"+vpc+"/subnets", `{"name":"broken","ipv4Cidr":"10.0.0.0/24"}`), "failed")

	w := tftest.NewWorkspace(t, c.Env()...)
	w.Write("locals.tf", fmt.Sprintf("locals {\n key = %q\n disk = %q\n vpc = %q\n cluster = %q\n "+
		"size = %q\n image = %q\n unpriced = %q\n}\n",
		key, disk, vpc, cluster, catalog.Sizes[0].ID(), catalog.Images[2].ID(),
		sandbox.Size{Class: "premium", VCPU: 64, RAMGB: 128}.ID()))
	return c, w
}

const estimateOfSize = "cluster_id = local.cluster\n configuration_id = local.size\n"

func TestDataSourcesAnswerAtPlan(t *testing.T) {
	t.Parallel()
	// In result, D stands for the data source.
	cases := []struct{ kind, arguments, result, want string }{
		{"cluster", `region = "de"`, `[D.name, D.city_code, D.dc_tier, D.region]`, "de-fra-1 FRA 3 de"},
		{"cluster", "id = \"\"\n region = \"US\"\n city_code = \"sjc\"", `[D.name, length(D.id)]`, "us-sjc-1 36"},
		{"cluster", `id = upper(local.cluster)`, `D.dc_certifications`, "ISO 27001"},
		{
			"clusters", "regions = [\"us\", \"PL\"]\n city_codes = [\"WAW\", \"NYC\", \"FRA\"]\n names = []",
			`D.clusters[*].name`, "pl-waw-1 us-nyc-1",
		},
		{"clusters", `regions = ["FR"]`, `[length(D.clusters)]`, "0"},
		{
			"vm_configuration", "vcpu = 4\n dedicated = false",
			`concat([D.slug, D.ram_gb], D.tags)`, "cpu-shared-4vcpu-8gb 8 shared",
		},
		{"vm_configurations", "", `[length(D.configurations)]`, "11"},
		{"default_image", `id = local.image`, `[D.slug, D.username, D.boot_mode]`, "debian-12-x64 debian BIOS"},
		{"default_image", `is_default = true`, `[D.slug]`, "ubuntu-24-04-x64"},
		{"default_images", "", `[for i in D.images : i.download_url if i.distribution == "Debian"]`, "debian-12-x64"},
		{"ssh_key", `name = "laptop"`, `[D.algorithm]`, "ssh-ed25519"},
		{"ssh_key", `public_key = " ${local.key} other@comment\r\n"`, `[D.name]`, "laptop"},
		{"subnets", `cluster_ids = [local.cluster]`, `D.subnets[*].status`, "dormant"},
		{
			"subnets", "vpc_ids = [local.vpc]\n only_usable = false",
			`[for s in D.subnets : "${s.name} ${s.ipv4_cidr} ${s.ipv6_cidr == null}"]`, "broken 10.0.0.0/24 true",
		},
		{
			"vm_offers", "region = \"pl\"\n min_vcpu = 8\n min_ram_gb = 32",
			`[for o in D.offers : "${o.vcpu}:${o.monthly_price}"]`, "8:53.3484 16:77.2632",
		},
		{"vm_offers", "vcpu = 2\n ram_gb = 2", `D.offers[*].cluster_name`, "de-fra-1 us-nyc-1 us-sjc-1"},
		{"vm_offers", `slug = "withdrawn"`, `[length(D.offers)]`, "0"},
		{
			"vm_estimate", estimateOfSize + `name = "web"
			boot_disk {
			  volume_gb = 50
			  image_id  = "ubuntu-24-04-x64"
			}
			data_disk { storage_id = local.disk }
			data_disk {
			  volume_gb  = 10
			  replicated = true
			}
			network_interface { type = "private" }
			network_interface { type = "public" }`,
			`[D.hourly_total, D.hourly_incremental, D.monthly_total, D.monthly_incremental, D.currency]`,
			"0.0374 0.0264 27.302 19.272 USD",
		},
		{
			"vm_estimate", "cluster_id = local.cluster\n configuration_id = local.unpriced\n required = false",
			`[D.monthly_total == null, strcontains(D.refusal, "priceUnavailable")]`, "true true",
		},
	}
	c, w := stockedAccount(t)
	var config strings.Builder
	for i, tc := range cases {
		fmt.Fprintf(&config, "data \"cloudless_%s\" \"d%d\" {\n%s\n}\noutput \"o%[2]d\" { value = join(\" \", %[4]s) }\n",
			tc.kind, i, tc.arguments, strings.ReplaceAll(tc.result, "D.", fmt.Sprintf("data.cloudless_%s.d%d.", tc.kind, i)))
	}
	w.Configure(config.String())
	plan := strings.Join(strings.Fields(w.Run("plan")), " ")
	for i, tc := range cases {
		if want := fmt.Sprintf("+ o%d = %q", i, tc.want); !strings.Contains(plan, want) {
			t.Errorf("cloudless_%s { %s }: the plan lacks %s", tc.kind, tc.arguments, want)
		}
	}
	if t.Failed() {
		t.Log(plan)
	}
	lists := []string{"clusters", "datacenters", "configurations", "images", "prices/vm", "clusters/resources"}
	for _, list := range lists {
		if n := c.Count("GET /v3/" + list); n != 1 {
			t.Errorf("%s was read %d times in one plan", list, n)
		}
	}
}

func TestDataSourceErrorsSayWhatToChoose(t *testing.T) {
	t.Parallel()
	type mistake struct{ kind, arguments, want string }
	_, w := stockedAccount(t)
	// The CLI reads nothing while validation fails, so each stage needs a plan of its own.
	for _, stage := range [][]mistake{{
		{"cluster", `region = "Germany"`, `two-letter code, such as "DE", but is "Germany"`},
		{"clusters", `names = [null]`, "null value"},
		{"ssh_key", `name = ""`, "set name, public_key or id"},
		{"ssh_key", `public_key = "~/.ssh/id_ed25519.pub"`, "is a file name"},
		{"vm_offers", `min_vcpu = -1`, "at least 0"},
		{"vm_estimate", estimateOfSize + "boot_disk { volume_gb = 10 }", "at least 25"},
	}, {
		{
			"cluster", `region = "us"`,
			`2 match region = "us"\. Add an argument that tells them apart: - name = "us-nyc-1".* - name = "us-sjc-1"`,
		},
		{"cluster", `region = "FR"`, `None matches region = "FR"\. Choose one of these: - name = "de-fra-1", region = "DE"`},
		{
			"vm_configuration", `slug = "small"`,
			`None matches slug = "small"\. Choose one of these: - slug = "cpu-regular-2vcpu-4gb"`,
		},
		{"default_image", `distribution = "ubuntu"`, `2 match distribution = "ubuntu".* slug = "ubuntu-22-04-x64"`},
		{"ssh_key", fmt.Sprintf("public_key = %q", testhost.NewKey(t).Public), `None matches public_key.* name = "laptop"`},
		{"vm_estimate", estimateOfSize + `boot_disk { image_id = "nixos" }`, `no image with the ID or slug "nixos"`},
		{"vm_estimate", estimateOfSize + "data_disk {}", "Set volume_gb for a new disk"},
		{
			"vm_estimate", estimateOfSize + strings.Repeat("network_interface { type = \"public\" }\n", 2),
			"at most one public interface",
		},
		{
			"vm_estimate", "cluster_id = local.cluster\n configuration_id = local.unpriced",
			"priceUnavailable.*cloudless_vm_offers",
		},
	}} {
		var config strings.Builder
		for i, m := range stage {
			fmt.Fprintf(&config, "data \"cloudless_%s\" \"d%d\" {\n%s\n}\n", m.kind, i, m.arguments)
		}
		w.Configure(config.String())
		out := w.Fail("plan")
		for _, m := range stage {
			if !regexp.MustCompile(m.want).MatchString(out) {
				t.Errorf("cloudless_%s { %s }: no error matches %s in\n%s", m.kind, m.arguments, m.want, out)
			}
		}
	}
}

func TestDataSourceExamplesPlan(t *testing.T) {
	t.Parallel()
	c, w := stockedAccount(t)
	c.Stock()
	examples, err := filepath.Glob(
		filepath.Join(testenv.Root(t), "examples", "data-sources", "cloudless_*", "data-source.tf"))
	testenv.Must(t, err)
	var config strings.Builder
	for _, example := range examples {
		if name := filepath.Base(filepath.Dir(example)); !strings.Contains(name, "nixos") {
			text, err := os.ReadFile(example)
			testenv.Must(t, err)
			w.Write(filepath.Join(name, "main.tf"), tftest.RequiredProviders+string(text))
			fmt.Fprintf(&config, "module %q { source = \"./%[1]s\" }\n", name)
		}
	}
	w.Configure(config.String())
	if out := w.Run("plan"); strings.Count(config.String(), "module") != 20 || strings.Contains(out, "Warning") {
		t.Errorf("want twenty examples and no warning:\n%s%s", &config, out)
	}
}

func TestDataSourcesAnswerUnderTheLaterAPI(t *testing.T) {
	t.Parallel()
	c := sandboxtest.Start(t, sandboxtest.Options{LaterAPI: true})
	c.EditCatalog(func(c *sandbox.Catalog) {
		c.Sizes = c.Sizes[:1]
		c.Clusters[1].MaxVolumeGB = 24
		c.Clusters[2].OutOfAddresses = true
		c.Clusters[3].Country = ""
	})
	w := tftest.NewWorkspace(t, c.Env()...)
	w.Configure(`
		data "cloudless_cluster" "de" { region = "de" }
		data "cloudless_vm_offers" "reachable" {}
		data "cloudless_vm_offers" "all" {
		  public_ip = false
		  disk_gb   = 0
		}
		data "cloudless_vm_estimate" "de" {
		  cluster_id       = data.cloudless_cluster.de.id
		  configuration_id = data.cloudless_vm_offers.all.offers[0].configuration_id
		}
		output "city" { value = "${data.cloudless_cluster.de.city_code} ${data.cloudless_cluster.de.dc_tier == null}" }
		output "reachable" { value = join(" ", data.cloudless_vm_offers.reachable.offers[*].city_code) }
		output "all" { value = join(" ", data.cloudless_vm_offers.all.offers[*].city_code) }
		output "cost" { value = data.cloudless_vm_estimate.de.monthly_total }`)
	plan := strings.Join(strings.Fields(w.Run("plan")), " ")
	for _, want := range []string{
		`city = "FRA true"`, `reachable = "FRA SJC"`, `all = "WAW FRA NYC SJC"`, `cost = "12.7385"`,
		"does not say where the cluster us-sjc-1 is",
	} {
		if !strings.Contains(plan, want) {
			t.Errorf("the plan lacks %s:\n%s", want, plan)
		}
	}
}
