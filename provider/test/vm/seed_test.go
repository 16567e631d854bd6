//go:build vm

package vm

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// The VM starts with a private interface alone, and gets its public one later, as with a reserved address. It answers
// only if cloud-init applies the seed's network again at the second boot, with the rule for a public interface that
// is not the default one.
func TestCloudInitAppliesTheSeedAndALaterInterface(t *testing.T) {
	t.Parallel()
	const (
		timeout  = 20 * time.Minute
		userData = "#cloud-config\nruncmd: ['echo once >>/etc/mark; echo user data has run >/dev/console']\n"
	)
	image := filepath.Join(testenv.Root(t), ".tools", "vm-rig", "stock.qcow2")
	cloud := sandboxtest.Start(t, sandboxtest.Options{
		Machines: &machine.Options{Images: map[string]string{"ubuntu-24-04-x64": image}},
	})
	waitFor := func(what string, condition func() bool) {
		t.Helper()
		for deadline := time.Now().Add(timeout); !condition(); time.Sleep(2 * time.Second) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for %s", what)
			}
		}
	}

	key := testhost.NewKey(t)
	cloud.Do("POST", "/v3/ssh-keys", fmt.Sprintf(`{"name":"me","publicKey":%q}`, key.Public))
	id := cloud.Do("POST", "/v3/vms", fmt.Sprintf(`{"name":"seeded","cloudInit":%q}`, userData))["id"].(string)
	cloud.Do("POST", "/v3/vms/"+id+"/provision", "")
	waitFor("the user data", func() bool { return strings.Contains(cloud.Console(id), "user data has run") })

	cloud.Do("POST", "/v3/vms/"+id+"/interfaces", `{"kind":{"public":{"addressType":"V4"}}}`)
	var out []byte
	waitFor("a login", func() bool {
		reserved := cloud.Do("GET", "/v3/public-ips", "")["items"].([]any)[0].(map[string]any)
		address, ready := reserved["address"].(string)
		if !ready {
			return false
		}
		var err error
		out, err = exec.CommandContext(t.Context(), testenv.Tool(t, "ssh"),
			"-F", "none", "-i", key.File, "-p", strconv.Itoa(cloud.Guests.Port()), "-o", "BatchMode=yes",
			"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "-o", "ConnectTimeout=30",
			"ubuntu@"+address, "uname -n; cat /etc/mark; ip route show default").Output()
		return err == nil
	})
	want := "seeded\nonce\ndefault via 10.255.0.1 "
	if got := string(out); !strings.HasPrefix(got, want) || strings.Count(got, "default") != 1 {
		t.Errorf("got %q, want %q and no other default route", got, want)
	}
	if !strings.Contains(cloud.Console(id), "reboot: Power down") {
		t.Error("the guest lost power instead of shutting down")
	}
}
