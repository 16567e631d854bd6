package install

import (
	"cmp"
	"context"
	"errors"
	"strings"
)

// startInstaller prepares the stock system and has it kexec into the installer. It erases nothing.
func (j *job) startInstaller(ctx context.Context, h *host) error {
	tarball, err := findTarball(j.request.Kexec, j.request.KexecSHA256, h.machine)
	if err != nil {
		return err
	}
	if err := j.checkStock(h, tarball); err != nil {
		return err
	}
	disk, err := j.recordDisk(ctx, h)
	if err != nil {
		return err
	}
	if err := h.checkRoom(j.payload, disk); err != nil {
		return err
	}

	j.logf("fetching the installer from %s", tarball)
	size, err := tarball.unpackOn(ctx, h)
	if err != nil {
		return err
	}
	if err := h.checkMemory(size); err != nil {
		return err
	}

	defaultKeys := strings.Join(rootKeys(nil, h), "\n") + "\n"
	if _, err := h.runOrRefuse(ctx, "record-keys.sh", strings.NewReader(defaultKeys), h.conn.LoginKey()); err != nil {
		return err
	}
	if _, err := h.runOrRefuse(ctx, "record-network.sh", nil); err != nil {
		return err
	}
	j.logf("starting the installer")
	_, err = h.runOrRefuse(ctx, "start-installer.sh", nil, h.addresses...)
	return err
}

// checkStock makes the checks that need only the host's facts.
func (j *job) checkStock(h *host, tarball tarball) error {
	programs := []string{"tar", "gzip", "cpio", "find", "setsid"}
	if tarball.sha256 != "" {
		programs = append(programs, "sha256sum")
	}
	if j.payload.erasesRootDisk() {
		programs = append(programs, "blkid", "findmnt", "lsblk")
	}
	return cmp.Or(h.checkPlatform(j.payload), j.checkKeys(h), h.checkPrograms(programs...), h.checkKexecAllowed())
}

func (j *job) checkKeys(h *host) error {
	if len(rootKeys(j.request.AuthorizedKeys, h)) == 0 {
		return h.refuse("No key could log in to the installed system. Set authorized_keys.")
	}
	return nil
}

// recordDisk notes on the host which disk holds /. It returns that disk if it is the one to erase, and else "".
func (j *job) recordDisk(ctx context.Context, h *host) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, scriptTimeout)
	defer cancel()
	disk, err := h.runOrRefuse(ctx, "record-disk.sh", nil)

	// A disko script names its disks, so it does not matter to it if the root disk is unclear.
	_, unclear := errors.AsType[*RefusedError](err)
	if !j.payload.erasesRootDisk() && (err == nil || unclear) {
		j.logf("runs %s; the disks that disk_script names will be erased", h.name)
		return "", nil
	}
	if err == nil {
		j.logf("runs %s; %s holds / and will be erased", h.name, disk)
	}
	return disk, err
}
