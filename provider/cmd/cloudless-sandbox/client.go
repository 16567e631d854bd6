package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

// askSandbox makes a GET request to the sandbox at FLUENCE_ENDPOINT, and never to the real service.
func askSandbox(path string, query url.Values, header http.Header) (*http.Response, error) {
	base, err := url.Parse(os.Getenv("FLUENCE_ENDPOINT"))
	if err == nil {
		_, err = loopbackAddress(net.JoinHostPort(base.Hostname(), "0"))
	}
	if err != nil {
		return nil, errors.New("FLUENCE_ENDPOINT does not name a sandbox: use this command inside " +
			"`cloudless-sandbox run`, or export what `cloudless-sandbox serve` prints")
	}
	target := base.JoinPath(path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequest(http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	client := http.Client{Timeout: 30 * time.Second}
	reply, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no sandbox answers at FLUENCE_ENDPOINT: %w", err)
	}
	return reply, nil
}

func errNotASandbox(reply *http.Response) error {
	return fmt.Errorf("%s is not a sandbox: it answered %s", reply.Request.URL.Host, reply.Status)
}
