package operator

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestAHostsOutputIsTheSameHarmlessLinesHoweverItIsCut(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "é", "\n", "\r", "\t", "\x1b[31m", "\x1b]0;", "\a", "\x9b", "\u009b"})
	rapid.Check(t, func(r *rapid.T) {
		output := strings.Join(rapid.SliceOf(piece).Draw(r, "output"), "")
		printed := func(parts ...string) string {
			var text strings.Builder
			printer := &linePrinter{lock: new(sync.Mutex), to: &text, prefix: "web | "}
			for _, part := range parts {
				_, err := io.WriteString(printer, part)
				testenv.Must(t, err)
			}
			testenv.Must(t, printer.flush())
			return text.String()
		}
		cut := rapid.IntRange(0, len(output)).Draw(r, "cut")
		whole := printed(output)
		if inParts := printed(output[:cut], output[cut:]); inParts != whole {
			r.Fatalf("got %q in one piece, and %q in two", whole, inParts)
		}
		controls := func(c rune) bool { return unicode.IsControl(c) && c != '\t' && c != '\n' }
		for line := range strings.Lines(whole) {
			if !strings.HasPrefix(line, "web | ") || strings.ContainsFunc(line, controls) || !utf8.ValidString(line) {
				r.Fatalf("printed %q", line)
			}
		}
	})
}

func TestHostsThatFailAlikeShareTheirAdvice(t *testing.T) {
	var hosts []*host
	for _, label := range []string{"a", "b", "c", "d"} {
		hosts = append(hosts, &host{Label: label})
	}
	silence := &remote.UnreachableError{Address: "x", Err: errors.New("no answer")}
	var text strings.Builder
	failed := reportFailures(&text, hosts, []error{silence, nil, errors.New("exit status 1"), silence})
	want := fmt.Sprintf("\na: %v\nd: %[1]v\nCheck the address", silence)
	if failed != 3 || !strings.HasPrefix(text.String(), want) || !strings.HasSuffix(text.String(), "c: exit status 1\n") {
		t.Errorf("%d failed:%s", failed, &text)
	}
}

func TestARowNamesTheFirstFewChanges(t *testing.T) {
	changes := changedPackages(
		map[string]string{"curl": "8", "git": "2", "nginx": "1.26", "vim": "9", "nixos-system-web": "1"},
		map[string]string{"git": "2", "jq": "1.7", "nginx": "1.28", "zsh": "5", "nixos-system-web": "2"})
	if got, want := summariseChanges(changes), "-curl 8; +jq 1.7; nginx 1.26 -> 1.28; and 2 more"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
