package fluence_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const secretKey = "a-long-secret-api-key"

func clientFor(t *testing.T, endpoint string) *fluence.Client {
	t.Helper()
	client, err := fluence.New(fluence.Config{Endpoint: endpoint, APIKey: "\ufeff " + secretKey + "\r\n"})
	testenv.Must(t, err)
	return client
}

func TestSettingsThatWouldLeakTheKeyAreRefused(t *testing.T) {
	for _, config := range []fluence.Config{
		{Endpoint: "http://example.invalid", APIKey: secretKey},
		{Endpoint: "https://me:" + secretKey + "@example.invalid", APIKey: secretKey},
		{Endpoint: secretKey, APIKey: secretKey},
		{APIKey: secretKey + "\nsecond line"},
		{APIKey: " \n"},
	} {
		if _, err := fluence.New(config); err == nil || strings.Contains(err.Error(), secretKey) {
			t.Errorf("%+v gave %v", config, err)
		}
	}
}

func TestRepliesThatAreNotTheAPIsNeverMeanGone(t *testing.T) {
	for name, reply := range map[string]func(w http.ResponseWriter, key string){
		"redirect": func(w http.ResponseWriter, _ string) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(http.StatusFound)
		},
		"wrong path":   func(w http.ResponseWriter, _ string) { w.WriteHeader(http.StatusNotFound) },
		"web page":     func(w http.ResponseWriter, _ string) { fmt.Fprint(w, "<html>") },
		"other JSON":   func(w http.ResponseWriter, _ string) { fmt.Fprint(w, "{}") },
		"outage":       func(w http.ResponseWriter, _ string) { w.WriteHeader(http.StatusBadGateway) },
		"dropped line": func(http.ResponseWriter, string) { panic(http.ErrAbortHandler) },
		"echoed key": func(w http.ResponseWriter, key string) {
			http.Error(w, `{"code": "unauthorized", "error": "bad key `+key+`"}`, http.StatusUnauthorized)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := clientFor(t, plugintest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/elsewhere" || r.Header.Get("X-API-KEY") != secretKey {
					t.Errorf("%s: %s with the key %q", name, r.URL, r.Header.Get("X-API-KEY"))
				}
				reply(w, secretKey)
			}))+"/v3/")
			start := time.Now()
			_, err := client.VM(t.Context(), "11111111-1111-1111-1111-111111111111")
			showsKey := strings.Contains(fmt.Sprint(err), secretKey)
			if fluence.IgnoreGone(err) == nil || showsKey || time.Since(start) > 2*time.Minute {
				t.Errorf("%s gave %v after %s", name, err, time.Since(start))
			}
		})
	}
}

func TestARetriedCreateKeepsItsKeyAndHonoursRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		client := clientFor(t, plugintest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			keys = append(keys, r.Header.Get("Idempotency-Key"))
			w.Header().Set("Retry-After", "7")
			statuses := []int{http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusBadRequest}
			w.WriteHeader(statuses[len(keys)-1])
		})))
		start := time.Now()
		_, err := client.CreateVPC(t.Context(), "cluster", "name")
		if _, uncertain := errors.AsType[*fluence.UncertainError](err); !uncertain {
			t.Errorf("a refusal after a 503 gave %v, want an uncertain outcome", err)
		}
		if len(keys) != 3 || keys[0] == "" || len(slices.Compact(keys)) != 1 || time.Since(start) < 14*time.Second {
			t.Errorf("sent the keys %q in %s", keys, time.Since(start))
		}
	})
}

func TestWaitsShareOnePollAndListsPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 230
		cloud := sandboxtest.New(t, sandboxtest.Options{StepTime: time.Minute})
		client := clientFor(t, plugintest.Serve(t, cloud.Handler()))
		var waits sync.WaitGroup
		for range count {
			vpc, err := client.CreateVPC(t.Context(), sandbox.DefaultCatalog().Clusters[0].ID(), "vpc")
			testenv.Must(t, err)
			waits.Go(func() {
				if _, err := client.AwaitVPC(t.Context(), vpc.ID); err != nil {
					t.Error(err)
				}
			})
		}
		waits.Wait()
		if polls := cloud.Count("GET /v3/vpcs"); polls > 100 {
			t.Errorf("%d waits made %d requests", count, polls)
		}
		if all, err := client.VPCs(t.Context()); len(all) < count {
			t.Errorf("listed %d VPCs of %d: %v", len(all), count, err)
		}
	})
}

func TestListsRepliesAndErrorsAreBounded(t *testing.T) {
	const endless = `{"items": [{"name": "%s"}], "pagination": {"totalPages": 1000000}}`
	violations := strings.Repeat(`{"field": "f", "reason": "r"},`, 1000) + "{}"
	for _, c := range []struct {
		status      int
		reply, want string
		maxRequests int
	}{
		{200, fmt.Sprintf(endless, "key"), "beyond 250 pages", 250},
		{200, fmt.Sprintf(endless, strings.Repeat("k", 17<<20)), "or 64 MiB", 4},
		{200, strings.Repeat(" ", 33<<20), "more than 32 MiB", 3},
		{400, `{"code": "c", "error": "\u001b[2J` + strings.Repeat("e", 1<<20) + `"}`, "eee…", 1},
		{400, `{"code": "c", "violations": [` + violations + `]}`, "and 991 more", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			client := clientFor(t, plugintest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests++
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.reply)
			})))
			_, err := client.SSHKeys(t.Context())
			text := fmt.Sprint(err)
			if !strings.Contains(text, c.want) || len(text) > 1000 || strings.Contains(text, "\x1b") {
				t.Errorf("want a short and plain error with %q, got %.2000q", c.want, text)
			}
			if requests > c.maxRequests {
				t.Errorf("%s: %d requests, want at most %d", c.want, requests, c.maxRequests)
			}
		})
	}
}

func TestARestartWithAnUnknownOutcomeIsRepeatedOnlyIfItWasLost(t *testing.T) {
	const id = "11111111-1111-1111-1111-111111111111"
	for tookEffect, want := range map[bool]int{true: 1, false: 2} {
		synctest.Test(t, func(t *testing.T) {
			status, calls := "launched", 0
			client := clientFor(t, plugintest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && r.URL.Path == "/v3/vms/"+id+"/restart" {
					calls++
					if tookEffect {
						status = "restarting"
					}
					if calls == 1 {
						w.WriteHeader(http.StatusServiceUnavailable)
						return
					}
				}
				// The client reads a VM from the list, and ignores the reply to a restart.
				fmt.Fprintf(w, `{"items": [{"id": %q, "status": %q}]}`, id, status)
			})))
			testenv.Must(t, client.RestartVM(t.Context(), id))
			if calls != want {
				t.Errorf("where the first call took effect (%t), %d were made, want %d", tookEffect, calls, want)
			}
		})
	}
}
