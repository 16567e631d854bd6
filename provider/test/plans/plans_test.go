// Package plans_test checks that no argument is ignored. It walks the schema of every resource, changes one
// configurable attribute at a time in a resource that is in state, and expects another plan than without the change.
package plans_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// plansNothing lists the changes that rightly plan nothing, as "RESOURCE.ATTRIBUTE", with the reason.
var plansNothing = map[string]string{
	"deployment.secrets.content_wo":            "Terraform keeps no write-only value; content_wo_version stands for it",
	"deployment.derivation":                    howToBuild,
	"deployment.derivation_from.flake":         howToBuild,
	"deployment.derivation_from.values":        howToBuild,
	"deployment.derivation_from.nix_arguments": howToBuild,
	"deployment.build_on_target":               howToBuild,
	"install.derivation":                       howToBuild,
	"install.derivation_from.flake":            howToBuild,
	"install.derivation_from.values":           howToBuild,
	"install.derivation_from.nix_arguments":    howToBuild,
	"install.build_on_target":                  howToBuild,
	"install.disk_script_derivation":           howToBuild,
	"custom-vm.network_interface.address_type": "V4, which it has, is the only value that passes validation",
	"vm.keep_boot_disk":                        "it says how a later change is made",
	"custom-vm.keep_boot_disk":                 "it says how a later change is made",
	"catalog-disk.boot_mode":                   "a catalog image brings its own",
	"vm.boot_disk.boot_mode":                   "a catalog image brings its own",
}

const howToBuild = "it says how a system is built, and not which one a host is to run"

const (
	otherID     = "11111111-1111-4111-8111-111111111111"
	system      = "/nix/store/00000000000000000000000000000000-nixos-system-one"
	otherSystem = "/nix/store/11111111111111111111111111111111-nixos-system-two"
)

// newValues has the value to change an attribute to, by its last name, where one that only fits its type will not do.
var newValues = map[string]any{
	"public_key": strings.Replace(plugintest.PublicKey, "Hh8g", "Hh8h", 1),
	"image_id":   otherID,
	"os_image":   "debian-12-x64",
	"ports":      "80",
	"cidr":       "192.0.2.0/24",
	"system":     otherSystem,
	// These default to true.
	"enable_external": false,
	"rollback":        false,
	"enabled":         false,
}

// rented is applied to a sandbox, and refreshed before the plans.
func rented() plugintest.Stack {
	const (
		rule  = `[{"protocol": "tcp", "ports": "22", "security_group_id": "${group.id}"}]`
		image = `"os_image": "https://example.org/a.img"`
	)
	return plugintest.Stack{
		{
			Type: "cloudless_ssh_key", Name: "key",
			Config: `{"name": "key", "public_key": "` + plugintest.PublicKey + `"}`,
		},
		plugintest.InCluster("vpc", "vpc"),
		plugintest.InCluster("subnet", "subnet", `"vpc_id": "${vpc.id}", "egress": true, "is_default": false`),
		plugintest.InCluster("security_group", "group", `"vpc_id": "${vpc.id}"`),
		plugintest.InCluster("security_group", "rules", `"vpc_id": "${vpc.id}"`,
			`"ingress_mode": "allow_listed", "egress_mode": "allow_listed", "ingress": `+rule, `"egress": `+rule),
		plugintest.InCluster("security_group", "shared", `"vpc_id": "${vpc.id}", "ingress_mode": "external"`),
		{
			Type: "cloudless_security_group_ingress", Name: "ingress",
			Config: `{"security_group_id": "${shared.id}", "ingress_mode": "allow_listed", "ingress": ` + rule + `}`,
		},
		plugintest.InCluster("storage", "disk", `"volume_gb": 1`),
		plugintest.InCluster("storage", "catalog-disk", `"volume_gb": 25, "image_id": "${image}"`),
		plugintest.InCluster("storage", "custom-disk", `"volume_gb": 25`, image),
		plugintest.InCluster("public_ip", "ip"),
		plugintest.VM("vm", plugintest.InlineBoot,
			`"network_interface": [{"type": "private", "subnet_id": "${subnet.id}", "default": true}]`),
		plugintest.VM("custom-vm", `"boot_disk": {"volume_gb": 25, `+image+`}`,
			`"network_interface": [{"type": "public", "default": true}, {"type": "private"}]`),
		{
			Type: "cloudless_vm_public_ip_attachment", Name: "address",
			Config: `{"vm_id": "${vm.id}", "public_ip_id": "${ip.id}"}`,
		},
		{
			Type: "cloudless_security_group_attachment", Name: "firewall",
			Config: `{"network_interface_id": "${vm.network_interface_ids.0}", "security_group_id": "${group.id}"}`,
		},
	}
}

// assumed would need a host to be applied, so its state is its configuration.
var assumed = plugintest.Stack{
	{Type: "cloudless_ssh_ports", Name: "ports", Config: `{"host": "host.invalid", "port": 22}`},
	{Type: "cloudless_nixos_data_disks", Name: "disks", Config: `{"host": "host.invalid",
		"disks": {"pg": {"id": "22222222-2222-4222-8222-222222222222", "size_gb": 1}}}`},
	{Type: "cloudless_nixos_install", Name: "install", Config: `{"host": "host.invalid", "system": "` + system + `",
		"disk_script": "` + system + `", "ssh": {"config_file": "none"}}`},
	{
		Type: "cloudless_nixos_deployment", Name: "deployment",
		Config: `{"host": "host.invalid", "system": "` + system + `",
		"substitute_on_target": true, "ssh": {"config_file": "none"}, "initial_ssh": {}, "nixos_rebuild": {},
		"rollout": {"group": "app"}, "hooks": {"before": [{"command": "true"}], "after": [{"command": "true"}]},
		"health_checks": [{"command": "true"}], "secrets": {"a": {"content_wo": "x", "content_wo_version": "1"}}}`,
	},
}

func TestEveryResourceIsCovered(t *testing.T) {
	for name := range plugintest.Schemas() {
		hasType := func(r plugintest.Resource) bool { return r.Type == name }
		if !slices.ContainsFunc(append(rented(), assumed...), hasType) {
			t.Errorf("%s is in neither stack", name)
		}
	}
}

func TestEveryArgumentOfACloudResourceShowsInThePlan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := plugintest.New(t, sandboxtest.New(t, sandboxtest.Options{}))
		testenv.Must(t, driver.Apply(t.Context(), rented()))
		if changes, err := driver.Plan(t.Context(), rented()); len(changes) > 0 || err != nil {
			t.Fatalf("without a change the plan is %v, with the error %v", changes, err)
		}
		changeEachArgument(t, driver.Planner(t.Context(), true), rented())
	})
}

func TestEveryArgumentOfANixOSResourceShowsInThePlan(t *testing.T) {
	// With no Nix to ask, a system that the host may substitute is taken as it is named.
	t.Setenv("PATH", t.TempDir())
	driver := plugintest.New(t, sandboxtest.New(t, sandboxtest.Options{}))
	for _, resource := range assumed {
		driver.Assume(resource)
	}
	// Within one run, a deployment whose rollout has changed would disagree with its earlier self.
	planInNewRun := func(resource plugintest.Resource) (tftypes.Value, error) {
		return driver.Planner(t.Context(), false)(resource)
	}
	changeEachArgument(t, planInNewRun, assumed)
}

func changeEachArgument(t *testing.T, plan func(plugintest.Resource) (tftypes.Value, error), stack plugintest.Stack) {
	for _, resource := range stack {
		unchanged, err := plan(resource)
		if err != nil || unchanged.IsNull() {
			t.Fatalf("without a change %s is replaced or fails: %v", resource.Name, err)
		}
		arguments := argumentsOf(plugintest.Schemas()[resource.Type].Block)
		for _, a := range arguments {
			var config map[string]any
			testenv.Must(t, json.Unmarshal([]byte(resource.Config), &config))
			a.change(config)
			encoded, err := json.Marshal(config)
			testenv.Must(t, err)
			planned, err := plan(plugintest.Resource{Type: resource.Type, Name: resource.Name, Config: string(encoded)})

			name := resource.Name + "." + a.String()
			switch reason, listed := plansNothing[name]; {
			case err != nil:
				t.Errorf("%s needs an entry in newValues: %v", name, err)
			case planned.Equal(unchanged) && !listed:
				t.Errorf("a change of %s plans nothing; if the new value is its default, add another to newValues",
					name)
			case !planned.Equal(unchanged) && listed:
				t.Errorf("a change of %s shows in the plan, but is listed: %s", name, reason)
			}
		}
		t.Logf("%s: %d arguments", resource.Name, len(arguments))
	}
}

// An argument is a configurable attribute: the steps that lead to it, of which the last is its own.
type argument []step

type step struct {
	name      string
	valueType tftypes.Type
}

func (a argument) String() string {
	var names []string
	for _, s := range a {
		names = append(names, s.name)
	}
	return strings.Join(names, ".")
}

func argumentsOf(block *tfprotov6.SchemaBlock) []argument {
	var all []argument
	under := func(parent step, nested *tfprotov6.SchemaBlock) {
		for _, a := range argumentsOf(nested) {
			all = append(all, append(argument{parent}, a...))
		}
	}
	for _, a := range block.Attributes {
		switch own := (step{a.Name, a.ValueType()}); {
		case !a.Required && !a.Optional:
		case a.NestedType != nil:
			under(own, &tfprotov6.SchemaBlock{Attributes: a.NestedType.Attributes})
		default:
			all = append(all, argument{own})
		}
	}
	for _, b := range block.BlockTypes {
		under(step{b.TypeName, b.ValueType()}, b.Block)
	}
	return all
}

// change gives the argument another value in a JSON object. In a collection of objects it changes the first.
func (a argument) change(object map[string]any) {
	name := a[0].name
	if len(a) == 1 {
		object[name] = cmp.Or(newValues[name], anotherValue(a[0].valueType, object[name]))
		return
	}
	child := map[string]any{}
	switch value := object[name].(type) {
	case []any:
		child = value[0].(map[string]any)
	case map[string]any:
		child = value
		if a[0].valueType.Is(tftypes.Map{}) {
			child = value[slices.Min(slices.Collect(maps.Keys(value)))].(map[string]any)
		}
	default:
		object[name] = holding(a[0].valueType, child)
	}
	a[1:].change(child)
}

// holding returns a value of the type that is, or has as its one element, the given one.
func holding(t tftypes.Type, element any) any {
	switch t.(type) {
	case tftypes.List, tftypes.Set:
		return []any{element}
	case tftypes.Map:
		return map[string]any{"new": element}
	}
	return element
}

// anotherValue returns a value of the type that differs from the old one, which may be nil.
func anotherValue(t tftypes.Type, old any) any {
	switch t := t.(type) {
	case tftypes.List:
		return holding(t, anotherValue(t.ElementType, nil))
	case tftypes.Set:
		return holding(t, anotherValue(t.ElementType, nil))
	case tftypes.Map:
		return holding(t, anotherValue(t.ElementType, nil))
	}
	switch {
	case t.Is(tftypes.Bool):
		return old != true
	case t.Is(tftypes.Number):
		number, _ := old.(float64)
		return number + 1
	case t.Is(tftypes.DynamicPseudoType):
		return map[string]any{"type": []any{"map", "string"}, "value": map[string]any{"new": "value"}}
	}
	return otherID
}
