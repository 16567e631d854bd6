// Package workdir gives the sandbox a temporary folder and child processes that do not outlive it, even when it is
// killed with SIGKILL. A small shell process waits on a pipe that only the sandbox holds open. When the pipe closes,
// for whatever reason, the shell ends the children, which share its process group, and deletes the folder.
package workdir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// cleanUp tries more than once, because a process that is still ending may write to the folder. The folders of a Nix
// store are read-only, and chmod -R follows no links.
const cleanUp = `
trap '' HUP INT TERM PIPE
echo ready
read -r _
kill -TERM 0
for _ in 1 2 3 4 5; do
  rm -rf "$1" 2>/dev/null && exit
  chmod -R u+rwX "$1" 2>/dev/null || sleep 1
done
rm -rf "$1"
`

// A Dir is a temporary folder.
type Dir struct {
	Path string

	cleaner *exec.Cmd
	pipe    io.Closer
	stderr  bytes.Buffer
}

// New makes a folder in the system's temporary one.
func New() (*Dir, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	d := &Dir{}
	if d.Path, err = os.MkdirTemp(parent, "cloudless-sandbox-"); err != nil {
		return nil, err
	}
	if err := d.startCleaner(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the process that cleans up: %w", err), os.Remove(d.Path))
	}
	return d, nil
}

func (d *Dir) startCleaner() (err error) {
	d.cleaner = exec.Command("/bin/sh", "-c", cleanUp, "cloudless-sandbox-cleaner", d.Path)
	d.cleaner.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/bin:/bin")
	d.cleaner.Stderr = &d.stderr
	// In a group of their own, the children also miss Ctrl-C. That is meant for the user's command, which still needs
	// its guests to stop gracefully.
	d.cleaner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if d.pipe, err = d.cleaner.StdinPipe(); err != nil {
		return err
	}
	stdout, err := d.cleaner.StdoutPipe()
	if err != nil {
		return err
	}
	if err := d.cleaner.Start(); err != nil {
		return err
	}
	_, err = io.ReadFull(stdout, make([]byte, len("ready\n")))
	return err
}

// Command prepares a child process that gets SIGTERM before the folder is deleted.
func (d *Dir) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: d.cleaner.Process.Pid}
	return cmd
}

// Close ends the children and deletes the folder.
func (d *Dir) Close() error {
	if err := errors.Join(d.pipe.Close(), d.cleaner.Wait()); err != nil {
		return fmt.Errorf("deleting %s: %w: %s", d.Path, err, bytes.TrimSpace(d.stderr.Bytes()))
	}
	return nil
}
