package operator

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const mixedState = `{"version": 4, "resources": [
  {"mode": "data", "type": "cloudless_cluster", "name": "main", "instances": [{"attributes": {}}]},
  {"module": "module.node[\"a\"]", "mode": "managed", "type": "cloudless_nixos_deployment", "name": "this",
   "instances": [
     {"index_key": 0, "attributes": {"host": "new", "ssh": null, "rollout": null}},
     {"index_key": 0, "deposed": "00000001", "attributes": {"host": "old"}}]},
  {"mode": "managed", "type": "cloudless_vm", "name": "none", "instances": []}
]}`

func TestStateHasEveryInstanceButOnlyCurrentDeploymentsAreHosts(t *testing.T) {
	resources, err := parseState([]byte("\uFEFF" + strings.ReplaceAll(mixedState, "\n", "\r\n")))
	testenv.Must(t, err)
	var addresses []string
	for _, resource := range resources {
		addresses = append(addresses, resource.Address)
	}
	const deployed = `module.node["a"].cloudless_nixos_deployment.this[0]`
	if want := []string{"data.cloudless_cluster.main", deployed, deployed}; !slices.Equal(addresses, want) {
		t.Errorf("got %q, want %q", addresses, want)
	}
	hosts, err := hostsOf(resources, access{})
	if err != nil || len(hosts) != 1 || hosts[0].Host != "new" {
		t.Errorf("got the hosts %v, and %v", hosts, err)
	}
}

func TestWhatIsNoStateIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		`resource "a" "b" {}`:                          "not a state file",
		`{"version": 4, "resources": [`:                "not a state file",
		`{"version": 3, "modules": []}`:                "of format 4",
		`{"format_version": "1.0", "values": {}}`:      "state pull",
		`{"encrypted_data": "AAAA", "serial": 1}`:      "encrypted",
		`{"version": 4, "resources": {"a": "secret"}}`: "not a state file",
	} {
		if _, err := parseState([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheHostsOfEveryReleasedStateHaveRoutesWithPinnedKeys(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(testenv.Root(t), "provider/test/state/testdata/*/*.json"))
	testenv.Must(t, err)
	found := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		testenv.Must(t, err)
		for _, h := range hostsInState(t, text) {
			found++
			if routes, err := h.routes(); err != nil || !strings.HasPrefix(routes.Main.HostKey, "ssh-") {
				t.Errorf("%s in %s has the key %q: %v", h.Address, file, routes.Main.HostKey, err)
			}
		}
	}
	if found == 0 {
		t.Fatal("no recorded state has a host")
	}
}

func TestTheFolderSaysWhichCLIReadsItsState(t *testing.T) {
	const (
		terraform = ".terraform/providers/registry.terraform.io/cloudless/x"
		tofu      = ".terraform/providers/registry.opentofu.org/cloudless/x"
	)
	for _, c := range []struct {
		files []string
		want  string
	}{
		{nil, "terraform tofu"},
		{[]string{terraform}, "terraform"},
		{[]string{tofu}, "tofu"},
		{[]string{terraform, "main.tofu"}, "tofu"},
		{[]string{terraform, tofu, ".terraform.lock.hcl"}, "tofu"},
	} {
		t.Chdir(t.TempDir())
		for _, file := range c.files {
			testenv.WriteFile(t, file, `provider "registry.opentofu.org/cloudless/cloudless" {}`)
		}
		if got := strings.Join(likelyCLIs(), " "); got != c.want {
			t.Errorf("with %q: got %s, want %s", c.files, got, c.want)
		}
	}
}

func TestAnAddressGivesItsKeyBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		key := rapid.StringOf(rapid.RuneFrom([]rune("aB .[]\"\\${}%\n\t\x1bé"))).Draw(r, "key")
		resources, err := parseState(stateWithHosts(stateHost{module: "module.m[1]", name: "this", key: key}))
		if err != nil || len(resources) != 1 {
			r.Fatalf("got %v, %v", resources, err)
		}
		steps, diags := hclsyntax.ParseTraversalAbs([]byte(resources[0].Address), "", hcl.InitialPos)
		if diags.HasErrors() {
			r.Fatalf("%s: %v", resources[0].Address, diags)
		}
		if last, _ := steps[len(steps)-1].(hcl.TraverseIndex); !last.Key.RawEquals(cty.StringVal(key)) {
			r.Fatalf("%s has the key %#v", resources[0].Address, last.Key)
		}
	})
}

func FuzzState(f *testing.F) {
	f.Add([]byte(mixedState))
	f.Add(exampleFleet())
	f.Fuzz(func(t *testing.T, text []byte) {
		resources, err := parseState(text)
		if err != nil {
			return
		}
		hosts, _ := hostsOf(resources, access{})
		for _, h := range hosts {
			if !slices.Contains(hostsNamed(hosts, h.Address), h) {
				t.Errorf("%q does not find its host", h.Address)
			}
		}
		if list := listHosts(hosts); strings.ContainsAny(list, "\x1b\r") {
			t.Errorf("the list of hosts can control a terminal: %q", list)
		}
	})
}
