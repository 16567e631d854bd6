package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

// Terraform accepts a plan only if it has the configuration's shape: its number of
// blocks, and a value wherever it sets one. Imported state cannot have that shape,
// since Read sees no configuration and the API returns neither user data nor image
// URLs. The protocol's one way to say "leave the state as it is" all the same is the
// flag that SDKv2 providers set on every plan. We set it on plans that change nothing,
// and on no other; the framework has no hook for it, hence the wrapper.

// A fullServer is a provider server with every optional part that the framework implements.
type fullServer interface {
	tfprotov6.ProviderServer
	tfprotov6.ListResourceServer
	tfprotov6.ActionServer
	tfprotov6.StateStoreServer
}

// AllowUnchangedPlans wraps the framework's server so that keepState works.
func AllowUnchangedPlans(server tfprotov6.ProviderServer) tfprotov6.ProviderServer {
	return unchangedPlans{server.(fullServer)}
}

type unchangedPlans struct{ fullServer }

type unchangedKey struct{}

func (s unchangedPlans) PlanResourceChange(ctx context.Context, req *tfprotov6.PlanResourceChangeRequest) (*tfprotov6.PlanResourceChangeResponse, error) {
	unchanged := new(bool)
	resp, err := s.fullServer.PlanResourceChange(context.WithValue(ctx, unchangedKey{}, unchanged), req)
	if resp != nil && *unchanged {
		resp.UnsafeToUseLegacyTypeSystem = true //nolint:staticcheck // See the top of this file.
	}
	return resp, err
}

// keepState plans no change. Without the wrapper the plan stays an update that has nothing to do.
func keepState(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if unchanged, ok := ctx.Value(unchangedKey{}).(*bool); ok && !resp.Plan.Raw.Equal(req.State.Raw) {
		resp.Plan.Raw, *unchanged = req.State.Raw, true
	}
}
