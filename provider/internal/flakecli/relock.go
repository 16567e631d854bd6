package flakecli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const relockUsage = `Usage: %s [-chdir=DIR] relock [FOLDER...]

  Mends .terraform.lock.hcl in each FOLDER, by default the current one: providers
  that Nix supplies get its version and checksum. Other entries are left alone.`

// Relock is the CLI's `relock` command, and returns its exit status. It changes the working directory to base,
// which is the value of -chdir.
func (c *CLI) Relock(base string, arguments []string) int {
	usage := fmt.Sprintf(relockUsage, c.name())
	var folders []string
	for _, argument := range arguments {
		switch {
		case argument == "-h", argument == "-help", argument == "--help":
			fmt.Fprintln(c.stdout, usage)
			return 0
		case argument == "-no-color":
			// Scripts pass it to every command, and this one has no colours.
		case strings.HasPrefix(argument, "-"):
			return c.fail("relock has no option %s.\n\n%s", argument, usage)
		default:
			folders = append(folders, argument)
		}
	}
	if len(folders) == 0 {
		folders = []string{"."}
	}

	if os.Chdir(base) != nil {
		return c.fail("Cannot enter the folder %s.", base)
	}
	for _, folder := range folders {
		// Not filepath.Join, which would drop a ".." that follows a symbolic link.
		if status := c.relockFile(strings.TrimSuffix(folder, "/") + "/" + lockFileName); status != 0 {
			return status
		}
	}
	fmt.Fprintf(c.stdout, "Run `%s init` next, and commit any change to the lock file.\n", c.name())
	return 0
}

// relockFile mends one lock file, says what changed, and returns an exit status.
func (c *CLI) relockFile(path string) int {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c.fail("There is no %s to mend. `%s init` writes one.", path, c.name())
	}
	if err != nil {
		return c.fail("Cannot read the lock file: %v.", err)
	}
	before := string(content)
	// No entry would be found in such a file, and it would pass for one that needs no change.
	if strings.HasPrefix(before, "\xff\xfe") || strings.HasPrefix(before, "\xfe\xff") {
		return c.fail("%s is in UTF-16, which %s cannot read. Save it as UTF-8.", path, c.name())
	}

	after, changed, err := mendLockFile(before, c.launchers)
	if err != nil {
		return c.fail("In %s, %v. Restore the file from version control.", path, err)
	}
	if len(changed) == 0 {
		fmt.Fprintf(c.stdout, "%s needs no change.\n", path)
		return 0
	}
	if err := replaceFile(path, after); err != nil {
		return c.fail("Cannot write %s: %v. Run relock in a writable copy of the configuration.", path, err)
	}
	for _, entry := range changed {
		fmt.Fprintf(c.stdout, "%s: %s %s\n", path, entry.address, entry.version)
	}
	return 0
}

// replaceFile gives a file new content in one step. The file keeps its mode, and a link to it stays a link.
func replaceFile(path, content string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(target), filepath.Base(target)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.WriteString(content)
	if err := errors.Join(err, temporary.Chmod(info.Mode()), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), target)
}
