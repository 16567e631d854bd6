package install

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var (
	//go:embed record-disk.sh
	recordDiskScript string
	//go:embed progress.sh
	progressScript string
	//go:embed authorize.sh
	authorizeScript string
)

// plan makes every check that can refuse, and only then prepares the host.
func (j *job) plan(ctx context.Context, h *host, payload Payload) (call, error) {
	c, err := j.newCall(payload)
	if err != nil {
		return call{}, err
	}
	if deploy.CheckPlatform(payload.platform, h.machine) != nil {
		return call{}, &RefusedError{h.name, fmt.Sprintf("The system is built for %s, but the host is %s. "+
			"Check that this is the right host, or set nixpkgs.hostPlatform to suit it.", payload.platform, h.machine)}
	}
	if c.rootKeys = rootKeys(j.AuthorizedKeys, h); len(c.rootKeys) == 0 {
		return call{}, &RefusedError{h.name, "No key could log in to the installed system. Set authorized_keys."}
	}

	if h.phase == installer {
		progress, err := h.check(ctx, progressScript)
		c.phases = "disko,install,reboot"
		if progress == "formatted" {
			c.phases = "install,reboot"
		}
		j.logf("runs the installer; resuming with %s", c.phases)
		return c, err
	}

	disk, err := h.check(ctx, recordDiskScript)
	_, unclear := errors.AsType[*RefusedError](err)
	switch {
	case err != nil && (!unclear || payload.choosesRootDisk()):
		return call{}, err
	case payload.choosesRootDisk():
		j.logf("runs %s; %s holds / and will be erased", h.name, disk)
	default:
		j.logf("runs %s; the disks that disk_script names will be erased", h.name)
	}
	if key := h.conn.LoginKey(); key != "" && !listsKey(h.authorized, key) {
		_, err = h.conn.Run(ctx, remote.Command{Script: authorizeScript, Args: []string{key}, Root: true}, nil)
		return c, err
	}
	return c, nil
}

// check runs a script that prints its finding, or fails with its reason for refusing.
func (h *host) check(ctx context.Context, script string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	out, err := h.conn.Run(ctx, remote.Command{Script: script, Root: true}, nil)
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		return "", &RefusedError{h.name, strings.TrimSpace(exit.Stderr)}
	}
	return strings.TrimSpace(string(out)), err
}
