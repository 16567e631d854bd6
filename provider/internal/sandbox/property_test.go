package sandbox_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

// calls holds one of each change. A word in capitals stands for the ID of an object of that kind.
var calls = []string{
	`POST vms {"interfaces":[` + newPublic + `]}`,
	`POST vms {"dataDisks":[{"kind":"existing","storageId":"STORAGE"},{"kind":"new","volumeGb":3}]}`,
	`POST vms {"interfaces":[{"kind":"private","subnetId":"SUBNET","default":true,"staticIps":[]},` +
		`{"kind":"public","publicIpId":"PUBLIC_IP","securityGroupId":"SECURITY_GROUP"}]}`,
	`POST vms/VM/provision`, `POST vms/VM/restart`, `POST vms/VM/softreboot`, `POST vms/VM/terminate`, `DELETE vms/VM`,
	`POST vms/VM/storages "STORAGE"`, `POST vms/VM/boot-disk "STORAGE"`, `DELETE vms/VM/storages/STORAGE`,
	`POST vms/VM/interfaces {"kind":{"public":{"publicIp":"PUBLIC_IP"}}}`, `POST vms/VM/interfaces {"kind":{"public":{}}}`,
	`POST vms/VM/interfaces {"kind":{"private":{"subnet":"SUBNET"}}}`, `DELETE vms/VM/interfaces/NIC`,
	`PATCH vms/VM/interfaces/NIC {"securityGroupId":"SECURITY_GROUP"}`, `PATCH vms/VM/interfaces/NIC {"subnet":"SUBNET"}`,
	`PATCH vms/VM/interfaces/NIC {"kind":{"type":"public"}}`, `POST vms/VM/interfaces/NIC/default`,
	`POST storages {"clusterId":"CLUSTER","name":"a","storageType":"NVME","volumeGb":1,"replicated":true}`,
	`PATCH storages/STORAGE {"volumeGb":40}`, `DELETE storages/STORAGE`,
	`POST public-ips {"clusterId":"CLUSTER","name":"a","addressType":"V4"}`,
	`PATCH public-ips/PUBLIC_IP {"name":"b"}`, `DELETE public-ips/PUBLIC_IP`,
	`POST vpcs/VPC/subnets {"name":"a","ipv4Cidr":"10.3.0.0/24"}`,
	`POST subnets/SUBNET/default`, `DELETE subnets/SUBNET`, `DELETE vpcs/VPC`,
	`POST security-groups {"vpcId":"VPC","name":"a","egressRules":[` +
		`{"type":"ipv4","protocolKind":{"tcp":{"ports":"all"}},"remote":{"securityGroup":"SECURITY_GROUP"}}]}`,
	`DELETE security-groups/SECURITY_GROUP`,
}

// fill replaces the words in capitals, choosing among objects with pick.
func (a account) fill(call string, pick func(n int) int) string {
	ids := map[string][]string{"CLUSTER": {cluster}}
	for _, o := range a.Objects() {
		word := strings.ToUpper(string(o.Kind))
		ids[word] = append(ids[word], o.ID)
	}
	for _, word := range []string{"CLUSTER", "STORAGE", "SUBNET", "PUBLIC_IP", "SECURITY_GROUP", "VPC", "VM", "NIC"} {
		id := cluster
		if n := len(ids[word]); n > 0 && strings.Contains(call, word) {
			id = ids[word][pick(n)]
			if word == "VM" {
				for _, nic := range a.Do("GET", "/v3/vms/"+id, "")["interfaceIds"].([]any) {
					ids["NIC"] = append(ids["NIC"], nic.(string))
				}
			}
		}
		call = strings.ReplaceAll(call, word, id)
	}
	return call
}

func (a account) populate() {
	vpc := a.vpc("own")
	a.launch(`{"interfaces":[{"kind":"private","default":true,"subnetId":%q}]}`, a.subnet(vpc, "10.0.0.0/24"))
	a.group(vpc)
	a.disk()
	a.address()
	a.do("POST vms")
}

func TestWhateverWasDoneTheAccountCanBeEmptied(t *testing.T) {
	type move struct{ Call, Pick, Wait int }
	rapid.Check(t, func(rt *rapid.T) {
		moves := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) move {
			return move{
				rapid.IntRange(0, len(calls)-1).Draw(rt, "call"),
				rapid.IntRange(0, 11).Draw(rt, "pick"),
				rapid.IntRange(0, 2).Draw(rt, "wait"),
			}
		}), 20, 40).Draw(rt, "moves")
		var left []sandbox.Object
		underReading(t, rapid.Bool().Draw(rt, "strict"), func(a account) {
			a.populate()
			for _, m := range moves {
				a.attempt(a.fill(calls[m.Call], func(n int) int { return m.Pick % n }))
				a.wait([]time.Duration{0, step, 2 * boot}[m.Wait])
			}
			// VMs go first, then what they held, then subnets and groups, then VPCs.
			for range 4 {
				a.settle()
				for _, o := range a.Objects() {
					a.attempt("DELETE " + strings.ReplaceAll(string(o.Kind), "_", "-") + "s/" + o.ID)
					if o.Kind == sandbox.KindVM {
						a.attempt("POST vms/" + o.ID + "/terminate")
					}
				}
			}
			a.settle()
			left = a.Objects()
		})
		if len(left) > 0 {
			rt.Fatalf("left %v", left)
		}
	})
}

// mutate replaces or removes one part of a JSON value.
func mutate(rt *rapid.T, value any) any {
	deeper := rapid.IntRange(0, 3).Draw(rt, "deeper") > 0
	switch typed := value.(type) {
	case map[string]any:
		if deeper && len(typed) > 0 {
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(typed))).Draw(rt, "field")
			if typed[name] = mutate(rt, typed[name]); rapid.IntRange(0, 3).Draw(rt, "remove") == 0 {
				delete(typed, name)
			}
			return typed
		}
	case []any:
		if deeper && len(typed) > 0 {
			typed[0] = mutate(rt, typed[0])
			return typed
		}
	}
	others := []any{nil, true, -1, 1e30, "", "-", cluster, []any{nil}, map[string]any{}, map[string]any{"x": 1}}
	return rapid.SampledFrom(others).Draw(rt, "with")
}

func (a account) refusesWithoutEffect(call string) error {
	before := fmt.Sprint(a.Objects())
	reply := a.attempt(call)
	after := fmt.Sprint(a.Objects())
	refusedWithEffect := reply.Status >= http.StatusBadRequest && after != before
	if refusedWithEffect || reply.Status >= http.StatusInternalServerError {
		return fmt.Errorf("%s: %d %s\nbefore: %s\nafter: %s", call, reply.Status, reply.Body, before, after)
	}
	return nil
}

func TestARefusedBodyChangesNothing(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var mutated []string
		for _, call := range calls {
			var value any
			if _, _, body := splitCall(call); json.Unmarshal([]byte(body), &value) == nil {
				text, _ := json.Marshal(mutate(rt, value))
				mutated = append(mutated, strings.TrimSuffix(call, body)+string(text))
			}
		}
		var err error
		underReading(t, rapid.Bool().Draw(rt, "strict"), func(a account) {
			a.populate()
			for _, call := range mutated {
				err = errors.Join(err, a.refusesWithoutEffect(a.fill(call, func(n int) int { return n - 1 })))
			}
		})
		if err != nil {
			rt.Fatal(err)
		}
	})
}

func FuzzRequest(f *testing.F) {
	for i, call := range calls {
		_, _, body := splitCall(call)
		f.Add(uint8(i), body, "", i%2 == 0)
	}
	f.Add(uint8(0), "", "ids[0]=VM&name=%25a_&perPage=2", true)
	f.Fuzz(func(t *testing.T, which uint8, body, query string, strict bool) {
		underReading(t, strict, func(a account) {
			a.populate()
			first := func(int) int { return 0 }
			method, path, _ := splitCall(calls[int(which)%len(calls)])
			withBody := method + " " + strings.TrimPrefix(path, "/v3/") + " " + body
			for _, call := range []string{withBody, "GET vms?" + escapeUnprintable(query)} {
				if err := a.refusesWithoutEffect(a.fill(call, first)); err != nil {
					a.t.Error(err)
				}
			}
		})
	})
}

// escapeUnprintable leaves a query's own syntax alone.
func escapeUnprintable(query string) string {
	return strings.NewReplacer("%25", "%", "%26", "&", "%3D", "=", "%5B", "[", "%5D", "]").Replace(url.QueryEscape(query))
}
