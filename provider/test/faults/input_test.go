package faults_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
)

func TestBadInputNamesTheAttributeAndTheRule(t *testing.T) {
	t.Parallel()
	key := func(text string) plugintest.Resource {
		return plugintest.Resource{
			Type:   "cloudless_ssh_key",
			Config: fmt.Sprintf(`{"name": "key", "public_key": %q}`, text),
		}
	}
	image := func(url string) plugintest.Resource {
		return plugintest.InCluster("storage", "disk", `"volume_gb": 25, "os_image": "`+url+`"`)
	}
	rule := func(members string) plugintest.Resource {
		return plugintest.InCluster("security_group", "group",
			`"ingress_mode": "allow_listed", "ingress": [{`+members+`}]`)
	}
	nics := func(blocks string) plugintest.Resource {
		return plugintest.VM("web", plugintest.InlineBoot, `"network_interface": [`+blocks+`]`)
	}
	for want, resource := range map[string]plugintest.Resource{
		"Invalid name: .*lower-case":         plugintest.InCluster("vpc", "My_VPC"),
		"Invalid name: .*1 to 25":            plugintest.InCluster("vpc", strings.Repeat("a", 26)),
		"egress = false":                     plugintest.InCluster("vpc", "vpc", `"enable_external": false`),
		"volume_gb value must be at least 1": plugintest.InCluster("storage", "disk", `"volume_gb": -5`),
		"Missing boot_disk:":                 plugintest.VM("web"),
		"Missing boot_disk.os_image":         plugintest.VM("web", `"boot_disk": {"volume_gb": 25}`),
		"cloud_init: .*16384 bytes.*16386": plugintest.VM("web", plugintest.InlineBoot,
			`"cloud_init": "`+strings.Repeat("é", 8193)+`"`),
		`ssh_key_ids\[0\]: .*UUID`: plugintest.VM("web", plugintest.InlineBoot, `"ssh_key_ids": ["laptop"]`),
		"public_key: This is a private key": key(
			"-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET\n-----END OPENSSH PRIVATE KEY-----\n"),
		"public_key: This is not an OpenSSH": key("ssh-ed25519 SECRET"),
		"os_image: .*https://":               image("http://example.org/a.img"),
		"os_image: .*no credentials":         image("https://me:SECRET@example.org/a.img"),
		"os_image: .*must end in":            image("https://example.org/a.iso?token=SECRET"),
		`ingress\[0\].ports: .*65535`:        rule(`"protocol": "tcp", "ports": "65536", "cidr": "::/0"`),
		`ingress\[0\].cidr: .*CIDR`:          rule(`"protocol": "tcp", "cidr": "10.0.0.1"`),
		"has no ports":                       rule(`"protocol": "icmp", "ports": "1", "cidr": "::/0"`),
		"exactly one of cidr":                rule(`"protocol": "tcp"`),
		"at least one egress block": plugintest.InCluster("security_group", "group",
			`"egress_mode": "allow_listed"`),
		`network_interface\[1\].type: .*public`: nics(`{"type": "public"}, {"type": "public"}`),
		"joins each subnet once":                nics(`{"type": "private"}, {"type": "private"}`),
	} {
		got := fmt.Sprint(plugintest.Validate(t, resource))
		if !regexp.MustCompile(want).MatchString(got) || strings.Contains(got, "SECRET") {
			t.Errorf("got %q, want a match of %q and no secret", got, want)
		}
	}
}
