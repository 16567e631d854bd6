package faults_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// An account is a sandbox and a state, on a simulated clock.
type account struct {
	*sandboxtest.Cloud
	*plugintest.Driver
	t *testing.T
}

// simulate runs a test against a sandbox that takes seconds, on the simulated clock, for its changes.
func simulate(t *testing.T, options sandboxtest.Options, test func(a account)) {
	options.BootTime = 2 * time.Second
	options.StepTime = 200 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		cloud := sandboxtest.New(t, options)
		test(account{cloud, plugintest.New(t, cloud), t})
	})
}

// underBothReadings runs a test against the sandbox's lenient and its strict reading of the API's contract.
func underBothReadings(t *testing.T, test func(a account)) {
	t.Parallel()
	for _, strict := range []bool{false, true} {
		t.Run(fmt.Sprintf("strict=%t", strict), func(t *testing.T) {
			simulate(t, sandboxtest.Options{Strict: strict}, test)
		})
	}
}

// elsewhere returns the same account with an empty state.
func (a account) elsewhere() account { return account{a.Cloud, plugintest.New(a.t, a.Cloud), a.t} }

// apply must succeed and leave nothing to do.
func (a account) apply(stack ...plugintest.Resource) {
	a.t.Helper()
	testenv.Must(a.t, a.Apply(a.t.Context(), stack))
	a.plans("", stack...)
}

func (a account) plans(want string, stack ...plugintest.Resource) {
	a.t.Helper()
	changes, err := a.Plan(a.t.Context(), stack)
	testenv.Must(a.t, err)
	if got := strings.Join(changes, ", "); got != want {
		a.t.Fatalf("the plan is %q, want %q", got, want)
	}
}

func (a account) fails(stack plugintest.Stack, words ...string) {
	a.t.Helper()
	mentions(a.t, fmt.Sprint(a.Apply(a.t.Context(), stack)), words...)
}

// holds checks the names of everything in the account but failed VMs, which may be impossible to remove.
func (a account) holds(want ...string) {
	a.t.Helper()
	var names []string
	for _, o := range a.Objects() {
		if o.Kind != sandbox.KindVM || o.Status != "failed" {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	if !slices.Equal(names, want) {
		a.t.Fatalf("the account holds %q, want %q", names, want)
	}
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

var (
	web        = plugintest.VM("web", plugintest.InlineBoot, `"network_interface": [{"type": "public"}]`)
	privateWeb = plugintest.VM("web", plugintest.InlineBoot, `"network_interface": [{"type": "private"}]`)
)
