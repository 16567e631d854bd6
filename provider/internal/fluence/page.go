package fluence

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"strconv"
)

const perPage = 200

type page[T any] struct {
	Items      []T `json:"items"`
	Pagination struct {
		TotalPages int `json:"totalPages"`
	} `json:"pagination"`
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

// pages reads every page of a list.
func pages[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	var all []T
	for number := 1; ; number++ {
		found, more, err := getPage[T](ctx, c, path, query, number)
		if err != nil {
			return nil, err
		}
		if all = append(all, found...); !more {
			return all, nil
		}
	}
}

func getPage[T any](
	ctx context.Context, c *Client, path string, filter url.Values, number int,
) (found []T, more bool, err error) {
	query := url.Values{"page": {strconv.Itoa(number)}, "perPage": {strconv.Itoa(perPage)}}
	maps.Copy(query, filter)
	p, err := getList[T](ctx, c, path, query)
	return p.Items, len(p.Items) > 0 && number < p.Pagination.TotalPages, err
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
