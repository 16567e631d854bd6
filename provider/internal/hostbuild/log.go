package hostbuild

import (
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const (
	// An excerpt has these many lines before Nix's first error, and from there on.
	linesBeforeError = 25
	linesOfError     = 15
)

// printable returns a line of a host as a terminal would be left with it, and without anything that controls one.
func printable(line string) string {
	return termtext.ShortLine(termtext.WithoutCredentials(termtext.LastOverwrite(line)))
}

// A logReader joins the pieces of a log into lines.
type logReader struct {
	// offset is where the next piece is expected to start.
	offset int64
	// partial is the start of a line whose end has not come.
	partial string
}

// add takes the piece at an offset, and returns the lines that it completes.
func (r *logReader) add(offset int64, piece []byte) (lines []string) {
	text := r.partial + string(piece)
	if offset != r.offset {
		// The host has skipped ahead, probably into the middle of a line.
		_, text, _ = strings.Cut(string(piece), "\n")
	}
	r.offset = offset + int64(len(piece))
	end := strings.LastIndexByte(text, '\n') + 1
	r.partial = text[end:min(len(text), end+termtext.MaxLineBytes)]
	for line := range strings.Lines(text[:end]) {
		lines = append(lines, printable(line))
	}
	return lines
}

// excerpt returns the lines that tell why a build failed: a builder's last words, and the first errors of Nix.
// Later errors only name the derivations that depended on it.
func excerpt(log string) string {
	var lines []string
	for line := range strings.Lines(log) {
		if line = printable(line); line != "" {
			lines = append(lines, line)
		}
	}
	// A builder's own lines start with its name.
	first := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "error:") })
	// Nix goes on after some errors, such as that of a cache. One so far from the end was not the cause.
	const maxLinesOfErrors = 200
	if first < 0 || len(lines)-first > maxLinesOfErrors {
		first = len(lines) - linesOfError
	}
	return strings.Join(lines[max(0, first-linesBeforeError):min(len(lines), first+linesOfError)], "\n")
}
