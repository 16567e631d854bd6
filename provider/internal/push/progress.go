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

// String words a report for a log.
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

// A meter keeps the Progress of a push, and passes it on one report at a time.
type meter struct {
	start  time.Time
	listen func(Progress)

	mu       sync.Mutex
	progress Progress
}

func (m *meter) update(change func(*Progress)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.progress)
}

func (m *meter) read() (progress Progress) {
	m.update(func(p *Progress) {
		p.Elapsed = time.Since(m.start)
		progress = *p
	})
	return progress
}

func (m *meter) announce(format string, args ...any) { m.report(fmt.Sprintf(format, args...)) }

func (m *meter) report(event string) {
	m.update(func(p *Progress) {
		if m.listen != nil {
			report := *p
			report.Event, report.Elapsed = event, time.Since(m.start)
			m.listen(report)
		}
	})
}
