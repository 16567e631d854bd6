package operator

import (
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/flakecli"
)

// folderCommands returns the steps that nix/cli/wrapper.sh calls. Users reach them only through the flake's
// terraform and tofu, as `init` and `relock`.
func folderCommands() []*cobra.Command {
	wrapper := &cobra.Command{
		Use:    "wrapper",
		Short:  "Steps of the flake's terraform and tofu",
		Hidden: true,
	}
	wrapper.AddCommand(
		wrapperStep("init FOLDER ARGUMENT...", "Run the CLI's init with the providers from Nix", (*flakecli.CLI).Init),
		wrapperStep("relock BASE [FOLDER...]", "Mend lock files", (*flakecli.CLI).Relock),
		relayStep(),
	)
	return []*cobra.Command{wrapper}
}

// wrapperStep returns a command that runs step with the value of -chdir and the arguments after it.
func wrapperStep(use, short string, step func(*flakecli.CLI, string, []string) int) *cobra.Command {
	return &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.MinimumNArgs(1),
		// The options are Terraform's, with one dash.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			program := os.Getenv("CLOUDLESS_STOCK_CLI")
			mirror := os.Getenv("CLOUDLESS_MIRROR")
			if program == "" || mirror == "" {
				return fmt.Errorf("this step is part of the flake's CLIs: run `nix run .#terraform -- %s`", cmd.Name())
			}
			cli, err := flakecli.New(program, mirror, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			// The step has reported its own errors, and scripts expect the exit status of Terraform.
			if status := step(cli, arguments[0], arguments[1:]); status != 0 {
				return exitError{code: status}
			}
			return nil
		},
	}
}

func relayStep() *cobra.Command {
	return &cobra.Command{
		Use:   "relay PARENT",
		Short: "Copy standard input to standard output while the parent process runs",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			parent, err := strconv.Atoi(arguments[0])
			if err != nil {
				return usageError("%q is not a process ID", arguments[0])
			}
			return flakecli.Relay(os.Stdin, cmd.OutOrStdout(), parent)
		},
	}
}
