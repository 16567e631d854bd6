package fluence

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	tryTimeout     = 30 * time.Second
	maxReplySize   = 32 << 20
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
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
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
	c.health.answered.Store(true)
	c.config.Log(ctx, fmt.Sprintf("%s %s: %d in %s", r.method, r.path, resp.status, time.Since(start).Round(time.Millisecond)))
	if resp.status >= http.StatusMultipleChoices {
		return newError(r, c.masked(resp))
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(resp.body, out); err != nil {
		return &ConnectionError{Endpoint: c.config.Endpoint, Err: fmt.Errorf("%w: %s %s: %w", errNotTheAPI, r.method, r.path, err), sent: true}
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
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplySize))
	return reply{resp.StatusCode, resp.Header, body}, err
}

// join appends IDs and words to a path, each as one segment.
func join(path string, segments ...string) string {
	for _, segment := range segments {
		path += "/" + url.PathEscape(NormalID(segment))
	}
	return path
}
