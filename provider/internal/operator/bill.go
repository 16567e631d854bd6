package operator

import "github.com/spf13/cobra"

func billCommands() []*cobra.Command { return nil }
