package sandbox_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
)

const (
	step      = time.Second
	boot      = time.Minute
	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
	newPublic = `{"kind":"public","addressType":"V4","default":true}`
)

var (
	catalog = sandbox.DefaultCatalog()
	cluster = catalog.Clusters[0].ID()
)

// An account is a sandbox on a simulated clock.
type account struct {
	*sandboxtest.Cloud
	t      *testing.T
	strict bool
}

func underReading(t *testing.T, strict bool, test func(a account)) {
	t.Helper()
	underOptions(t, sandboxtest.Options{Strict: strict}, test)
}

func underOptions(t *testing.T, options sandboxtest.Options, test func(a account)) {
	t.Helper()
	options.BootTime, options.StepTime = boot, step
	synctest.Test(t, func(t *testing.T) {
		test(account{sandboxtest.New(t, options), t, options.Strict})
	})
}

func underBothReadings(t *testing.T, test func(a account)) {
	t.Run("default", func(t *testing.T) { underReading(t, false, test) })
	t.Run("strict", func(t *testing.T) { underReading(t, true, test) })
}

// either picks what the default or the strict reading should give.
func (a account) either(lenient, strict string) string {
	if a.strict {
		return strict
	}
	return lenient
}

func (a account) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (a account) settle() { a.wait(2 * boot) }

// A document is part of a reply.
type document struct{ value any }

// at follows a path such as "items.0.id". The step "#" gives an array's length.
func (d document) at(path string) string {
	value := d.value
	for part := range strings.SplitSeq(path, ".") {
		switch typed := value.(type) {
		case map[string]any:
			value = typed[part]
		case []any:
			value = len(typed)
			if i, err := strconv.Atoi(part); err == nil && i < len(typed) {
				value = typed[i]
			}
		}
	}
	return fmt.Sprint(value)
}

// do makes a call, written "METHOD path body", that must succeed.
func (a account) do(format string, args ...any) document {
	a.t.Helper()
	method, path, body := splitCall(fmt.Sprintf(format, args...))
	return document{a.Do(method, path, body)}
}

func splitCall(call string) (method, path, body string) {
	method, rest, _ := strings.Cut(call, " ")
	path, body, _ = strings.Cut(rest, " ")
	return method, "/v3/" + path, body
}

// answers checks a call's status and the words that follow it in want, which the reply must hold.
func (a account) answers(want, format string, args ...any) {
	a.t.Helper()
	a.replied(a.attempt(fmt.Sprintf(format, args...)), want)
}

// attempt makes a call that may be refused.
func (a account) attempt(call string) sandboxtest.Reply {
	a.t.Helper()
	method, path, body := splitCall(call)
	if method == http.MethodPost && (path == "/v3/vms" || strings.HasSuffix(path, "/terminate")) {
		return a.Try(method, path, body, "Idempotency-Key: "+uuid.NewString())
	}
	return a.Try(method, path, body)
}

func (a account) replied(reply sandboxtest.Reply, want string) {
	a.t.Helper()
	words := strings.Fields(want)
	ok := strconv.Itoa(reply.Status) == words[0]
	for _, word := range words[1:] {
		ok = ok && strings.Contains(reply.Body, word)
	}
	if !ok {
		a.t.Errorf("got %d %s, want %s", reply.Status, reply.Body, want)
	}
}

func (a account) equal(got, want string) {
	a.t.Helper()
	if got != want {
		a.t.Errorf("got %s, want %s", got, want)
	}
}

// billed checks the kinds of what costs money.
func (a account) billed(want string) {
	a.t.Helper()
	var kinds []string
	for _, o := range a.Billed() {
		kinds = append(kinds, string(o.Kind))
	}
	a.equal(strings.Join(kinds, " "), want)
}

func (a account) ready(format string, args ...any) string {
	a.t.Helper()
	id := a.do(format, args...).at("id")
	a.settle()
	return id
}

func (a account) vpc(name string) string {
	return a.ready(`POST vpcs {"clusterId":%q,"name":%q}`, cluster, name)
}

func (a account) subnet(vpc, cidr string) string {
	return a.ready(`POST vpcs/%s/subnets {"name":"net","ipv4Cidr":%q}`, vpc, cidr)
}

func (a account) group(vpc string) string {
	return a.ready(`POST security-groups {"vpcId":%q,"name":"wall"}`, vpc)
}

func (a account) disk() string {
	return a.ready(
		`POST storages {"clusterId":%q,"name":"data","storageType":"NVME","volumeGb":10,"replicated":false}`, cluster)
}

func (a account) address() string {
	return a.ready(`POST public-ips {"clusterId":%q,"name":"front","addressType":"V4"}`, cluster)
}

func (a account) launch(spec string, args ...any) string {
	a.t.Helper()
	return a.ready("POST vms/%s/provision", a.do("POST vms "+spec, args...).at("id"))
}
