package operator

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const logsHelp = `Shows a host's last deployments: when each began, how it ended, and the end of what it printed.
The host keeps 50 of them, whoever made them. The host's secrets are blanked in their output.

With --unit it shows that unit's journal instead, as the unit wrote it.`

const logsExamples = `  cloudless logs web
  cloudless logs web --last 10
  cloudless logs web --unit nginx --follow`

const (
	defaultDeployments  = 3
	defaultJournalLines = 100
	// followPause is how often --follow asks a host for its deployments.
	followPause = 2 * time.Second
	timeLayout  = "2006-01-02 15:04:05 MST"
)

type logsOptions struct {
	units  []string
	last   int
	follow bool
}

func logsCommand() *cobra.Command {
	var options logsOptions
	cmd := takesHost(&cobra.Command{
		Use:     "logs HOST",
		Short:   "Show the output of a host's last deployments, or a unit's journal",
		Long:    logsHelp,
		Example: logsExamples,
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := options.complete(cmd); err != nil {
				return err
			}
			h, err := selectHost(cmd, names)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			if len(options.units) > 0 {
				output := &sharedOutput{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
				return h.explain(ctx, h.runProgram(ctx, options.journalctl(), output, ""))
			}
			return h.explain(ctx, h.visit(ctx, func(opened *deploy.Host) error {
				return showDeployments(ctx, cmd.OutOrStdout(), h, opened, options)
			}))
		},
	})
	flags := cmd.Flags()
	flags.StringArrayVarP(&options.units, "unit", "u", nil, "show the journal of the unit with this `NAME` or pattern")
	flags.IntVarP(&options.last, "last", "n", 0,
		fmt.Sprintf("show the last `N` deployments (default %d), or lines of a journal (default %d)",
			defaultDeployments, defaultJournalLines))
	flags.BoolVarP(&options.follow, "follow", "f", false, "go on showing what comes, until Ctrl-C")
	return cmd
}

// complete checks the options, and fills in what was left out.
func (o *logsOptions) complete(cmd *cobra.Command) error {
	for i, text := range o.units {
		if _, err := deploy.ParseUnitPattern(text); err != nil {
			return usageError("cannot use --unit: %w", err)
		}
		// journalctl adds .service by itself, and knows that a pattern needs none.
		o.units[i] = strings.TrimSpace(text)
	}
	switch {
	case o.last < 0:
		return usageError("--last takes a number from 0 up")
	case cmd.Flags().Changed("last"):
	case len(o.units) > 0:
		o.last = defaultJournalLines
	default:
		o.last = defaultDeployments
	}
	return nil
}

func (o *logsOptions) journalctl() []string {
	words := []string{"journalctl", "--no-pager", "--lines=" + strconv.Itoa(o.last)}
	for _, unit := range o.units {
		words = append(words, "--unit="+unit)
	}
	if o.follow {
		words = append(words, "--follow")
	}
	return words
}

func showDeployments(ctx context.Context, w io.Writer, h *host, opened *deploy.Host, options logsOptions) error {
	records, err := opened.History(ctx)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		fmt.Fprintf(w, "%s has no record of a deployment.\n", h.Label)
	}
	// A deployment is shown again when its ending changes, as from "under way" to "succeeded".
	shown := map[string]string{}
	for _, record := range records[:max(0, len(records)-options.last)] {
		shown[string(record.ID)] = deploy.DescribeEnding(record)
	}
	for {
		for _, record := range records {
			ending := deploy.DescribeEnding(record)
			if shown[string(record.ID)] == ending {
				continue
			}
			shown[string(record.ID)] = ending
			blanked, err := opened.BlankSecrets(ctx, record, h.secretSources())
			if err != nil {
				return err
			}
			if _, err := io.WriteString(w, formatRecord(blanked)); err != nil {
				return err
			}
		}
		if !options.follow {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followPause):
		}
		if records, err = opened.History(ctx); err != nil {
			return err
		}
	}
}

// secretSources returns the local files that the host's secrets come from.
func (h *host) secretSources() []string {
	var sources []string
	for _, secret := range h.Secrets {
		if secret.SourceFile != "" {
			sources = append(sources, remote.UserFile(secret.SourceFile))
		}
	}
	return sources
}

func formatRecord(record deploy.Record) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s  %s  %s\n",
		record.Started.Format(timeLayout), systemLabel(record.System), deploy.DescribeEnding(record))
	for _, note := range record.Notes {
		fmt.Fprintf(&text, "  Note: %s\n", note)
	}
	for _, line := range record.Output {
		fmt.Fprintf(&text, "  | %s\n", line)
	}
	if len(record.RollbackOutput) > 0 {
		fmt.Fprintf(&text, "  Going back to %s:\n", systemLabel(record.Previous))
	}
	for _, line := range record.RollbackOutput {
		fmt.Fprintf(&text, "  | %s\n", line)
	}
	return printableLines(text.String())
}
