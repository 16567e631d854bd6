package progress

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// maxLineBytes keeps a line within what Linux writes to a pipe in one piece.
const maxLineBytes = 2000

// escapeSequence matches the sequences by which programs colour text and move the cursor, or set a window's title.
var escapeSequence = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)

// Printable makes text one line that cannot control a terminal. Tabs stay.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, escapeSequence.ReplaceAllString(text, ""))
}

// clean is Printable for a line of progress, which is short and has only plain spaces. Much of it comes from hosts.
func clean(text string) string {
	text = Printable(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, text))
	if len(text) > maxLineBytes {
		text = strings.ToValidUTF8(text[:maxLineBytes-len("...")], "") + "..."
	}
	return strings.TrimRight(text, " ")
}

// lastOverwrite returns what a terminal would be left with by a program that redraws its line, as meters do.
func lastOverwrite(line string) string {
	line = strings.TrimRight(line, "\r\n")
	return line[strings.LastIndexByte(line, '\r')+1:]
}

// amounts words how far a copy has come. rate is in bytes a second.
func amounts(done, total, rate int64) string {
	text := size(done) + " of " + size(total)
	if rate == 0 {
		return text
	}
	left := time.Duration((total-done)/rate+1) * time.Second
	return fmt.Sprintf("%s at %s/s, %s left", text, size(rate), left)
}

func size(bytes int64) string {
	switch {
	case bytes < 1e6:
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	case bytes < 1e9:
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.2f GB", float64(bytes)/1e9)
}

func duration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
