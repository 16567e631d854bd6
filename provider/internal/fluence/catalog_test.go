package fluence

import (
	"encoding/json"
	"testing"
)

func TestOnlyReportedCapacityRulesAClusterOut(t *testing.T) {
	size := Configuration{ID: "size", CPUFamilies: []string{"AMD_ZEN3"}}
	const disk = `[{"storageType":"NVME","replicated":false,"volumeGb":25}]`
	for report, want := range map[string]bool{
		`{}`:                              true,
		`{"availablePublicIps":{"V4":1}}`: true,
		`{"availablePublicIps":{"V6":9}}`: false,
		`{"availableStorage":{}}`:         false,
		`{"availableStorage":{"AMD_ZEN3":` + disk + `}}`:                                             true,
		`{"availableStorage":{"AMD_ZEN5":` + disk + `}}`:                                             true,
		`{"availableStorage":{"AMD_ZEN5":` + disk + `,"AMD_ZEN3":[]}}`:                               false,
		`{"availableStorage":{"AMD_ZEN3":[{"storageType":"NVME","renamedGb":1}]}}`:                   true,
		`{"availableStorage":{"AMD_ZEN3":[{"storageType":"HDD","volumeGb":99}]}}`:                    false,
		`{"availableStorage":{"AMD_ZEN3":[{"storageType":"NVME","replicated":true,"volumeGb":99}]}}`: false,
	} {
		free := capacity{ConfigurationIDs: []string{size.ID}}
		if err := json.Unmarshal([]byte(report), &free); err != nil {
			t.Fatal(err)
		}
		if got := free.fits(size, Needs{PublicIP: true, DiskGB: 25}); got != want {
			t.Errorf("%s: fits is %t", report, got)
		}
	}
}
