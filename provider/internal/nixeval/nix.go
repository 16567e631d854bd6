package nixeval

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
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
	hasConfigShow   = version.Must(version.NewVersion("2.20"))
	copiesLazily    = version.Must(version.NewVersion("2.35"))
)

// Lix and Determinate Nix put their own name, and sometimes version, in the parentheses.
var versionLine = regexp.MustCompile(`(?m)^\S+ \(.*\) (\d+\.\d+(\.\d+)?)`)

// An installation is the nix on PATH.
type installation struct {
	release *version.Version
	// banner is what nix --version prints, which also tells apart the implementations of one release.
	banner string
}

// findNix describes the nix on PATH, or returns an error if it cannot do the job.
func findNix(ctx context.Context) (installation, error) {
	var out bytes.Buffer
	err := subprocess.Command{Program: "nix", Args: []string{"--version"}, Stdout: &out}.Run(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return installation{}, fmt.Errorf("building a flake needs Nix %s or newer, and there is no nix on PATH; "+
			"install it from https://nixos.org/download", hasFlakes.Original())
	}
	if err != nil {
		return installation{}, err
	}
	match := versionLine.FindSubmatch(out.Bytes())
	if match == nil {
		return installation{}, fmt.Errorf("nix --version printed %q, which names no version",
			bytes.TrimSpace(out.Bytes()))
	}
	found, err := version.NewVersion(string(match[1]))
	if err == nil && found.LessThan(hasFlakes) {
		err = fmt.Errorf("the Nix on PATH is version %s, which is too old for flakes; upgrade to %s or newer",
			found.Original(), hasFlakes.Original())
	}
	return installation{release: found, banner: out.String()}, err
}

// runNix runs a subcommand of nix, whatever features the user's configuration enables, and returns its output.
func runNix(ctx context.Context, log func(string), args ...string) ([]byte, error) {
	var out bytes.Buffer
	args = slices.Concat([]string{"--extra-experimental-features", "nix-command flakes"}, args)
	err := subprocess.Command{Program: "nix", Args: args, Stdout: &out, Log: log}.Run(ctx)
	return out.Bytes(), err
}
