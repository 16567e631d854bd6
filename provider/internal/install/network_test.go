package install_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// These guests share this machine's network, so their interfaces are only files.
// provider/test/vm has the same steps on a machine with two real ones.

// netplanFile is in the form that netplan gives networkd.
const netplanFile = `[Match]
PermanentMACAddress=52:54:00:00:00:01
Name=eth0

[Network]
Address=198.51.100.7/32

[Route]
Gateway=198.51.100.1
GatewayOnLink=true
Table=100`

func (s *site) addInterface(settings string) {
	s.kernelFile("/sys/class/net/eth0/device/vendor", "0x1af4")
	s.kernelFile("/sys/class/net/eth0/ifindex", "2")
	s.kernelFile("/sys/class/net/eth0/address", "52:54:00:00:00:01")
	s.kernelFile("/run/systemd/netif/links/2", "NETWORK_FILE=/run/systemd/network/10-netplan-eth0.network")
	s.kernelFile("/run/systemd/network/10-netplan-eth0.network", settings)
}

func TestWorkingNetworkIsCarriedIntoTheFirstBoot(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.addInterface(netplanFile)
	s.host.Run(`mkdir -p /run/systemd/network/10-netplan-eth0.network.d /var/lib/cloud/data
		printf '[Link]\nMTUBytes=1400' >/run/systemd/network/10-netplan-eth0.network.d/mtu.conf
		echo vm-1 >/var/lib/cloud/data/instance-id`)
	s.mustInstall()

	want := "# instance-id: vm-1\n" + strings.Replace(netplanFile, "Name=eth0\n", "", 1) + "\n[Link]\nMTUBytes=1400"
	if got := s.host.Read("/etc/systemd/network/90-cloudless-525400000001.network"); !strings.HasSuffix(got, want) {
		t.Errorf("the installed system has\n%s\nwant\n%s", got, want)
	}

	// The NixOS module then chooses between that file and cloud-init's, at each boot.
	choose := testrepo.ReadFile(t, filepath.Join(testenv.Root(t), "nix", "nixos", "choose-network.sh"))
	const kept, cloudInits = "90-cloudless-525400000001.network", "10-cloud-init-eth0.network"
	for _, boot := range []struct{ instance, address, want string }{
		{"vm-1", "52:54:00:00:00:01", kept},
		{"iid-datasource-none", "52:54:00:00:00:01", kept},
		{"vm-1", "52:54:00:00:00:02", cloudInits + "\n" + kept},
		{"vm-2", "52:54:00:00:00:01", cloudInits},
		{"vm-1", "52:54:00:00:00:01", cloudInits},
	} {
		s.kernelFile("/sys/class/net/eth0/address", boot.address)
		got := s.host.Run(`echo "$1" >/var/lib/cloud/data/instance-id
			cd /etc/systemd/network; : >10-cloud-init-eth0.network; sh -c "$2"; ls`, boot.instance, choose)
		if got != boot.want {
			t.Errorf("on instance %s networkd gets %s, want %s", boot.instance, got, boot.want)
		}
	}
}

func TestNetworkWithVirtualDevicesIsNotCarried(t *testing.T) {
	s := newSite(t, testhost.System{})
	s.addInterface("[Network]\nBond=bond0")
	s.mustInstall()
	if got := s.host.Run("ls /etc/systemd/network 2>/dev/null || true"); got != "" {
		t.Errorf("the installed system has %s", got)
	}
}
