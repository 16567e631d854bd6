package fluence

import (
	"context"
	"sync"
)

// locks is a set of named, first-come mutexes whose wait a context can end.
type locks struct{ held sync.Map }

func (l *locks) lock(ctx context.Context, name string) (unlock func(), err error) {
	entry, _ := l.held.LoadOrStore(name, make(chan struct{}, 1))
	slot := entry.(chan struct{})
	select {
	case slot <- struct{}{}:
		return func() { <-slot }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A memo lets callers share the reply to a read.
type memo struct{ entries sync.Map }

type memoEntry struct {
	ready chan struct{}
	value any
	err   error
}

func (m *memo) forget() { m.entries.Clear() }

// remember returns what fetch gave for the name. Concurrent callers share one
// fetch, and a failure is shared only with them.
func remember[T any](ctx context.Context, m *memo, name string, fetch func() (T, error)) (T, error) {
	for {
		stored, loaded := m.entries.LoadOrStore(name, &memoEntry{ready: make(chan struct{})})
		entry := stored.(*memoEntry)
		if !loaded {
			value, err := fetch()
			entry.value, entry.err = value, err
			if err != nil {
				m.entries.CompareAndDelete(name, entry)
				if ctx.Err() != nil {
					entry.value = nil
				}
			}
			close(entry.ready)
			return value, err
		}
		select {
		case <-entry.ready:
		case <-ctx.Done():
			var none T
			return none, ctx.Err()
		}
		// No value means that the fetcher's own context ended, which says nothing to the others.
		if value, ok := entry.value.(T); ok {
			return value, entry.err
		}
	}
}
