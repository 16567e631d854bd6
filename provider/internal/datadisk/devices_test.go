package datadisk

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// printDevices writes devices as scripts/inspect.sh does.
func printDevices(devices []Device) string {
	var out strings.Builder
	for _, d := range devices {
		fmt.Fprintf(&out, "DISK=%s\nSECTORS=%d\nSEQUENCE=%s\n", d.Name, d.Bytes/sectorBytes, d.Sequence)
		if d.Boots {
			out.WriteString("MOUNT=/\n")
		}
		out.WriteString("MOUNT=/srv\n")
		for _, v := range d.Volumes {
			fmt.Fprintf(&out, "VOLUME=%s\nDEVNAME=/dev/%[1]s\nLABEL=%s\nUUID=%s\nTYPE=%s\nPTTYPE=%s\n",
				v.Name, v.Label, v.UUID, v.Type, v.Table)
		}
	}
	return out.String()
}

func TestDevicesAreReadAsPrinted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(DISK=)?[^\n]*`)
		var want []Device
		for range rapid.IntRange(0, 3).Draw(t, "devices") {
			d := Device{
				Name:     rapid.StringMatching(`[a-z][a-z0-9]{0,7}`).Draw(t, "name"),
				Sequence: rapid.StringMatching(`[0-9]{0,3}`).Draw(t, "sequence"),
				Bytes:    rapid.Int64Range(0, 1<<40).Draw(t, "sectors") * sectorBytes,
				Boots:    rapid.Bool().Draw(t, "boots"),
			}
			for i := range rapid.IntRange(0, 3).Draw(t, "volumes") {
				d.Volumes = append(d.Volumes, Volume{
					Name: fmt.Sprint(d.Name, i),
					Type: text.Draw(t, "type"), Table: text.Draw(t, "table"),
					UUID: text.Draw(t, "uuid"), Label: text.Draw(t, "label"),
				})
			}
			want = append(want, d)
		}
		if got, err := parseDevices(printDevices(want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
	})
}

func TestAStrangeListOfDevicesIsAnError(t *testing.T) {
	for _, output := range []string{
		"SECTORS=8", "DISK=../sda", "DISK=vda\nSECTORS=-8", "DISK=vda\nTYPE=ext4", "DISK=vda\nVOLUME=vda\nnoise",
	} {
		if devices, err := parseDevices(output); err == nil {
			t.Errorf("%q gave %+v", output, devices)
		}
	}
}

func FuzzParseDevices(f *testing.F) {
	f.Add(printDevices(otherDevices))
	f.Add("SANDBOX=1\n")
	f.Fuzz(func(t *testing.T, output string) {
		devices, err := parseDevices(output)
		if err != nil {
			return
		}
		if again, err := parseDevices(printDevices(devices)); err != nil || !reflect.DeepEqual(again, devices) {
			t.Errorf("%+v is read again as %+v, with the error %v", devices, again, err)
		}
	})
}
