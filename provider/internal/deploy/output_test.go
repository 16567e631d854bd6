package deploy

import (
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestActivationOutputArrivesWhileItRunsOnceAndWithoutSecrets(t *testing.T) {
	f := newFixture(t, system{})
	// Half of the secret is printed before the gate, and the rest after it.
	request := f.build(system{OnActivate: "echo migrating; printf 'key hun'; " + gate + "; echo ter2; echo migrated"})
	request.Files = []File{secret("db", "hunter2")}
	var output []string
	// The activation ends only once its first line has arrived. The link is cut then, so that a second session
	// sends that line again.
	cutAndGoOn := sync.OnceFunc(func() {
		f.awaitGate()
		f.relay.Cut()
		f.openGate()
	})
	request.Progress = func(line string) {
		if text, ok := strings.CutPrefix(line, "| "); ok {
			output = append(output, text)
		}
		if line == "| migrating" {
			cutAndGoOn()
		}
	}

	f.deploy(request)

	start := slices.Index(output, "migrating")
	if start < 0 || len(output) < start+3 {
		t.Fatalf("output = %q", output)
	}
	wantEqual(t, "output", strings.Join(output[start:start+3], ", "), "migrating, key (secret), migrated")
	wantEqual(t, "times that the first line came", strings.Count(strings.Join(output, "\n"), "migrating"), 1)
}

func TestOutputIsWithheldWhereBlankingWouldTakeLong(t *testing.T) {
	var output []string
	live := liveOutput{
		files: []File{secret("large", strings.Repeat("x", maxLiveSecretBytes+1))},
		show:  func(line string) { output = append(output, line) },
	}
	live.pass([]string{"one"})
	live.pass([]string{"one", "two"})
	wantEqual(t, "output", strings.Join(output, "\n"), liveOutputWithheld)
}
