package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/progress"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

// maxParallelPlans is how many hosts are looked at together, before any is changed.
const maxParallelPlans = 64

func changeCommands() []*cobra.Command {
	return []*cobra.Command{rollbackCommand(), releaseCommand(), activateCommand(), rebootCommand(), rebuildCommand()}
}

// A change is a command that looks at its hosts, says what it would do to each, asks, and then does that to one host
// after the other. It stops at the first failure.
type change struct {
	// verb starts the question, such as "Reboot".
	verb string
	// plan looks at a host and changes nothing. A skip means that the host needs nothing.
	plan func(ctx context.Context, h *host) (step, error)
	// despiteFailures goes on with the other hosts if some cannot be planned for. The command still fails.
	despiteFailures bool
	// note, if set, is shown above the question.
	note string
}

// A step is what a change would do to one host.
type step struct {
	host *host
	// lines tell the user what will happen.
	lines []string
	// run does it, and returns what there is to say afterwards. Its error is worded for the user.
	run func(ctx context.Context, events func(deploy.Event)) (report string, _ error)
}

// A skip is the reason why a host is left alone, which is no failure.
type skip string

func (s skip) Error() string { return string(s) }

func (c change) run(cmd *cobra.Command, hosts []*host) error {
	steps, failed := c.planAll(cmd, hosts)
	if err := cmd.Context().Err(); err != nil {
		return errInterruptedEarly
	}
	if len(failed) > 0 && (!c.despiteFailures || len(steps) == 0) {
		return errors.New("nothing was changed")
	}
	if len(steps) == 0 {
		return nil
	}
	for _, step := range steps {
		cmd.PrintErrln(printableLines(step.host.Label + ": " + strings.Join(step.lines, "\n  ")))
	}
	if c.note != "" {
		cmd.PrintErrln("\n" + c.note)
	}
	if err := confirm(cmd, c.question(steps)); err != nil {
		return err
	}
	if err := runSteps(cmd, steps); err != nil {
		return err
	}
	if len(failed) > 0 {
		return fmt.Errorf("left out, for the reasons above: %s", strings.Join(failed, ", "))
	}
	return nil
}

func (c change) question(steps []step) string {
	if len(steps) == 1 {
		return fmt.Sprintf("%s %s?", c.verb, steps[0].host.Label)
	}
	return fmt.Sprintf("%s these %d hosts, one at a time?", c.verb, len(steps))
}

// planAll returns the steps in the hosts' order, and the labels of the hosts that could not be planned for.
// It prints why each host that has no step has none.
func (c change) planAll(cmd *cobra.Command, hosts []*host) (steps []step, failed []string) {
	planned := make([]step, len(hosts))
	failures := make([]error, len(hosts))
	var plans errgroup.Group
	plans.SetLimit(maxParallelPlans)
	for i, h := range hosts {
		plans.Go(func() error {
			planned[i], failures[i] = c.plan(cmd.Context(), h)
			planned[i].host = h
			return nil
		})
	}
	_ = plans.Wait() // Each host's error is in failures.
	if cmd.Context().Err() != nil {
		return nil, nil
	}

	for i, h := range hosts {
		if reason, skipped := errors.AsType[skip](failures[i]); skipped {
			cmd.PrintErrln(termtext.Printable(h.Label + ": " + string(reason)))
		} else if failures[i] != nil {
			cmd.PrintErrln(printableLines(failures[i].Error()) + "\n")
			failed = append(failed, h.Label)
		} else {
			steps = append(steps, planned[i])
		}
	}
	return steps, failed
}

// runSteps shows progress on standard error, and on standard output what has become of each host.
func runSteps(cmd *cobra.Command, steps []step) error {
	ctx := cmd.Context()
	stopWatching := context.AfterFunc(ctx, func() {
		cmd.PrintErrln("\nInterrupted. Waiting for the host to come to rest; a second Ctrl-C stops waiting.")
	})
	defer stopWatching()
	// A terminal that closes, or a reader that goes away, must not end the command while a host is drained or on trial.
	// The signals are caught and not ignored, since local hooks would inherit that.
	discarded := make(chan os.Signal, 1)
	signal.Notify(discarded, syscall.SIGHUP, syscall.SIGPIPE)
	defer signal.Stop(discarded)

	printer := progress.New(cmd.ErrOrStderr())
	for i, step := range steps {
		if ctx.Err() != nil {
			return withUntouched(errors.New("interrupted"), steps[i:])
		}
		task := printer.Begin(step.host.Label)
		report, err := step.run(ctx, task.Observe)
		if err != nil {
			// The whole error follows at once, so its first line would only be said twice.
			task.End(errors.New("see below"))
			if report != "" {
				err = fmt.Errorf("%w\n\n%s", err, report)
			}
			return withUntouched(err, steps[i+1:])
		}
		task.End(nil)
		fmt.Fprintln(cmd.OutOrStdout(), printableLines(step.host.Label+": "+strings.ReplaceAll(report, "\n", "\n  ")))
	}
	return nil
}

// withUntouched adds to a step's error the hosts whose turn has not come.
func withUntouched(err error, rest []step) error {
	text := printableLines(err.Error())
	if len(rest) == 0 {
		return errors.New(text)
	}
	var labels []string
	for _, step := range rest {
		labels = append(labels, step.host.Label)
	}
	return fmt.Errorf("%s\n\nThese hosts were not changed: %s", text, strings.Join(labels, " "))
}

// look logs in to a host and calls ask, each within --timeout. Its error is worded for the user, unless it is a skip.
func (h *host) look(ctx context.Context, ask func(context.Context, *deploy.Host) error) error {
	conn, err := h.open(ctx, nil)
	if err != nil {
		return h.explain(ctx, err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, h.access.timeout)
	defer cancel()

	err = ask(ctx, conn)
	_, skipped := errors.AsType[skip](err)
	_, noSuchGeneration := errors.AsType[*deploy.GenerationError](err)
	switch {
	case err == nil || skipped:
		return err
	case noSuchGeneration || errors.Is(err, deploy.ErrNoEarlierGeneration):
		return fmt.Errorf("%s: %w. `cloudless generations %[1]s` lists them", h.Label, err)
	case errors.Is(err, deploy.ErrNoSystem):
		return fmt.Errorf("%s: %w. Apply its deployment first", h.Label, err)
	case errors.Is(err, deploy.ErrBusy):
		return fmt.Errorf("%s: a deployment is under way. Try again once it has ended, or raise --timeout", h.Label)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s: the host let us in, and then did not answer within --timeout", h.Label)
	}
	return h.explain(ctx, err)
}

// joinLines joins the texts that are not empty.
func joinLines(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}
