package modules_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// An ordinary guest has no disks, so this shows the plans. provider/test/vm shows what happens on the disks.
func TestDataDisksAreCheckedAtPlan(t *testing.T) {
	p, _ := newCloudProject(t, sandboxtest.Options{Guests: true})
	key := testhost.NewKey(t)
	system := p.store.System(testhost.System{})
	configure := func(disks string) {
		p.server(key, fmt.Sprintf(`
			image_url  = "https://example.org/nixos.qcow2"
			system     = %q
			data_disks = { %s }`, system, disks))
	}
	const (
		pg   = `pg = { size_gb = 5, format = " Ext4 ", protect = true }, `
		logs = `logs = { size_gb = 5, format = "ext4" }, `
	)

	configure(pg + logs)
	expectText(t, p.Fail("plan"), "logs and pg both have 5 GB", "Make one of them 6 GB. Or add them in two applies")
	configure(`a = { size_gb = 1, format = "xfs" }, seventeen-letters = { size_gb = 2, format = "ext4" }`)
	expectText(t, p.Fail("plan"), `only "ext4" can be made`, "has 17 characters, and a label holds 16")

	configure(pg)
	expectText(t, p.apply(), "A sandbox guest has no disks to format")
	expectText(t, p.Fail("plan", "-destroy"), "The disk web-pg is protected")

	// The deployment must not take a change of the disks for another machine.
	configure(pg + logs)
	want := []string{
		"module.web.cloudless_nixos_data_disks.this[0]",
		`module.web.cloudless_storage.data["logs"]`,
		"module.web.cloudless_vm.this",
	}
	if changed := slices.Sorted(maps.Keys(p.changes())); !slices.Equal(changed, want) {
		t.Errorf("a second disk of the same size changes %v, want %v", changed, want)
	}
}
