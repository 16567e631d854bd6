// Package operator is the cloudless command. It learns of hosts and rented objects from Terraform's state, which it
// never writes, and reaches the hosts through the deploy engine.
package operator

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

const rootHelp = `Looks after the hosts and the bill of the Terraform or OpenTofu configuration in the current folder.
It reads that folder's state, from any backend, and never writes it. It builds nothing to do so.

Name a host by its for_each key, its module's or resource's name, its host argument or its resource
address. Name several one after another, by their rollout group, or with --all.

Exit status:
  0    success
  1    the command failed, on at least one host if it has several
  2    the command line is wrong, or a name fits no host or several
  3    the command worked, and found something that needs attention
  130  interrupted`

const rootExamples = `  cloudless status
  cloudless logs web --unit nginx --follow
  cloudless exec --all -- df -h /
  cloudless rollback web`

// Main runs the command, and returns its exit status.
func Main(arguments []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal lets the command clean up. The second one ends the process.
	context.AfterFunc(ctx, stop)
	return execute(ctx, rootCommand(), arguments)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "cloudless",
		Short:         "Look after the hosts and the bill of a Terraform configuration",
		Long:          rootHelp,
		Example:       rootExamples,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().String(stateFlag, "", "read the state from this `FILE` instead of the folder's backend")
	root.AddCommand(statusCommand(), logsCommand(), generationsCommand(), execCommand(), sshCommand(), sshConfigCommand())
	root.AddCommand(changeCommands()...)
	root.AddCommand(billCommands()...)
	root.AddCommand(folderCommands()...)
	// Cobra would answer an unknown shell with its help and status 0, which `source <(...)` would then run.
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  cloudless completion bash >~/.local/share/bash-completion/completions/cloudless"
	completion.RunE = func(*cobra.Command, []string) error {
		return usageError("name a shell: bash, zsh, fish or powershell")
	}
	return root
}

// execute runs the command that the arguments name, reports its error, and returns the exit status.
func execute(ctx context.Context, root *cobra.Command, arguments []string) int {
	// Cobra checks the command, its flags and its arguments before it calls this.
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups()
		understood = err == nil
		return err
	}
	root.SetArgs(arguments)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !understood {
		err = usageError("%w\nSee `%s --help`.", err, cmd.CommandPath())
	}
	exit := exitOf(ctx, err)
	if exit.cause != nil {
		fmt.Fprintf(root.ErrOrStderr(), "cloudless: %s\n", printableLines(exit.cause.Error()))
	}
	return exit.code
}
