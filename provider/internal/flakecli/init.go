package flakecli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

// Init runs the CLI's init away from any shared plugin cache, explains its usual failures, and returns its exit
// status. folder is the value of -chdir, and arguments is the CLI's whole command line.
func (c *CLI) Init(folder string, arguments []string) int {
	// Signals are caught from here on, so that the folder is never left with links into a deleted cache.
	signals := make(chan os.Signal, 8)
	for _, caught := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGPIPE, syscall.SIGQUIT, syscall.SIGTERM} {
		// A signal that the caller ignores, as nohup does, stays ignored for the CLI too.
		if !signal.Ignored(caught) {
			signal.Notify(signals, caught)
		}
	}
	defer signal.Stop(signals)

	cache, err := makeCache()
	if err != nil {
		return c.fail("Cannot make a temporary folder: %v. Set TMPDIR to a folder that you can write to.", err)
	}
	defer os.RemoveAll(cache)

	lockBefore := readLockFile(folder)
	var diagnostics strings.Builder
	cmd := exec.Command(c.program, arguments...)
	// Parallel inits corrupt a shared cache. Nothing turns off the plugin_cache_dir of a CLI configuration,
	// but the variable overrides it and leaves the rest of that configuration in force.
	cmd.Env = append(os.Environ(), "TF_PLUGIN_CACHE_DIR="+cache)
	cmd.Stdin = os.Stdin
	cmd.Stdout = c.stdout
	cmd.Stderr = io.MultiWriter(&diagnostics, c.stderr)
	status, err := runForwarding(cmd, signals)
	if err != nil {
		return c.fail("Cannot run %s: %v.", c.name(), err)
	}
	if err := replaceLinksWithCopies(dataFolder(folder), cache); err != nil {
		return c.fail("Cannot install the providers: %v. Run `%s init` again.", err, c.name())
	}

	lockAfter := readLockFile(folder)
	switch {
	case status != 0:
		fmt.Fprint(c.stderr, c.hints(diagnostics.String()))
	case c.locksAnotherBuild(lockAfter):
		fmt.Fprint(c.stderr, c.relockHint())
	case lockAfter != lockBefore:
		fmt.Fprintln(c.stderr,
			"Note: what Nix supplies has the same checksum on every platform, whatever a warning above says.")
	}
	return status
}

// makeCache makes an empty plugin cache, and returns the path by which the CLI's links will name it.
func makeCache() (string, error) {
	temporary, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	temporary, err = filepath.EvalSymlinks(temporary)
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(temporary, "cloudless-init-")
}

// runForwarding runs a command to its end, passes signals on to it, and returns its status as a shell would.
func runForwarding(cmd *exec.Cmd, signals <-chan os.Signal) (int, error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			_ = cmd.Process.Signal(received) // This fails only when the command has just ended.
		case err := <-ended:
			if cmd.ProcessState == nil {
				return 0, err
			}
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return cmd.ProcessState.ExitCode(), nil
		}
	}
}

// readLockFile returns a folder's lock file, or nothing. The CLI reports one that it cannot read.
func readLockFile(folder string) string {
	content, _ := os.ReadFile(folder + "/" + lockFileName)
	return string(content)
}

// dataFolder returns where the CLI keeps the providers of the configuration in folder.
func dataFolder(folder string) string {
	data := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	if filepath.IsAbs(data) {
		return data
	}
	return folder + "/" + data
}

// replaceLinksWithCopies copies each provider that init linked from the cache into the data folder.
// Copies of the launchers name no store path, so the folder outlives rebuilds and garbage collection.
func replaceLinksWithCopies(data, cache string) error {
	// The levels are host, namespace, type, version and platform.
	installed, err := fs.Glob(os.DirFS(data), "providers/*/*/*/*/*")
	if err != nil {
		return err
	}
	for _, name := range installed {
		link := data + "/" + name
		// Readlink gives no target for a folder, which an earlier init has copied.
		target, _ := os.Readlink(link)
		if !strings.HasPrefix(target, cache+"/") {
			continue
		}
		if err := os.Remove(link); err != nil {
			return err
		}
		if err := copyFollowingLinks(target, link); err != nil {
			return err
		}
	}
	return nil
}

// copyFollowingLinks makes a writable copy of a file or folder. os.CopyFS would keep the links in it.
func copyFollowingLinks(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	mode := info.Mode().Perm() | 0o200
	if !info.IsDir() {
		return copyFile(from, to, mode)
	}
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, mode); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyFollowingLinks(from+"/"+entry.Name(), to+"/"+entry.Name()); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	destination, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(destination, source)
	return errors.Join(err, destination.Close())
}
