package fluence_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
)

func TestRulesSurviveTextAndTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.IntRange(0, 65535).Draw(t, "low")
		high := rapid.IntRange(low, 65535).Draw(t, "high")
		ports, err := fluence.ParsePorts(rapid.SampledFrom([]string{
			"", "all", strconv.Itoa(low),
			fmt.Sprint(low, "-", high),
		}).Draw(t, "ports"))
		if again, _ := fluence.ParsePorts(ports.String()); err != nil || again != ports {
			t.Fatalf("%v reads back as %v: %v", ports, again, err)
		}
		sent := fluence.Policy{Rules: []fluence.Rule{
			{Protocol: "icmp", CIDR: "10.0.0.1/8"},
			{Protocol: "udp", Ports: ports, CIDR: "::/0"},
		}}
		wire, err := json.Marshal(sent)
		var read fluence.Policy
		err = cmp.Or(err, json.Unmarshal(wire, &read))
		if err != nil || !read.Equal(sent) || read.Rules[1].Ports != ports {
			t.Fatalf("%v reads back as %v: %v", sent, read, err)
		}
	})
}

func TestAKeyIsTheSameHoweverItWasSaved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching("\ufeff? *").Draw(t, "before") + plugintest.PublicKey +
			rapid.StringMatching(`([ \t][a-z@ ]*)?(\r?\n)*`).Draw(t, "after")
		if material, _, err := fluence.ParsePublicKey(text); material != plugintest.PublicKey || !fluence.SameKey(text,
			material) {
			t.Fatalf("%q gave %q, %v", text, material, err)
		}
	})
}

func FuzzPortsAndKeys(f *testing.F) {
	for _, seed := range []string{"22", "0-65535", "9-1", plugintest.PublicKey + " me"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ports, err := fluence.ParsePorts(text); err == nil {
			if again, _ := fluence.ParsePorts(ports.String()); again != ports {
				t.Errorf("%q gives %v, which reads back as %v", text, ports, again)
			}
		}
		if material, _, err := fluence.ParsePublicKey(text); err == nil {
			if again, _, _ := fluence.ParsePublicKey(material); again != material {
				t.Errorf("%q gives %q, which reads back as %q", text, material, again)
			}
		}
	})
}
