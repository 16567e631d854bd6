package sandboxtest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/google/uuid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// A Reply is the answer to Try.
type Reply struct {
	Status int
	Header http.Header
	Body   string
	Fields map[string]any
}

// Do makes a call that must succeed, as another user of the account would: it is neither logged
// nor faulted. It sends a new idempotency key where one is required, and returns the reply's fields.
func (c *Cloud) Do(method, path, body string) map[string]any {
	c.t.Helper()
	var header []string
	if method == http.MethodPost && (path == "/v3/vms" || strings.HasSuffix(path, "/terminate")) {
		header = []string{keyHeader + ": " + uuid.NewString()}
	}
	r := newRequest(method, path, body, header)
	c.report(r, c.contract.checkRequest(r, []byte(body)))
	reply := c.Try(method, path, body, header...)
	if reply.Status >= http.StatusBadRequest {
		c.t.Fatalf("%s %s: %d %s", method, path, reply.Status, reply.Body)
	}
	return reply.Fields
}

// Try is Do for a call that may be malformed or refused. Each header is written "Name: value".
func (c *Cloud) Try(method, path, body string, header ...string) Reply {
	c.t.Helper()
	recorded := c.exchange(newRequest(method, path, body, header), []byte(body))
	reply := Reply{Status: recorded.Code, Header: recorded.Header(), Body: recorded.Body.String()}
	if reply.Body != "" {
		testenv.Must(c.t, json.Unmarshal([]byte(reply.Body), &reply.Fields))
	}
	return reply
}

func newRequest(method, path, body string, header []string) *http.Request {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("X-API-KEY", APIKey)
	r.Header.Set("Content-Type", "application/json")
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Set(name, value)
	}
	return r
}
