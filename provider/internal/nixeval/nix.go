package nixeval

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

// The releases of Nix at which what we rely on changed.
var (
	hasFlakes       = version.Must(version.NewVersion("2.4"))
	hasOutputSyntax = version.Must(version.NewVersion("2.13"))
	takesAnyPath    = version.Must(version.NewVersion("2.19"))
)

// Nix is an installation of Nix. The zero value is the one on PATH.
type Nix struct {
	// Bin is the folder of its programs.
	Bin string
	// Env holds NAME=value pairs added to the environment.
	Env []string
}

// Lix and Determinate Nix put their own name, and sometimes version, in the parentheses.
var versionLine = regexp.MustCompile(`(?m)^\S+ \(.*\) (\d+\.\d+(\.\d+)?)`)

// version returns the release of Nix, or an error if it cannot do the job.
func (n Nix) version(ctx context.Context) (*version.Version, error) {
	out, err := n.run(ctx, nil, "--version")
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("building a flake needs Nix %s or newer, and there is no nix on PATH; install it from https://nixos.org/download", hasFlakes.Original())
	} else if err != nil {
		return nil, err
	}
	match := versionLine.FindSubmatch(out)
	if match == nil {
		return nil, fmt.Errorf("nix --version printed %q, which names no version", bytes.TrimSpace(out))
	}
	found, err := version.NewVersion(string(match[1]))
	if err == nil && found.LessThan(hasFlakes) {
		err = fmt.Errorf("the Nix on PATH is version %s, which is too old for flakes; upgrade to %s or newer", found.Original(), hasFlakes.Original())
	}
	return found, err
}

// command runs a subcommand of nix, whatever features the user's configuration enables.
func (n Nix) command(ctx context.Context, log func(string), args ...string) ([]byte, error) {
	return n.run(ctx, log, slices.Concat([]string{"--extra-experimental-features", "nix-command flakes"}, args)...)
}

func (n Nix) run(ctx context.Context, log func(string), args ...string) ([]byte, error) {
	var out bytes.Buffer
	err := subprocess.Command{Program: filepath.Join(n.Bin, "nix"), Args: args, Env: n.Env, Stdout: &out, Log: log}.Run(ctx)
	return out.Bytes(), err
}
