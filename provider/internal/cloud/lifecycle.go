package cloud

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// The begin functions load the model and bound the operation by its timeout. The
// caller defers the function that they return, and goes on if there is no error.

func beginCreate(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse, m model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.Plan.Get(ctx, m)...)
	return limit(ctx, m.shared().Timeouts.Create, &resp.Diagnostics)
}

func beginRead(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse, m model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.State.Get(ctx, m)...)
	// OpenTofu sends no identity, yet the framework demands one back, even for an object that is gone.
	identify(ctx, resp.Identity, m.shared().ID, &resp.Diagnostics)
	return limit(ctx, m.shared().Timeouts.Read, &resp.Diagnostics)
}

func beginUpdate(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse, plan, state model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.Plan.Get(ctx, plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	identify(ctx, resp.Identity, state.shared().ID, &resp.Diagnostics)
	return limit(ctx, plan.shared().Timeouts.Update, &resp.Diagnostics)
}

func beginDelete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse, m model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.State.Get(ctx, m)...)
	return limit(ctx, m.shared().Timeouts.Delete, &resp.Diagnostics)
}

func limit(ctx context.Context, timeout func(context.Context, time.Duration) (time.Duration, diag.Diagnostics), diags *diag.Diagnostics) (context.Context, context.CancelFunc) {
	d, more := timeout(ctx, defaultTimeout)
	diags.Append(more...)
	return context.WithTimeout(ctx, d)
}

// recordCreated stores a new object. Create calls it as soon as it has the ID, and again after each wait.
func recordCreated(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse, m model) {
	record(ctx, req.Plan, &resp.State, m, &resp.Diagnostics)
	identify(ctx, resp.Identity, m.shared().ID, &resp.Diagnostics)
}

// recordUpdated stores a finished update.
func recordUpdated(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse, m model) {
	record(ctx, req.Plan, &resp.State, m, &resp.Diagnostics)
	mark(ctx, resp.Private, importedKey, false, &resp.Diagnostics)
}

// record stores the plan, with its unknown values taken from the model, or null.
// What the plan promised thus stands in the user's spelling, and anything that
// changed beside the apply is left for the next refresh.
func record(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State, m model, diags *diag.Diagnostics) {
	diags.Append(state.Set(ctx, m)...)
	merged, err := tftypes.Transform(plan.Raw, func(at *tftypes.AttributePath, planned tftypes.Value) (tftypes.Value, error) {
		if planned.IsKnown() {
			return planned, nil
		}
		found, _, err := tftypes.WalkAttributePath(state.Raw, at)
		if value, ok := found.(tftypes.Value); err == nil && ok && value.IsFullyKnown() {
			return value, nil
		}
		return tftypes.NewValue(planned.Type(), nil), nil
	})
	if !failed(diags, "record the result", err) {
		state.Raw = merged
	}
}

// lost handles the error of a refresh, and reports whether there was one.
func (r *managed) lost(ctx context.Context, resp *resource.ReadResponse, id types.String, err error) bool {
	switch {
	case errors.Is(err, fluence.ErrGone):
		r.drop(ctx, resp, id)
	case !errors.Is(err, fluence.ErrInterfacesHidden):
		r.failed(&resp.Diagnostics, "read", id, err)
	}
	return err != nil
}

// drop takes an object that is gone out of state. To another account's key everything
// looks gone while it goes on billing, so that is an error instead.
func (r *managed) drop(ctx context.Context, resp *resource.ReadResponse, id types.String) {
	var owner types.String
	_ = resp.State.GetAttribute(ctx, path.Root("user_id"), &owner) // attachments have none
	account, err := r.client.AccountID(ctx)
	switch {
	case r.failed(&resp.Diagnostics, "read", id, err):
	case account != "" && differs(owner, text(account), fluence.SameID):
		resp.Diagnostics.AddError("The API key belongs to another account", fmt.Sprintf(
			"The %s %s is in the account %s, but the key is for %s, where it cannot be seen. "+
				"Use a key of the first account, or remove the resource with `state rm` if you mean to forget it.",
			r.noun, id.ValueString(), owner.ValueString(), account))
	default:
		resp.State.RemoveResource(ctx)
	}
}

// detached handles the error of deleting an attachment. A VM that is not running cannot be changed, which must not block its destroy.
func (r *managed) detached(id types.String, err error, diags *diag.Diagnostics) {
	if stopped, ok := errors.AsType[*fluence.StatusError](err); ok && (stopped.Status.Halted() || stopped.Status == fluence.Unknown) {
		diags.AddWarning(fmt.Sprintf("The %s %s was left as it is", r.noun, id.ValueString()),
			sentence(err)+" If you are keeping the VM, undo the attachment in the Fluence console once it runs again.")
	}
	r.failed(diags, "delete", id, fluence.IgnoreStopped(err))
}

// deleteInUse deletes an object that running VMs may still hold. Terraform destroys
// an object before it updates the VM that stops using it, so it must be taken from the VM here.
func (r *managed) deleteInUse(ctx context.Context, id, name types.String,
	release func(context.Context, string) ([]string, error), remove func(context.Context, string) error, diags *diag.Diagnostics,
) {
	vms, err := release(ctx, id.ValueString())
	if len(vms) > 0 {
		diags.AddWarning(fmt.Sprintf("The %s %s was in use", r.noun, name.ValueString()),
			"It was taken from these running VMs, so that it could be deleted: "+strings.Join(vms, ", ")+".")
	}
	if !r.failed(diags, "detach", name, fluence.IgnoreGone(err)) {
		r.failed(diags, "delete", name, remove(ctx, id.ValueString()))
	}
}
