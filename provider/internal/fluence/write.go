package fluence

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// create posts an object of a kind that takes an idempotency key. busy is as in a request.
func (x *index[T]) create(ctx context.Context, body any, busy func(*Error) bool) (T, error) {
	var item T
	err := x.client.do(ctx, request{method: http.MethodPost, path: x.path, body: body, keyed: true, creates: true, busy: busy}, &item)
	return item, err
}

// patch edits an object. done recognises the edit, so that it is not made twice.
func (x *index[T]) patch(ctx context.Context, id string, body map[string]any, done func(T) bool) error {
	return x.client.do(ctx, request{method: http.MethodPatch, path: join(x.path, id), body: body, done: x.check(id, done), busy: inTransition}, nil)
}

func (x *index[T]) rename(ctx context.Context, id, name string) error {
	return x.patch(ctx, id, map[string]any{"name": name}, func(item T) bool { return item.object().Name == name })
}

// remove deletes an object and waits until it is gone. One that is gone already is a success.
func (x *index[T]) remove(ctx context.Context, id string) error {
	if err := x.requestRemoval(ctx, id); err != nil {
		return IgnoreGone(err)
	}
	return x.awaitGone(ctx, id)
}

func (x *index[T]) removal(id string, busy func(*Error) bool) request {
	ending := x.check(id, func(item T) bool { return item.object().Status.Ending() })
	return request{method: http.MethodDelete, path: join(x.path, id), done: ending, busy: busy}
}

func (x *index[T]) requestRemoval(ctx context.Context, id string) error {
	r := x.removal(id, inTransition)
	for tries := 0; ; tries++ {
		err := x.client.do(ctx, r, nil)
		if !Refused(err) {
			return err
		}
		// What a second DELETE answers is not specified, and a 404 may be a stray one.
		done, lookErr := r.done(ctx)
		switch {
		case done || errors.Is(lookErr, ErrGone):
			return lookErr
		case !hasStatus(err, http.StatusNotFound) || tries == strayRetries:
			return fmt.Errorf("%s %s: %w", x.noun, id, err)
		}
	}
}
