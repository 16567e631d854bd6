package deploy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var failingCheck = HealthCheck{Command: "echo unwell; false", Timeout: time.Second}

func TestHealthChecksAreTriedUntilTheyPass(t *testing.T) {
	f := newFixture(t, system{})
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()

	request := f.build(system{})
	request.HealthChecks = []HealthCheck{
		{Command: "echo try >>/var/log/tries\r\n[ $(wc -l </var/log/tries) = 3 ]\r\n", Timeout: time.Minute},
		{URL: server.URL, Timeout: time.Minute},
		{Command: "sleep 600 &", Timeout: time.Minute},
	}
	f.deploy(request)
	wantEqual(t, "requests", requests.Load(), 3)
	wantEqual(t, "tries", strings.Count(f.host.Read("/var/log/tries"), "try"), 3)
}

func TestFailingOrHangingHealthCheckRollsBack(t *testing.T) {
	f := newFixture(t, system{})
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	request := f.build(system{})
	for want, check := range map[string]HealthCheck{
		"exit status 1: unwell": {Command: failingCheck.Command, Timeout: 8 * time.Second},
		"timed out":             {Command: "sleep 600", Timeout: time.Second},
		"status 404": {
			URL: strings.Replace(server.URL, "//", "//user:password@", 1), Timeout: 3 * time.Second,
		},
	} {
		request.HealthChecks = []HealthCheck{check}
		text := f.rollBack(request, CauseHealth).Err.Error()
		wantText(t, text, want)
		wantEqual(t, "the error shows a password", strings.Contains(text, "password"), false)
	}
	wantEqual(t, "generations", f.generations(), "system-1-link")
}
