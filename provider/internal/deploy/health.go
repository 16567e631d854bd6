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
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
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

// checkHealth runs the checks in order. A check that does not pass gives a *HealthError.
func (d *deployment) checkHealth(ctx context.Context) error {
	for _, check := range d.HealthChecks {
		d.say("health check: %s", check)
		if err := d.passCheck(ctx, check); err != nil {
			return err
		}
	}
	d.healthy = true
	return nil
}

func (d *deployment) passCheck(ctx context.Context, check HealthCheck) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(check.Timeout, DefaultCheckTimeout))
	defer cancel()
	var last error
	for delay := firstCheckPause; ; delay = min(2*delay, longestCheckPause) {
		var err error
		if check.URL != "" {
			err = fetch(ctx, check.URL)
		} else {
			err = d.runCheck(ctx, check.Command)
		}
		_, noRoot := errors.AsType[*remote.SudoError](err)
		_, noShell := errors.AsType[*remote.ShellError](err)
		if err == nil || noRoot || noShell {
			return err
		}
		// A try that the deadline cut short says less than the one before.
		if ctx.Err() == nil {
			last = err
		}
		if !pause(ctx, delay) {
			last = cmp.Or(last, fmt.Errorf("timed out after %s", time.Since(began).Round(time.Second)))
			return &HealthError{Check: check.String(), Last: d.tail(strings.Split(last.Error(), "\n"))}
		}
	}
}

func (d *deployment) runCheck(ctx context.Context, command string) error {
	deadline, _ := ctx.Deadline()
	err := hostjob.RunCommand(ctx, d.conn, command, time.Until(deadline))
	if remote.Disconnected(err) {
		return cmp.Or(d.reconnect(ctx), err)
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
