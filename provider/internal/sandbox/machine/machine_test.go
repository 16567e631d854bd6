//go:build linux

package machine

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ulikunitz/xz"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/workdir"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// These tests start no machine. Those that do are in provider/test/machines.

func newHost(t *testing.T, options Options) (*Host, error) {
	t.Helper()
	dir, err := workdir.New()
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, dir.Close()) })
	return NewHost(t.Context(), options, dir, 40022)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func iface(last byte, addresses ...string) Interface {
	var i Interface
	i.MAC = net.HardwareAddr{2, 0, 0, 0, 0, last}
	for _, address := range addresses {
		i.Addresses = append(i.Addresses, netip.MustParsePrefix(address))
	}
	return i
}

func TestAccelAndEgressReachTheCommandLine(t *testing.T) {
	for _, tc := range []struct {
		options  Options
		accel    string
		restrict string
	}{
		{Options{}, "-accel kvm -accel tcg -name", "restrict=on"},
		{Options{Accel: "auto", Egress: true}, "-accel kvm -accel tcg -name", "restrict=off"},
		{Options{Accel: " TCG\r"}, "-accel tcg -name", "restrict=on"},
	} {
		h, err := newHost(t, tc.options)
		testenv.Must(t, err)
		line := strings.Join(h.arguments(Config{Interfaces: []Interface{iface(1)}}, nil), " ")
		if !strings.HasPrefix(line, tc.accel) || !strings.Contains(line, tc.restrict) {
			t.Errorf("%+v: %s", tc.options, line)
		}
	}
	_, err := newHost(t, Options{Accel: "kvm"})
	wantError(t, err, `CLOUDLESS_SANDBOX_ACCEL is "kvm", but must be auto or tcg`)
}

func TestAMissingProgramIsNamed(t *testing.T) {
	qemu, bin := testenv.Tool(t, qemuProgram), t.TempDir()
	t.Setenv("PATH", bin)
	_, err := NewHost(t.Context(), Options{}, nil, 0)
	wantError(t, err, "need qemu-system-x86_64")
	testenv.Must(t, os.Symlink(qemu, filepath.Join(bin, qemuProgram)))
	_, err = NewHost(t.Context(), Options{}, nil, 0)
	wantError(t, err, "need qemu-img")
}

func TestFirmwareIsInstalledAndWithoutSecureBoot(t *testing.T) {
	dir := t.TempDir()
	describe := func(name, architecture, feature string, installed bool) {
		code := filepath.Join(dir, name+".fd")
		if installed {
			testenv.WriteFile(t, code, "")
		}
		testenv.WriteFile(t, filepath.Join(dir, name+".json"), fmt.Sprintf(`{"interface-types":["uefi"],"features":[%q],
			"targets":[{"architecture":%q,"machines":["pc-q35-*"]}],
			"mapping":{"executable":{"filename":%q},"nvram-template":{"filename":%[3]q}}}`,
			feature, architecture, code))
	}
	describe("10-arm", "aarch64", "acpi-s3", true)
	describe("20-secure", "x86_64", "requires-smm", true)
	describe("30-removed", "x86_64", "acpi-s3", false)
	_, err := findFirmware([]string{dir})
	wantError(t, err, "OVMF, and nothing in "+dir)

	describe("40-plain", "x86_64", "acpi-s3", true)
	found, err := findFirmware([]string{filepath.Join(dir, "missing"), dir})
	if err != nil || filepath.Base(found.Mapping.Code.Filename) != "40-plain.fd" {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestCompressedImagesAreUnpackedWithHoles(t *testing.T) {
	content := slices.Concat(make([]byte, 510), []byte{0x55, 0xaa},
		make([]byte, 4<<20), []byte("middle"), make([]byte, 100_000))
	var gzipped, xzipped bytes.Buffer
	xzWriter, err := xz.NewWriter(&xzipped)
	testenv.Must(t, err)
	writers := map[*bytes.Buffer]io.WriteCloser{&gzipped: gzip.NewWriter(&gzipped), &xzipped: xzWriter}
	for packed, writer := range writers {
		_, err = writer.Write(content)
		testenv.Must(t, err)
		testenv.Must(t, writer.Close())

		file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "a, b:c.img"), packed.String())
		h, err := newHost(t, Options{Images: map[string]string{"slug": file}})
		testenv.Must(t, err)
		unpacked, err := os.ReadFile(h.images["slug"].path)
		testenv.Must(t, err)
		var info syscall.Stat_t
		testenv.Must(t, syscall.Stat(h.images["slug"].path, &info))
		if !bytes.Equal(unpacked, content) || info.Blocks*512 > 1<<20 {
			t.Errorf("%T: %d bytes in %d blocks", writer, len(unpacked), info.Blocks)
		}

		testenv.WriteFile(t, file, packed.String()[:packed.Len()/2])
		_, err = newHost(t, Options{Images: map[string]string{"slug": file}})
		wantError(t, err, "unexpected EOF")
	}
}

func TestUnusableImagesAreNamed(t *testing.T) {
	dir := t.TempDir()
	img := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, imageProgram), args...)
		cmd.Dir = dir
		testenv.Output(t, cmd)
	}
	img("create", "-f", "vmdk", "vmware.img", "1M")
	testenv.WriteFile(t, filepath.Join(dir, "empty.img"), "")
	testenv.WriteFile(t, filepath.Join(dir, "page.img"), "<html>Not found</html>")
	img("create", "-f", "qcow2", "blank.img", "1M")
	for name, want := range map[string]string{
		"missing.img": "the image for slug: stat " + dir + "/missing.img: no such file",
		"empty.img":   "empty.img is empty or not a file",
		".":           "is empty or not a file",
		"page.img":    "page.img has no partition table",
		"blank.img":   "blank.img has no partition table",
		"vmware.img":  "vmware.img is vmdk",
	} {
		_, err := newHost(t, Options{Images: map[string]string{"slug": filepath.Join(dir, name)}})
		wantError(t, err, want)
	}
}

func TestOnlyTheDefaultInterfaceGetsADefaultRoute(t *testing.T) {
	public, private := iface(1, "198.19.0.2/15"), iface(2, "10.1.0.2/24", "fd00:1::2/64")
	private.Routes = []netip.Prefix{netip.MustParsePrefix("10.2.0.7/24"), netip.MustParsePrefix("fd00:2::/64")}
	check := func(want string) {
		t.Helper()
		want = `{"ethernets":{` + strings.Join(strings.Fields(want), "") + `},"version":2}`
		if got := seedFiles(Config{Interfaces: []Interface{public, private}})["network-config"]; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}

	public.Default = true
	check(`"enp1s0": {"dhcp4": true, "match": {"macaddress": "02:00:00:00:00:01"}},
		"enp2s0": {"addresses": ["10.1.0.2/24", "fd00:1::2/64"], "match": {"macaddress": "02:00:00:00:00:02"},
			"routes": [{"to": "10.2.0.0/24", "via": "10.1.0.1"}, {"to": "fd00:2::/64", "via": "fd00:1::1"}]}`)

	public.Default, public.SourceRouted, private.Default = false, true, true
	check(`"enp1s0": {"addresses": ["198.19.0.2/15"], "match": {"macaddress": "02:00:00:00:00:01"},
			"routes": [{"metric": 4096, "table": 100, "to": "0.0.0.0/0", "via": "198.18.0.1"}],
			"routing-policy": [{"from": "198.19.0.2", "table": 100}]},
		"enp2s0": {"addresses": ["fd00:1::2/64"], "dhcp4": true, "match": {"macaddress": "02:00:00:00:00:02"},
			"routes": [{"to": "fd00:2::/64", "via": "fd00:1::1"}]}`)
}

func TestPublishedPorts(t *testing.T) {
	rule := func(protocol network.Protocol, first, last uint16) network.Rule {
		return network.Rule{Protocol: protocol, FirstPort: first, LastPort: last}
	}
	got := publishedPorts([]network.Rule{
		rule(network.TCP, 65534, 65535), rule(network.TCP, 0, 1), rule(network.TCP, 80, 80),
		rule(network.TCP, 0, 65535), rule(network.UDP, 53, 53), rule(network.All, 0, 0),
	}, []uint16{8080, 80})
	if want := []uint16{1, 80, 8080, 65534, 65535}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
