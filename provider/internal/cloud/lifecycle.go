package cloud

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// The begin methods load the model and bound the operation by its timeout. The
// caller defers the function that they return, and goes on if there is no error.

func (r *managed) beginCreate(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse, m model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.Plan.Get(ctx, m)...)
	r.markRemote(ctx, resp.Private, &resp.Diagnostics)
	r.noteAPIKey(ctx, resp.Private, &resp.Diagnostics)
	return limit(ctx, m.shared().Timeouts.Create, &resp.Diagnostics)
}

func (r *managed) beginRead(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse, m model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.State.Get(ctx, m)...)
	r.markRemote(ctx, resp.Private, &resp.Diagnostics)
	// OpenTofu sends no identity, yet the framework demands one back, even for an object that is gone.
	identify(ctx, resp.Identity, m.shared().ID, &resp.Diagnostics)
	return limit(ctx, m.shared().Timeouts.Read, &resp.Diagnostics)
}

func (*managed) beginUpdate(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse, plan, state model) (context.Context, context.CancelFunc) {
	resp.Diagnostics.Append(req.Plan.Get(ctx, plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	identify(ctx, resp.Identity, state.shared().ID, &resp.Diagnostics)
	return limit(ctx, plan.shared().Timeouts.Update, &resp.Diagnostics)
}

func (*managed) beginDelete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse, m model) (context.Context, context.CancelFunc) {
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
