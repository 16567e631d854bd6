// Package rebuild deploys with the real nixos-rebuild, over our checked connection to the host.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

const program = "nixos-rebuild"

// ErrNotInstalled says that this machine has no nixos-rebuild.
var ErrNotInstalled = errors.New("nixos-rebuild is not on PATH; use the Terraform or OpenTofu of the Cloudless flake, which carry it")

// An ExitError reports that nixos-rebuild failed, with the end of its output.
type ExitError = subprocess.ExitError

// A Request is one run of nixos-rebuild.
type Request struct {
	// Conn gives the route to the host and its pinned key.
	Conn *remote.Conn
	// System is the planned store path.
	System string
	// Built says that System is in the local store. Otherwise nixos-rebuild builds Flake.
	Built bool
	Flake string
	// Arguments are the user's own.
	Arguments []string
	// Action is switch, boot or test; switch if empty.
	Action         string
	Specialisation string
	// Substitute lets the host fetch from its binary caches.
	Substitute bool
	// Output, if set, receives what nixos-rebuild prints, line by line.
	Output func(line string)
}

// Run copies and activates a system. Like nixos-rebuild itself, it rolls nothing back.
func Run(ctx context.Context, req Request) error {
	parsed, err := ParseArguments(req.Arguments)
	if err != nil {
		return err
	}
	if !req.Built && req.Flake == "" {
		return fmt.Errorf("%s is not in the local Nix store, and there is no flake for nixos-rebuild to build it from", req.System)
	}
	if _, err := exec.LookPath(program); errors.Is(err, exec.ErrNotFound) {
		return ErrNotInstalled
	}

	forward, err := req.Conn.Forward(ctx)
	if err != nil {
		return err
	}
	defer forward.Close()
	route := newRoute(req.Conn.Config(), parsed.BuildHost)
	config, err := route.writeConfig(forward, req.Built)
	if err != nil {
		return err
	}
	defer os.Remove(config)

	err = subprocess.Command{
		Program: program,
		Args:    req.commandLine(route),
		Env:     []string{"NIX_SSHOPTS=" + shellquote.Join("-F", config)},
		Log:     req.Output,
	}.Run(ctx)
	if cause := forward.Err(); err != nil && cause != nil {
		return fmt.Errorf("%w\n\n%w", cause, err)
	}
	return err
}

func (r Request) commandLine(route route) []string {
	// A re-execution would build the configuration's own nixos-rebuild here, even for another platform.
	args := []string{cmp.Or(r.Action, "switch"), "--no-reexec", "--target-host", route.target()}
	if r.Built {
		args = append(args, "--store-path", r.System)
	} else {
		args = append(args, "--flake", r.Flake)
	}
	if r.Specialisation != "" {
		args = append(args, "--specialisation", r.Specialisation)
	}
	if r.Substitute {
		args = append(args, "--use-substitutes")
	}
	args = slices.Concat(args, r.Arguments)
	if route.buildsOnTarget {
		// The last one counts. Spelt like the target, it spares a copy from the host to itself.
		args = append(args, "--build-host", route.target())
	}
	return args
}
