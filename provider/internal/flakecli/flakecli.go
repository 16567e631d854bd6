// Package flakecli is the `init`, the `relock` and the progress relay of the CLIs that lib.mkTerraform makes.
//
// Those CLIs install launchers in place of providers: short scripts whose checksums are the same on every
// platform. nix/cli/wrapper.sh decides when the commands here run, and nix/cli/make-mirror.sh makes the launchers.
package flakecli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const lockFileName = ".terraform.lock.hcl"

// A CLI is Terraform or OpenTofu with the providers that Nix supplies.
type CLI struct {
	program        string
	launchers      []launcher
	stdout, stderr io.Writer
}

// A launcher stands for one version of a provider that Nix supplies.
type launcher struct {
	// address is HOST/NAMESPACE/TYPE.
	address string
	version string
	hash    string
}

// New returns the CLI that runs program, with the launchers in the folder that make-mirror.sh wrote.
func New(program, mirror string, stdout, stderr io.Writer) (*CLI, error) {
	path := filepath.Join(mirror, "lock")
	list, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read which providers Nix supplies: %w", err)
	}
	cli := &CLI{program: program, stdout: stdout, stderr: stderr}
	for line := range strings.Lines(string(list)) {
		var next launcher
		if _, err := fmt.Sscan(line, &next.address, &next.version, &next.hash); err != nil {
			return nil, fmt.Errorf("%s has the line %q, which is not ADDRESS VERSION HASH", path, line)
		}
		cli.launchers = append(cli.launchers, next)
	}
	return cli, nil
}

// name is the command that the user types: terraform or tofu.
func (c *CLI) name() string { return filepath.Base(c.program) }

// fail reports an error in the form that the CLI's own have, and returns the exit status for it.
func (c *CLI) fail(format string, values ...any) int {
	fmt.Fprintf(c.stderr, "Error: "+format+"\n", values...)
	return 1
}
