//go:build vm && linux && amd64

package machines

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const (
	biosURL  = "https://images.invalid/tiny.raw"
	biosDisk = `{"kind":"new","source":{"type":"http","url":"` + biosURL + `","bootMode":"BIOS"}}`
	// efiSlug is the catalog's default image.
	efiSlug = "ubuntu-24-04-x64"
	// smallSize has two CPUs and 2 GB.
	smallSize = "cpu-shared-2vcpu-2gb"
	// silence is how long a connection has to stay unanswered to count as dropped.
	silence = 2 * time.Second
)

var cluster = sandbox.DefaultCatalog().Clusters[0].ID()

// A cloud is a sandbox with virtual machines.
type cloud struct {
	*sandboxtest.Cloud
	t *testing.T
}

func newCloud(t *testing.T, strict bool, options machine.Options) cloud {
	t.Helper()
	return cloud{sandboxtest.New(t, sandboxtest.Options{Strict: strict, Machines: &options}), t}
}

// call makes a request, written "METHOD path body", that must succeed.
func (c cloud) call(format string, args ...any) map[string]any {
	c.t.Helper()
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	path, body, _ := strings.Cut(rest, " ")
	return c.Do(method, "/v3/"+path, body)
}

// create makes an object, and returns its ID once it is ready.
func (c cloud) create(format string, args ...any) string {
	c.t.Helper()
	id := c.call("POST "+format, args...)["id"].(string)
	c.Await(id, "ready")
	return id
}

// A vm is a rented VM.
type vm struct {
	cloud
	id, name string
	// boots counts the boots that the test has waited for.
	boots int
}

// rent launches a small VM with more fields of a request. It does not wait for the guest.
func (c cloud) rent(name, fields string, args ...any) *vm {
	c.t.Helper()
	var size string
	for _, s := range sandbox.DefaultCatalog().Sizes {
		if s.Slug() == smallSize {
			size = s.ID()
		}
	}
	fields = fmt.Sprintf(fields, args...)
	draft := c.call(`POST vms {"name":%q,"clusterId":%q,"configurationId":%q,%s}`, name, cluster, size, fields)
	v := &vm{cloud: c, id: draft["id"].(string), name: name}
	c.call("POST vms/%s/provision", v.id)
	return v
}

// change makes a call below the VM's path, and waits until the VM has settled.
func (v *vm) change(method, format string, args ...any) {
	v.t.Helper()
	v.call("%s vms/%s/%s", method, v.id, fmt.Sprintf(format, args...))
	v.Await(v.id, "launched")
}

func (v *vm) printed(text string) int { return strings.Count(v.Console(v.id), text) }

// awaitBoot waits for the guest's next boot, and fails if there was more than one.
func (v *vm) awaitBoot() {
	v.t.Helper()
	v.boots++
	deadline := time.Now().Add(5 * time.Minute)
	for v.printed("guest: ready") < v.boots && time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
	}
	if got := v.printed("guest: ready"); got != v.boots {
		v.t.Fatalf("%s has booted %d times, want %d", v.name, got, v.boots)
	}
}

// ip returns the VM's public IP.
func (v *vm) ip() string {
	v.t.Helper()
	var ip string
	testhost.Eventually(v.t, "the public IP of "+v.name, func() bool {
		for _, item := range v.call("GET public-ips")["items"].([]any) {
			if address := item.(map[string]any); address["vmId"] == v.id {
				ip, _ = address["address"].(string)
			}
		}
		return ip != ""
	})
	return ip
}

// try gives a script to the shell on a port, and returns what it printed, with its white space made single spaces.
func (v *vm) try(port int, timeout time.Duration, script string) (string, error) {
	conn, err := net.Dial("tcp", net.JoinHostPort(v.ip(), strconv.Itoa(port)))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	testenv.Must(v.t, conn.SetDeadline(time.Now().Add(timeout)))
	if _, err := fmt.Fprintf(conn, "{ %s\n} </dev/null 2>&1; exit\n", script); err != nil {
		return "", err
	}
	out, err := io.ReadAll(conn)
	return strings.Join(strings.Fields(string(out)), " "), err
}

func (v *vm) run(script string) string {
	v.t.Helper()
	out, err := v.try(v.Guests.Port(), 2*time.Minute, script)
	testenv.Must(v.t, err)
	return out
}

// runLast runs a script after which the guest may not answer, and waits until it has begun.
func (v *vm) runLast(script string) {
	v.t.Helper()
	conn, err := net.Dial("tcp", net.JoinHostPort(v.ip(), strconv.Itoa(v.Guests.Port())))
	testenv.Must(v.t, err)
	defer conn.Close()
	before := v.printed("guest: last script")
	_, err = fmt.Fprintf(conn, "exec >/dev/console; echo guest: last script; %s\n", script)
	testenv.Must(v.t, err)
	testhost.Eventually(v.t, "the start of "+script, func() bool { return v.printed("guest: last script") > before })
}

func (v *vm) expect(script, want string) {
	v.t.Helper()
	if got := v.run(script); got != want {
		v.t.Errorf("%s: %s\n got: %s\nwant: %s", v.name, script, got, want)
	}
}

// eventually is expect for what a guest takes a moment to notice.
func (v *vm) eventually(script, want string) {
	v.t.Helper()
	testhost.Eventually(v.t, fmt.Sprintf("%q from %s", want, script), func() bool { return v.run(script) == want })
}

func (v *vm) awaitOpen(port int) {
	v.t.Helper()
	testhost.Eventually(v.t, fmt.Sprint("an answer on port ", port), func() bool {
		out, _ := v.try(port, silence, "echo open")
		return out == "open"
	})
}

func (v *vm) awaitClosed(port int) {
	v.t.Helper()
	testhost.Eventually(v.t, fmt.Sprint("silence on port ", port), func() bool {
		out, _ := v.try(port, silence, "echo open")
		return out == ""
	})
}

func tcpRule(port int, remote string) string {
	const rule = `{"type":"ipv4","protocolKind":{"tcp":{"ports":{"exact":{"value":%d}}}},"remote":%s}`
	return fmt.Sprintf(rule, port, remote)
}

func from(cidr string) string { return fmt.Sprintf(`{"address":%q}`, cidr) }
