package faults_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// subnetInVPC belongs to the resource named vpc.
func subnetInVPC(name string, arguments ...string) plugintest.Resource {
	members := append([]string{fmt.Sprintf(`"name": %q, "vpc_id": "${vpc.id}"`, name)}, arguments...)
	return plugintest.Resource{Type: "cloudless_subnet", Name: name, Config: "{" + strings.Join(members, ", ") + "}"}
}

var sshKey = plugintest.Resource{
	Type: "cloudless_ssh_key", Name: "key", Config: `{"name": "key", "public_key": "` + plugintest.PublicKey + `"}`,
}

func TestAnotherVPCsDefaultSubnetIsNotTakenForThePlatforms(t *testing.T) {
	underBothReadings(t, func(a account) {
		owner := a.elsewhere()
		owner.apply(plugintest.InCluster("vpc", "vpc"), subnetInVPC("subnet", `"is_default": true`))
		for _, order := range []string{"as listed", "reversed"} {
			if order == "reversed" {
				a.reversesLists("GET /v3/subnets")
			}
			a.apply(plugintest.InCluster("security_group", "group"), privateWeb)
			if a.Get("group.vpc_id") == owner.Get("vpc.id") || a.Get("web.subnet_ids.0") == owner.Get("subnet.id") {
				a.t.Errorf("%s: the group or the VM is in the other VPC", order)
			}
			a.apply()
		}

		a.rewrites("GET .*/interfaces", `(?s).+`, `{"items":[]}`)
		a.fails(plugintest.Stack{plugintest.InCluster("security_group", "group")}, "several default subnets", "vpc_id")
		a.holds("subnet", "vpc")
	})
}

func TestTheDefaultFlagGoesBackWithinItsVPC(t *testing.T) {
	underBothReadings(t, func(a account) {
		vpc, first := plugintest.InCluster("vpc", "vpc"), subnetInVPC("first")
		a.apply(vpc, first)
		a.Do("POST", a.Expand("/v3/subnets/${first.id}/default"), "")
		a.apply(vpc, first, subnetInVPC("second", `"is_default": true`))
		a.ResetRequests()
		a.apply(vpc, first)
		var moves []string
		for _, r := range a.Requests() {
			if strings.HasSuffix(r.URL, "/default") {
				moves = append(moves, r.URL)
			}
		}
		if want := a.Expand("[/v3/subnets/${first.id}/default]"); fmt.Sprint(moves) != want {
			a.t.Errorf("the flag moved to %v, want %s", moves, want)
		}
	})
}

func TestASubnetIsMadeOnceWhetherAKeyIsRefusedTakenOrDemanded(t *testing.T) {
	stack := plugintest.Stack{plugintest.InCluster("vpc", "vpc"), subnetInVPC("subnet")}
	for _, reading := range []string{"refused", "taken", "demanded"} {
		simulate(t, sandboxtest.Options{LaterAPI: reading != "refused"}, func(a account) {
			a.answers("POST .*/subnets", func(_ int64, w http.ResponseWriter, r *http.Request) bool {
				missing := reading == "demanded" && r.Header.Get("Idempotency-Key") == ""
				return missing && refuse(w, http.StatusBadRequest, "idempotency_key_required")
			})
			a.Inject(sandboxtest.Fault{Kind: sandboxtest.DropReply, Operation: "POST /v3/vpcs/{vpc_id}/subnets"})
			a.apply(stack...)
			a.holds("subnet", "vpc")
		})
	}
}

func TestAKeyThatFluenceManagesIsLeftAlone(t *testing.T) {
	simulate(t, sandboxtest.Options{LaterAPI: true}, func(a account) {
		a.apply(sshKey)
		testenv.Must(t, a.ManageKey(a.Get("key.id"), "kubernetes"))
		refusal := fmt.Sprint(a.elsewhere().Apply(a.t.Context(), plugintest.Stack{sshKey}))
		mentions(a.t, refusal, "read-only", `data "cloudless_ssh_key"`, a.Get("key.id"))
		if strings.Contains(refusal, "import {") {
			a.t.Errorf("an import is advised:\n%s", refusal)
		}
		a.apply()
		mentions(a.t, a.Warnings(), "stays in the account")
		if deletes := a.Count("DELETE /v3/ssh-keys/{ssh_key_id}"); deletes > 0 {
			a.t.Errorf("%d requests to delete the key", deletes)
		}
	})
}

func TestAnObjectDeletedBetweenTwoTriesIsNotSaidToBeBilled(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.answers("POST /v3/storages", func(nth int64, w http.ResponseWriter, r *http.Request) bool {
			if nth > 1 {
				return false
			}
			a.Handler().ServeHTTP(httptest.NewRecorder(), r)
			a.SetStatus(a.Find(sandbox.KindStorage, "disk").ID, "removed")
			return refuse(w, http.StatusServiceUnavailable, "service_unavailable")
		})
		disk := plugintest.InCluster("storage", "disk", `"volume_gb": 1`)
		refusal := fmt.Sprint(a.Apply(a.t.Context(), plugintest.Stack{disk}))
		mentions(a.t, refusal, "410", "has deleted it since")
		if strings.Contains(refusal, "billing") {
			a.t.Errorf("the error speaks of a bill:\n%s", refusal)
		}
	})
}

func TestAStatusThatIsNewToUsIsAWarning(t *testing.T) {
	underBothReadings(t, func(a account) {
		stack := plugintest.Stack{web, plugintest.InCluster("storage", "disk", `"volume_gb": 1`)}
		a.apply(stack...)
		if warnings := a.Warnings(); warnings != "" {
			a.t.Errorf("known statuses gave the warning %s", warnings)
		}
		a.rewrites("GET .*", `"status":"(launched|ready)"`, `"status":"hibernated"`)
		a.plans("", stack...)
		mentions(a.t, a.Warnings(), "VM web may not be usable", "disk disk may not be usable", `"hibernated"`)
	})
}

func TestAnInheritedAddressIsKeptWhenItsTimesDoNotParse(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(web)
		a.Forget("web", "owned_storage_ids", "owned_public_ip_ids", "address_type")
		a.rewrites("GET .*", `"createdAt":"[^"]*"([^}]*)"readySince":"[^"]*"`, `"createdAt":"today"$1"readySince":null`)
		a.plans("", web)
		a.apply()
		mentions(a.t, a.Warnings(), "keeps the public IP")
		a.holds("web-ip")
	})
}

func TestAKeyFromTheConsoleDropsNothingThatItNeverSaw(t *testing.T) {
	underBothReadings(t, func(a account) {
		a.apply(web)
		// State from the existing provider has no private part, and so names no key.
		a.SetPrivate("web", nil)
		other := sandboxtest.New(a.t, sandboxtest.Options{})
		other.RefuseScope("account:read")
		a.Redirect(other.Handler())
		a.fails(nil, "may belong to another account", "state rm")
	})
}

func TestANewKeyBelievesWhatTheAPIListsAsRemoved(t *testing.T) {
	simulate(t, sandboxtest.Options{}, func(a account) {
		a.RefuseScope("account:read")
		ip := plugintest.InCluster("public_ip", "ip")
		a.apply(ip)
		a.UseAPIKey("rotated")
		a.rewrites("GET /v3/public-ips", `"status":"ready"`, `"status":"removed"`)
		a.plans("create ip", ip)
	})
}
