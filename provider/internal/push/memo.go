package push

import (
	"context"
	"sync"
)

// A memo keeps the results of local work that the pushes of a pool would each repeat.
type memo[K comparable, V any] struct {
	// limit bounds the sum of the results' weights. Beyond it, all are forgotten.
	limit int
	weigh func(V) int

	mu      sync.Mutex
	entries map[K]*memoEntry[V]
	weight  int
}

type memoEntry[V any] struct {
	// turn is held to read or to compute the value.
	turn  chan struct{}
	known bool
	value V
}

// get returns the result for a key, which the caller must not change. Other callers wait while compute runs, so it
// must not wait for a host. Its failure is not kept: the next caller computes the result with its own function.
func (m *memo[K, V]) get(ctx context.Context, key K, compute func() (V, error)) (none V, _ error) {
	e := m.entry(key)
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if e.known {
		return e.value, nil
	}
	value, err := compute()
	if err != nil {
		return none, err
	}
	e.value = value
	e.known = true
	m.mu.Lock()
	defer m.mu.Unlock()
	m.weight += m.weigh(value)
	return value, nil
}

func (m *memo[K, V]) entry(key K) *memoEntry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil {
		return e
	}
	if m.entries == nil || m.weight > m.limit {
		m.entries = map[K]*memoEntry[V]{}
		m.weight = 0
	}
	m.weight++
	m.entries[key] = &memoEntry[V]{turn: make(chan struct{}, 1)}
	return m.entries[key]
}
