package push

import (
	"slices"
	"sync"
)

// A shelf keeps the last few large things that were put on it for reuse.
// A sync.Pool would keep one for every core, which on a large machine is hundreds of megabytes.
type shelf[T any] struct {
	room int

	mu     sync.Mutex
	things []T
}

// take removes the newest thing that fits, if there is one.
func (s *shelf[T]) take(fits func(T) bool) (none T, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, thing := range slices.Backward(s.things) {
		if fits(thing) {
			s.things = slices.Delete(s.things, i, i+1)
			return thing, true
		}
	}
	return none, false
}

func (s *shelf[T]) put(thing T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.things = append(s.things, thing); len(s.things) > s.room {
		s.things = slices.Delete(s.things, 0, 1)
	}
}
