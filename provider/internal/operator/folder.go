package operator

import "github.com/spf13/cobra"

func folderCommands() []*cobra.Command { return nil }
