// Package sandboxtest runs a sandbox inside a test, with a request log and injected faults.
// When FLUENCE_OPENAPI names Fluence's OpenAPI file, every request and reply is checked against it.
package sandboxtest

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// APIKey is the key that ProviderConfig and Env give.
const APIKey = "sandbox-test-key"

// Options configure a test's sandbox.
type Options struct {
	Strict bool
	// LaterAPI serves the shapes of Fluence's later documents. No OpenAPI file describes them, so nothing is checked.
	LaterAPI bool
	// Guests runs a real guest for each VM.
	Guests bool
	// Machines runs each VM in QEMU instead, always by software emulation. A failed test logs their consoles.
	Machines *machine.Options
	// BootTime is 20 ms and StepTime 3 ms unless given.
	BootTime, StepTime time.Duration
}

// A Cloud is a sandbox that listens on loopback until its test ends.
type Cloud struct {
	*sandbox.Sandbox
	URL string
	// Guests is nil unless Options asked for them.
	Guests *sandbox.Guests

	t        testing.TB
	contract *contract

	mu       sync.Mutex
	requests []Request
	faults   []*activeFault
	policy   accessPolicy
}

// Start runs a sandbox.
func Start(t testing.TB, o Options) *Cloud {
	t.Helper()
	c := New(t, o)
	server := httptest.NewServer(http.HandlerFunc(c.intercept))
	c.URL = server.URL
	t.Cleanup(server.Close)
	return c
}

// New is Start without a listener, for a test that only calls Do and Try and may run under testing/synctest.
func New(t testing.TB, o Options) *Cloud {
	t.Helper()
	c := &Cloud{t: t}
	var err error
	if !o.LaterAPI {
		c.contract, err = sharedContract()
		testenv.Must(t, err)
	}
	if o.Guests {
		c.Guests, err = sandbox.NewGuests()
		testenv.Must(t, err)
	}
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	if o.Machines != nil {
		options := *o.Machines
		options.Accel = "tcg"
		options.Log = log
		c.Guests, err = sandbox.NewMachines(t.Context(), options)
		testenv.Must(t, err)
	}
	c.Sandbox = sandbox.New(sandbox.Options{
		Strict:   o.Strict,
		LaterAPI: o.LaterAPI,
		BootTime: cmp.Or(o.BootTime, 20*time.Millisecond),
		StepTime: cmp.Or(o.StepTime, 3*time.Millisecond),
		Guests:   c.Guests,
		Log:      log,
	})
	t.Cleanup(func() {
		if t.Failed() && o.Machines != nil {
			c.logConsoles()
		}
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// ProviderConfig returns a provider block that uses this sandbox.
func (c *Cloud) ProviderConfig() string {
	ssh := ""
	if c.Guests != nil {
		ssh = fmt.Sprintf("  ssh = { port = %d }\n", c.Guests.Port())
	}
	return fmt.Sprintf("provider \"cloudless\" {\n  endpoint = %q\n  api_key = %q\n%s}\n", c.URL, APIKey, ssh)
}

// Env returns the variables that `cloudless-sandbox run` would set.
func (c *Cloud) Env() []string {
	env := []string{"FLUENCE_ENDPOINT=" + c.URL, "FLUENCE_API_KEY=" + APIKey}
	if c.Guests != nil {
		env = append(env, "CLOUDLESS_SSH_PORT="+strconv.Itoa(c.Guests.Port()))
	}
	return env
}

// Find returns the one object of a kind that has this name.
func (c *Cloud) Find(kind sandbox.Kind, name string) sandbox.Object {
	c.t.Helper()
	var found []sandbox.Object
	for _, o := range c.Objects() {
		if o.Kind == kind && o.Name == name {
			found = append(found, o)
		}
	}
	if len(found) != 1 {
		c.t.Fatalf("want one %s named %q, have %v", kind, name, c.Objects())
	}
	return found[0]
}

// Console returns what a VM's guest has printed, over all its boots.
func (c *Cloud) Console(nameOrID string) string {
	c.t.Helper()
	text, err := c.Sandbox.Console(nameOrID)
	testenv.Must(c.t, err)
	return string(text)
}

func (c *Cloud) logConsoles() {
	const most = 16 << 10
	for _, o := range c.Objects() {
		if o.Kind == sandbox.KindVM {
			text := c.Console(o.ID)
			c.t.Logf("the console of %s ends with:\n%s", o.Name, text[max(0, len(text)-most):])
		}
	}
}

// SetStatus puts an object in a status at once, as the platform might.
func (c *Cloud) SetStatus(id, status string) {
	c.t.Helper()
	testenv.Must(c.t, c.Sandbox.SetStatus(id, status))
}

// SetBalance changes the prepaid balance, in USD.
func (c *Cloud) SetBalance(usd string) { c.Sandbox.SetBalance(decimal.RequireFromString(usd)) }

// Await returns once the object has the status. One that no longer exists has the status "".
func (c *Cloud) Await(id, status string) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(2 * time.Millisecond) {
		var current sandbox.Object
		for _, o := range c.Objects() {
			if o.ID == id {
				current = o
			}
		}
		if current.Status == status {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("%s is %q, and never became %q", id, current.Status, status)
		}
	}
}
