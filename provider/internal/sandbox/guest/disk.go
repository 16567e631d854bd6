package guest

import (
	"crypto/ed25519"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/uuid"
	"golang.org/x/crypto/ssh"
)

const (
	// rootFolder, in Config.Dir, is the guest's root file system.
	rootFolder = "root"
	consoleLog = "var/log/console.log"
	bootIDFile = "/sandbox/boot_id"
	// HostKeyFile is the guest's private host key. The public one ends in ".pub".
	HostKeyFile = "/etc/ssh/ssh_host_ed25519_key"
	userID      = 1000
)

//go:embed files
var files embed.FS

// writer collects the first error of a run of writes to a guest's disk.
type writer struct {
	guest *Guest
	err   error
}

func (w *writer) dir(name string, mode fs.FileMode) {
	if w.err == nil {
		w.err = errors.Join(os.MkdirAll(w.guest.Path(name), 0o755), os.Chmod(w.guest.Path(name), mode))
	}
}

func (w *writer) file(name string, mode fs.FileMode, content string) {
	// A process forked while a script is open for writing would make its exec fail with "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := w.guest.Path(name)
	if w.err == nil {
		w.err = errors.Join(
			os.MkdirAll(filepath.Dir(path), 0o755),
			os.WriteFile(path, []byte(content), mode),
			os.Chmod(path, mode),
		)
	}
}

func (w *writer) embedded(name string, mode fs.FileMode, source string) {
	content, err := files.ReadFile("files/" + source)
	w.err = errors.Join(w.err, err)
	w.file(name, mode, string(content))
}

// writeDisk installs the image on a new disk. On any disk it rewrites /sandbox, which holds what the guest cannot
// change: its boot script, its address and the paths of its tools.
func (g *Guest) writeDisk() error {
	w := &writer{guest: g}
	if _, err := os.Lstat(g.Path("/etc")); err != nil {
		g.writeImage(w)
		g.writeUsers(w)
		writeHostKey(w)
	}
	w.embedded("/sandbox/boot", 0o755, "boot.sh")
	w.embedded("/sandbox/bin/reboot", 0o755, "reboot.sh")
	w.embedded("/sandbox/bin/sshd-service", 0o755, "sshd-service.sh")
	w.embedded("/sandbox/sshd_config", 0o644, "sshd_config")
	w.file("/sandbox/address", 0o644, g.config.Address+"\n")
	w.file("/sandbox/port", 0o644, fmt.Sprintln(g.config.Port))
	w.file("/sandbox/sshd", 0o644, g.tools.sshd+"\n")
	w.file("/sandbox/path", 0o644, g.tools.path()+"\n")
	w.file("/sandbox/store-roots", 0o644, strings.Join(append(g.tools.storeRoots, ""), "\n"))
	w.file("/sandbox/store-registration", 0o644, g.tools.registration)
	return w.err
}

func (g *Guest) writeImage(w *writer) {
	for _, dir := range []string{
		"/", "/boot", "/etc", "/etc/ssh/sshd_config.d", "/home", "/sandbox",
		"/nix", "/nix/store", "/nix/var/nix/gcroots", "/nix/var/nix/profiles",
		"/var", "/var/empty", "/var/lib", "/var/log",
	} {
		w.dir(dir, 0o755)
	}
	w.dir("/var/tmp", 0o777|fs.ModeSticky)
	w.file("/etc/hosts", 0o644, "127.0.0.1 localhost "+g.config.Name+"\n::1 localhost\n")
	w.file("/etc/nsswitch.conf", 0o644, "passwd: files\ngroup: files\nshadow: files\nhosts: files\n")
	// Nix's build sandbox needs a writable /proc, which a guest does not have.
	w.file("/etc/nix/nix.conf", 0o644, "substituters =\nbuild-users-group =\nsandbox = false\n")
	if g.config.NixOS {
		w.file("/etc/NIXOS", 0o644, "")
		w.file("/etc/os-release", 0o644, "ID=nixos\nNAME=NixOS\nPRETTY_NAME=\"NixOS (sandbox stand-in)\"\n")
	} else {
		w.file("/etc/os-release", 0o644, "ID=ubuntu\nNAME=Ubuntu\nPRETTY_NAME=\"Ubuntu (sandbox stand-in)\"\n")
	}
}

func (g *Guest) writeUsers(w *writer) {
	var passwd, group strings.Builder
	add := func(name string, id int, home string) {
		if !SeveralUsers() {
			id = 0
		}
		fmt.Fprintf(&passwd, "%s:*:%d:%[2]d::%s:/bin/sh\n", name, id, home)
		fmt.Fprintf(&group, "%s:x:%d:\n", name, id)
	}
	keys := strings.Join(g.config.AuthorizedKeys, "\n") + "\n"

	add("root", 0, "/root")
	add("sshd", 100, "/var/empty")
	w.dir("/root", 0o700)
	w.file("/root/.ssh/authorized_keys", 0o644, keys)
	sudoers := fmt.Sprintf("Defaults secure_path=%q\n", g.tools.path())
	sudoers += "Defaults !fqdn, !syslog\nroot ALL=(ALL:ALL) ALL\n"
	if user := g.config.User; user != "" && user != "root" {
		home := "/home/" + user
		add(user, userID, home)
		w.file(home+"/.ssh/authorized_keys", 0o644, keys)
		sudoers += user + " ALL=(ALL:ALL) NOPASSWD: ALL\n"
		if SeveralUsers() && w.err == nil {
			w.err = os.Chown(g.Path(home), userID, userID)
		}
	}
	w.file("/etc/passwd", 0o644, passwd.String())
	w.file("/etc/group", 0o644, group.String())
	w.file("/etc/sudoers", 0o440, sudoers)
	w.file("/etc/pam.d/other", 0o644,
		"auth required pam_deny.so\naccount required pam_permit.so\nsession required pam_permit.so\n")
}

func writeHostKey(w *writer) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		w.err = err
		return
	}
	block, blockErr := ssh.MarshalPrivateKey(private, "")
	key, keyErr := ssh.NewPublicKey(public)
	if w.err = errors.Join(w.err, blockErr, keyErr); w.err == nil {
		w.file(HostKeyFile, 0o600, string(pem.EncodeToMemory(block)))
		w.file(HostKeyFile+".pub", 0o644, string(ssh.MarshalAuthorizedKey(key)))
	}
}

// prepareBoot empties what a real machine holds in memory, and gives the boot its ID.
func (g *Guest) prepareBoot() error {
	w := &writer{guest: g, err: errors.Join(Remove(g.Path("/run")), Remove(g.Path("/tmp")))}
	w.dir("/run", 0o755)
	w.dir("/run/sshd", 0o755)
	w.dir("/tmp", 0o777|fs.ModeSticky)
	w.file(bootIDFile, 0o644, uuid.NewString()+"\n")
	return w.err
}

// Remove deletes a folder that holds a Nix store, whose folders are read-only.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o700)
	})
	return errors.Join(err, os.RemoveAll(dir))
}
