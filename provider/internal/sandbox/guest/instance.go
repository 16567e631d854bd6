package guest

import (
	"errors"
	"os"
	"strings"
)

// An Instance is a VM that cloud-init has not seen before, on a disk that may have been used.
type Instance struct {
	// UserData is read only for "ssh_deletekeys: false".
	UserData string
}

// startInstance does what cloud-init does to SSH on a new instance: it adds the VM's keys to root's, and
// replaces the host key unless the user data forbids that.
func (g *Guest) startInstance(instance Instance) error {
	// A used disk may hold links, and none of them may lead out of it.
	disk, err := os.OpenRoot(g.Path("/"))
	if err != nil {
		return err
	}
	defer disk.Close()

	const keysFile = "root/.ssh/authorized_keys"
	content, err := disk.ReadFile(keysFile)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	keys := string(content)
	for _, key := range g.config.AuthorizedKeys {
		if material := strings.Fields(key)[1]; !strings.Contains(keys, material) {
			keys += key + "\n"
		}
	}
	if err := disk.WriteFile(keysFile, []byte(keys), 0o600); err != nil {
		return err
	}

	if strings.Contains(instance.UserData, "ssh_deletekeys: false") {
		return nil
	}
	hostKey := strings.TrimPrefix(HostKeyFile, "/")
	w := &writer{guest: g, err: errors.Join(disk.RemoveAll(hostKey), disk.RemoveAll(hostKey+".pub"))}
	writeHostKey(w)
	return w.err
}
