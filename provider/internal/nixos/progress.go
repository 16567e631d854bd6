package nixos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-log/tflog"
)

// unlogged is for reading timeouts: their library would note each default among the lines of progress.
var unlogged = context.Background()

// progressLog returns the function that logs a line of progress about a host or a system.
// It logs through a subsystem, whose lines lack the request's many fields.
func progressLog(ctx context.Context, subject string) func(line string) {
	const subsystem = "nixos"
	ctx = tflog.NewSubsystem(ctx, subsystem)
	return func(line string) { tflog.SubsystemInfo(ctx, subsystem, subject+": "+line) }
}
