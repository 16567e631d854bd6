package guest

import (
	"bytes"
	"context"
	"fmt"
	"os"
)

// Available reports why this machine cannot run guests, or nil if it can.
func Available() error {
	dir, err := os.MkdirTemp("", "cloudless-probe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	cmd, err := firstProcess(layout{Root: dir, Probe: true})
	if err != nil {
		return err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		const advice = "on Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows them"
		return fmt.Errorf("%w (%w: %s); %s", errNoNamespaces, err, bytes.TrimSpace(out), advice)
	}
	_, err = findTools(context.Background(), "")
	return err
}

// idCount is how many user and group IDs a guest gets where more than one can be mapped.
const idCount = 65536

// mapsManyIDs reports whether this process may give a guest more than one user ID.
func mapsManyIDs() bool {
	if os.Geteuid() != 0 {
		return false
	}
	ids, err := os.ReadFile("/proc/self/uid_map")
	var inside, outside, count int64
	if err == nil {
		_, err = fmt.Sscan(string(ids), &inside, &outside, &count)
	}
	return err == nil && inside == 0 && count >= idCount
}

// SeveralUsers reports whether a guest's users have IDs of their own and a working sudo.
// That takes root on this machine; otherwise every login is the guest's root.
func SeveralUsers() bool {
	sudo, err := os.Stat("/usr/bin/sudo")
	return mapsManyIDs() && err == nil && sudo.Mode()&os.ModeSetuid != 0
}
