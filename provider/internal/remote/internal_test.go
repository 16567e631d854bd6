package remote

import (
	"io"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"
)

func TestLocalProgramsOutputIsWholeThoughAChildKeepsItOpen(t *testing.T) {
	// The child prints until nobody reads any more, but only once the program has ended.
	const script = `seq 100000; echo oops >&2
		(while kill -0 $$; do sleep 0.1; done; while echo; do sleep 0.1; done) 2>&- &`
	out, stderr, err := runLocal(t.Context(), nil, "/bin/sh", "-c", script)
	if lines := len(strings.Fields(string(out))); lines != 100000 || stderr != "oops\n" || err != nil {
		t.Errorf("got %d lines, %q and the error %v", lines, stderr, err)
	}
}

// The figures are the defaults of PerSourcePenalties in OpenSSH 9.8 and later.
func TestRetriesStayUnderThePenaltyThreshold(t *testing.T) {
	penalties := map[error]time.Duration{&LoginError{}: 5 * time.Second, &HostKeyError{}: time.Second}
	for failure, penalty := range penalties {
		var pauses backoff
		var debt time.Duration
		for try := range 1000 {
			if debt += penalty; debt >= 15*time.Second {
				t.Fatalf("%T: shut out at try %d", failure, try)
			}
			debt = max(0, debt-pauses.after(failure))
		}
	}
}

func TestPortableWordsSpellAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := string(rapid.SliceOf(rapid.ByteMin(1)).Draw(t, "text"))
		text := strings.Repeat(piece, rapid.IntRange(1, 60).Draw(t, "times"))
		got, err := exec.Command("/bin/sh", "-c", "printf %b "+portableWords(text)).Output()
		if string(got) != text || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestNoiseIsDroppedHoweverTheStreamIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		noise := rapid.StringMatching(`(mar|k|x|\n){0,9}`).Draw(t, "noise")
		payload := rapid.StringMatching(`(mark!|.){0,9}`).Draw(t, "payload")
		var stream io.Reader = strings.NewReader(noise + "mark!" + payload)
		if rapid.Bool().Draw(t, "bytewise") {
			stream = iotest.OneByteReader(stream)
		}
		rest, _ := skipTo("mark!", stream)
		if got, _ := io.ReadAll(rest); string(got) != payload {
			t.Fatalf("got %q", got)
		}
	})
}
