package cloud

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/action/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/action/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type restartAction struct {
	client *fluence.Client // nil while the provider's settings are unknown
}

var _ action.ActionWithConfigure = (*restartAction)(nil)

func newRestartAction() action.Action { return &restartAction{} }

type restartModel struct {
	VMID     types.String   `tfsdk:"vm_id"`
	Timeouts timeouts.Value `tfsdk:"timeouts"`
}

func (*restartAction) Metadata(_ context.Context, req action.MetadataRequest, resp *action.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_vm_restart"
}

func (*restartAction) Schema(ctx context.Context, _ action.SchemaRequest, resp *action.SchemaResponse) {
	limits := timeouts.BlockWithOpts(ctx, timeouts.Opts{
		InvokeDescription: "How long the restart may take, such as `45s` or `1h`. Defaults to `30m`.",
	}).(schema.SingleNestedBlock)
	limits.MarkdownDescription = "Time limits, waits and retries included."
	resp.Schema = schema.Schema{
		MarkdownDescription: "Has Fluence restart a VM whatever its guest is doing, and waits until Fluence calls it " +
			"`launched` again. It needs no SSH, and the guest may get no time to shut down: for a host that answers, " +
			"use `cloudless_nixos_reboot`.",
		Attributes: map[string]schema.Attribute{
			"vm_id": schema.StringAttribute{
				MarkdownDescription: "ID of the VM.",
				Required:            true,
				Validators:          idRule.required(),
			},
		},
		Blocks: map[string]schema.Block{"timeouts": limits},
	}
}

func (a *restartAction) Configure(_ context.Context, req action.ConfigureRequest, resp *action.ConfigureResponse) {
	_, a.client = connect(req.ProviderData, &resp.Diagnostics)
}

func (a *restartAction) Invoke(ctx context.Context, req action.InvokeRequest, resp *action.InvokeResponse) {
	var m restartModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	ctx, cancel := withTimeout(ctx, m.Timeouts.Invoke, &resp.Diagnostics)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	name := m.VMID.ValueString()
	if a.client == nil {
		failed(&resp.Diagnostics, "restart VM "+name, errUnknownSettings)
		return
	}

	seen, err := a.client.RestartAndAwaitVM(ctx, m.VMID.ValueString(), func(vm fluence.VM) {
		name = vm.Name
		resp.SendProgress(action.InvokeProgressEvent{
			Message: fluence.Printable(fmt.Sprintf("VM %s has the status %s", vm.Name, vm.Status)),
		})
	})
	switch {
	case err != nil:
		resp.Diagnostics.AddError("Cannot restart VM "+name, strings.TrimSpace(sentence(err)+"\n\n"+restartAdvice(err)))
	case !seen:
		resp.Diagnostics.AddWarning("VM "+name+" may not have restarted",
			"Fluence accepted the request, but never showed the VM as restarting. Check the guest's uptime.")
	}
}

// restartAdvice replaces the usual advice to apply again, which could restart the VM a second time.
func restartAdvice(err error) string {
	status, stuck := errors.AsType[*fluence.StatusError](err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "A restart that Fluence has accepted goes on. Check the VM's status before you ask for another, and " +
			"allow more in timeouts.invoke if time ran out."
	case stuck && !status.Status.Halted():
		return "Only a running VM can be restarted. A plan shows how to replace or relaunch this one."
	}
	return advice(err)
}
