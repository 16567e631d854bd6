package plugintest

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"testing"
)

// sandboxes maps a made-up host name to the handler that answers for it.
var sandboxes sync.Map

// The provider is given only an endpoint, as a user would give it. Requests for the made-up
// hosts never reach a socket, so that testing/synctest can skip the waits.
func init() { http.DefaultTransport = transport{http.DefaultTransport} }

type transport struct{ network http.RoundTripper }

// Serve makes a handler reachable for as long as the test runs, and returns its URL.
func Serve(t testing.TB, handler http.Handler) string {
	host := strings.ToLower(rand.Text()) + ".invalid"
	sandboxes.Store(host, handler)
	t.Cleanup(func() { sandboxes.Delete(host) })
	return "https://" + host
}

func (t transport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	handler, ok := sandboxes.Load(req.URL.Host)
	if !ok {
		return t.network.RoundTrip(req)
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if trace := httptrace.ContextClientTrace(req.Context()); trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			resp, err = nil, io.ErrUnexpectedEOF
		default:
			panic(cause)
		}
	}()
	served := req.Clone(context.WithoutCancel(req.Context()))
	if served.Body == nil {
		served.Body = http.NoBody
	}
	reply := httptest.NewRecorder()
	handler.(http.Handler).ServeHTTP(reply, served)
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	return reply.Result(), nil
}
