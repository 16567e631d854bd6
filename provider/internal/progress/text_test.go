package progress

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

func checkHarmless(t rapid.TB, output string) {
	line := Line(deploy.Event{Kind: deploy.Output, Subject: output})
	if strings.ContainsFunc(line, unicode.IsControl) || !utf8.ValidString(line) || len(line) > termtext.MaxLineBytes {
		t.Fatalf("%q is shown as %q", output, line)
	}
}

func TestNoOutputControlsTheTerminal(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"\x1b", "\x1b[2J", "\x1b]0;title\a", "\u009b", "\r", "\n", "\xff", strings.Repeat("é", termtext.MaxLineBytes/3),
	}))
	rapid.Check(t, func(t *rapid.T) { checkHarmless(t, strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")) })
}

func FuzzLine(f *testing.F) {
	f.Add("\x1b[31m10%\r20%\r\n")
	f.Fuzz(func(t *testing.T, output string) { checkHarmless(t, output) })
}
