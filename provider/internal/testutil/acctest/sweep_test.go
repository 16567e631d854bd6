package acctest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/terraform"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

var cluster = sandbox.DefaultCatalog().Clusters[0].ID()

func create(c *sandboxtest.Cloud, path, status, body string, args ...any) string {
	id := c.Do("POST", "/v3/"+path, fmt.Sprintf(body, args...))["id"].(string)
	c.Await(id, status)
	return id
}

func createDisk(c *sandboxtest.Cloud, name string) string {
	return create(c, "storages", "ready",
		`{"name":%q,"clusterId":%q,"storageType":"NVME","volumeGb":1,"replicated":false}`, name, cluster)
}

// createEverything makes one of everything under a name, with a VM whose boot disk and address have other names.
func createEverything(t *testing.T, c *sandboxtest.Cloud, name, borrowedDisk string) {
	create(c, "ssh-keys", "ready", `{"name":%q,"publicKey":%q}`, name, testhost.NewKey(t).Public)
	vpc := create(c, "vpcs", "ready", `{"name":%q,"clusterId":%q}`, name, cluster)
	subnet := create(c, "vpcs/"+vpc+"/subnets", "ready", `{"name":%q,"ipv4Cidr":"10.0.0.0/24"}`, name)
	group := create(c, "security-groups", "ready", `{"name":%q,"vpcId":%q}`, name, vpc)
	create(c, "public-ips", "ready", `{"name":%q,"clusterId":%q,"addressType":"V4"}`, name, cluster)
	createDisk(c, name)
	create(c, "vms", "draft", `{"name":%q}`, name)

	vm := create(c, "vms", "draft", `{"name":"unnamed","dataDisks":[{"kind":"existing","storageId":%q}],"interfaces":[
		{"kind":"private","default":true,"subnetId":%q,"securityGroupId":%q},
		{"kind":"public","addressType":"V4"}]}`, borrowedDisk, subnet, group)
	c.Do("PATCH", "/v3/vms/"+vm, fmt.Sprintf(`{"name":%q}`, name))
	create(c, "vms/"+vm+"/provision", "launched", "")
}

func ids(c *sandboxtest.Cloud) (all []string) {
	for _, o := range c.Objects() {
		all = append(all, o.Name+" "+o.ID)
	}
	return all
}

func TestTheSweeperDeletesWhatTestsMadeAndNothingElse(t *testing.T) {
	for _, strict := range []bool{false, true} {
		t.Run(fmt.Sprint("strict=", strict), func(t *testing.T) {
			t.Parallel()
			c := sandboxtest.Start(t, sandboxtest.Options{Strict: strict})
			createEverything(t, c, "my-tf-acc-server", createDisk(c, "tf-accounts"))
			lent := createDisk(c, "lent")
			want := fmt.Sprint(ids(c))
			createEverything(t, c, Prefix+"abcd-web", lent)

			client, err := fluence.New(fluence.Config{Endpoint: c.URL, APIKey: sandboxtest.APIKey})
			testenv.Must(t, err)
			if _, err := Sweep(t.Context(), client, "my-"); err == nil {
				t.Error("a prefix of the user's was accepted")
			}
			deleted, err := Sweep(t.Context(), client, Prefix)
			if got := fmt.Sprint(ids(c)); err != nil || got != want || len(deleted) != 11 {
				t.Errorf("deleted %v with error %v\nleft %s\nwant %s", deleted, err, got, want)
			}
		})
	}
}

func TestALiveTestNoticesItsLeftoversAndSweepsThem(t *testing.T) {
	c := sandboxtest.Start(t, sandboxtest.Options{})
	t.Setenv("TF_ACC", "1")
	t.Setenv("FLUENCE_API_KEY", sandboxtest.APIKey)
	t.Setenv("FLUENCE_ENDPOINT", c.URL)
	createDisk(c, Prefix+"other-test")

	t.Run("live", func(t *testing.T) {
		target := Start(t, sandboxtest.Options{})
		state := &terraform.State{Modules: []*terraform.ModuleState{{Path: []string{"root"}}}}
		testenv.Must(t, target.CheckDestroy(state))

		createDisk(c, target.Name("data"))
		state.Modules[0].Resources = map[string]*terraform.ResourceState{"cloudless_vm.web": {
			Type: "cloudless_vm",
			Primary: &terraform.InstanceState{
				Attributes: map[string]string{"boot_disk_id": createDisk(c, "unnamed")},
			},
		}}
		if err := fmt.Sprint(target.CheckDestroy(state)); !strings.Contains(err,
			target.Name("data")) || !strings.Contains(err, "unnamed") {
			t.Errorf("CheckDestroy: %s", err)
		}
	})
	if left := ids(c); len(left) != 2 {
		t.Errorf("want the other test's disk and the unnamed one, have %v", left)
	}
}
