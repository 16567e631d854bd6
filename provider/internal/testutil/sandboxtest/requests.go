package sandboxtest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
)

const keyHeader = "Idempotency-Key"

// A Request is one entry of the log.
type Request struct {
	// Operation is spelt as in "POST /v3/vms/{vm_id}/provision".
	Operation string
	// URL is the path and query, and Key the idempotency key.
	URL, Key, Body string
	// Status is 0 when the connection was dropped.
	Status int
}

// Requests returns what has been answered or dropped so far, oldest first.
func (c *Cloud) Requests() []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.requests)
}

// Count returns the number of requests for an operation, or of all with "".
func (c *Cloud) Count(operation string) int {
	isOther := func(r Request) bool { return operation != "" && r.Operation != operation }
	return len(slices.DeleteFunc(c.Requests(), isOther))
}

// ResetRequests empties the log.
func (c *Cloud) ResetRequests() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = nil
}

func (c *Cloud) intercept(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	operation, scopes := c.Operation(r)
	fault := c.nextFault(operation)
	if fault.Before != nil {
		fault.Before()
	}

	c.report(r, c.contract.checkRequest(r, body))
	reply := httptest.NewRecorder()
	if !c.applyFault(fault.Kind, reply, r) && !c.applyPolicy(scopes, reply, r) {
		reply = c.exchange(r, body)
	}
	if fault.After != nil {
		fault.After()
	}

	dropped := fault.Kind == DropRequest || fault.Kind == DropReply
	entry := Request{Operation: operation, URL: r.URL.RequestURI(), Key: r.Header.Get(keyHeader), Body: string(body)}
	if !dropped {
		entry.Status = reply.Code
	}
	c.mu.Lock()
	c.requests = append(c.requests, entry)
	c.mu.Unlock()
	if dropped {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	// A failed write means that the client has gone, which tests of cancellation intend.
	_, _ = w.Write(reply.Body.Bytes())
}

// exchange lets the sandbox answer, and checks the reply against the contract.
func (c *Cloud) exchange(r *http.Request, body []byte) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	served := r.Clone(r.Context())
	served.Body = io.NopCloser(bytes.NewReader(body))
	c.ServeHTTP(reply, served)
	c.report(r, c.contract.checkReply(r, reply))
	return reply
}

func (c *Cloud) report(r *http.Request, breach error) {
	if breach != nil {
		c.t.Errorf("%s %s breaks the contract: %v", r.Method, r.URL, breach)
	}
}

// Handler returns what Start listens with, for a test that needs no network.
func (c *Cloud) Handler() http.Handler { return http.HandlerFunc(c.intercept) }
