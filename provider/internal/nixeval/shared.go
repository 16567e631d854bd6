package nixeval

import (
	"context"
	"sync"
)

// sharedCalls lets concurrent callers with equal keys share one call of a function. Unlike with singleflight,
// the call runs for as long as any of its callers waits, and is cancelled when none does.
type sharedCalls[T any] struct {
	// mu guards running, and the count of callers in each of its calls.
	mu      sync.Mutex
	running map[string]*sharedCall[T]
}

type sharedCall[T any] struct {
	callers int
	cancel  context.CancelCauseFunc
	// done is closed once result and err are set.
	done   chan struct{}
	result T
	err    error
}

func (s *sharedCalls[T]) do(ctx context.Context, key string, run func(context.Context) (T, error)) (T, error) {
	call := s.join(ctx, key, run)
	select {
	case <-call.done:
	case <-ctx.Done():
	}
	if last := s.leave(key, call); last {
		// Waiting lets Nix clean up before the provider exits.
		call.cancel(context.Cause(ctx))
		<-call.done
	} else if ctx.Err() != nil {
		var none T
		return none, context.Cause(ctx)
	}
	return call.result, call.err
}

func (s *sharedCalls[T]) join(ctx context.Context, key string, run func(context.Context) (T, error)) *sharedCall[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.running[key]
	if call == nil {
		call = &sharedCall[T]{done: make(chan struct{})}
		if s.running == nil {
			s.running = map[string]*sharedCall[T]{}
		}
		s.running[key] = call
		ctx, call.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
		go func() {
			defer close(call.done)
			call.result, call.err = run(ctx)
		}()
	}
	call.callers++
	return call
}

func (s *sharedCalls[T]) leave(key string, call *sharedCall[T]) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	call.callers--
	if call.callers == 0 {
		delete(s.running, key)
	}
	return call.callers == 0
}
