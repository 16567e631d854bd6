package plugintest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// PublicKey is a well-formed key whose private half nobody has.
const PublicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"

// InlineBoot is the argument of a VM that makes its own boot disk.
const InlineBoot = `"boot_disk": {"volume_gb": 25, "image_id": "${image}"}`

// InCluster returns a resource in the sandbox's first cluster. The arguments are JSON members.
func InCluster(typeName, name string, arguments ...string) Resource {
	members := append([]string{`"cluster_id": "${cluster}"`, fmt.Sprintf(`"name": %q`, name)}, arguments...)
	return Resource{"cloudless_" + typeName, name, "{" + strings.Join(members, ", ") + "}"}
}

// VM returns a VM of the sandbox's first size.
func VM(name string, arguments ...string) Resource {
	return InCluster("vm", name, append([]string{`"configuration_id": "${size}"`}, arguments...)...)
}

// Server returns a VM with a data disk, and an address and the named security group attached to it.
func Server(name, group string) Stack {
	return Stack{
		InCluster("storage", name+"-disk", `"volume_gb": 1`),
		InCluster("public_ip", name+"-ip"),
		VM(name, InlineBoot, `"data_disk_ids": ["${`+name+`-disk.id}"]`),
		{
			"cloudless_vm_public_ip_attachment", name + "-address",
			`{"vm_id": "${` + name + `.id}", "public_ip_id": "${` + name + `-ip.id}"}`,
		},
		{
			"cloudless_security_group_attachment", name + "-firewall",
			`{"network_interface_id": "${` + name + `.network_interface_ids.0}",
				"security_group_id": "` + group + `"}`,
		},
	}
}

// ApplyFleet applies one security group and as many Servers as asked: five resources for each, and one more.
func ApplyFleet(t testing.TB, d *Driver, servers int) {
	stacks := []Stack{{InCluster("security_group", "group")}}
	testenv.Must(t, d.Apply(t.Context(), stacks...))
	for i := range servers {
		stacks = append(stacks, Server(fmt.Sprintf("vm%d", i), "${group.id}"))
	}
	testenv.Must(t, d.Apply(t.Context(), stacks...))
}
