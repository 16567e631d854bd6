// Package rebuild deploys with the real nixos-rebuild, for users who need its flags.
//
// nixos-rebuild calls ssh itself, which would know nothing of the pinned host
// key or of a key given in Terraform. Run therefore starts a remote.Forward and
// writes an ssh_config that sends the target's name there. ParseArguments and
// ParseSSHOptions read the user's command lines, so that a plan can refuse what
// would never converge and can evaluate the same system as nixos-rebuild will.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

const program = "nixos-rebuild"

// ErrNotInstalled says that this machine has no nixos-rebuild.
var ErrNotInstalled = errors.New("nixos-rebuild is not on PATH; " +
	"use the Terraform, OpenTofu or cloudless of the Cloudless flake, which carry it")

// An ExitError reports that nixos-rebuild failed, with the end of its output.
type ExitError = subprocess.ExitError

// A Request is one run of nixos-rebuild.
type Request struct {
	// Conn gives the route to the host and its pinned key.
	Conn *remote.Conn
	// System is the planned store path.
	System string
	// Built says that System is in the local store. Otherwise nixos-rebuild builds Derivation, or without one Flake.
	Built      bool
	Derivation nixstore.Path
	Flake      string
	// Arguments are the user's own.
	Arguments []string
	// Action is one of nixos-rebuild's; switch if empty.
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
	if !req.Built && req.Derivation == "" && req.Flake == "" {
		return fmt.Errorf("%s is not in the local Nix store, "+
			"and there is no flake for nixos-rebuild to build it from", req.System)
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
	dir, err := os.MkdirTemp("", "cloudless-rebuild-ssh-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	config, err := route.writeConfig(dir, forward, req.Built)
	if err != nil {
		return err
	}
	source, err := req.source(dir)
	if err != nil {
		return err
	}

	err = subprocess.Command{
		Program: program,
		Args:    req.commandLine(route, source),
		Env:     []string{"NIX_SSHOPTS=" + shellquote.Join("-F", config)},
		Log:     req.Output,
	}.Run(ctx)
	if cause := forward.Err(); err != nil && cause != nil {
		return fmt.Errorf("%w\n\n%w", cause, err)
	}
	return err
}

// source returns the arguments that tell nixos-rebuild where the system comes from. It may write a file into dir.
func (r Request) source(dir string) ([]string, error) {
	switch {
	case r.Built:
		return []string{"--store-path", r.System}, nil
	case r.Derivation == "":
		return []string{"--flake", r.Flake}, nil
	}
	// nixos-rebuild has no flag for a derivation, and none that could pass values to a flake. It does take a file
	// that stands for a configuration, of which it reads this one attribute. A store path needs no escaping.
	file := filepath.Join(dir, "system.nix")
	text := fmt.Sprintf("{ config.system.build.toplevel = import \"%s\"; }\n", r.Derivation)
	return []string{"--file", file}, os.WriteFile(file, []byte(text), 0o600)
}

func (r Request) commandLine(route route, source []string) []string {
	// Without --no-reexec it would first build the configuration's own nixos-rebuild
	// on this machine, which fails for another platform.
	args := []string{cmp.Or(r.Action, "switch"), "--no-reexec", "--target-host", route.target()}
	args = append(args, source...)
	if r.Specialisation != "" {
		args = append(args, "--specialisation", r.Specialisation)
	}
	if r.Substitute {
		args = append(args, "--use-substitutes")
	}
	args = slices.Concat(args, r.Arguments)
	if route.buildsOnTarget {
		// nixos-rebuild takes the last --build-host. When that is the same text as the
		// target, it skips the copy from the build host to the target.
		args = append(args, "--build-host", route.target())
	}
	return args
}

// A route tells the ssh that nixos-rebuild runs how to reach each host.
// NIX_SSHOPTS applies to the build host too, so it only names an ssh_config,
// which sends the target to the forward and leaves other hosts as the user has them.
type route struct {
	// alias is the target's name in that ssh_config.
	alias          string
	buildsOnTarget bool
	settings       remote.Config
}

// plainName matches what ssh, and every release of Nix, take as a host without escaping.
var plainName = regexp.MustCompile(`^[a-z0-9_.-]+$`)

func newRoute(settings remote.Config, buildHost string) route {
	// The target has been dialled, so it parses; a build host that does not is another machine.
	target, _ := remote.ParseAddress(settings.Host)
	builder, err := remote.ParseAddress(strings.TrimPrefix(buildHost, "ssh-ng://"))
	r := route{
		alias:          strings.ToLower(target.Name),
		buildsOnTarget: err == nil && strings.EqualFold(builder.Name, target.Name),
		settings:       settings,
	}
	if !plainName.MatchString(r.alias) {
		r.alias = "cloudless-target"
	}
	return r
}

// target logs in as root, which the forward turns into sudo where the user is another.
// That covers the copy too, which nixos-rebuild's own --sudo does not.
func (r route) target() string { return "root@" + r.alias }

// writeConfig writes the ssh_config into dir and returns its path.
func (r route) writeConfig(dir string, forward *remote.Forward, built bool) (string, error) {
	lines := []string{"Host " + r.alias}
	for _, option := range forward.Options() {
		name, value, _ := strings.Cut(option, "=")
		lines = append(lines, name+" "+quoteValue(value))
	}
	if !built && !r.buildsOnTarget {
		// The user's own ssh_config comes last, since the first value of each option wins.
		includes, err := remote.IncludeConfig(dir, r.settings.ConfigFile)
		if err != nil {
			return "", err
		}
		lines = slices.Concat(lines, []string{"Host * !" + r.alias}, r.otherHosts(), []string{includes})
	}
	file := filepath.Join(dir, "config")
	return file, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}

// otherHosts returns the user's options and key, for a build host.
func (r route) otherHosts() []string {
	var lines []string
	for _, option := range r.settings.Options {
		lines = append(lines, strings.TrimPrefix(strings.TrimSpace(option), "-o"))
	}
	if r.settings.PrivateKeyFile != "" {
		lines = append(lines, "IdentityFile "+quoteValue(remote.UserFile(r.settings.PrivateKeyFile)))
	}
	return lines
}

// quoteValue quotes a value for ssh_config where that is needed.
func quoteValue(value string) string {
	if !strings.ContainsAny(value, " \t'\"\\#") {
		return value
	}
	return fmt.Sprintf(`"%s"`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value))
}
