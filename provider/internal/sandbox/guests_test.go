package sandbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// A visitor logs in to the guests of an account on the real clock.
type visitor struct {
	account
	signer ssh.Signer
}

func newVisitor(t *testing.T, strict bool) visitor {
	a := account{sandboxtest.New(t, sandboxtest.Options{Strict: strict, Guests: true}), t, strict}
	key := testhost.NewKey(t)
	a.do(`POST ssh-keys {"name":"me","publicKey":%q}`, key.Public)
	signer, err := ssh.ParsePrivateKey([]byte(key.Private))
	testenv.Must(t, err)
	return visitor{a, signer}
}

func (v visitor) endpoint(ip string) string {
	return net.JoinHostPort(ip, strconv.Itoa(v.Guests.Port()))
}

// run waits until it can log in, and returns what the script printed and the guest's host key.
func (v visitor) run(user, ip, script string) (output, hostKey string) {
	v.t.Helper()
	var client *ssh.Client
	testhost.Eventually(v.t, "a login to "+ip, func() bool {
		client, _ = ssh.Dial("tcp", v.endpoint(ip), &ssh.ClientConfig{
			User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(v.signer)}, Timeout: time.Minute,
			HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
				hostKey = ssh.FingerprintSHA256(key)
				return nil
			},
		})
		return client != nil
	})
	defer client.Close()
	session, err := client.NewSession()
	testenv.Must(v.t, err)
	out, err := session.CombinedOutput(script)
	if err != nil {
		v.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " "), hostKey
}

// change makes a call on a VM, and restarts it if it asks.
func (v visitor) change(vm, format string, args ...any) {
	v.t.Helper()
	v.do(format, append([]any{vm}, args...)...)
	v.Await(vm, "launched")
	if v.do("GET vms/%s", vm).at("restartRequired") == "true" {
		v.change(vm, "POST vms/%s/restart")
	}
}

func TestAReservedAddressLeadsToWhicheverGuestHoldsIt(t *testing.T) {
	const attach = `POST vms/%s/interfaces {"kind":{"public":{"publicIp":%q}}}`
	for _, strict := range []bool{false, true} {
		t.Run(fmt.Sprint("strict=", strict), func(t *testing.T) {
			t.Parallel()
			v := newVisitor(t, strict)
			address := v.do(`POST public-ips {"clusterId":%q,"name":"front","addressType":"V4"}`, cluster).at("id")
			v.Await(address, "ready")
			ip := v.do("GET public-ips").at("items.0.address")
			rent := func(spec string) string {
				vm := v.do("POST vms %s", spec).at("id")
				v.change(vm, "POST vms/%s/provision")
				v.change(vm, attach, address)
				return vm
			}

			first := rent(`{"name":"first"}`)
			bootID, firstKey := v.run("ubuntu", ip, "echo kept > ~/mark; cat /proc/sys/kernel/random/boot_id")
			v.change(first, "POST vms/%s/restart")
			out, key := v.run("ubuntu", ip, ". /etc/os-release; echo $ID; cat ~/mark /proc/sys/kernel/random/boot_id")
			if !strings.HasPrefix(out, "ubuntu kept ") || strings.Contains(out, bootID) || key != firstKey {
				t.Errorf("after a restart: %q with key %s; before: %q with key %s", out, key, bootID, firstKey)
			}

			v.do("POST vms/%s/terminate", first)
			v.Await(first, "")
			if conn, err := net.Dial("tcp", v.endpoint(ip)); err == nil {
				conn.Close()
				t.Error("a terminated VM answers")
			}
			rent(`{"name":"second","bootDisk":{"kind":"new",
				"source":{"type":"http","url":"https://example.org/a.qcow2","bootMode":"EFI"}}}`)
			if out, key := v.run("root", ip, ". /etc/os-release; echo $ID"); out != "nixos" || key == firstKey {
				t.Errorf("the replacement runs %q with key %s; the first had %s", out, key, firstKey)
			}

			testenv.Must(t, v.Close())
			if _, err := os.Stat(v.Guests.Disk("")); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the disks outlive the sandbox: %v", err)
			}
		})
	}
}
