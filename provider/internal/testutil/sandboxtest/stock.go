package sandboxtest

import (
	"fmt"
	"net/http"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

const stockKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"

// Create makes an object under a path such as "vpcs", and returns its ID once it is ready. The body is a format.
func (c *Cloud) Create(path, body string, args ...any) string {
	c.t.Helper()
	id := c.Do(http.MethodPost, "/v3/"+path, fmt.Sprintf(body, args...))["id"].(string)
	if path == "vms" {
		c.Do(http.MethodPost, "/v3/vms/"+id+"/provision", "")
		c.Await(id, "launched")
	} else {
		c.Await(id, "ready")
	}
	return id
}

// Stock fills the account as someone without Terraform might have:
//
//   - the VPC backend, with the subnet apps and the groups web and closed
//   - the key deploy
//   - the VM web, with web-boot, the disk postgres, the address web-ip, the group web and user data
//   - the VM 2nd, private and at a static address, with 2nd-boot, which was made from a URL
//   - the replicated disk spare and the address mail, which no VM has
//   - the draft VM unfinished, with a draft of a boot disk
func (c *Cloud) Stock() {
	c.t.Helper()
	catalog := sandbox.DefaultCatalog()
	cluster, size, image := catalog.Clusters[0].ID(), catalog.Sizes[0].ID(), catalog.Images[0].ID()

	vpc := c.Create("vpcs", `{"name":"backend","clusterId":%q}`, cluster)
	subnet := c.Create("vpcs/"+vpc+"/subnets", `{"name":"apps","ipv4Cidr":"10.20.0.0/24"}`)
	closed := c.Create("security-groups", `{"name":"closed","vpcId":%q,"ingressRules":[]}`, vpc)
	group := c.Create("security-groups", `{"name":"web","vpcId":%q,"ingressRules":[
		{"type":"ipv4","protocolKind":{"tcp":{"ports":{"exact":{"value":443}}}},"remote":{"address":"0.0.0.0/0"}},
		{"type":"ipv6","protocolKind":"icmp","remote":{"address":"::/0"}},
		{"type":"ipv4","protocolKind":{"udp":{"ports":{"range":{"min":80,"max":89}}}},"remote":{"securityGroup":%q}}
	]}`, vpc, closed)
	key := c.Create("ssh-keys", `{"name":"deploy","publicKey":%q}`, stockKey)

	const disk = `{"name":%q,"clusterId":%q,"storageType":"NVME","volumeGb":%d,"replicated":%t}`
	postgres := c.Create("storages", disk, "postgres", cluster, 40, false)
	c.Create("storages", disk, "spare", catalog.Clusters[2].ID(), 10, true)
	c.Create("public-ips", `{"name":"mail","clusterId":%q,"addressType":"V4"}`, cluster)

	vm := func(name, source string) string {
		return fmt.Sprintf(`"name":%q,"clusterId":%q,"configurationId":%q,"sshKeyIds":[%q],`+
			`"bootDisk":{"kind":"new","volumeGb":25,"source":%s}`, name, cluster, size, key, source)
	}
	fromCatalog := fmt.Sprintf(`{"type":"catalog","imageId":%q}`, image)
	c.Create("vms", `{%s,"cloudInit":"#cloud-config\n","dataDisks":[{"kind":"existing","storageId":%q}],"interfaces":[
		{"kind":"private","subnetId":%q,"default":true},
		{"kind":"public","addressType":"V4","securityGroupId":%q,"default":false}
	]}`, vm("web", fromCatalog), postgres, subnet, group)
	c.Create("vms", `{%s,"interfaces":[{"kind":"private","subnetId":%q,"staticIps":["10.20.0.50"],"default":true}]}`,
		vm("2nd", `{"type":"http","url":"https://images.example.org/nixos.qcow2","bootMode":"EFI"}`), subnet)
	c.Await(c.Find(sandbox.KindPublicIP, "web-ip").ID, "ready")
	c.Do(http.MethodPost, "/v3/vms", "{"+vm("unfinished", fromCatalog)+"}")
}
