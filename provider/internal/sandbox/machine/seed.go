package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine/network"
)

// vendorData makes cloud-init apply the network at every boot, so that an interface that was added later comes up.
// By default it does so only for a new instance ID, which would also replace the host keys.
const vendorData = "#cloud-config\nupdates:\n  network:\n    when: [boot-new-instance, boot]\n"

// An object is a JSON object. cloud-init reads YAML, of which JSON is a subset.
type object = map[string]any

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // the values are this package's own maps, strings and numbers
	}
	return string(text)
}

// seedFiles returns the files of cloud-init's NoCloud data source, by name.
func seedFiles(c Config) map[string]string {
	userData := c.UserData
	if userData == "" {
		userData = "#cloud-config\n{}\n"
	}
	keys := append([]string{}, c.AuthorizedKeys...)
	return map[string]string{
		"meta-data":      toJSON(object{"instance-id": c.ID, "local-hostname": c.Name, "public-keys": keys}),
		"user-data":      userData,
		"vendor-data":    vendorData,
		"network-config": toJSON(networkConfig(c.Interfaces)),
	}
}

// networkConfig gives the default interface its IPv4 address, and so the default route, by DHCP. The others are
// static, because not all of cloud-init's renderers can take a lease and leave out its route.
func networkConfig(interfaces []Interface) object {
	ethernets := object{}
	for i, iface := range interfaces {
		settings := object{"match": object{"macaddress": iface.MAC.String()}}
		var addresses []netip.Prefix
		var routes []object
		for _, address := range iface.Addresses {
			if iface.Default && address.Addr().Is4() {
				settings["dhcp4"] = true
				continue
			}
			addresses = append(addresses, address)
			for _, subnet := range iface.Routes {
				if subnet.Addr().Is4() == address.Addr().Is4() {
					routes = append(routes, object{"to": subnet.Masked(), "via": network.Gateway(address)})
				}
			}
		}
		if iface.SourceRouted {
			// A renderer that knows no tables puts the route in the main one, where the metric makes it lose.
			const table, metric = 100, 4096
			gateway := network.Gateway(iface.IPv4())
			routes = append(routes, object{"to": "0.0.0.0/0", "via": gateway, "table": table, "metric": metric})
			settings["routing-policy"] = []object{{"from": iface.IPv4().Addr(), "table": table}}
		}
		if addresses != nil {
			settings["addresses"] = addresses
		}
		if routes != nil {
			settings["routes"] = routes
		}
		ethernets[fmt.Sprintf("enp%ds0", i+1)] = settings
	}
	return object{"version": 2, "ethernets": ethernets}
}

// writeSeed writes the seed as KubeVirt does: an ISO 9660 image with the label "cidata".
func writeSeed(path string, c Config) error {
	// go-diskfs builds an image from a folder.
	folder, err := os.MkdirTemp(filepath.Dir(path), "seed-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	for name, content := range seedFiles(c) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			return err
		}
	}

	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	const blockSize, padding = 2048, 1 << 20
	iso, err := iso9660.Create(file.New(out, false), 0, 0, blockSize, folder)
	if err != nil {
		return err
	}
	if err := iso.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: "cidata"}); err != nil {
		return err
	}
	// Linux reads ahead of the last file, and the padding keeps that on the disk.
	info, err := out.Stat()
	if err != nil {
		return err
	}
	return errors.Join(out.Truncate((info.Size()/padding+1)*padding), out.Close())
}
