package operator

import (
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"
)

// colourSequence matches the sequences by which programs colour text and move the cursor.
var colourSequence = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)

// printable makes text from a host or from state one line that cannot control a terminal. Tabs stay.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, colourSequence.ReplaceAllString(text, ""))
}

// printableLines is printable for text of several lines.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimRight(line, "\r"))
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
			cells[i] = strings.ReplaceAll(printable(cell), "\t", " ")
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
