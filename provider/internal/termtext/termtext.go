// Package termtext makes text from hosts and other programs safe to show in a terminal or a log.
package termtext

import (
	"regexp"
	"strings"
	"unicode"
)

// MaxLineBytes keeps a line within what Linux writes to a pipe in one piece.
const MaxLineBytes = 2000

var (
	// escapeSequence matches the sequences by which programs colour text and move the cursor, or set a window's title.
	escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)
	urlCredentials = regexp.MustCompile(`://[^/@\s]+@`)
)

// Printable makes text one line that cannot control a terminal. Tabs stay.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, escapeSequence.ReplaceAllString(text, ""))
}

// ShortLine is Printable for a line that has at most MaxLineBytes, and only plain spaces.
func ShortLine(text string) string {
	text = Printable(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, text))
	if len(text) > MaxLineBytes {
		text = strings.ToValidUTF8(text[:MaxLineBytes-len("...")], "") + "..."
	}
	return strings.TrimRight(text, " ")
}

// LastOverwrite returns what a terminal would be left with by a program that redraws its line, as meters do.
func LastOverwrite(line string) string {
	line = strings.TrimRight(line, "\r\n")
	return line[strings.LastIndexByte(line, '\r')+1:]
}

// WithoutCredentials drops the user and password of each URL, which may be the token of a private flake or cache.
func WithoutCredentials(text string) string { return urlCredentials.ReplaceAllString(text, "://") }
