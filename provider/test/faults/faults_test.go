// Package faults_test strikes every request of apply and destroy in turn, and checks
// that nothing is duplicated, lost or left billing.
package faults_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
)

var seed = flag.Uint64("seed", 1, "chooses the sandbox's timing and how many requests in a row a fault strikes")

const (
	interruption = "cancellation"
	heldReply    = 5 * time.Second
)

var kinds = []sandboxtest.FaultKind{sandboxtest.TooManyRequests, sandboxtest.Unavailable, sandboxtest.DropReply,
	interruption}

// The cost grows with the square of a scenario's requests, so there are several small ones.
// Each is a list of configurations to apply in turn; a destroy follows.
func scenarios() map[string][]plugintest.Stack {
	inline := plugintest.Stack{
		{Type: "cloudless_ssh_key", Name: "key", Config: `{"name": "key", "public_key": "` + plugintest.PublicKey + `"}`},
		plugintest.VM("vm", plugintest.InlineBoot, `"ssh_key_ids": ["${key.id}"]`,
			`"network_interface": [{"type": "public"}]`),
	}
	network := plugintest.Stack{
		plugintest.InCluster("vpc", "vpc"),
		{Type: "cloudless_subnet", Name: "subnet",
			Config: `{"name": "subnet", "vpc_id": "${vpc.id}", "ipv4_cidr": "10.9.0.0/24"}`},
		{Type: "cloudless_security_group", Name: "group",
			Config: `{"name": "group", "vpc_id": "${vpc.id}", "ingress_mode": "deny_all"}`},
	}
	group := plugintest.InCluster("security_group", "group")
	reserved := plugintest.Stack{
		plugintest.InCluster("public_ip", "ip"),
		plugintest.VM("vm", plugintest.InlineBoot, `"network_interface": [{"type": "public", "public_ip_id": "${ip.id}"}]`),
	}
	private := plugintest.Stack{plugintest.VM("vm", plugintest.InlineBoot, `"network_interface": [{"type": "private"}]`)}
	return map[string][]plugintest.Stack{
		"inline":      {inline},
		"network":     {network},
		"reserved":    {reserved},
		"attachments": {append(plugintest.Stack{group}, plugintest.Server("vm", "${group.id}")...)},
		"update":      {private, private.With(": 25", ": 30", `"private"}`, `"private"}, {"type": "public"}`)},
	}
}

func TestNoFaultLosesOrDuplicatesAnything(t *testing.T) {
	var points atomic.Int64
	t.Cleanup(func() { t.Logf("%d fault points, seed %d", points.Load(), *seed) })
	for name, stacks := range scenarios() {
		for _, strict := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/strict=%t", name, strict), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(*seed, 0))
				s := scenario{stacks: append(slices.Clone(stacks), nil), options: sandboxtest.Options{
					Strict:   strict,
					BootTime: time.Duration(20+random.IntN(100)) * time.Millisecond,
					StepTime: time.Duration(5+random.IntN(30)) * time.Millisecond,
				}}
				s.want, _ = s.play(t, sandboxtest.Fault{})
				for _, kind := range kinds {
					for nth := 1; !t.Failed(); nth++ {
						if _, struck := s.play(t, sandboxtest.Fault{Kind: kind, Nth: nth, Times: 1 + random.IntN(2)}); !struck {
							break
						}
						points.Add(1)
					}
				}
			})
		}
	}
}

type scenario struct {
	options sandboxtest.Options
	stacks  []plugintest.Stack
	// want is the account after each step of a run without faults.
	want []string
}

// play runs the scenario with one fault, and returns the account after each step.
func (s scenario) play(t *testing.T, fault sandboxtest.Fault) (accounts []string, struck bool) {
	synctest.Test(t, func(t *testing.T) {
		point := fmt.Sprintf("%s at request %d (seed %d)", fault.Kind, fault.Nth, *seed)
		cloud := sandboxtest.New(t, s.options)
		driver := plugintest.New(t, cloud)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		if fault.Kind == interruption {
			// The reply is then held back for so long that it never arrives.
			fault.Kind, fault.Times, fault.After = sandboxtest.Pass, 1, func() { interrupt(); time.Sleep(heldReply) }
			defer time.Sleep(heldReply)
		}
		hasStruck := cloud.Inject(fault)

		for step, stack := range s.stacks {
			err := driver.Apply(ctx, stack)
			if ctx.Err() != nil {
				ctx = t.Context()
				err = driver.Apply(ctx, stack)
			}
			if err != nil {
				t.Fatalf("%s, step %d: %v", point, step, err)
			}
			accounts = append(accounts, describe(cloud.Objects(), fault.After == nil))
			if s.want != nil && accounts[step] != withRestarts(s.want[step], fault.After == nil) {
				t.Fatalf("%s, step %d: the account has\n%s\nwant\n%s", point, step, accounts[step], s.want[step])
			}
		}
		if left := append(cloud.Billed(), cloud.Objects()...); len(left) > 0 {
			t.Fatalf("%s: destroy left %v", point, left)
		}
		struck = hasStruck()
	})
	return accounts, struck
}

// describe lists the objects, and after them the number of restarts. An interrupted
// attachment is made anew, with restarts of its own, so those do not always count.
func describe(objects []sandbox.Object, countRestarts bool) string {
	var lines []string
	restarts := 0
	for _, o := range objects {
		lines = append(lines, fmt.Sprint(o.Kind, " ", o.Name, " ", o.Status))
		restarts += o.Restarts
	}
	slices.Sort(lines)
	return withRestarts(fmt.Sprintf("%s\nrestarts: %d", strings.Join(lines, "\n"), restarts), countRestarts)
}

func withRestarts(account string, keep bool) string {
	if !keep {
		account, _, _ = strings.Cut(account, "\nrestarts:")
	}
	return account
}
