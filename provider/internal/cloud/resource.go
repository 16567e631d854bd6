package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

const defaultTimeout = 30 * time.Minute

// managed is what every resource embeds: its name and client, and the steps that all resources share.
type managed struct {
	typeName string // after "cloudless_"
	noun     string // for messages
	billed   bool   // whether Fluence charges for it

	account *Account
	client  *fluence.Client // nil while the provider's settings are unknown
}

// A plannedResource is what every resource of this package is.
type plannedResource interface {
	resource.ResourceWithConfigure
	resource.ResourceWithIdentity
	resource.ResourceWithImportState
	resource.ResourceWithModifyPlan
}

// common is the part of the model that every resource has.
type common struct {
	ID       types.String   `tfsdk:"id"`
	Timeouts timeouts.Value `tfsdk:"timeouts"`
}

func (c *common) shared() *common { return c }

type model interface{ shared() *common }

func (r *managed) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + r.typeName
}

func (r *managed) Configure(_ context.Context, req resource.ConfigureRequest, resp *resource.ConfigureResponse) {
	r.account, r.client = connect(req.ProviderData, &resp.Diagnostics)
}

func (r *managed) IdentitySchema(
	_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse,
) {
	resp.IdentitySchema = identityschema.Schema{Attributes: map[string]identityschema.Attribute{
		"id": identityschema.StringAttribute{RequiredForImport: true, Description: "ID of the " + r.noun + "."},
	}}
}

func (r *managed) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r.importIDs(ctx, req, resp, "the "+r.noun+"'s ID, a UUID", []string{"id"})
}

// importIDs reads an import ID made of UUIDs joined by colons, and stores them in the
// attributes of the form that has as many. The whole is the resource's ID unless a form says otherwise.
func (r *managed) importIDs(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse, expected string,
	forms ...[]string,
) {
	id := req.ID
	if id == "" && req.Identity != nil {
		resp.Diagnostics.Append(req.Identity.GetAttribute(ctx, path.Root("id"), &id)...)
	}
	parts := normalIDs(strings.Split(strings.TrimSpace(id), ":"))
	form := slices.IndexFunc(forms, func(names []string) bool { return len(names) == len(parts) })
	if form < 0 || slices.ContainsFunc(parts, func(part string) bool { return !fluence.IsID(part) }) {
		resp.Diagnostics.AddError("Invalid import ID",
			fmt.Sprintf("The import ID must be %s, but is %q.", expected, id))
		return
	}
	if r.client == nil {
		failed(&resp.Diagnostics, "import the "+r.noun, errUnknownSettings)
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), strings.Join(parts, ":"))...)
	for i, name := range forms[form] {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), parts[i])...)
	}
	resp.Diagnostics.Append(resp.State.GetAttribute(ctx, path.Root("id"), &id)...)
	identify(ctx, resp.Identity, types.StringValue(id), &resp.Diagnostics)
	r.account.local.markImported(id)
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) {
		p.Imported = true
		// If this key cannot see the object, the import fails as any of an object that does not exist.
		p.SeenWith = r.client.KeyFingerprint()
	})
}

// failed words an error as "Cannot VERB NOUN NAME".
func (r *managed) failed(diags *diag.Diagnostics, verb string, name stringValue, err error) bool {
	return failed(diags, strings.TrimSpace(verb+" "+r.noun+" "+name.ValueString()), err)
}

// userID fills an attribute that v3 no longer returns with each object. It is
// only informative, so a key that may not read the account leaves it as it was.
func (r *managed) userID(ctx context.Context, prior types.String) types.String {
	id, _ := r.client.AccountID(ctx)
	return text(cmp.Or(id, prior.ValueString()))
}

// warnOfStatus makes an object that cannot be used show in the plan.
func (r *managed) warnOfStatus(o fluence.Object, diags *diag.Diagnostics) {
	if o.Status == fluence.Failed || o.Status.Ending() {
		diags.AddWarning(fmt.Sprintf("The %s %s is not usable", r.noun, o.Name), fmt.Sprintf(
			"Fluence gives %s the status %q. It stays in state; replace it with `apply -replace`, or destroy it.",
			o.ID, o.Status))
	}
	r.warnOfUnknownStatus(o, diags)
}

// warnOfUnknownStatus shows in the plan that nothing says whether an object works.
func (r *managed) warnOfUnknownStatus(o fluence.Object, diags *diag.Diagnostics) {
	if o.Status == fluence.Unknown || !o.Status.Recognised() {
		diags.AddWarning(fmt.Sprintf("The %s %s may not be usable", r.noun, o.Name), fmt.Sprintf(
			"Fluence gives %s the status %.80q, which does not tell this provider whether it works. It is left as "+
				"it is. Check it in the Fluence console.", o.ID, o.Status))
	}
}

func identify(ctx context.Context, identity *tfsdk.ResourceIdentity, id types.String, diags *diag.Diagnostics) {
	if identity != nil {
		diags.Append(identity.SetAttribute(ctx, path.Root("id"), id)...)
	}
}

// The begin methods load the model and bound the operation by its timeout. The
// caller defers the function that they return, and goes on if there is no error.

func (r *managed) beginCreate(
	ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse, m model,
) (_ context.Context, end func()) {
	resp.Diagnostics.Append(req.Plan.Get(ctx, m)...)
	r.recordSighting(ctx, resp.Private, &resp.Diagnostics)
	return r.beginChange(ctx, m.shared().Timeouts.Create, &resp.Diagnostics)
}

func (r *managed) beginRead(
	ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse, m model,
) (_ context.Context, end func()) {
	resp.Diagnostics.Append(req.State.Get(ctx, m)...)
	r.foundInState(m.shared().ID.ValueString())
	// OpenTofu sends no identity, yet the framework demands one back, even for an object that is gone.
	identify(ctx, resp.Identity, m.shared().ID, &resp.Diagnostics)
	return withTimeout(ctx, m.shared().Timeouts.Read, &resp.Diagnostics)
}

func (r *managed) beginUpdate(
	ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse, plan, state model,
) (_ context.Context, end func()) {
	resp.Diagnostics.Append(req.Plan.Get(ctx, plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	identify(ctx, resp.Identity, state.shared().ID, &resp.Diagnostics)
	// A marker that stays costs one update that changes nothing. See keepList.
	_ = os.RemoveAll(r.account.local.markerDir(state.shared().ID.ValueString()))
	return r.beginChange(ctx, plan.shared().Timeouts.Update, &resp.Diagnostics)
}

func (r *managed) beginDelete(
	ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse, m model,
) (_ context.Context, end func()) {
	resp.Diagnostics.Append(req.State.Get(ctx, m)...)
	r.foundInState(m.shared().ID.ValueString())
	return withTimeout(ctx, m.shared().Timeouts.Delete, &resp.Diagnostics)
}

// beginChange begins an operation that may create objects.
func (r *managed) beginChange(
	ctx context.Context, get timeoutGetter, diags *diag.Diagnostics,
) (context.Context, func()) {
	ctx, endNotes := r.keepNotes(ctx, diags)
	ctx, cancel := withTimeout(ctx, get, diags)
	return ctx, func() {
		cancel()
		endNotes()
	}
}

// foundInState records that state has these objects, so that they are neither namesakes nor left by a killed run.
func (r *managed) foundInState(ids ...string) {
	if r.client == nil {
		return
	}
	for _, id := range ids {
		r.account.inState.Store(fluence.NormalID(id), true)
	}
	r.client.DropNotes(ids...)
}

// A timeoutGetter is a method of the timeouts block, which takes the default.
type timeoutGetter func(context.Context, time.Duration) (time.Duration, diag.Diagnostics)

func withTimeout(ctx context.Context, get timeoutGetter, diags *diag.Diagnostics) (context.Context, func()) {
	timeout, more := get(ctx, defaultTimeout)
	diags.Append(more...)
	return context.WithTimeout(ctx, timeout)
}

// recordCreated stores a new object. Create calls it as soon as it has the ID, and again after each wait.
func recordCreated(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse, m model) {
	record(ctx, req.Plan, &resp.State, m, &resp.Diagnostics)
	identify(ctx, resp.Identity, m.shared().ID, &resp.Diagnostics)
}

// recordUpdated stores a finished update.
func recordUpdated(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse, m model) {
	record(ctx, req.Plan, &resp.State, m, &resp.Diagnostics)
	editPrivate(ctx, resp.Private, &resp.Diagnostics, func(p *privateState) { p.Imported = false })
}

// record stores the plan, with its unknown values taken from the model, or null.
// What the plan promised thus stands in the user's spelling, and anything that
// changed beside the apply is left for the next refresh.
func record(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State, m model, diags *diag.Diagnostics) {
	diags.Append(state.Set(ctx, m)...)
	fill := func(at *tftypes.AttributePath, planned tftypes.Value) (tftypes.Value, error) {
		if planned.IsKnown() {
			return planned, nil
		}
		if value, ok := valueAt(state.Raw, at); ok && value.IsFullyKnown() {
			return value, nil
		}
		return tftypes.NewValue(planned.Type(), nil), nil
	}
	merged, err := tftypes.Transform(plan.Raw, fill)
	if !failed(diags, "record the result", err) {
		state.Raw = merged
	}
}

// detached handles the error of deleting an attachment.
// A VM that is not running cannot be changed, which must not block its destroy.
func (r *managed) detached(id types.String, err error, diags *diag.Diagnostics) {
	stopped, ok := errors.AsType[*fluence.StatusError](err)
	if ok && (stopped.Status.Halted() || stopped.Status == fluence.Unknown) {
		diags.AddWarning(fmt.Sprintf("The %s %s was left as it is", r.noun, id.ValueString()),
			sentence(err)+" If you are keeping the VM, undo the attachment in the Fluence console once it runs again.")
	}
	r.failed(diags, "delete", id, fluence.IgnoreStopped(err))
}

// deleteInUse deletes an object that running VMs may still hold. Terraform destroys
// an object before it updates the VM that stops using it, so it must be taken from the VM here.
func (r *managed) deleteInUse(ctx context.Context, id, name types.String,
	release func(context.Context, string) ([]string, error), remove func(context.Context, string) error,
	diags *diag.Diagnostics,
) {
	if r.failed(diags, "detach", name, r.client.DiscardAbandonedDrafts(ctx, id.ValueString())) {
		return
	}
	vms, err := release(ctx, id.ValueString())
	if len(vms) > 0 {
		diags.AddWarning(fmt.Sprintf("The %s %s was in use", r.noun, name.ValueString()),
			"It was taken from these running VMs, so that it could be deleted: "+strings.Join(vms, ", ")+".")
	}
	if !r.failed(diags, "detach", name, fluence.IgnoreGone(err)) {
		r.failed(diags, "delete", name, remove(ctx, id.ValueString()))
	}
}
