package provider

import (
	"context"
	"encoding/json"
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

// A Plugin serves one run of the CLI.
type Plugin interface {
	tfprotov6.ProviderServer
	// EndRun is for when the CLI has asked the plugin to shut down. A killed CLI never does.
	EndRun()
}

// server adds to the framework's what cloud.Account needs and the framework has no place for.
type server struct {
	frameworkServer
	account *atomic.Pointer[cloud.Account]
}

// Server returns the provider as the plugin serves it.
func Server() Plugin {
	p := newProvider()
	return server{providerserver.NewProtocol6(p)().(frameworkServer), p.account}
}

func (s server) EndRun() {
	if account := s.account.Load(); account != nil {
		account.EndRun()
	}
}

// UpgradeResourceState tells the account that state has an object. The CLI calls it for each one,
// also under -refresh=false.
func (s server) UpgradeResourceState(
	ctx context.Context, req *tfprotov6.UpgradeResourceStateRequest,
) (*tfprotov6.UpgradeResourceStateResponse, error) {
	var object struct{ ID string }
	account := s.account.Load()
	if account != nil && req.RawState != nil && json.Unmarshal(req.RawState.JSON, &object) == nil {
		account.DropNoteOf(object.ID)
	}
	return s.frameworkServer.UpgradeResourceState(ctx, req)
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
