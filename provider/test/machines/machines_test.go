//go:build vm && linux && amd64

package machines

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const (
	publicNIC = `{"kind":"public","addressType":"V4","default":true}`
	// diskSizes prints the size of each disk in gigabytes, in the guest's order. The seed has 0.
	diskSizes = `for size in /sys/block/vd*/size; do echo $(($(cat $size) >> 21)); done`
)

func (c cloud) dataDisk(name string, gigabytes int) string {
	c.t.Helper()
	return c.create(`storages {"clusterId":%q,"name":%q,"storageType":"NVME","volumeGb":%d,"replicated":false}`,
		cluster, name, gigabytes)
}

// The steps share two machines, since a boot costs more than any of them.
func TestTwoMachines(t *testing.T) {
	image := buildImage(t)
	c := newCloud(t, false, machine.Options{
		Images:        map[string]string{biosURL: image},
		ClientAddress: netip.MustParseAddr("198.51.100.7"),
		Ports:         []uint16{8080},
	})
	key := testhost.NewKey(t)
	c.call(`POST ssh-keys {"name":"me","publicKey":%q}`, key.Public)
	vpc := c.create(`vpcs {"clusterId":%q,"name":"net"}`, cluster)
	front := c.create(`vpcs/%s/subnets {"name":"front","ipv4Cidr":"10.1.0.0/24"}`, vpc)
	back := c.create(`vpcs/%s/subnets {"name":"back","ipv4Cidr":"10.2.0.0/24"}`, vpc)
	ssh := tcpRule(22, from("198.51.100.0/24"))
	outer := c.create(`security-groups {"vpcId":%q,"name":"outer","ingressRules":[%s]}`, vpc, ssh)
	webs := c.create(`security-groups {"vpcId":%q,"name":"webs"}`, vpc)
	inner := c.create(`security-groups {"vpcId":%q,"name":"inner","ingressRules":[%s]}`,
		vpc, tcpRule(22, fmt.Sprintf(`{"securityGroup":%q}`, webs)))
	data := c.dataDisk("data", 3)

	web := c.rent("web", `"bootDisk":%s,"cloudInit":"#!/bin/sh\necho é",
		"dataDisks":[{"kind":"existing","storageId":%q}],
		"interfaces":[{"kind":"public","addressType":"V4","default":true,"securityGroupId":%q},
		{"kind":"private","subnetId":%q,"securityGroupId":%q}]`, biosDisk, data, outer, front, webs)
	db := c.rent("db", `"bootDisk":%s,"interfaces":[{"kind":"private","subnetId":%q,"securityGroupId":%q}]`,
		biosDisk, back, inner)
	web.awaitBoot()
	db.awaitBoot()
	// onDB runs a script on the VM without a public IP, as through a jump host: at the sandbox's SSH port.
	onDB := func(script string) string {
		return fmt.Sprintf("echo '%s; exit' | nc -w 20 10.2.0.2 %d", script, c.Guests.Port())
	}

	t.Log("the guest has its size, its disks and its seed")
	web.expect("nproc; awk '/MemTotal/ { print int($2 / 1048576 + 0.5) }' /proc/meminfo", "2 2")
	web.expect(diskSizes+"; ls /sys/firmware | grep -c efi", "25 3 0 0")
	web.expect("cat /seed/user-data", "#!/bin/sh echo é")
	web.expect("dd if=/dev/vdc bs=1 skip=32808 count=6 2>/dev/null", "cidata") // the label's place in ISO 9660
	const metaData = `{"instance-id":%q,"local-hostname":"web","public-keys":[%q]}`
	web.expect("cat /seed/meta-data", fmt.Sprintf(metaData, web.id, strings.TrimSpace(key.Public)))

	t.Log("subnets of a VPC reach each other, as far as their groups allow")
	web.expect("cat /tmp/eth0.router /tmp/eth1.router; ip route add 10.2.0.0/24 via 10.1.0.1", "198.18.0.1 10.1.0.1")
	web.expect(onDB("cut -d , -f 2 /seed/meta-data"), `"local-hostname":"db"`)
	web.expect("echo 'echo open; exit' | nc -w 2 10.2.0.2 80 2>/dev/null", "")
	web.expect(onDB("ping -c 1 -W 20 10.1.0.2 | grep -c ttl"), "1")

	t.Log("rules change without a restart")
	web.awaitClosed(8080)
	c.call(`PATCH security-groups/%s {"ingressRules":{"type":"allow","rules":[%s,%s,%s]}}`,
		outer, ssh, tcpRule(80, from("0.0.0.0/0")), tcpRule(8080, from("0.0.0.0/0")))
	web.awaitOpen(8080)
	web.awaitOpen(10080)
	c.call(`PATCH security-groups/%s {"ingressRules":{"type":"allow","rules":[%s,%s]}}`,
		outer, ssh, tcpRule(8080, from("192.0.2.0/24")))
	web.awaitClosed(8080)
	web.awaitClosed(10080)

	t.Log("a reply that leaves by the wrong interface is lost")
	web.runLast("ip route replace default via 10.1.0.1 && echo guest: wrong route")
	testhost.Eventually(t, "the change of route", func() bool { return web.printed("guest: wrong route") == 1 })
	if out, err := web.try(c.Guests.Port(), silence, "echo answered"); !os.IsTimeout(err) {
		t.Errorf("got %q, %v", out, err)
	}

	t.Log("a restart cuts the power")
	web.change("POST", "restart")
	web.awaitBoot()
	if web.printed("guest: powering off") != 0 {
		t.Error("the guest was asked to power off")
	}

	t.Log("a disk grows, and moves to another running machine with its contents")
	web.run("ip route add 10.2.0.0/24 via 10.1.0.1; echo kept | dd of=/dev/vdb conv=fsync")
	c.call(`PATCH storages/%s {"volumeGb":4}`, data)
	web.eventually(diskSizes, "25 4 0")
	web.change("DELETE", "storages/%s", data)
	db.change("POST", "storages %q", data)
	web.eventually(diskSizes, "25 0")
	web.eventually(onDB("head -n 1 /dev/vdc"), "kept")

	t.Log("a new interface takes an orderly reboot")
	db.change("POST", `interfaces {"kind":{"public":{"addressType":"V4"}}}`)
	db.awaitBoot()
	web.expect(onDB("ls /sys/class/net"), "eth0 eth1 lo")
	if db.printed("guest: powering off") != 1 || web.printed("guest: ready") != web.boots {
		t.Error("want one shutdown of db, and no other boot of web")
	}

	t.Log("a deleted disk frees its file")
	c.call("POST vms/%s/terminate", db.id)
	c.Await(db.id, "")
	file := filepath.Join(c.Guests.Disk(""), data+".qcow2")
	_, err := os.Stat(file)
	testenv.Must(t, err)
	c.call("DELETE storages/%s", data)
	testhost.Eventually(t, "the removal of "+file, func() bool {
		_, err := os.Stat(file)
		return os.IsNotExist(err)
	})
}

func TestStrictReading(t *testing.T) {
	image := buildImage(t)
	shell(t, filepath.Dir(image), "qemu-img convert -O qcow2 disk.raw disk.qcow2; cp disk.qcow2 original")
	c := newCloud(t, true, machine.Options{Images: map[string]string{biosURL: filepath.Dir(image) + "/disk.qcow2"}})
	v := c.rent("first", `"bootDisk":%s,"interfaces":[%s],
		"dataDisks":[{"kind":"new","volumeGb":1},{"kind":"new","volumeGb":2}]`, biosDisk, publicNIC)
	v.awaitBoot()
	v.expect(diskSizes, "25 2 0 1")

	t.Log("a soft reboot shuts the guest down, and leaves a new disk waiting")
	v.change("POST", "storages %q", c.dataDisk("third", 3))
	v.change("POST", "softreboot")
	v.awaitBoot()
	v.expect(diskSizes, "25 2 0 1")
	if v.printed("guest: powering off") != 1 {
		t.Error("the guest was not asked to power off")
	}

	t.Log("a restart brings the disk, in another order")
	v.change("POST", "restart")
	v.awaitBoot()
	v.expect(diskSizes, "25 0 1 2 3")

	t.Log("the boot disk keeps its contents on another VM, and the image is left alone")
	v.run("echo kept | dd of=/dev/vda bs=1M seek=31 conv=fsync")
	boot := c.call("GET vms/%s", v.id)["bootDiskId"]
	c.call("POST vms/%s/terminate", v.id)
	c.Await(v.id, "")
	next := c.rent("second", `"bootDisk":{"kind":"existing","storageId":%q},"interfaces":[%s]`, boot, publicNIC)
	next.awaitBoot()
	next.expect("dd if=/dev/vda bs=1M skip=31 count=1 2>/dev/null | head -n 1", "kept")
	shell(t, filepath.Dir(image), "cmp disk.qcow2 original")

	t.Log("a guest that reboots or powers off comes back")
	for _, command := range []string{"reboot", "poweroff"} {
		next.runLast(command + " -f")
		next.awaitBoot()
		next.expect("echo back", "back")
	}
}

func TestACompressedImageBootsByEFI(t *testing.T) {
	image := buildImage(t)
	shell(t, filepath.Dir(image), "busybox gzip -1 disk.raw")
	c := newCloud(t, false, machine.Options{Images: map[string]string{efiSlug: image + ".gz"}})
	v := c.rent("efi", `"interfaces":[%s]`, publicNIC)
	v.awaitBoot()
	v.expect("ls /sys/firmware | grep -c efi", "1")
}

func TestAVMWithoutAnImageFailsAndNamesIt(t *testing.T) {
	other := testenv.WriteFile(t, filepath.Join(t.TempDir(), "other.raw"), strings.Repeat("\x55\xaa", 256))
	testenv.Must(t, os.Truncate(other, 26<<30))
	c := newCloud(t, false, machine.Options{Images: map[string]string{efiSlug: other}})
	for fields, want := range map[string]string{
		`"bootDisk":` + biosDisk: "--image " + biosURL + "=FILE",
		`"sshKeyIds":[]`:         "holds 26.0 GB, and does not fit a boot disk of 25 GB",
	} {
		v := c.rent("lost", "%s", fields)
		c.Await(v.id, "failed")
		if got := fmt.Sprint(c.call("GET vms/%s", v.id)["failure"]); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
