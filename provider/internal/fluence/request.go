package fluence

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	tryTimeout     = 30 * time.Second
	maxReplyBytes  = 32 << 20
	shortestSecret = 12
)

// A request is one call of the API, which may take several tries.
type request struct {
	method, path string
	query        url.Values
	body         any

	// keyed sends an Idempotency-Key, the same one for as long as a try may have taken effect.
	keyed bool
	// creates marks a call whose reply holds an ID that must be learnt even after a cancellation.
	creates bool
	// entry, for a create, keeps the key where the next process finds it.
	entry *entry
	// done is asked before a repeat, and reports whether the change is already there.
	done func(context.Context) (bool, error)
	// busy picks the refusals that waiting may clear.
	busy func(*Error) bool
}

// get reads a path.
func (c *Client) get(ctx context.Context, path string, query url.Values, out any) error {
	return c.do(ctx, request{method: http.MethodGet, path: path, query: query}, out)
}

// try sends a request once.
func (c *Client) try(ctx context.Context, r request, key string, out any) error {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	req, err := c.newRequest(traced, r, key)
	if err != nil {
		return err
	}
	if r.method != http.MethodGet {
		defer c.recent.forget()
	}

	start := time.Now()
	resp, err := c.exchange(req)
	if err != nil {
		c.config.Log(ctx, fmt.Sprintf("%s %s: %v", r.method, r.path, err))
		return &ConnectionError{Endpoint: c.config.Endpoint, Err: err, sent: connected.Load()}
	}
	c.endpoint.answered.Store(true)
	took := time.Since(start).Round(time.Millisecond)
	c.config.Log(ctx, fmt.Sprintf("%s %s: %d in %s", r.method, r.path, resp.status, took))
	if resp.status >= http.StatusMultipleChoices {
		return newError(r, c.masked(resp))
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(resp.body, out); err != nil {
		err = fmt.Errorf("%w: %s %s: %w", errNotTheAPI, r.method, r.path, err)
		return &ConnectionError{Endpoint: c.config.Endpoint, Err: err, sent: true}
	}
	return nil
}

var errNotTheAPI = errors.New("the reply is not what the Fluence v3 API sends")

// masked hides the API key if a server echoes it. A very short key is no secret,
// and masking it would garble the words and codes that contain it.
func (c *Client) masked(resp reply) reply {
	if len(c.config.APIKey) >= shortestSecret {
		resp.body = bytes.ReplaceAll(resp.body, []byte(c.config.APIKey), []byte("[API key]"))
	}
	return resp
}

func (c *Client) newRequest(ctx context.Context, r request, key string) (*http.Request, error) {
	var body io.Reader
	if r.body != nil {
		data, err := json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
	}
	target := c.config.Endpoint + r.path
	if len(r.query) > 0 {
		// Fluence documents array filters with bare brackets.
		target += "?" + strings.NewReplacer("%5B", "[", "%5D", "]").Replace(r.query.Encode())
	}
	req, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("X-API-KEY", c.config.APIKey)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", c.config.UserAgent)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.keyed {
		req.Header.Set("Idempotency-Key", key)
	}
	return req, nil
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (c *Client) exchange(req *http.Request) (reply, error) {
	resp, err := c.http.Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return reply{}, wrapper.Err
	} else if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		err = fmt.Errorf("%w: it has more than %d MiB", errNotTheAPI, maxReplyBytes>>20)
	}
	return reply{resp.StatusCode, resp.Header, body}, err
}

// join appends IDs and words to a path, each as one segment.
func join(path string, segments ...string) string {
	for _, segment := range segments {
		path += "/" + url.PathEscape(NormalID(segment))
	}
	return path
}

// How long a call is repeated, by the reason. The context may end it sooner.
const (
	firstReplyTimeout = 10 * time.Second // the endpoint has never answered
	outageTimeout     = time.Minute      // 5xx, or a lost connection
	busyTimeout       = 2 * time.Minute  // the object is in use or in transition
	createTimeout     = 5 * time.Minute  // an outage hides whether something was created
	rateLimitTimeout  = 15 * time.Minute // 429, and all reasons together

	// After a cancellation, a create may finish its try, and then replay, for this long.
	finishGrace = 3 * time.Second
	replayGrace = 20 * time.Second

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 10 * time.Second
	// spuriousRetries is how often a 404 or a garbled reply, which a proxy may have caused, is repeated.
	spuriousRetries = 2
)

// An endpointState is what calls learn about the endpoint for each other.
type endpointState struct {
	answered  atomic.Bool
	firstTry  atomic.Pointer[time.Time]
	notBefore atomic.Pointer[time.Time] // set by a 429, which holds back every call
}

// do is the path of every call: it tries, and repeats while that is safe and may help.
func (c *Client) do(ctx context.Context, r request, out any) error {
	start := time.Now()
	c.endpoint.firstTry.CompareAndSwap(nil, &start)
	replay, stop := withGrace(ctx, replayGrace)
	defer stop()

	e := cmp.Or(r.entry, &entry{})
	uncertain := e.resumed // whether some try may have taken effect unseen
	if e.resumed {
		// The repeat is only to learn what became of the first request, which waiting does not change.
		r.busy = nil
	} else if r.keyed || r.creates {
		e.newKey()
	}
	var last error
	var streak failures
	for tries := 0; ; tries++ {
		// A create that may have taken effect goes on after a cancellation, to learn the ID of what is billed.
		live := ctx
		if uncertain && r.creates {
			live = replay
		}
		if err := sleep(live, c.pause(last, tries)); err != nil {
			return giveUp(r, interrupted(ctx, last), uncertain)
		}
		// A try that was only rate limited did nothing, and a read would be limited too.
		worthChecking := last != nil && (uncertain || !rateLimited(last))
		if r.done != nil && worthChecking {
			if done, err := r.done(live); done || err != nil {
				return giveUp(r, err, uncertain)
			}
		}
		began := time.Now()
		err := c.finishTry(live, r, e.Key, out)
		if err == nil {
			return nil
		}
		if last == nil || live.Err() == nil {
			last = err
		}
		uncertain = uncertain || (r.method != http.MethodGet && mayHaveActed(err))
		streak.add(err, began)
		reasonTimedOut := time.Since(streak.since) >= c.retryTimeout(r, err, streak.count, uncertain)
		callTimedOut := time.Since(start)+retryAfter(err) >= rateLimitTimeout
		if reasonTimedOut || callTimedOut {
			return giveUp(r, confirmRefusal(live, r, err, uncertain), uncertain)
		}
		if !uncertain && !Transient(err) {
			// A server may store a refusal under its key and replay it.
			e.newKey()
		}
	}
}

// failures counts a call's latest failed tries, those that were rate limited apart from
// the others, so that a long rate limit does not use up the time for the 503 after it.
type failures struct {
	rateLimited bool
	count       int
	since       time.Time
}

func (f *failures) add(err error, began time.Time) {
	if f.count == 0 || f.rateLimited != rateLimited(err) {
		*f = failures{rateLimited: rateLimited(err), since: began}
	}
	f.count++
}

// finishTry lets a create that is under way run on for a moment after a cancellation.
func (c *Client) finishTry(ctx context.Context, r request, key string, out any) error {
	if r.creates {
		var stop context.CancelFunc
		ctx, stop = withGrace(ctx, finishGrace)
		defer stop()
	}
	err := c.try(ctx, r, key, out)
	if rateLimited(err) && retryAfter(err) < rateLimitTimeout {
		c.endpoint.notBefore.Store(new(time.Now().Add(retryAfter(err))))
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

// retryTimeout returns for how long a call is repeated that has failed so many times in a row.
func (c *Client) retryTimeout(r request, err error, count int, uncertain bool) time.Duration {
	refusal, refused := errors.AsType[*Error](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	spurious404 := hasStatus(err, http.StatusNotFound) && count <= spuriousRetries && r.method != http.MethodDelete
	otherServer := errors.Is(err, errNotTheAPI) && count > spuriousRetries
	switch {
	case rateLimited(err):
		return rateLimitTimeout
	case Transient(err) && uncertain && r.creates:
		return createTimeout
	case spurious404:
		return outageTimeout
	case refused && r.busy != nil && r.busy(refusal):
		return busyTimeout
	case !Transient(err), badCertificate, otherServer:
		return 0
	case !c.endpoint.answered.Load():
		// Measured from the client's first try, so that a large plan fails once and not once per resource.
		return firstReplyTimeout - time.Since(*c.endpoint.firstTry.Load())/2
	}
	return outageTimeout
}

// pause returns how long to wait before a try.
func (c *Client) pause(last error, tries int) time.Duration {
	var wait time.Duration
	if notBefore := c.endpoint.notBefore.Load(); notBefore != nil {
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

// giveUp returns a call's last error, marked if the call may have created something.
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

// withGrace returns a context that ends a grace period after ctx does.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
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
