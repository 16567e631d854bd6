package push

import (
	"fmt"
	"sync"
	"time"
)

const reportEvery = 2 * time.Second

// Progress is how far a push has come.
type Progress struct {
	// Event says what has just happened. It is empty in the reports that come every few seconds.
	Event string
	// Paths and Bytes count what has been copied, out of the totals. Bytes are the sizes of archives.
	Paths, TotalPaths int
	Bytes, TotalBytes int64
	// Sent is what those took on the wire.
	Sent int64
	// Deltas counts the paths that went as differences, and Substituted those that the host fetched itself.
	Deltas, Substituted int
	Elapsed             time.Duration
}

// String describes a report for a log.
func (p Progress) String() string {
	if p.Event != "" {
		return p.Event
	}
	text := fmt.Sprintf("copied %d of %d paths, %s of %s, in %s: sent %s at %s/s",
		p.Paths, p.TotalPaths, megabytes(p.Bytes), megabytes(p.TotalBytes), p.Elapsed.Round(100*time.Millisecond),
		megabytes(p.Sent), megabytes(int64(float64(p.Sent)/max(p.Elapsed.Seconds(), 0.001))))
	if p.Deltas > 0 {
		text += fmt.Sprintf(", %d paths as deltas", p.Deltas)
	}
	return text
}

func megabytes(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

// A tracker keeps the Progress of a push, and passes it on one report at a time.
type tracker struct {
	start  time.Time
	listen func(Progress)

	mu       sync.Mutex
	progress Progress
}

func (t *tracker) update(change func(*Progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.progress)
}

func (t *tracker) read() (progress Progress) {
	t.update(func(p *Progress) {
		p.Elapsed = time.Since(t.start)
		progress = *p
	})
	return progress
}

// setRemaining says what is left to copy. After a lost connection that may be
// less than we counted, since a path can arrive and its reply be lost.
func (t *tracker) setRemaining(paths int, bytes int64) {
	t.update(func(p *Progress) {
		p.TotalPaths = max(p.TotalPaths, paths)
		p.TotalBytes = max(p.TotalBytes, bytes)
		p.Paths = p.TotalPaths - paths
		p.Bytes = p.TotalBytes - bytes
	})
}

func (t *tracker) announce(format string, args ...any) { t.report(fmt.Sprintf(format, args...)) }

func (t *tracker) report(event string) {
	t.update(func(p *Progress) {
		if t.listen != nil {
			report := *p
			report.Event = event
			report.Elapsed = time.Since(t.start)
			t.listen(report)
		}
	})
}
