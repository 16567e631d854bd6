package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// DefaultCheckTimeout is how long a health check may take to pass.
	DefaultCheckTimeout = 30 * time.Second

	firstCheckPause   = 100 * time.Millisecond
	longestCheckPause = time.Second
	// longestRequest keeps one lost packet from using up a URL's whole timeout.
	longestRequest = 10 * time.Second
	maxCommandSize = 16 << 10
)

// A HealthCheck is tried until it passes or its timeout ends. It has a command or a URL.
type HealthCheck struct {
	// Command runs on the host as root, and passes by exiting with 0.
	Command string
	// URL is fetched from the deployer, and passes with a 2xx status after redirects.
	URL     string
	Timeout time.Duration
}

// ParseCheckURL reads the URL of a health check.
func ParseCheckURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil || parsed.Hostname() == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("a health check's URL starts with http:// or https:// and names a host")
	}
	return parsed, nil
}

func (c HealthCheck) String() string {
	if parsed, err := ParseCheckURL(c.URL); err == nil {
		return parsed.Redacted()
	}
	return c.Command
}

func (c HealthCheck) validate() error {
	if (c.Command == "") == (c.URL == "") {
		return errors.New("a health check has either a command or a URL")
	}
	if c.URL == "" {
		return CheckCommand(c.Command)
	}
	_, err := ParseCheckURL(c.URL)
	return err
}

// CheckCommand refuses what cannot be the command of a health check or a hook.
func CheckCommand(command string) error {
	switch {
	case len(command) > maxCommandSize || strings.ContainsRune(command, 0):
		return fmt.Errorf("a command has at most %d KiB and no NUL; put a longer script in the system",
			maxCommandSize>>10)
	case strings.TrimSpace(command) == "":
		return errors.New("it cannot be empty")
	}
	return nil
}

// A HealthError is a health check that did not pass in time.
type HealthError struct {
	// Check is the command or URL.
	Check string
	// Last is what its last try gave, without secrets.
	Last string
}

func (e *HealthError) Error() string { return fmt.Sprintf("%q: %s", e.Check, e.Last) }

// CheckHealth runs a request's health checks in order. One that does not pass gives a *HealthError.
// Any other error means that the host would not run a command at all.
func (h *Host) CheckHealth(ctx context.Context, request Request) error {
	for i, check := range request.HealthChecks {
		h.emit(Event{Kind: CheckingHealth, Subject: check.String(), Count: i})
		if err := h.awaitCheck(ctx, check, request.Files); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) awaitCheck(ctx context.Context, check HealthCheck, secrets []File) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(check.Timeout, DefaultCheckTimeout))
	defer cancel()
	var last error
	for pause := firstCheckPause; ; pause = min(2*pause, longestCheckPause) {
		err := h.tryCheck(ctx, check)
		if err == nil || errors.As(err, new(*remote.SudoError)) || errors.As(err, new(*remote.ShellError)) {
			return err
		}
		// A try that the deadline cut short says less than the one before.
		if ctx.Err() == nil {
			last = err
		}
		if !sleep(ctx, pause) {
			last = cmp.Or(last, fmt.Errorf("timed out after %s", time.Since(began).Round(time.Second)))
			return &HealthError{Check: check.String(), Last: excerpt(strings.Split(last.Error(), "\n"), secrets)}
		}
	}
}

func (h *Host) tryCheck(ctx context.Context, check HealthCheck) error {
	if check.URL != "" {
		return fetch(ctx, check.URL)
	}
	deadline, _ := ctx.Deadline()
	err := hostjob.RunCommand(ctx, h.conn, check.Command, time.Until(deadline))
	if remote.Disconnected(err) {
		return cmp.Or(h.reconnect(ctx), err)
	}
	return err
}

func fetch(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, longestRequest)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(address), nil)
	if err != nil {
		return err
	}
	// A connection kept from before activation would vouch for the old system.
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("status %s", response.Status)
	}
	return nil
}
