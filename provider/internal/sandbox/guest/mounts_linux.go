package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// enterRoot builds the guest's view of the file system and leaves the machine's behind.
func enterRoot(l layout) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount(l.Root, l.Root, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	if err := os.Chdir(l.Root); err != nil {
		return err
	}
	// Read-only, because root's user ID alone would let it write the machine's /proc/sys.
	const procFlags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := mount("proc", "proc", "proc", procFlags, ""); err != nil {
		return err
	}
	if err := mountDev(); err != nil || l.Probe {
		return err
	}
	for _, name := range l.Shared {
		if err := share(name); err != nil {
			return err
		}
	}
	if err := bindReadOnly("sandbox", "sandbox"); err != nil {
		return err
	}
	// The kernel's boot ID is this machine's, and would not change when the guest reboots.
	if err := bindReadOnly("."+bootIDFile, "proc/sys/kernel/random/boot_id"); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}

// mountDev gives the guest the harmless devices and no disk.
func mountDev() error {
	err := errors.Join(
		mount("tmpfs", "dev", "tmpfs", unix.MS_NOSUID, "mode=755"),
		mount("tmpfs", "dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, ""),
		mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"),
	)
	for _, device := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		err = errors.Join(err, bindReadOnly("/dev/"+device, "dev/"+device))
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx",
	} {
		err = errors.Join(err, os.Symlink(target, "dev/"+name))
	}
	return err
}

// share shows a file or folder of the machine under the same name. A link, such as /bin, stays a link.
func share(name string) error {
	inside := "." + name
	target, err := os.Readlink(name)
	if err != nil {
		return bindReadOnly(name, inside)
	}
	if err := os.MkdirAll(filepath.Dir(inside), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(target, inside); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func bindReadOnly(source, target string) error {
	if err := mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, readOnly); err != nil {
		return fmt.Errorf("making %s read-only, which needs Linux 5.12: %w", source, err)
	}
	return nil
}

// mount makes the mount point first: a file where a file is bound, else a folder.
func mount(source, target, kind string, flags uintptr, options string) error {
	var err error
	if _, missing := os.Lstat(target); missing != nil {
		if info, statErr := os.Stat(source); kind == "" && statErr == nil && !info.IsDir() {
			err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
		} else {
			err = os.MkdirAll(target, 0o755)
		}
	}
	if err == nil {
		err = unix.Mount(source, target, kind, flags, options)
	}
	if err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}
