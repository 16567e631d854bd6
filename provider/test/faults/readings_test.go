package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// within fails a step that sits out a time-out on the simulated clock.
func (a account) within(limit time.Duration, step func()) {
	a.t.Helper()
	start := time.Now()
	step()
	if took := time.Since(start); took > limit {
		a.t.Errorf("that took %s, want at most %s", took, limit)
	}
}

func TestALongRetryAfterLeavesTimeForOtherRetries(t *testing.T) {
	underBothReadings(t, func(a account) {
		for name, statuses := range map[string][]int{"outage": {503}, "limited": {429, 503}, "stray": {429, 429, 404}} {
			a.answers("POST /v3/vms", func(nth int64, w http.ResponseWriter, _ *http.Request) bool {
				if int(nth) > len(statuses) {
					return false
				}
				if nth == 1 {
					w.Header().Set("Retry-After", "90")
				}
				return refuse(w, statuses[nth-1], name)
			})
			a.apply(web)
			a.apply()
		}
	})
}

func TestAnOutageAfterTheLaunchDoesNotTaintTheVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		custom := plugintest.Stack{web}.With(`"image_id": "${image}"`, `"os_image": "https://example.org/a.qcow2"`)
		a.refuses("GET /v3/storages", 1000, http.StatusServiceUnavailable, "service_unavailable")
		testenv.Must(a.t, a.Apply(a.t.Context(), custom))
		a.reverts()
		a.plans("", custom...)
		a.plans("replace web", web)
	})
}

func TestAVMThatStaysFailedStillLosesItsDisk(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(web)
		a.rewrites("GET /v3/vms.*", `"status":"terminat(ing|ed)"`, `"status":"failed"`)
		a.within(time.Minute, func() { a.apply() })
		a.holds()
	})
}

func TestARemovalThatFailsAtOnceIsReported(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(plugintest.InCluster("public_ip", "ip"))
		a.answers("DELETE .*", func(int64, http.ResponseWriter, *http.Request) bool {
			a.SetStatus(a.Get("ip.id"), "failed")
			return true
		})
		a.within(time.Minute, func() { a.fails(nil, `has the status "failed"`) })
		a.reverts()
		a.apply()
		a.holds()
	})
}

func TestAConflictIsWaitedOutOnlyWhereItCanPass(t *testing.T) {
	underBothReadings(t, func(a account) {
		for _, call := range []string{"POST /v3/vms", "POST .*/provision", "POST .*/terminate"} {
			a.refuses(call, 8, http.StatusConflict, "conflict")
			a.apply(web)
			a.apply()
			a.holds()
		}
		a.refuses("POST /v3/vpcs", 1000, http.StatusConflict, "conflict")
		a.within(time.Second, func() { a.fails(plugintest.Stack{plugintest.InCluster("vpc", "vpc")}, "409 conflict") })
	})
}

func TestAnAddressThatTheReceiptOmitsIsStillTheVMs(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.rewrites("POST /v3/vms", `"(publicIpIds|storageIds)":\[[^]]*]`, `"$1":[]`)
		a.apply(web)
		a.apply()
		a.holds()
	})
}

func TestAVMThatShowsNoInterfacesWhileItIsDownKeepsThem(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := append(plugintest.Stack{plugintest.InCluster("security_group", "group")},
			plugintest.Server("web", "${group.id}")...)
		stack = stack.With(plugintest.InlineBoot,
			plugintest.InlineBoot+`, "network_interface": [{"type": "private", "static_ips": ["10.255.0.77"]}]`)
		a.apply(stack...)
		a.SetStatus(a.Get("web.id"), "suspended")
		a.rewrites("GET .*/interfaces", `(?s).+`, `{"items":[]}`)
		a.plans("", stack...)
		a.refuses("GET .*/interfaces", 1000, http.StatusConflict, "vm_not_live")
		a.plans("", stack...)
		a.apply()
		a.holds()
	})
}

func TestAttachmentsDoNotBlockTheDestroyOfAnUnknownVM(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(append(plugintest.Stack{plugintest.InCluster("security_group", "group")},
			plugintest.Server("web", "${group.id}")...)...)
		a.SetStatus(a.Get("web.id"), "unknown")
		a.apply()
		mentions(a.t, a.Warnings(), "was left as it is")
		a.holds()
	})
}

func TestAnAddressThatStillNamesATerminatedVMIsFree(t *testing.T) {
	underBothReadings(t, func(a account) {
		ip := plugintest.InCluster("public_ip", "ip")
		stack := plugintest.Stack{ip, web}.With(`"public"`, `"public", "public_ip_id": "${ip.id}"`)
		a.apply(stack...)
		former := a.Get("web.id")
		a.apply(ip)
		a.rewrites("GET /v3/public-ips", `("address":"[^"]+")([^}]*)}`, `$1$2,"vmId":"`+former+`"}`)
		a.within(time.Minute, func() { a.apply(stack...) })
	})
}

func TestARestartThatShowsLateIsNotRepeated(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(plugintest.Stack{web}.With(`{"type": "public"}`, `{"type": "private"}, {"type": "public"}`)...)
		a.answers("POST .*/restart", func(nth int64, w http.ResponseWriter, r *http.Request) bool {
			if nth > 1 {
				a.t.Error("the restart was asked for again")
			}
			time.AfterFunc(time.Second, func() { a.Handler().ServeHTTP(httptest.NewRecorder(), r) })
			return refuse(w, http.StatusServiceUnavailable, "service_unavailable")
		})
		a.apply(plugintest.Stack{web}.With("public", "private")...)
		if got := a.Find(sandbox.KindVM, "web").Restarts; got != 1 {
			a.t.Errorf("%d restarts, want 1", got)
		}
	})
}

func TestAnInterruptedNewAddressCanBeTakenBack(t *testing.T) {
	underBothReadings(t, func(a account) {
		private := plugintest.Stack{web}.With("public", "private")
		a.apply(private...)
		ctx, interrupt := context.WithCancel(a.t.Context())
		a.Inject(sandboxtest.Fault{Operation: "POST /v3/vms/{vm_id}/interfaces", After: interrupt})
		mentions(a.t, fmt.Sprint(a.Apply(ctx, private.With(`"private"}`, `"private"}, {"type": "public"}`))),
			"interrupted")
		a.apply(private...)
		a.holds("web", "web-boot")
	})
}

func TestASecurityGroupMakesTheDefaultNetworkAppear(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.hidesSubnetsUntilADraft()
		a.apply(plugintest.InCluster("security_group", "group"))
		a.holds("group")
	})
}
