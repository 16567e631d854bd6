package operator

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const generationsHelp = `Lists the generations of a host's system profile, newest first, with the packages that
each added, removed or updated since the one before. All of it is read on the host.

"running" marks the system that runs, "boots" the profile's generation, and "held" the system that a
rollback has left. "cloudless rollback HOST --to N" goes to a generation.`

const generationsExamples = `  cloudless generations web
  cloudless generations web --last 2 --changes
  cloudless generations web --json`

const (
	defaultGenerations = 10
	maxGenerations     = 1_000_000
	// changesInRow is how many changed packages a row of the table names.
	changesInRow = 3
)

func generationsCommand() *cobra.Command {
	var (
		last               int
		asJSON, allChanges bool
	)
	cmd := takesHost(&cobra.Command{
		Use:     "generations HOST",
		Short:   "List a host's generations, and what each changed",
		Long:    generationsHelp,
		Example: generationsExamples,
		RunE: func(cmd *cobra.Command, names []string) error {
			if last < 1 || last > maxGenerations {
				return usageError("--last takes a number from 1 to %d", maxGenerations)
			}
			h, err := selectHost(cmd, names)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			return h.explain(ctx, h.visit(ctx, func(opened *deploy.Host) error {
				status, err := opened.Inspect(ctx, deploy.Query{})
				if err != nil {
					return err
				}
				// The oldest one that is shown is compared with the one before it.
				found, err := opened.Generations(ctx, last+1)
				if err != nil {
					return err
				}
				shown := describeGenerations(found, status)[:min(last, len(found))]
				if asJSON {
					return printJSON(cmd.OutOrStdout(), shown)
				}
				return printGenerations(cmd.OutOrStdout(), shown, len(found) > last, allChanges)
			}))
		},
	})
	cmd.Flags().IntVarP(&last, "last", "n", defaultGenerations, "show the newest `N` generations")
	cmd.Flags().BoolVar(&allChanges, "changes", false, "list every changed package below the table")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an array with an object for each generation")
	return cmd
}

// A generationEntry is one element of `generations --json`.
type generationEntry struct {
	Generation    int       `json:"generation"`
	Created       time.Time `json:"created"`
	System        string    `json:"system"`
	NixOSVersion  *string   `json:"nixos_version"`
	KernelVersion *string   `json:"kernel_version"`
	ClosureSize   *int64    `json:"closure_size"`
	Running       bool      `json:"running"`
	Boots         bool      `json:"boots"`
	Held          bool      `json:"held"`
	// Changes are those since the generation before. They are null if there is none, or a closure cannot be read.
	Changes []packageChange `json:"changes"`
}

// A packageChange has a null version on the side that lacks the package.
type packageChange struct {
	Package string  `json:"package"`
	From    *string `json:"from"`
	To      *string `json:"to"`
}

func (c packageChange) String() string {
	switch {
	case c.From == nil:
		return fmt.Sprintf("+%s %s", c.Package, *c.To)
	case c.To == nil:
		return fmt.Sprintf("-%s %s", c.Package, *c.From)
	}
	return fmt.Sprintf("%s %s -> %s", c.Package, *c.From, *c.To)
}

// describeGenerations takes generations newest first, and keeps their order.
func describeGenerations(generations []deploy.Generation, status *deploy.Status) []generationEntry {
	entries := make([]generationEntry, len(generations))
	var before *deploy.Contents
	for i, generation := range slices.Backward(generations) {
		entry := generationEntry{
			Generation:   generation.Number,
			Created:      generation.Created,
			System:       generation.System,
			NixOSVersion: nullIfZero(generation.NixOSVersion),
			Running:      generation.Running,
			Boots:        generation.Number == status.Generation,
			Held:         generation.System == status.Held,
		}
		contents := deploy.ContentsOf(generation.Closure)
		if contents != nil {
			entry.KernelVersion = nullIfZero(contents.Packages["linux"])
			entry.ClosureSize = &contents.Size
		}
		if contents != nil && before != nil {
			entry.Changes = changedPackages(before.Packages, contents.Packages)
		}
		entries[i] = entry
		before = contents
	}
	return entries
}

// changedPackages compares two maps from name to version. It leaves out the system itself, whose version is shown.
func changedPackages(before, after map[string]string) []packageChange {
	both := maps.Clone(before)
	maps.Copy(both, after)
	changes := []packageChange{}
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if before[name] != after[name] && !strings.HasPrefix(name, "nixos-system-") {
			changes = append(changes, packageChange{name, nullIfZero(before[name]), nullIfZero(after[name])})
		}
	}
	return changes
}

func printGenerations(w io.Writer, entries []generationEntry, hasOlder, allChanges bool) error {
	rows := [][]string{{"GENERATION", "CREATED", "NIXOS", "KERNEL", "SIZE", "STATUS", "CHANGES"}}
	for _, entry := range entries {
		rows = append(rows, entry.row())
	}
	text := formatRows(rows)
	if len(entries) == 0 {
		text = "The host's system profile has no generation.\n"
	}
	if hasOlder {
		text += "The host has older generations, which a larger --last shows.\n"
	}
	for _, entry := range entries {
		if allChanges && len(entry.Changes) > 0 {
			text += fmt.Sprintf("\nGeneration %d:\n", entry.Generation)
			for _, change := range entry.Changes {
				text += "  " + termtext.Printable(change.String()) + "\n"
			}
		}
	}
	_, err := io.WriteString(w, text)
	return err
}

func (e generationEntry) row() []string {
	orDash := func(text *string) string { return *cmp.Or(text, new("-")) }
	size := "-"
	if e.ClosureSize != nil {
		size = fmt.Sprintf("%.1f MB", float64(*e.ClosureSize)/1e6)
	}
	var marks []string
	if e.Running {
		marks = append(marks, "running")
	}
	if e.Boots {
		marks = append(marks, "boots")
	}
	if e.Held {
		marks = append(marks, "held")
	}
	return []string{
		strconv.Itoa(e.Generation), e.Created.Format(timeLayout), orDash(e.NixOSVersion), orDash(e.KernelVersion),
		size, strings.Join(marks, ", "), summariseChanges(e.Changes),
	}
}

func summariseChanges(changes []packageChange) string {
	if changes == nil {
		return "-"
	}
	var named []string
	for _, change := range changes[:min(len(changes), changesInRow)] {
		named = append(named, change.String())
	}
	if more := len(changes) - len(named); more > 0 {
		named = append(named, fmt.Sprintf("and %d more", more))
	}
	return cmp.Or(strings.Join(named, "; "), "the same packages")
}
