package faults_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// The methods here give an account a reading of the contract that the sandbox lacks, until the next such call.

// matches tests a request's "METHOD /path" against a regular expression.
func matches(call string, r *http.Request) bool {
	return regexp.MustCompile("^" + call + "$").MatchString(r.Method + " " + r.URL.Path)
}

// answers lets a function answer the matching calls. It gets their number, counted from 1,
// and leaves a call to the sandbox by returning false.
func (a account) answers(call string, answer func(nth int64, w http.ResponseWriter, r *http.Request) bool) {
	var calls atomic.Int64
	a.Redirect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !matches(call, r) || !answer(calls.Add(1), w, r) {
			a.Handler().ServeHTTP(w, r)
		}
	}))
}

// refuses answers the first few matching calls with an error.
func (a account) refuses(call string, times int64, status int, code string) {
	a.answers(call, func(nth int64, w http.ResponseWriter, _ *http.Request) bool {
		return nth <= times && refuse(w, status, code)
	})
}

func refuse(w http.ResponseWriter, status int, code string) bool {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"code": %q, "error": "refused"}`, code)
	return true
}

// rewrites edits the replies to the matching calls.
func (a account) rewrites(call, pattern, replacement string) {
	edit := regexp.MustCompile(pattern)
	a.answers(call, func(_ int64, w http.ResponseWriter, r *http.Request) bool {
		reply := httptest.NewRecorder()
		a.Handler().ServeHTTP(reply, r)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		fmt.Fprint(w, edit.ReplaceAllString(reply.Body.String(), replacement))
		return true
	})
}

// reversesLists turns the order of the items in the replies to the matching calls around.
func (a account) reversesLists(call string) {
	a.answers(call, func(_ int64, w http.ResponseWriter, r *http.Request) bool {
		reply := httptest.NewRecorder()
		a.Handler().ServeHTTP(reply, r)
		var list struct {
			Items []json.RawMessage `json:"items"`
		}
		testenv.Must(a.t, json.Unmarshal(reply.Body.Bytes(), &list))
		slices.Reverse(list.Items)
		testenv.Must(a.t, json.NewEncoder(w).Encode(list))
		return true
	})
}

// hidesSubnetsUntilADraft plays a Fluence that makes the default subnet only with a cluster's first VM.
func (a account) hidesSubnetsUntilADraft() {
	a.answers("GET /v3/subnets", func(_ int64, w http.ResponseWriter, _ *http.Request) bool {
		hidden := a.Count("POST /v3/vms") == 0
		if hidden {
			fmt.Fprint(w, `{"items": []}`)
		}
		return hidden
	})
}

// reverts gives the account the sandbox's own reading again.
func (a account) reverts() { a.Redirect(a.Handler()) }
