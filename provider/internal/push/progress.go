package push

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

const reportEvery = time.Second

// Progress is how far a push has come.
type Progress struct {
	// Event says what has just happened. It is empty in the reports that come every second.
	Event string
	// Paths and Bytes count what has been copied, out of the totals. Bytes are the sizes of archives.
	Paths, TotalPaths int
	Bytes, TotalBytes int64
	// Sent is what those took on the wire.
	Sent int64
	// Deltas counts the paths that went as differences, and Substituted those that the host fetched itself.
	Deltas, Substituted int
	// Elapsed counts from the start of the push, and Sending from when it knew what to send.
	Elapsed, Sending time.Duration
	// Streamed is Bytes with the parts of archives that are on their way, so that it also grows during a large path.
	Streamed int64
}

// Done returns how much of TotalBytes is behind us.
func (p Progress) Done() int64 { return min(max(p.Bytes, p.Streamed), p.TotalBytes) }

// Rate returns by how many bytes a second Done has grown.
func (p Progress) Rate() int64 {
	if p.Sending <= 0 {
		return 0
	}
	return int64(float64(p.Done()) / p.Sending.Seconds())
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
	// sendingSince is zero until the push knows what to send.
	sendingSince time.Time
}

func (t *tracker) update(change func(*Progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.progress)
}

func (t *tracker) read() (progress Progress) {
	t.update(func(p *Progress) {
		progress = t.timed(*p)
	})
	return progress
}

// timed fills in the durations. The caller holds the lock.
func (t *tracker) timed(progress Progress) Progress {
	progress.Elapsed = time.Since(t.start)
	if !t.sendingSince.IsZero() {
		progress.Sending = time.Since(t.sendingSince)
	}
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
		p.Streamed = p.Bytes
		t.sendingSince = cmp.Or(t.sendingSince, time.Now())
	})
}

func (t *tracker) announce(format string, args ...any) { t.report(fmt.Sprintf(format, args...)) }

func (t *tracker) report(event string) {
	t.update(func(p *Progress) {
		if t.listen != nil {
			report := t.timed(*p)
			report.Event = event
			t.listen(report)
		}
	})
}
