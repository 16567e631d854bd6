// Package operator is the cloudless command.
package operator

import (
	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// Main runs the command, and returns its exit status.
func Main(arguments []string) int {
	root := &cobra.Command{Use: "cloudless", Version: version.String(), SilenceUsage: true}
	root.AddCommand(billCommands()...)
	root.AddCommand(folderCommands()...)
	root.SetArgs(arguments)
	if root.Execute() != nil {
		return 1
	}
	return 0
}
