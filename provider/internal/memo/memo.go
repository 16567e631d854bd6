// Package memo keeps the results of local work that the hosts of a fleet would each repeat.
package memo

import (
	"context"
	"sync"
)

// A Table holds results by key. It is safe for concurrent use.
type Table[K comparable, V any] struct {
	// Limit bounds the sum of the results' weights. Beyond it, all are forgotten.
	Limit int
	Weigh func(V) int

	mu      sync.Mutex
	entries map[K]*entry[V]
	weight  int
}

type entry[V any] struct {
	// turn is held to read or to compute the value.
	turn  chan struct{}
	known bool
	value V
}

// Get returns the result for a key, which the caller must not change. Other callers wait while compute runs, so it
// must not wait for a host. Its failure is not kept: the next caller computes the result with its own function.
func (m *Table[K, V]) Get(ctx context.Context, key K, compute func() (V, error)) (none V, _ error) {
	e := m.entryOf(key)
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
	m.weight += m.Weigh(value)
	return value, nil
}

func (m *Table[K, V]) entryOf(key K) *entry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil {
		return e
	}
	if m.entries == nil || m.weight > m.Limit {
		m.entries = map[K]*entry[V]{}
		m.weight = 0
	}
	m.weight++
	m.entries[key] = &entry[V]{turn: make(chan struct{}, 1)}
	return m.entries[key]
}
