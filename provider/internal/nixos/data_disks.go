package nixos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/datadisk"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
)

const dataDisksTimeout = time.Hour

// dataDisksResource covers all the data disks of a host, since a disk is told from the others by its size.
// Its state is written only after a success, so a disk that has a format there has had its file system.
type dataDisksResource struct {
	defaults *Defaults
}

var (
	_ resource.ResourceWithConfigure      = (*dataDisksResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*dataDisksResource)(nil)
	_ resource.ResourceWithValidateConfig = (*dataDisksResource)(nil)
	_ resource.ResourceWithImportState    = (*dataDisksResource)(nil)
)

func newDataDisksResource() resource.Resource { return &dataDisksResource{} }

func (*dataDisksResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_nixos_data_disks"
}

func (r *dataDisksResource) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.defaults = defaultsFrom(req.ProviderData)
}

// ModifyPlan leaves host_key unknown exactly when the apply has to log in: for other disks or another machine.
func (*dataDisksResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan, prior dataDisksModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	}
	if resp.Diagnostics.HasError() {
		return
	}
	sized := slices.DeleteFunc(plan.disks(), func(d datadisk.Disk) bool { return d.SizeGB == 0 })
	if refusal, ok := errors.AsType[*datadisk.Refusal](datadisk.CheckNewDisks(sized)); ok {
		resp.Diagnostics.AddAttributeError(path.Root("disks"), refusal.Summary, refusal.Detail)
	}
	if !req.State.Raw.IsNull() && plan.Disks.Equal(prior.Disks) && sameMachine(prior.InstanceID, plan.InstanceID) {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("host_key"), prior.HostKey)...)
	}
}

func (r *dataDisksResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan dataDisksModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	timeout, diags := plan.Timeouts.Create(unlogged, dataDisksTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	plan.HostKey = r.prepare(ctx, timeout, plan, dataDisksModel{}, &resp.Diagnostics)
	if !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Read leaves the host alone. No answer from it could be a reason to format again.
func (*dataDisksResource) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (r *dataDisksResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior dataDisksModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	timeout, diags := plan.Timeouts.Update(unlogged, dataDisksTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	if plan.HostKey.IsUnknown() {
		plan.HostKey = r.prepare(ctx, timeout, plan, prior, &resp.Diagnostics)
	}
	if !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Delete leaves the disks as they are.
func (*dataDisksResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (*dataDisksResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	if _, err := remote.ParseAddress(req.ID); err != nil {
		resp.Diagnostics.AddError("Invalid import ID", "Data disks are imported by their host: "+err.Error()+".")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("host"), req.ID)...)
}

// prepare logs in, gives the disks their file systems and returns the host's key. prior is empty at creation.
func (r *dataDisksResource) prepare(
	ctx context.Context, timeout time.Duration, plan, prior dataDisksModel, diags *diag.Diagnostics,
) types.String {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	host := plan.Host.ValueString()
	report := beginReport(ctx, host)
	defer report.end(diags)

	conn, err := r.connect(ctx, plan, prior, report)
	if err != nil {
		diags.AddError(explainDataDiskError(host, err))
		return types.StringNull()
	}
	defer conn.Close()

	disks := plan.disks()
	for i, disk := range disks {
		wasFormatted := func(before datadisk.Disk) bool { return before.ID == disk.ID && before.Format }
		disks[i].Formatted = slices.ContainsFunc(prior.disks(), wasFormatted)
	}
	warnings, err := datadisk.Prepare(ctx, conn, disks, func(line string) {
		report.log(line)
		report.task.Status("preparing disks", line)
	})
	for _, warning := range warnings {
		diags.AddWarning("Data disks of "+host, warning)
	}
	if errors.Is(err, datadisk.ErrSandboxGuest) {
		diags.AddWarning("A sandbox guest has no disks to format",
			"Nothing was formatted or mounted on "+host+". To rehearse that, start the sandbox with --vm.")
	} else if err != nil {
		diags.AddError(explainDataDiskError(host, err))
	}
	return types.StringValue(conn.HostKey())
}

// connect also tries the former and the initial settings, since the deployment that brings new ones comes afterwards.
func (r *dataDisksResource) connect(
	ctx context.Context, plan, prior dataDisksModel, report reporter,
) (*remote.Conn, error) {
	machine, err := r.defaults.target(ctx, sshTarget{Host: plan.Host, InstanceID: plan.InstanceID, SSH: plan.SSH})
	if err != nil {
		return nil, err
	}
	var former *target.Target
	if !prior.HostKey.IsNull() && sameMachine(prior.InstanceID, plan.InstanceID) {
		machine.PinnedKey = prior.HostKey.ValueString()
		former = &target.Target{Host: prior.Host.ValueString(), SSH: readSSH(prior.SSH)}
	}
	var initial *target.Settings
	if !plan.InitialSSH.IsNull() {
		initial = new(readSSH(plan.InitialSSH))
	}
	conn, _, err := machine.Routes(former, initial).Connect(ctx, report.retry)
	return conn, err
}

func explainDataDiskError(host string, err error) (summary, detail string) {
	const retryAdvice = "Apply again: a disk that has its file system is not formatted twice."
	if refusal, ok := errors.AsType[*datadisk.Refusal](err); ok {
		return refusal.Summary, "On " + host + ": " + refusal.Detail
	}
	if summary, detail, ok := remote.Explain(err); ok {
		if remote.Disconnected(err) {
			detail += "\n\n" + retryAdvice
		}
		return summary, detail
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "Preparing the data disks of " + host + " timed out", err.Error() + "\n\nA new disk is read in full " +
			"before it is formatted, so a large one may need more in timeouts.create and timeouts.update. " + retryAdvice
	}
	return "Preparing the data disks of " + host + " failed", err.Error() + "\n\n" + retryAdvice
}
