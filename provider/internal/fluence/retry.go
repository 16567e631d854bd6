package fluence

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
)

// How long a call is repeated, by the reason. The context may end it sooner.
const (
	silentPatience    = 10 * time.Second // the endpoint has never answered
	outagePatience    = time.Minute      // 5xx, or a lost connection
	busyPatience      = 2 * time.Minute  // the object is in use or in transition
	createPatience    = 5 * time.Minute  // an outage hides whether something was created
	rateLimitPatience = 15 * time.Minute // 429, and all reasons together

	// After a cancellation, a create may finish its try, and then replay, for this long.
	finishGrace = 3 * time.Second
	replayGrace = 20 * time.Second

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
	strayRetries = 2
)

// health is what calls learn about the endpoint for each other.
type health struct {
	answered  atomic.Bool
	firstTry  atomic.Pointer[time.Time]
	notBefore atomic.Pointer[time.Time] // set by a 429, which holds back every call
}

// do is the path of every call: it tries, and repeats while that is safe and may help.
func (c *Client) do(ctx context.Context, r request, out any) error {
	start := time.Now()
	c.health.firstTry.CompareAndSwap(nil, &start)
	replay, stop := Outlive(ctx, replayGrace)
	defer stop()

	key := uuid.NewString()
	uncertain := false // whether some try may have taken effect unseen
	var last error
	var streak failures
	for tries := 0; ; tries++ {
		live := ctx
		if uncertain && r.creates {
			live = replay
		}
		if err := sleep(live, c.pause(last, tries)); err != nil {
			return giveUp(r, interrupted(ctx, last), uncertain)
		}
		if last != nil && r.done != nil && (uncertain || !limited(last)) {
			if done, err := r.done(live); done || err != nil {
				return giveUp(r, err, uncertain)
			}
		}
		began := time.Now()
		err := c.finishTry(live, r, key, out)
		if err == nil {
			return nil
		}
		if last == nil || live.Err() == nil {
			last = err
		}
		uncertain = uncertain || r.method != http.MethodGet && mayHaveActed(err)
		streak.add(err, began)
		if time.Since(streak.since) >= c.patience(r, err, streak.count, uncertain) || time.Since(start)+retryAfter(err) >= rateLimitPatience {
			return giveUp(r, confirmRefusal(live, r, err, uncertain), uncertain)
		}
		if !uncertain && !Transient(err) {
			// A server may store a refusal under its key and replay it.
			key = uuid.NewString()
		}
	}
}

// failures counts a call's latest failed tries, those that were rate limited apart from
// the others, so that a long rate limit does not use up the patience for the 503 after it.
type failures struct {
	limited bool
	count   int
	since   time.Time
}

func (f *failures) add(err error, began time.Time) {
	if f.count == 0 || f.limited != limited(err) {
		*f = failures{limited: limited(err), since: began}
	}
	f.count++
}

// finishTry lets a create that is under way run on for a moment after a cancellation.
func (c *Client) finishTry(ctx context.Context, r request, key string, out any) error {
	if r.creates {
		var stop context.CancelFunc
		ctx, stop = Outlive(ctx, finishGrace)
		defer stop()
	}
	err := c.try(ctx, r, key, out)
	if limited(err) && retryAfter(err) < rateLimitPatience {
		c.health.notBefore.Store(new(time.Now().Add(retryAfter(err))))
	}
	return err
}

// confirmRefusal looks once more when a repeat was refused, perhaps because the first try has landed since.
func confirmRefusal(ctx context.Context, r request, err error, uncertain bool) error {
	if uncertain && r.done != nil && !Transient(err) {
		if done, _ := r.done(ctx); done {
			return nil
		}
	}
	return err
}

// patience returns for how long a call is repeated that has failed so many times in a row.
func (c *Client) patience(r request, err error, count int, uncertain bool) time.Duration {
	refusal, refused := errors.AsType[*Error](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case limited(err):
		return rateLimitPatience
	case Transient(err) && uncertain && r.creates:
		return createPatience
	case hasStatus(err, http.StatusNotFound) && count <= strayRetries && r.method != http.MethodDelete:
		return outagePatience
	case refused && r.busy != nil && r.busy(refusal):
		return busyPatience
	case !Transient(err), badCertificate, errors.Is(err, errNotTheAPI) && count > strayRetries:
		return 0
	case !c.health.answered.Load():
		// Measured from the client's first try, so that a large plan fails once and not once per resource.
		return silentPatience - time.Since(*c.health.firstTry.Load())/2
	}
	return outagePatience
}

// pause returns how long to wait before a try.
func (c *Client) pause(last error, tries int) time.Duration {
	var wait time.Duration
	if notBefore := c.health.notBefore.Load(); notBefore != nil {
		wait = time.Until(*notBefore)
	}
	if tries == 0 {
		return wait
	}
	backoff := min(firstBackoff<<min(tries-1, 10), maxBackoff)
	if asked := retryAfter(last); asked > 0 {
		return max(wait, asked) + rand.N(min(backoff, asked))
	}
	return max(wait, backoff/2) + rand.N(backoff/2)
}

func giveUp(r request, err error, uncertain bool) error {
	if err != nil && uncertain && r.creates && !deletedSince(err) {
		return &UncertainError{Err: err}
	}
	return err
}

// interrupted keeps the failure that was being retried beside the context's error.
func interrupted(ctx context.Context, last error) error {
	if last == nil || errors.Is(last, ctx.Err()) {
		return ctx.Err()
	}
	return fmt.Errorf("%w; the last try gave: %w", ctx.Err(), last)
}

// Outlive returns a context that ends a grace period after ctx does.
func Outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = sleep(longer, grace)
		cancel()
	})
	return longer, func() { stop(); cancel() }
}

// sleep waits for d, or returns the context's error.
func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
