package remote

import (
	"bytes"
	"io"
	"sync"
)

// maxKept is how much of the end of a diagnostic stream is kept.
const maxKept = 16 << 10

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-maxKept):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}

// skipTo reads up to a mark and returns the rest of the stream. If the mark
// never comes, rest is nil and noise is the end of what came instead.
func skipTo(mark string, stream io.Reader) (rest io.Reader, noise string) {
	var seen []byte
	chunk := make([]byte, 4096)
	for {
		n, err := stream.Read(chunk)
		seen = append(seen, chunk[:n]...)
		if _, after, found := bytes.Cut(seen, []byte(mark)); found {
			return io.MultiReader(bytes.NewReader(after), stream), ""
		}
		if err != nil {
			return nil, string(seen)
		}
		seen = seen[max(0, len(seen)-maxKept):]
	}
}
