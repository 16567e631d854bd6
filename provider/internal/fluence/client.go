// Package fluence is a client of the Fluence v3 API. It knows nothing of Terraform.
//
// It has three layers. Every call goes through Client.do (request.go), which repeats it while that is safe.
// A collection (collection.go, wait.go) reads, waits for and writes the objects of one kind, and lets concurrent
// readers share a request. On top, each kind has a file of exported methods, and two workflows combine them:
// LaunchVM (vm_launch.go) and UpdateVM (vm_update.go). Every create keeps a note on disk (journal.go), so that
// the next process can finish it if this one is killed.
package fluence

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"unicode"
)

// DefaultEndpoint is the base URL of the public service.
const DefaultEndpoint = "https://api.fluence.dev"

var (
	// ErrNoAPIKey means that the key is empty.
	ErrNoAPIKey = errors.New("no API key is set")
	// ErrMalformedAPIKey means that the key cannot be sent in a header.
	ErrMalformedAPIKey = errors.New("the API key has spaces, line breaks or characters outside ASCII inside it")
)

// Config holds the settings of a Client.
type Config struct {
	Endpoint  string // DefaultEndpoint when empty
	APIKey    string
	UserAgent string
	Journal   Journal
	// Log receives a line for each try. It never holds a header or a body.
	Log func(ctx context.Context, line string)
}

// A Client talks to one account. It is safe for concurrent use, and is meant to
// live for one plan or apply: it remembers the catalog for as long as it does.
type Client struct {
	config   Config
	http     *http.Client
	endpoint endpointState

	sshKeys        *collection[SSHKey]
	vpcs           *collection[VPC]
	subnets        *collection[Subnet]
	securityGroups *collection[SecurityGroup]
	storages       *collection[Storage]
	publicIPs      *collection[PublicIP]
	vms            *collection[VM]

	constants memo // replies that cannot change during a run
	recent    memo // replies that hold until the next write
	defaults  memo // the default subnet of each cluster
	locks     locks
	scanning  sync.Mutex // held during a scan of the journal
	finished  finishedNotes
	// interfaceOwners maps the ID of each interface seen so far to its VM's.
	interfaceOwners sync.Map
}

// New checks the settings and returns a client. It sends nothing.
func New(config Config) (*Client, error) {
	var err error
	if config.Endpoint, err = baseURL(trim(config.Endpoint)); err != nil {
		return nil, err
	}
	config.APIKey = trim(config.APIKey)
	if config.APIKey == "" {
		return nil, ErrNoAPIKey
	}
	if strings.ContainsFunc(config.APIKey, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, ErrMalformedAPIKey
	}
	if config.Log == nil {
		config.Log = func(context.Context, string) {}
	}
	c := &Client{config: config, http: &http.Client{
		// Go would copy X-API-KEY to wherever a redirect points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.sshKeys = &collection[SSHKey]{client: c, noun: "SSH key", path: "/v3/ssh-keys"}
	c.vpcs = &collection[VPC]{client: c, noun: "VPC", path: "/v3/vpcs"}
	c.subnets = &collection[Subnet]{client: c, noun: "subnet", path: "/v3/subnets"}
	c.securityGroups = &collection[SecurityGroup]{client: c, noun: "security group", path: "/v3/security-groups"}
	c.storages = &collection[Storage]{client: c, noun: "disk", path: "/v3/storages", direct: true}
	c.publicIPs = &collection[PublicIP]{client: c, noun: "public IP", path: "/v3/public-ips"}
	c.vms = &collection[VM]{client: c, noun: "VM", path: "/v3/vms", direct: true, seen: c.noteInterfaces}
	return c, nil
}

// AccountID returns the ID of the key's account, or "" if the key may not read it.
func (c *Client) AccountID(ctx context.Context) (string, error) {
	return remember(ctx, &c.constants, "account", func() (string, error) {
		var account struct {
			ID string `json:"id"`
		}
		err := c.get(ctx, "/v3/account", nil, &account)
		if hasStatus(err, http.StatusForbidden, http.StatusNotFound) {
			return "", nil
		}
		return account.ID, err
	})
}

// KeyFingerprint tells API keys apart. It is too short to give a key away.
func (c *Client) KeyFingerprint() string {
	sum := sha256.Sum256([]byte(c.config.APIKey))
	return hex.EncodeToString(sum[:4])
}

// Local reports whether the endpoint is on this machine, as a sandbox is.
func (c *Client) Local() bool {
	u, err := url.Parse(c.config.Endpoint)
	return err == nil && isLoopback(u.Hostname())
}

// trim removes what editors and clipboards put around a value.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

func baseURL(endpoint string) (string, error) {
	if endpoint == "" {
		return DefaultEndpoint, nil
	}
	u, err := url.Parse(endpoint)
	isWebURL := err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
	if !isWebURL || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		// The text is not echoed, since it may hold a password or a misplaced key.
		return "", fmt.Errorf("the endpoint must be a URL such as %s, without credentials, query or fragment",
			DefaultEndpoint)
	}
	if u.Scheme == "http" && !isLoopback(u.Hostname()) {
		return "", fmt.Errorf(
			"the endpoint %s would carry the API key in clear: use https, or http on a loopback address", u)
	}
	return strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v3"), nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && addr.IsLoopback())
}
