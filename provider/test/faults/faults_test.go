// Package faults_test runs the cloud resources against a sandbox that fails, on a simulated clock.
// The sweep in this file strikes every request of apply and destroy in turn, and checks that nothing is
// duplicated, lost or left billing. The other files each take one kind of trouble.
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

// These faults stop the run, which is then repeated.
const (
	// interrupt is Ctrl-C or SIGTERM: the CLI cancels the operations and saves their results.
	interrupt = "interrupt"
	// secondInterrupt is a signal after which the CLI saves nothing, while the provider goes on for a moment.
	secondInterrupt = "second interrupt"
	// killBefore and killAfter are SIGKILL, before and after the request takes effect.
	killBefore = "kill before"
	killAfter  = "kill after"
	// killUnsaved is killAfter for a CLI that saves its state late, and so loses the whole run.
	killUnsaved = "kill unsaved"
)

// heldReply is so long that the reply to a run that is stopped never arrives.
const heldReply = 5 * time.Second

var kinds = []sandboxtest.FaultKind{
	sandboxtest.TooManyRequests, sandboxtest.Unavailable, sandboxtest.DropReply,
	interrupt, secondInterrupt, killBefore, killAfter, killUnsaved,
}

// The cost grows with the square of a scenario's requests, so there are several small ones.
// Each is a list of configurations to apply in turn; a destroy follows.
func scenarios() map[string][]plugintest.Stack {
	inline := plugintest.Stack{
		sshKey,
		plugintest.VM("vm", plugintest.InlineBoot, `"ssh_key_ids": ["${key.id}"]`,
			`"network_interface": [{"type": "public"}]`),
	}
	network := plugintest.Stack{
		plugintest.InCluster("vpc", "vpc"),
		{
			Type: "cloudless_subnet", Name: "subnet",
			Config: `{"name": "subnet", "vpc_id": "${vpc.id}", "ipv4_cidr": "10.9.0.0/24"}`,
		},
		{
			Type: "cloudless_security_group", Name: "group",
			Config: `{"name": "group", "vpc_id": "${vpc.id}", "ingress_mode": "deny_all"}`,
		},
	}
	group := plugintest.InCluster("security_group", "group")
	reserved := plugintest.Stack{
		plugintest.InCluster("public_ip", "ip"),
		plugintest.VM("vm", plugintest.InlineBoot,
			`"network_interface": [{"type": "public", "public_ip_id": "${ip.id}"}]`),
	}
	private := plugintest.Stack{plugintest.VM("vm", plugintest.InlineBoot,
		`"network_interface": [{"type": "private"}]`)}
	kept := private.With(`"boot_disk"`, `"keep_boot_disk": true, "boot_disk"`)
	return map[string][]plugintest.Stack{
		"relaunch":    {kept, kept.With("${size}", largerSize)},
		"inline":      {inline},
		"network":     {network},
		"reserved":    {reserved},
		"attachments": {append(plugintest.Stack{group}, plugintest.Server("vm", "${group.id}")...)},
		"replicated":  {private.With(`"volume_gb"`, `"replicated": true, "volume_gb"`)},
		"update":      {private, private.With(": 25", ": 30", `"private"}`, `"private"}, {"type": "public"}`)},
	}
}

func TestNoFaultLosesOrDuplicatesAnything(t *testing.T) {
	points := make([]atomic.Int64, len(kinds))
	t.Cleanup(func() {
		for i, kind := range kinds {
			t.Logf("%s: %d points, seed %d", kind, points[i].Load(), *seed)
		}
	})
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
				var requests []sandboxtest.Request
				s.want, requests = s.play(t, sandboxtest.Fault{})
				for i, kind := range kinds {
					for n, request := range requests {
						// A read changes nothing, so a kill before it equals the kill after it, which is tried.
						// For killUnsaved the writes are enough, since they are where a run has lost the most.
						onlyAtWrites := kind == killBefore || kind == killUnsaved
						if t.Failed() || (onlyAtWrites && strings.HasPrefix(request.Operation, "GET ")) {
							continue
						}
						fault := sandboxtest.Fault{Kind: kind, Nth: n + 1, Times: 1 + random.IntN(2)}
						if _, sent := s.play(t, fault); len(sent) > n {
							points[i].Add(1)
						}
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

// play runs the scenario with one fault, and returns the account after each step, and all requests.
func (s scenario) play(t *testing.T, fault sandboxtest.Fault) (accounts []string, requests []sandboxtest.Request) {
	synctest.Test(t, func(t *testing.T) {
		point := fmt.Sprintf("%s at request %d (seed %d)", fault.Kind, fault.Nth, *seed)
		cloud := sandboxtest.New(t, s.options)
		driver := plugintest.New(t, cloud)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stop, stops := map[sandboxtest.FaultKind]func(){
			interrupt: func() {}, secondInterrupt: driver.Abandon,
			killBefore: driver.Kill, killAfter: driver.Kill, killUnsaved: driver.KillUnsaved,
		}[fault.Kind]
		if stops {
			effect := sandboxtest.Pass
			if fault.Kind == killBefore {
				effect = sandboxtest.DropRequest
			}
			fault = sandboxtest.Fault{Kind: effect, Nth: fault.Nth, After: func() {
				stop()
				cancel()
				time.Sleep(heldReply)
			}}
			defer time.Sleep(heldReply)
		}
		cloud.Inject(fault)

		for step, stack := range s.stacks {
			err := driver.Apply(ctx, stack)
			if ctx.Err() != nil {
				ctx = t.Context()
				driver.Recover()
				err = driver.Apply(ctx, stack)
			}
			if err != nil {
				t.Fatalf("%s, step %d: %v", point, step, err)
			}
			accounts = append(accounts, describe(cloud.Objects(), !stops))
			if s.want != nil && accounts[step] != withRestarts(s.want[step], !stops) {
				t.Fatalf("%s, step %d: the account has\n%s\nwant\n%s", point, step, accounts[step], s.want[step])
			}
		}
		if left := append(cloud.Billed(), cloud.Objects()...); len(left) > 0 {
			t.Fatalf("%s: destroy left %v", point, left)
		}
		if notes := notesOf(t, driver); len(notes) > 0 {
			t.Fatalf("%s: the notes %v are left", point, notes)
		}
		requests = cloud.Requests()
	})
	return accounts, requests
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
