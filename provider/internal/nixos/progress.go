package nixos

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/progress"
)

// progressLog returns the function that logs a line of progress about a host or a system.
// It logs through a subsystem, whose lines lack the request's many fields.
func progressLog(ctx context.Context, subject string) func(line string) {
	const subsystem = "nixos"
	ctx = tflog.NewSubsystem(ctx, subsystem)
	return func(line string) { tflog.SubsystemInfo(ctx, subsystem, subject+": "+line) }
}

// A reporter tells of the work on one host or system: everything to Terraform's log, and a selection to the user.
type reporter struct {
	log  func(line string)
	task *progress.Task
}

// beginReport starts a report, which the caller must end.
func beginReport(ctx context.Context, subject string) reporter {
	return reporter{log: progressLog(ctx, subject), task: progress.Begin(subject)}
}

func (r reporter) observe(event deploy.Event) {
	r.log(event.String())
	r.task.Observe(event)
}

// retry hears of a failed try to log in.
func (r reporter) retry(err error, pause time.Duration) {
	r.observe(deploy.Event{Kind: deploy.WaitingForSSH, Err: err, Duration: pause})
}

// end tells how the work has ended. The CLI shows errors only once all other work has ended too.
func (r reporter) end(diags *diag.Diagnostics) {
	var err error
	if diags.HasError() {
		err = errors.New(diags.Errors()[0].Summary())
	}
	r.task.End(err)
}
