package fluence_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const restartOperation = "POST /v3/vms/{vm_id}/restart"

// withRunningVM runs a test on the simulated clock, where a VM takes a minute to boot.
func withRunningVM(t *testing.T, test func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client, id string)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := sandboxtest.New(t, sandboxtest.Options{BootTime: time.Minute})
		id := cloud.Create("vms", `{"name":"web"}`)
		test(t, cloud, clientFor(t, plugintest.Serve(t, cloud.Handler())), id)
	})
}

func TestAnAwaitedRestartHappensOnceWhateverIsLost(t *testing.T) {
	for _, fault := range []sandboxtest.FaultKind{
		sandboxtest.Pass, sandboxtest.TooManyRequests, sandboxtest.Unavailable,
		sandboxtest.DropRequest, sandboxtest.DropReply,
	} {
		withRunningVM(t, func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client, id string) {
			cloud.Inject(sandboxtest.Fault{Kind: fault, Operation: restartOperation})
			statuses := ""
			seen, err := client.RestartAndAwaitVM(t.Context(), id, func(vm fluence.VM) {
				statuses += " " + string(vm.Status)
			})
			testenv.Must(t, err)
			restarts := cloud.Find(sandbox.KindVM, "web").Restarts
			if !seen || restarts != 1 || statuses != " launched restarting launched" {
				t.Errorf("fault %q: seen %t, %d restarts, statuses%s", fault, seen, restarts, statuses)
			}
		})
	}
}

func TestASuspendedVMIsNotAskedToRestart(t *testing.T) {
	withRunningVM(t, func(t *testing.T, cloud *sandboxtest.Cloud, client *fluence.Client, id string) {
		cloud.SetStatus(id, "suspended")
		_, err := client.RestartAndAwaitVM(t.Context(), id, func(fluence.VM) {})
		if _, stuck := errors.AsType[*fluence.StatusError](err); !stuck || cloud.Count(restartOperation) > 0 {
			t.Errorf("%v, after %v", err, cloud.Requests())
		}
	})
}
