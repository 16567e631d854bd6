package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// Log returns what the guest's boot script and sshd have printed, or why that cannot be read.
func (g *Guest) Log() string {
	log, err := ReadLog(g.config.Dir)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// ReadLog is Log for the guest with this Config.Dir, whether or not it runs. Before its first boot the log is empty.
func ReadLog(dir string) ([]byte, error) {
	file, err := openLog(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// openLog follows no link out of the guest's disk.
func openLog(dir string) (*os.File, error) {
	disk, err := os.OpenRoot(filepath.Join(dir, rootFolder))
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	return disk.OpenFile(consoleLog, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
}

// consoleName is the argv[0] under which this program prepares an ordinary user's console.
const consoleName = "cloudless-console"

// Console prepares a shell script to run as the guest's root without SSH.
// Unlike a login, it may mount file systems in the guest.
func (g *Guest) Console(ctx context.Context, script string, args ...string) (*exec.Cmd, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.current == nil {
		return nil, fmt.Errorf("guest %s is not running", g.config.Name)
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{
		"--target", strconv.Itoa(g.current.process.Pid), "--preserve-credentials",
		"--user", "--mount", "--pid", "--uts", "--ipc", "/bin/sh", "-c", script, "console",
	}, args...)...)
	if !mapsManyIDs() {
		cmd.Path, cmd.Args = "/proc/self/exe", append([]string{consoleName, cmd.Path}, cmd.Args[1:]...)
	}
	cmd.Env = g.environment()
	return cmd, nil
}
