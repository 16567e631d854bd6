package fluence

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strconv"
)

const (
	perPage = 200
	// A list that goes on beyond either bound is taken for a fault of the server.
	maxPages     = 250
	maxListBytes = 64 << 20
)

// ErrListTooLong means that a list had yet another page at one of the bounds.
var ErrListTooLong = fmt.Errorf("the list goes on beyond %d pages or %d MiB", maxPages, maxListBytes>>20)

type page[T any] struct {
	Items      []T `json:"items"`
	Pagination struct {
		TotalPages int `json:"totalPages"`
	} `json:"pagination"`

	bytes int
}

// UnmarshalJSON also keeps the size of the reply.
func (p *page[T]) UnmarshalJSON(data []byte) error {
	type plain page[T]
	p.bytes = len(data)
	return json.Unmarshal(data, (*plain)(p))
}

// items reads a list that has no pages.
func items[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	p, err := getList[T](ctx, c, path, query)
	return p.Items, err
}

// catalog reads a list that has no pages and does not change during a run, once per client.
// Callers share the result and must not modify it.
func catalog[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	return remember(ctx, &c.constants, path, func() ([]T, error) { return items[T](ctx, c, path, nil) })
}

// A pager reads the pages of a list, one after the other and within the bounds.
type pager[T any] struct {
	client *Client
	path   string
	filter url.Values

	pages, bytes int
	done         bool
}

func (p *pager[T]) next(ctx context.Context) ([]T, error) {
	if p.pages >= maxPages || p.bytes > maxListBytes {
		return nil, fmt.Errorf("GET %s: %w", p.path, ErrListTooLong)
	}
	query := url.Values{"page": {strconv.Itoa(p.pages + 1)}, "perPage": {strconv.Itoa(perPage)}}
	maps.Copy(query, p.filter)
	reply, err := getList[T](ctx, p.client, p.path, query)
	if err != nil {
		return nil, err
	}
	p.pages++
	p.bytes += reply.bytes
	p.done = len(reply.Items) == 0 || p.pages >= reply.Pagination.TotalPages
	return reply.Items, nil
}

// pages reads every page of a list.
func pages[T any](ctx context.Context, c *Client, path string, filter url.Values) ([]T, error) {
	var all []T
	for p := (pager[T]{client: c, path: path, filter: filter}); !p.done; {
		found, err := p.next(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func getList[T any](ctx context.Context, c *Client, path string, query url.Values) (page[T], error) {
	var p page[T]
	err := c.get(ctx, path, query, &p)
	if err == nil && p.Items == nil {
		// Taking another server's "{}" for an empty list would drop every object from state.
		err = fmt.Errorf("%w: GET %s has no items", errNotTheAPI, path)
	}
	return p, err
}

// indexed writes an array filter as name[0]=a&name[1]=b.
func indexed(name string, values []string) url.Values {
	query := url.Values{}
	for i, value := range values {
		query.Set(fmt.Sprintf("%s[%d]", name, i), value)
	}
	return query
}
