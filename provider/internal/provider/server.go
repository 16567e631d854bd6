package provider

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/cloud"
)

// frameworkServer is the framework's server, with the parts of the protocol that ProviderServer leaves optional.
type frameworkServer interface {
	tfprotov6.ProviderServer
	tfprotov6.ListResourceServer
	tfprotov6.ActionServer
	tfprotov6.StateStoreServer
}

// server adds to the framework's the delivery of cloud.Account's postponed warnings.
type server struct {
	frameworkServer
	account *atomic.Pointer[cloud.Account]
}

// Server returns the provider as the plugin serves it.
func Server() tfprotov6.ProviderServer {
	p := newProvider()
	return server{providerserver.NewProtocol6(p)().(frameworkServer), p.account}
}

// PlanResourceChange adds the postponed warnings to the plan of any object in state. The plan of a new object may be
// the second half of a replacement, whose warnings the CLI drops.
func (s server) PlanResourceChange(
	ctx context.Context, req *tfprotov6.PlanResourceChangeRequest,
) (*tfprotov6.PlanResourceChangeResponse, error) {
	resp, err := s.frameworkServer.PlanResourceChange(ctx, req)
	account := s.account.Load()
	if err != nil || account == nil || !isInState(req) {
		return resp, err
	}
	for _, warning := range account.TakePostponedWarnings() {
		resp.Diagnostics = append(resp.Diagnostics, &tfprotov6.Diagnostic{
			Severity: tfprotov6.DiagnosticSeverityWarning,
			Summary:  warning.Summary(),
			Detail:   warning.Detail(),
		})
	}
	return resp, nil
}

func isInState(req *tfprotov6.PlanResourceChangeRequest) bool {
	if req.PriorState == nil {
		return false
	}
	isNew, err := req.PriorState.IsNull()
	return err == nil && !isNew
}
