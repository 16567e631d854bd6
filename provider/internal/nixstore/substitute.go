package nixstore

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"time"
)

// stallTimeout is how long a download from the binary caches may make no progress. It is needed beside
// FailFastOptions because the Nix daemon ignores those for a user whom it does not trust.
const stallTimeout = 20 * time.Second

// substitute takes a path from the binary caches, and gives up when Nix reports nothing new for the time limit.
func (s Store) substitute(ctx context.Context, path Path, limit time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(limit, func() {
		cancel(fmt.Errorf("no binary cache sent anything for %s. The Nix daemon takes shorter timeouts only from "+
			"its trusted-users: add yourself to those in /etc/nix/nix.conf, or remove the silent cache from "+
			"substituters there", limit))
	})
	defer stalled.Stop()

	args := append(FailFastOptions(), "--log-format", "internal-json", "--realise", string(path))
	cmd, messages := s.command(ctx, args...)
	cmd.Stderr = &progressLog{messages: messages, onProgress: func() { stalled.Reset(limit) }, last: map[int64]string{}}
	err := cmd.Run()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return explain(ctx, err, messages)
}

// A progressLog reads Nix's log in the format internal-json, which reports downloads as they go.
type progressLog struct {
	// messages gets what Nix would have printed for a person.
	messages   io.Writer
	onProgress func()
	// last holds the latest report of each running activity. A stalled download repeats its own.
	last    map[int64]string
	partial []byte
}

func (l *progressLog) Write(p []byte) (int, error) {
	l.partial = append(l.partial, p...)
	for {
		line, rest, complete := bytes.Cut(l.partial, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		l.read(line)
		l.partial = rest
	}
}

var terminalColour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

func (l *progressLog) read(line []byte) {
	var event struct {
		Action string
		ID     int64
		Msg    string
	}
	if text, ok := bytes.CutPrefix(line, []byte("@nix ")); !ok || json.Unmarshal(text, &event) != nil {
		event.Msg = string(line)
	}
	if event.Msg != "" {
		fmt.Fprintln(l.messages, terminalColour.ReplaceAllString(event.Msg, ""))
	}
	if l.last[event.ID] != string(line) {
		l.onProgress()
	}
	l.last[event.ID] = string(line)
	if event.Action == "stop" {
		delete(l.last, event.ID)
	}
}
