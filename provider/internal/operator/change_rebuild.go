package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const rebuildHelp = `Runs the real nixos-rebuild for a host, with the pinned key, the route and Terraform's values.

Run by hand, nixos-rebuild builds the configuration without the values of its cloudless_nixos_system, and says nothing.
This command evaluates the flake as it is now with the values and nix_arguments of the last apply, and hands the result
to nixos-rebuild. With an unchanged flake that is the very system which Terraform has deployed.

The arguments after -- are those of nixos-rebuild: one of switch, boot, test, dry-activate, build and dry-build, and
any flags. --flake names another flake for the same values.

nixos-rebuild has no trial, no health checks and no hooks, and sends no secrets. The state stays as it is, so the
next apply deploys what the configuration says.`

func rebuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebuild HOST -- ARGUMENT...",
		Short: "Run nixos-rebuild for a host, with Terraform's values",
		Long:  rebuildHelp,
		Example: `  cloudless rebuild web -- dry-activate
  cloudless rebuild web -- test --show-trace
  cloudless rebuild web --yes -- switch --flake ~/hotfix
  cloudless rebuild web -- switch --build-host builder.example.org`,
		RunE: runRebuild,
	}
	cmd.Flags().String(systemFlag, "",
		"take the flake and the values from the cloudless_nixos_system at this `ADDRESS`, or from none")
	return asksFirst(takesHost(cmd))
}

// A handRebuild is one run of the rebuild command.
type handRebuild struct {
	host     *host
	settings changeSettings
	line     rebuild.CommandLine
	// arguments are the deployment's for nixos-rebuild and then the user's, and implied is what they mean.
	arguments []string
	implied   rebuild.Arguments
	source    systemSource
	flake     nixeval.Flake
}

func runRebuild(cmd *cobra.Command, args []string) error {
	r, err := readRebuild(cmd, args)
	if err != nil {
		return err
	}
	// A host that cannot be reached is better found before the build than after it.
	ctx := cmd.Context()
	var status *deploy.Status
	err = r.host.look(ctx, func(ctx context.Context, conn *deploy.Host) (err error) {
		status, err = conn.AwaitIdle(ctx)
		return err
	})
	if err != nil {
		return err
	}
	cmd.PrintErrln(printableLines(r.describe(status)))
	if r.line.ChangesHost() {
		if err := confirm(cmd, fmt.Sprintf("Run nixos-rebuild %s on %s?", r.line.Action, r.host.Label)); err != nil {
			return err
		}
	}

	request, err := r.evaluate(cmd)
	if err != nil {
		return err
	}
	conn, err := r.host.open(ctx, nil)
	if err != nil {
		return r.host.explain(ctx, err)
	}
	defer conn.Close()
	return r.explain(ctx, conn.RebuildByHand(ctx, request, r.settings.SecretPaths))
}

func readRebuild(cmd *cobra.Command, args []string) (r handRebuild, err error) {
	names, words := splitAtDash(cmd, args)
	if len(names) != 1 || len(words) == 0 {
		return r, usageError("name one host, then -- and what nixos-rebuild is to do, " +
			"as in `cloudless rebuild web -- dry-activate`")
	}
	if r.line, err = rebuild.ParseCommandLine(words); err != nil {
		return r, usageError("%w", err)
	}
	given, err := readAccess(cmd)
	if err != nil {
		return r, err
	}
	resources, err := readState(cmd)
	if err != nil {
		return r, err
	}
	hosts, err := hostsOf(resources, given)
	if err != nil {
		return r, err
	}
	if len(hosts) == 0 {
		return r, errNoHosts
	}
	if r.host, err = findHost(hosts, names[0]); err != nil {
		return r, err
	}
	r.settings = readSettings(cmd, r.host)

	r.arguments = slices.Concat(r.host.rebuildArguments(), r.line.Rest)
	if r.implied, err = rebuild.ParseArguments(r.arguments); err != nil {
		return r, err
	}
	address, _ := cmd.Flags().GetString(systemFlag)
	if r.source, err = findSystemSource(resources, r.host, address); err != nil {
		return r, err
	}
	r.flake, err = r.chooseFlake()
	return r, err
}

// chooseFlake returns the flake that was typed, or else the one in state. That also gives a name that was left out.
func (r handRebuild) chooseFlake() (nixeval.Flake, error) {
	inState := r.source.Flake
	if settings := r.host.NixOSRebuild; settings != nil {
		inState = cmp.Or(inState, settings.Flake)
	}
	typed := strings.TrimSpace(r.line.Flake)
	switch {
	case typed == "" && inState == "":
		return nixeval.Flake{}, usageError("the state names no flake for %s, whose system was built elsewhere. "+
			"Name one, as in `-- %s --flake .#NAME`", r.host.Label, r.line.Action)
	case typed == "":
		return nixeval.ParseFlake(inState)
	}
	if _, name, _ := strings.Cut(inState, "#"); name != "" && !strings.Contains(typed, "#") {
		typed += "#" + name
	}
	flake, err := nixeval.ParseFlake(typed)
	if err != nil {
		return flake, usageError("%w", err)
	}
	return flake, nil
}

func (r handRebuild) describe(status *deploy.Status) string {
	values := "without values"
	if r.source.values() != nil {
		values = "with the values of " + r.source.address
	}
	lines := []string{fmt.Sprintf("%s: nixos-rebuild %s of %s, %s", r.host.Label, r.line.Action, r.flake, values)}
	if r.line.ChangesHost() {
		lines = append(lines, "There is no trial: if the system fails or locks you out, the host keeps it.")
	}
	if r.line.ChangesHost() && status.Held != "" {
		lines = append(lines, fmt.Sprintf("Warning: the host was rolled back from %s, and its hold does not keep "+
			"nixos-rebuild from bringing that back.", systemLabel(status.Held)))
	}
	return strings.Join(lines, "\n  ")
}

// evaluate has Nix evaluate the system, and build it too unless that is left to nixos-rebuild.
func (r handRebuild) evaluate(cmd *cobra.Command) (rebuild.Request, error) {
	// The data source has the deployment's own arguments for Nix already. ParseCommandLine has accepted these.
	typed, _ := rebuild.ParseArguments(r.line.Rest)
	buildHere := r.implied.BuildHost == "" && r.line.TakesStorePath()
	system, err := nixeval.NewBuilder(1).System(cmd.Context(), nixeval.Request{
		Flake:     r.flake,
		Values:    r.source.values(),
		Arguments: slices.Concat(r.source.NixArguments, typed.Nix),
		Build:     buildHere,
		Log:       func(line string) { cmd.PrintErrln(termtext.Printable(line)) },
	})
	if failure, ok := errors.AsType[*nixeval.NixError](err); ok {
		// Nix's own words have just been shown.
		err = errors.New(joinLines("\n\n", "Nix has failed, and the host was not changed", failure.Hint))
	}
	if cmd.Context().Err() != nil {
		return rebuild.Request{}, errInterruptedEarly
	} else if err != nil {
		return rebuild.Request{}, fmt.Errorf("cannot build %s: %s", r.flake, printableLines(err.Error()))
	}
	for _, warning := range system.Warnings {
		cmd.PrintErrln("Warning: " + printableLines(warning))
	}

	request := rebuild.Request{
		System:     string(system.Path),
		Built:      buildHere,
		Derivation: system.Derivation,
		Action:     r.line.Action,
		Arguments:  r.arguments,
		Substitute: r.host.SubstituteOnTarget,
		Output:     func(line string) { fmt.Fprintln(cmd.OutOrStdout(), termtext.Printable(line)) },
	}
	if r.implied.Specialisation == "" && r.line.Activates() {
		request.Specialisation = r.settings.Request.Specialisation
	}
	return request, nil
}

// explain words the end of nixos-rebuild, whose output has been shown.
func (r handRebuild) explain(ctx context.Context, err error) error {
	_, exited := errors.AsType[*rebuild.ExitError](err)
	switch {
	case err == nil || errors.Is(err, rebuild.ErrNotInstalled):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("%s: interrupted. An activation that has begun goes on; `cloudless status` shows its end",
			r.host.Label)
	case !exited:
		return r.host.explain(ctx, err)
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	text := r.host.Label + ": " + termtext.Printable(strings.TrimSuffix(cause, ":"))
	if r.line.ChangesHost() {
		text += fmt.Sprintf("\n\nnixos-rebuild undoes nothing. If the host has the new system, "+
			"`cloudless rollback %s` goes back.", r.host.Label)
	}
	return errors.New(text)
}
