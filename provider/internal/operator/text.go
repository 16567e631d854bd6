package operator

import (
	"strings"
	"text/tabwriter"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

// printableLines is termtext.Printable for text of several lines.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = termtext.Printable(strings.TrimRight(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// formatRows aligns rows in columns, and makes each cell printable.
func formatRows(rows [][]string) string {
	var aligned, trimmed strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = strings.ReplaceAll(termtext.Printable(cell), "\t", " ")
		}
		// A strings.Builder takes every write.
		_, _ = columns.Write([]byte(strings.Join(cells, "\t") + "\n"))
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}
