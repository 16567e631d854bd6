package cloud_test

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// newPublicKey returns a key that no account holds yet.
func newPublicKey(t *testing.T) string {
	t.Helper()
	public, _, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	key, err := ssh.NewPublicKey(public)
	testenv.Must(t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// hcl puts a target's provider and catalog before the parts, and turns each "@" into its name prefix.
func hcl(target *acctest.Target, parts ...string) string {
	named := strings.ReplaceAll(strings.Join(parts, "\n"), "@", target.Name(""))
	return target.ProviderConfig() + target.Catalog() + named
}

// expect checks the plan's action for each address.
func expect(action plancheck.ResourceActionType, addresses ...string) resource.ConfigPlanChecks {
	var checks resource.ConfigPlanChecks
	for _, address := range addresses {
		checks.PreApply = append(checks.PreApply, plancheck.ExpectResourceAction(address, action))
	}
	return checks
}

// restarts checks how often a VM has restarted, which only a sandbox can tell.
func restarts(target *acctest.Target, name string, want int) resource.TestCheckFunc {
	return func(*terraform.State) error {
		if target.Sandbox == nil {
			return nil
		}
		if got := target.Sandbox.Find(sandbox.KindVM, target.Name(name)).Restarts; got != want {
			return fmt.Errorf("the VM restarted %d times, want %d", got, want)
		}
		return nil
	}
}
