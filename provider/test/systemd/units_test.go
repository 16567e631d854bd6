//go:build linux

package systemd

import (
	"slices"
	"testing"
)

func TestStatusTellsActiveUnitsFromIdleAndFailedOnes(t *testing.T) {
	t.Parallel()
	h := boot(t, system{name: "first", units: map[string]string{
		"active.service":  service("active", "root", "true"),
		"idle.service":    "[Service]\nType=oneshot\nExecStart=/usr/bin/true\n",
		"failed.service":  service("failed", "root", "false"),
		"crashes.service": "[Service]\nExecStart=/usr/bin/false\nRestart=always\nRestartSec=1h\n",
	}})
	h.await(`[ "$(systemctl show --property=SubState --value crashes.service)" = auto-restart ]`)

	status := h.deploy(h.request(h.first)).Status
	if want := []string{"crashes.service", "failed.service"}; !slices.Equal(status.FailedUnits, want) {
		t.Errorf("failed units = %q, want %q", status.FailedUnits, want)
	}
	for unit, want := range map[string]bool{
		"active.service": true, "crashes.service": true, "multi-user.target": true,
		"idle.service": false, "failed.service": false, "init.scope": false,
	} {
		if slices.Contains(status.ActiveUnits, unit) != want {
			t.Errorf("%s is active: want %v in %q", unit, want, status.ActiveUnits)
		}
	}
}
