package fluence_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/plugintest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
)

// A part is an object that the VM web of the stocked account holds.
type part struct {
	kind    sandbox.Kind
	name    string
	release func(*fluence.Client, context.Context, string) ([]string, error)
}

func TestAPartIsReleasedWheneverItsVMEndsMeanwhile(t *testing.T) {
	for _, p := range []part{
		{sandbox.KindSecurityGroup, "web", (*fluence.Client).ReleaseSecurityGroup},
		{sandbox.KindStorage, "postgres", (*fluence.Client).ReleaseStorage},
		{sandbox.KindPublicIP, "web-ip", (*fluence.Client).ReleasePublicIP},
		{sandbox.KindSubnet, "apps", (*fluence.Client).ReleaseSubnet},
	} {
		// A VM that is gone has no status.
		for _, status := range []string{"terminating", ""} {
			t.Run(fmt.Sprintf("%s, %q", p.kind, status), func(t *testing.T) {
				nth := 1
				for releaseWhileVMEnds(t, p, status, nth) {
					nth++
				}
				if nth < 3 {
					t.Errorf("the release made only %d requests", nth-1)
				}
			})
		}
	}
}

// releaseWhileVMEnds brings the VM to the status just before the nth request, and reports whether there was one.
func releaseWhileVMEnds(t *testing.T, p part, status string, nth int) (reached bool) {
	synctest.Test(t, func(t *testing.T) {
		cloud := sandboxtest.New(t, sandboxtest.Options{Strict: true, LaterAPI: true, StepTime: 50 * time.Millisecond})
		cloud.Stock()
		vm := cloud.Find(sandbox.KindVM, "web").ID
		client := clientFor(t, plugintest.Serve(t, cloud.Handler()))
		fired := cloud.Inject(sandboxtest.Fault{Nth: nth, Before: func() {
			cloud.Await(vm, "launched")
			cloud.Do("POST", "/v3/vms/"+vm+"/terminate", "")
			cloud.Await(vm, status)
		}})

		_, err := p.release(client, t.Context(), cloud.Find(p.kind, p.name).ID)
		if fluence.IgnoreGone(err) != nil {
			t.Errorf("the VM ended before request %d: %v", nth, err)
		}
		reached = fired()
	})
	return reached
}
