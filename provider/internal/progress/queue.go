package progress

import (
	"io"
	"sync"
	"time"
)

const (
	// maxQueuedLines is how many lines may wait for the writer. Further ones are dropped.
	maxQueuedLines = 4096
	// flushTimeout is how long a line may take to be written before nobody waits for it any more.
	flushTimeout = time.Second
)

// A lineQueue writes each line with one call, in the background. A terminal that was stopped with Ctrl-S, or a pipe
// that nobody reads, must not hold up a deployment: its host would roll back for want of a confirmation.
type lineQueue struct {
	writer io.Writer

	mu    sync.Mutex
	lines []string
	// drained is nil while no goroutine writes. That goroutine closes it once it has written every line.
	drained chan struct{}
	// stuck says that a flush has timed out, and that the queue has not drained since.
	stuck bool
}

func newLineQueue(writer io.Writer) *lineQueue { return &lineQueue{writer: writer} }

func (q *lineQueue) add(line string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) < maxQueuedLines {
		q.lines = append(q.lines, line)
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.write()
	}
}

func (q *lineQueue) write() {
	for line, ok := q.take(); ok; line, ok = q.take() {
		// A display that has gone away is no reason to stop the work.
		_, _ = io.WriteString(q.writer, line+"\n")
	}
}

// take returns the next line. If there is none, the calling goroutine must end.
func (q *lineQueue) take() (line string, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 0 {
		close(q.drained)
		q.drained = nil
		q.stuck = false
		return "", false
	}
	line = q.lines[0]
	q.lines = q.lines[1:]
	return line, true
}

// flush waits until the lines are written, unless the writer is stuck.
func (q *lineQueue) flush() {
	q.mu.Lock()
	drained, stuck := q.drained, q.stuck
	q.mu.Unlock()
	if drained == nil || stuck {
		return
	}
	select {
	case <-drained:
	case <-time.After(flushTimeout):
		q.mu.Lock()
		defer q.mu.Unlock()
		q.stuck = q.drained == drained
	}
}
