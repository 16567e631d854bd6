package cloud

import (
	"cmp"
	"context"
	"fmt"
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

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

const defaultTimeout = 30 * time.Minute

// managed is what every resource embeds: its name, client, identity and import.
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

func (r *managed) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	resp.IdentitySchema = identityschema.Schema{Attributes: map[string]identityschema.Attribute{
		"id": identityschema.StringAttribute{RequiredForImport: true, Description: "ID of the " + r.noun + "."},
	}}
}

func (r *managed) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	r.importIDs(ctx, req, resp, "the "+r.noun+"'s ID, a UUID", []string{"id"})
}

// importIDs reads an import ID made of UUIDs joined by colons, and stores them in the
// attributes of the form that has as many. The whole is the resource's ID unless a form says otherwise.
func (r *managed) importIDs(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse, expected string, forms ...[]string) {
	id := req.ID
	if id == "" && req.Identity != nil {
		resp.Diagnostics.Append(req.Identity.GetAttribute(ctx, path.Root("id"), &id)...)
	}
	parts := normalIDs(strings.Split(strings.TrimSpace(id), ":"))
	form := slices.IndexFunc(forms, func(names []string) bool { return len(names) == len(parts) })
	if form < 0 || slices.ContainsFunc(parts, func(part string) bool { return !fluence.IsID(part) }) {
		resp.Diagnostics.AddError("Invalid import ID", fmt.Sprintf("The import ID must be %s, but is %q.", expected, id))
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
	mark(ctx, resp.Private, importedKey, true, &resp.Diagnostics)
	r.noteAPIKey(ctx, resp.Private, &resp.Diagnostics)
}

// failed words an error as "Cannot VERB NOUN NAME".
func (r *managed) failed(diags *diag.Diagnostics, verb string, name types.String, err error) bool {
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
		diags.AddWarning(fmt.Sprintf("The %s %s is not usable", r.noun, o.Name),
			fmt.Sprintf("Fluence gives %s the status %q. It stays in state; replace it with `apply -replace`, or destroy it.", o.ID, o.Status))
	}
	r.warnOfUnknownStatus(o, diags)
}

// warnOfUnknownStatus shows in the plan that nothing says whether an object works.
func (r *managed) warnOfUnknownStatus(o fluence.Object, diags *diag.Diagnostics) {
	if o.Status == fluence.Unknown || !o.Status.Recognised() {
		diags.AddWarning(fmt.Sprintf("The %s %s may not be usable", r.noun, o.Name), fmt.Sprintf(
			"Fluence gives %s the status %.80q, which does not tell this provider whether it works. "+
				"It is left as it is. Check it in the Fluence console.", o.ID, o.Status))
	}
}

func identify(ctx context.Context, identity *tfsdk.ResourceIdentity, id types.String, diags *diag.Diagnostics) {
	if identity != nil {
		diags.Append(identity.SetAttribute(ctx, path.Root("id"), id)...)
	}
}
